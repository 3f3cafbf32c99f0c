// The primitives of convolution: the contract between ops/nn and the backends.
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
#pragma once

#include <array>

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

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

}  // namespace lamina::internal
