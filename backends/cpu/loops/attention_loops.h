// The inner loops of attention, which simd/ builds once per instruction set. They work on one
// thread and follow IEEE, so a hidden infinity or NaN may spread. nn/attention.cc mends that.
#pragma once

#include <cstdint>

#include "lamina/backends/cpu/loops/gemm.h"

namespace lamina::internal::cpu {

// The scores are computed in square tiles, of one block of queries and one of keys.
template <class T>
inline constexpr int64_t kAttentionBlock = 256 / sizeof(T);

// One matrix of the batch: see ops/nn/primitives.h.
template <class T>
struct Head {
  int64_t queries, keys, width, value_width;
  MatrixRef<T> query, key, value;
  bool causal;
  // The mask is at most one of these. The other's data is null.
  MatrixRef<uint8_t> sees;
  MatrixRef<T> bias;

  // Weight (i, j) has the word `first + i * keys + j` of the draw.
  struct Dropout {
    // Zero for no dropout.
    uint64_t below;
    uint64_t bits, seed, counter;
    int64_t first;
    T gain;
  } dropout;
};

// The other operands of a head's pullback, and its contiguous results, which are null if unwanted.
template <class T>
struct HeadPullback {
  MatrixRef<T> output, normalisers, cotangent;
  T* query;
  T* key;
  T* value;
  T* mask;
  // Zero if the queries share one row.
  int64_t mask_row_stride;
};

template <class T>
struct AttentionLoops {
  // Fills a block of rows in the head's contiguous outputs. A row with no weight has the factor 0.
  void (*attend)(const Head<T>& head, int64_t block, T* output, T* normalisers);
  // Adds to the results the terms of one block of queries, with every `step`th block of keys.
  void (*pull_back)(const Head<T>& head, const HeadPullback<T>& pullback, int64_t block,
                    int64_t first_key_block, int64_t step);
  // What dropout multiplies `count` weights of a query by: zero, or the gain.
  void (*dropout_factors)(const Head<T>& head, int64_t query, int64_t first_key, int64_t count,
                          T* factors);
};

}  // namespace lamina::internal::cpu
