// The workloads' inputs, for programs that do not use Lamina.
#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

inline std::vector<double> wave(int64_t count, int seed) {
  std::vector<double> values(count);
  for (int64_t i = 0; i < count; ++i) {
    values[i] =
        std::sin(seed + 0.37 * static_cast<double>(i) + 0.001 * static_cast<double>(i * i % 1009));
  }
  return values;
}
