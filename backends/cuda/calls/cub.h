// CUB's algorithms for a whole device, which nvcc compiles ahead of time from cub.cu.
//
// Each returns a cudaError_t. With a null `workspace`, it only sets `*bytes` to the size needed.
#pragma once

#include <cstddef>
#include <cstdint>

struct CUstream_st;  // NOLINT(readability-identifier-naming)

// A stable sort by the low `bits` of the keys.
extern "C" int lamina_cub_sort_pairs(void* workspace, size_t* bytes, const uint64_t* keys,
                                     uint64_t* sorted_keys, const int64_t* values,
                                     int64_t* sorted_values, int64_t count, int bits,
                                     CUstream_st* stream);

extern "C" int lamina_cub_inclusive_sum(void* workspace, size_t* bytes, const uint64_t* terms,
                                        uint64_t* sums, int64_t count, CUstream_st* stream);
