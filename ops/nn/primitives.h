// The primitives of convolution and attention: the contract between ops/nn and the backends.
#pragma once

#include <array>
#include <cmath>

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// ---- Convolution.
//
// All three are partial derivatives of one sum, which is linear in each of x [N, C, H, W],
// w [O, C / groups, P, Q] and y [N, O, H', W']:
//
//   sum of y[n, o, i, j] * w[o, c, p, q] * x[n, first channel of o's group + c, row, column]
//   row = i * stride[0] + p * dilation[0] - padding[0], and likewise the column
//
// Terms that fall outside x are zero. Each primitive takes two of the tensors and gives the third,
// so the family is closed under derivatives and transposes. For int64, and floats of 16 bits
// or more.

// (x, w) gives y, (y, w) gives x, and (x, y) gives w. kConvWeight is only ever a derivative, and
// multiplies as kScale does: an exact zero wins.
extern const Primitive kConv, kConvInput, kConvWeight;
struct ConvAttributes {
  // The last two sizes of the output, which imply the padding at the far end.
  std::array<SymInt, 2> size;
  std::array<int64_t, 2> stride;
  std::array<int64_t, 2> padding;
  std::array<int64_t, 2> dilation;
  SymInt groups = 1;
  static void fields(auto& field, auto&... a) {
    field("size", a.size...);
    field("stride", a.stride...);
    field("padding", a.padding...);
    field("dilation", a.dilation...);
    field(unless_default("groups"), a.groups...);
  }
};

// ---- Attention.
//
// Both take these inputs first. The first three are all float32 or all float64, and have the same
// leading dims, the batch.
//
//   query [..., L, E], key [..., S, E], value [..., S, V]
//   mask    If `masked`. It has the rank of the scores [..., L, S], and broadcasts to them. A bool
//           mask hides a key where it is false. Any other has the query's dtype, is added to the
//           scores, and hides a key where it is -inf.
//   seeds   If `dropout` is not zero: the int64 [..., 2] keys of kRandomBits, for the first dims of
//           the batch. Each is drawn from in the shape of the scores' remaining dims.
//
// The weights are softmax(query key^T + mask) over the keys that are not hidden, after dropout. A
// query that sees no key has weights of zero. A kernel's memory is linear in L and S.

// Gives weights value [..., L, V], in which a weight of zero wins if `hides()`. It also gives the
// normalisers [..., L, 2], which have no derivative: a shift and a factor, such that a weight
// before dropout is exp(score - shift) * factor. A factor that is not finite means "unknown".
extern const Primitive kAttention;

// Takes the inputs, the two outputs of kAttention, and the cotangent of the first. Gives the
// cotangents of the query, the key, the value and the mask. The mask's is [..., L or 1, S]: it is
// summed over the queries if the mask has one row. One that is not wanted has a last size of zero.
// It multiplies as kScale does: an exact zero wins. The outputs of kAttention only save a kernel
// from computing them again, so the rules read the inputs instead.
extern const Primitive kAttentionPullback;

struct AttentionAttributes {
  // A weight is dropped if these bits of its random word are less than `dropped_below()`.
  static constexpr int64_t kChanceBits = (int64_t{1} << 62) - 1;

  bool hides() const { return causal || masked; }
  bool drops() const { return dropout.to<double>() != 0; }
  int64_t dropped_below() const {
    return static_cast<int64_t>(std::ldexp(dropout.to<double>(), 62));
  }
  // The factor of the weights that are kept.
  double gain() const { return dropout.to<double>() == 1 ? 1 : 1 / (1 - dropout.to<double>()); }
  size_t input_count() const { return 3 + masked + drops(); }
  bool wants(size_t input) const { return std::array{of_query, of_key, of_value, of_mask}[input]; }

  // Query i sees only keys 0 to i.
  bool causal = false;
  bool masked = false;
  // The probability, in [0, 1].
  Scalar dropout = 0.0;
  // For kAttentionPullback: the cotangents that are wanted.
  bool of_query = true;
  bool of_key = true;
  bool of_value = true;
  bool of_mask = false;
  static void fields(auto& field, auto&... a) {
    field(unless_default("causal"), a.causal...);
    field(unless_default("masked"), a.masked...);
    field(unless_default("dropout"), a.dropout...);
    field(unless_default("of_query"), a.of_query...);
    field(unless_default("of_key"), a.of_key...);
    field(unless_default("of_value"), a.of_value...);
    field(unless_default("of_mask"), a.of_mask...);
  }
};

}  // namespace lamina::internal
