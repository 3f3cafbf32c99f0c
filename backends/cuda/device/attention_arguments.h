// What the host passes to the kernel of attention.cuh.
#pragma once

#include "arguments.h"

namespace lamina::internal::gpu::device {

// A strip of the scores: `rows` queries from `top`, and the first `columns` keys, in each matrix of
// the batch. See ops/nn/primitives.h.
struct AttentionArguments {
  static constexpr const char* kName = "AttentionArguments";
  static constexpr const char* kHeader = "attention.cuh";

  // The array is the mask.
  LoopNest<1> batch;
  Int queries, keys;
  Int top, rows, columns;
  // Contiguous [batch, rows, columns]. The scores become the weights after dropout. If not null,
  // the cotangents of those weights become the cotangents of the scores.
  void* scores;
  void* cotangents;
  // Contiguous [batch, queries, 2], or null.
  void* normalisers;

  bool causal;
  // The mask is at most one of these.
  const void* sees;
  const void* bias;
  Int mask_row_stride, mask_column_stride;

  // Contiguous, or null for no dropout. Each serves `per_draw` matrices.
  const void* seeds;
  Int per_draw;
  Int chance_bits, dropped_below;
  double gain;
};

}  // namespace lamina::internal::gpu::device
