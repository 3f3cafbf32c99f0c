// The length of a sweep: a test's loop over seeds, calls or points of failure.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <stdexcept>

namespace lamina::test {

// LAMINA_SWEEP_PERCENT of `full`. The sanitizers' configs set it, and otherwise it is 100.
inline int64_t sweep(int64_t full) {
  const char* const setting = std::getenv("LAMINA_SWEEP_PERCENT");
  if (setting == nullptr) return full;
  char* end = nullptr;
  const int64_t percent = std::strtoll(setting, &end, 10);
  if (*end != '\0' || percent < 10 || percent > 100) {
    throw std::invalid_argument("LAMINA_SWEEP_PERCENT must be from 10 to 100");
  }
  return full * percent / 100;
}

}  // namespace lamina::test
