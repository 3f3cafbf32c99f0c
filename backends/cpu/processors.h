// How much of the machine the process may use.
#pragma once

#include <optional>
#include <string>

namespace lamina::internal::cpu {

// The smaller of the affinity mask's size and the cgroup quota.
int usable_processors();

// The tightest CPU quota of the process's cgroups and their ancestors, rounded up to processors.
// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
std::optional<int> cgroup_quota(const std::string& membership, const std::string& mount);

// Gives this thread the main thread's affinity, in place of that of the thread which started it.
void adopt_process_affinity();

}  // namespace lamina::internal::cpu
