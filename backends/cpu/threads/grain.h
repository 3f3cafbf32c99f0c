// How much work is worth handing to another thread.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "lamina/backends/cpu/threads/threads.h"

namespace lamina::internal::cpu {

// Work is counted in elements of a cheap element-wise op. This much takes a few microseconds.
inline constexpr int64_t kGrain = 16384;
// Below this, waking a thread would cost more than it saves.
inline constexpr int64_t kSharedWork = 4 * kGrain;

// Whether `count` items that each take `cost` are worth running in parallel.
inline bool is_large(int64_t count, int64_t cost) {
  int64_t work = 0;
  return __builtin_mul_overflow(count, cost, &work) || work >= kSharedWork;
}

// Whether to give each thread whole items, rather than parallelise inside each item.
inline bool shares_whole(int64_t count, int64_t cost) {
  const int threads = thread_count();
  return !is_large(1, cost) || count % threads == 0 || count >= int64_t{8} * threads;
}

// The work of multiplying [m, k] by [k, n]: the arithmetic, the traffic and the call.
inline int64_t product_cost(int64_t m, int64_t n, int64_t k) {
  const auto rows = static_cast<double>(m), columns = static_cast<double>(n);
  const double work = static_cast<double>(k) * (rows * columns / 12 + (rows + columns) / 2);
  return static_cast<int64_t>(std::min(work + rows * columns / 2 + 32, 1e18));
}

// Calls `body(begin, end)` over `count` independent items, on all threads if that pays.
template <class Body>
void share(int64_t count, int64_t cost, Body body) {
  if (!is_large(count, cost)) return body(int64_t{0}, count);
  // A power of two, so that chunks of elements start on cache lines.
  parallel_for(count, static_cast<int64_t>(std::bit_floor<uint64_t>(kGrain / cost + 1)), body);
}

}  // namespace lamina::internal::cpu
