#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_scan.cuh>

#include "cub.h"

// CUB would give an earlier error of the runtime as its own, so each call first clears that.

int lamina_cub_sort_pairs(void* workspace, size_t* bytes, const uint64_t* keys,
                          uint64_t* sorted_keys, const int64_t* values, int64_t* sorted_values,
                          int64_t count, int bits, CUstream_st* stream) {
  cudaGetLastError();
  return cub::DeviceRadixSort::SortPairs(workspace, *bytes, keys, sorted_keys, values,
                                         sorted_values, count, 0, bits, stream);
}

int lamina_cub_inclusive_sum(void* workspace, size_t* bytes, const uint64_t* terms, uint64_t* sums,
                             int64_t count, CUstream_st* stream) {
  cudaGetLastError();
  return cub::DeviceScan::InclusiveSum(workspace, *bytes, terms, sums, count, stream);
}
