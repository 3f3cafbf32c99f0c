// How much of the machine the process may use.
#pragma once

#include <optional>
#include <string>

namespace lamina::internal::cpu {

// The smaller of the size of the process's affinity mask and the cgroup quota. That mask is the
// main thread's, as it was before OpenMP bound that thread.
int usable_processors();

// The tightest CPU quota of the process's cgroups and their ancestors, rounded up to processors.
// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
std::optional<int> cgroup_quota(const std::string& membership, const std::string& mount);

// Gives this thread the process's affinity, in place of that of the thread which started it.
void adopt_process_affinity() noexcept;

}  // namespace lamina::internal::cpu
