// CUB's sort and scan, on contiguous int64 arrays.
#pragma once

#include "lamina/backends/cuda/arrays/array.h"

namespace lamina::internal::gpu {

struct SortedPairs {
  Array keys;
  Array values;
};

// A stable sort by the low `bits` of the keys, taken as unsigned.
SortedPairs sort_pairs(const Array& keys, const Array& values, int bits);

void inclusive_sum(const Array& out, const Array& terms);

}  // namespace lamina::internal::gpu
