// What attention does between its matrix products. A block takes one query's row of scores.
#pragma once

#include "attention_arguments.h"
#include "grid.cuh"
#include "philox.h"

namespace lamina::internal::gpu::device {

template <class T>
void weigh_row(const AttentionArguments& a, Int matrix, Int query, Int start) {
  const T infinity = bits_as<f32>(0x7f800000U);
  const Lanes lanes = {static_cast<int>(blockDim.x), 1, static_cast<int>(threadIdx.x)};
  const auto for_each_key = [&](auto visit) {
    for (Int j = lanes.own; j < a.columns; j += lanes.count) visit(j, start + j);
  };
  const Int mask_row = locate(a.batch, matrix)[0] + query * a.mask_row_stride;
  const auto bias = [&](Int j) -> T {
    const Int at = mask_row + j * a.mask_column_stride;
    if ((a.causal && j > query) || (a.sees != nullptr && !read<bool>(a.sees, at))) return -infinity;
    return a.bias != nullptr ? read<T>(a.bias, at) : 0;
  };
  const auto kept = [&](Int j) -> T {
    if (a.seeds == nullptr) return 1;
    const Int draw = matrix / a.per_draw;
    const Int word = (matrix % a.per_draw * a.queries + query) * a.keys + j;
    const portable::RandomPair pair =
        portable::philox(read<u64>(a.seeds, 2 * draw), word / 2, read<u64>(a.seeds, 2 * draw + 1));
    const Int chance = (word % 2 == 0 ? pair.first : pair.second) & a.chance_bits;
    return chance < a.dropped_below ? 0 : a.gain;
  };

  T shift = -infinity;
  for_each_key([&](Int j, Int at) {
    if (const T added = bias(j); added != -infinity)
      shift = fmax(shift, read<T>(a.scores, at) + added);
  });
  shift = across(lanes, lanes.count, shift, [](T x, T y) { return fmax(x, y); });

  const auto sum = [&](T x) {
    return across(lanes, lanes.count, x, [](T p, T q) { return p + q; });
  };
  T total = 0;
  for_each_key([&](Int j, Int at) {
    const T added = bias(j);
    const T score = read<T>(a.scores, at) + added;
    // An infinite score takes all the weight.
    const T weight = added == -infinity ? 0 : (score == infinity ? 1 : exp(score - shift));
    write(a.scores, at, weight);
    total += weight;
  });
  total = sum(total);
  const T factor = total == 0 ? 0 : 1 / total;
  if (a.normalisers != nullptr && lanes.own == 0) {
    write<T>(a.normalisers, 2 * (matrix * a.queries + query), total == 0 ? 0 : shift);
    write(a.normalisers, 2 * (matrix * a.queries + query) + 1, factor);
  }

  T mean = 0;
  if (a.cotangents != nullptr) {
    for_each_key([&](Int j, Int at) {
      const T change = scale(read<T>(a.cotangents, at), kept(j));
      write(a.cotangents, at, change);
      mean += scale(change, scale(read<T>(a.scores, at), factor));
    });
    mean = sum(mean);
  }
  for_each_key([&](Int j, Int at) {
    const T weight = scale(read<T>(a.scores, at), factor);
    if (a.cotangents != nullptr)
      write(a.cotangents, at, scale(read<T>(a.cotangents, at) - mean, weight));
    write(a.scores, at, scale(weight, kept(j)));
  });
}

template <class T>
void weigh(const AttentionArguments& a) {
  for (Int row = blockIdx.x; row < a.batch.count * a.rows; row += gridDim.x)
    weigh_row<T>(a, row / a.rows, a.top + row % a.rows, row * a.columns);
}

}  // namespace lamina::internal::gpu::device
