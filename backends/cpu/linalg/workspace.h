// Working memory for factorisations, from Lamina's pool, so that a warm call needs none from the
// system.
#pragma once

#include <algorithm>
#include <vector>

#include "lamina/backends/cpu/loops/factor_loops.h"
#include "lamina/backends/cpu/threads/scratch.h"
#include "lamina/core/base/memory.h"

namespace lamina::internal::cpu {

template <class T>
using List = std::vector<T, PoolAllocator<T>>;

// A padded length that does not put the starts of many rows in one set of the cache.
constexpr int64_t stride_for(int64_t length) {
  return padded(length) + (padded(length) % 64 == 0 ? kPadding : 0);
}

// Columns that own their memory, and start as zeros.
class OwnedColumns : public Columns {
 public:
  OwnedColumns(int64_t height, int64_t width)
      : Columns{nullptr, height, width, stride_for(height)}, memory_(stride * width) {
    data = memory_.data();
    std::fill_n(data, stride * count, 0.0);
  }

 private:
  Scratch<double> memory_;
};

}  // namespace lamina::internal::cpu
