#include "lamina/backends/cpu/threads/processors.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <limits>
#include <set>
#include <thread>
#include <vector>

#include "lamina/core/base/shared_library.h"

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

// The processors among which an OpenMP runtime binds its threads. There are none if it binds none,
// or if `library` is no such runtime.
cpu_set_t openmp_places(const SharedLibrary& library) {
  cpu_set_t all = {};
  auto* const binding = library.find<int()>("omp_get_proc_bind");
  auto* const count = library.find<int()>("omp_get_num_places");
  auto* const size = library.find<int(int)>("omp_get_place_num_procs");
  auto* const list = library.find<void(int, int*)>("omp_get_place_proc_ids");
  if (binding == nullptr || count == nullptr || size == nullptr || list == nullptr) return all;
  for (int place = binding() != 0 ? count() : 0; place-- > 0;) {
    std::vector<int> processors(size(place));
    list(place, processors.data());
    for (const int processor : processors) CPU_SET(processor, &all);
  }
  return all;
}

// The paths of libgomp, libomp and libiomp5, which a plugin or Python may have loaded privately.
std::set<std::string> openmp_libraries() {
  std::set<std::string> files;
  // Not dl_iterate_phdr, whose lock would stay held in the child of a fork.
  std::ifstream lines("/proc/self/maps");
  for (std::string line; std::getline(lines, line);) {
    const std::string name = line.substr(line.rfind('/') + 1);
    if (name.starts_with("libgomp") || name.starts_with("libomp") || name.starts_with("libiomp"))
      files.insert(line.substr(line.find('/')));
  }
  return files;
}

// The main thread's mask. With OMP_PROC_BIND or OMP_PLACES, OpenMP narrows that to one of its
// places before main() begins, and only its list of places still tells what the process was given.
std::optional<cpu_set_t> process_affinity() {
  cpu_set_t mask;
  if (sched_getaffinity(getpid(), sizeof(mask), &mask) != 0) return std::nullopt;
  if (CPU_COUNT(&mask) >= sysconf(_SC_NPROCESSORS_ONLN)) return mask;
  for (const std::string& file : openmp_libraries()) {
    const cpu_set_t places = openmp_places(SharedLibrary::if_loaded(file));
    CPU_OR(&mask, &mask, &places);
  }
  return mask;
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
  const std::optional<cpu_set_t> mask = process_affinity();
  const int count =
      mask ? CPU_COUNT(&*mask) : static_cast<int>(std::thread::hardware_concurrency());
  const std::optional<int> quota = cgroup_quota("/proc/self/cgroup", "/sys/fs/cgroup");
  return std::max(std::min(count, quota.value_or(count)), 1);
}

void adopt_process_affinity() noexcept {
  try {
    if (const std::optional<cpu_set_t> mask = process_affinity())
      sched_setaffinity(0, sizeof(*mask), &*mask);
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): it keeps the mask that it has.
  }
}

}  // namespace lamina::internal::cpu
