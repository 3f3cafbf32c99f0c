// Times programs that take turns.
#pragma once

#include <algorithm>
#include <ctime>
#include <functional>
#include <vector>

// The least processor time of each job, in seconds.
inline std::vector<double> least_times(int rounds, const std::vector<std::function<void()>>& jobs) {
  const auto now = [] {
    timespec time = {};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
  };
  std::vector<double> least(jobs.size(), 1e300);
  for (int round = 0; round < rounds; ++round) {
    for (size_t i = 0; i < jobs.size(); ++i) {
      const double start = now();
      jobs[i]();
      least[i] = std::min(least[i], now() - start);
    }
  }
  return least;
}
