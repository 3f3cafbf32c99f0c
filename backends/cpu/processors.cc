#include "lamina/backends/cpu/processors.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <thread>

namespace lamina::internal::cpu {
namespace {

// Version 2 keeps "<quota> <period>" in one file, and version 1 in two. No limit is "max" or -1.
std::optional<int> quota_in(const std::string& folder, bool unified) {
  int64_t quota = 0;
  int64_t period = 0;
  if (unified) {
    std::ifstream(folder + "/cpu.max") >> quota >> period;
  } else {
    std::ifstream(folder + "/cpu.cfs_quota_us") >> quota;
    std::ifstream(folder + "/cpu.cfs_period_us") >> period;
  }
  if (quota <= 0 || period <= 0) return std::nullopt;
  return std::min<int64_t>((quota - 1) / period + 1, std::numeric_limits<int>::max());
}

}  // namespace

std::optional<int> cgroup_quota(const std::string& membership, const std::string& mount) {
  std::optional<int> tightest;
  std::ifstream lines(membership);
  // A line is "<id>:<controllers>:<path>".
  for (std::string id, controllers, path; std::getline(lines, id, ':') &&
                                          std::getline(lines, controllers, ':') &&
                                          std::getline(lines, path);) {
    const bool unified = controllers.empty();
    if (!unified && ("," + controllers + ",").find(",cpu,") == std::string::npos) continue;
    const std::string root = unified ? mount : mount + "/cpu";
    while (true) {
      if (const std::optional<int> quota = quota_in(root + path, unified)) {
        tightest = std::min(*quota, tightest.value_or(*quota));
      }
      const size_t slash = path.rfind('/');
      if (slash == std::string::npos) break;
      path.resize(slash);
    }
  }
  return tightest;
}

int usable_processors() {
  int count = static_cast<int>(std::thread::hardware_concurrency());
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(getpid(), sizeof(mask), &mask) == 0) count = CPU_COUNT(&mask);
  count = std::min(count, cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup").value_or(count));
#endif
  return std::max(count, 1);
}

void adopt_process_affinity() {
#ifdef __linux__
  cpu_set_t mask;
  if (sched_getaffinity(getpid(), sizeof(mask), &mask) == 0) {
    sched_setaffinity(0, sizeof(mask), &mask);
  }
#endif
}

}  // namespace lamina::internal::cpu
