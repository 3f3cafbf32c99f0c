// What the ops that work with indices share.
#pragma once

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// Whether a negative index counts from the end.
enum class Negative : bool { kRefuse, kWrap };

// `index` as int64 positions in [0, size). `op` and `dim` are for error messages. A kernel checks
// the values, so no host read is needed.
Tensor checked_index(const char* op, const Tensor& index, int64_t dim, SymInt size,
                     Negative negative);

// Throws `message`, a literal, unless the bool `condition` holds everywhere, with no host read. The
// result is a 0-dim int64 zero: a graph keeps the check only if that result is used.
Tensor require(const char* message, const Tensor& condition);
// The same, with the 0-dim `number` in the place of "{}" in the message.
Tensor require(const char* message, const Tensor& condition, const Tensor& number);

// A number, or a 0-dim tensor, as a 0-dim tensor with the dtype and device of `x`.
Tensor element_for(const char* op, const Operand& value, const Tensor& x);

// `reshape`, which dispatches nothing if there is nothing to do.
Tensor shaped(const Tensor& x, const Shape& shape);
// A 0-dim tensor as a vector, and any other as it is.
Tensor at_least_1d(const Tensor& x);
// The elements of `x` along `dim` of a tensor of `rank` dims, whose other sizes are 1.
Tensor along(const Tensor& x, int64_t dim, int64_t rank);

// Dispatches kGather, for checked indices.
Tensor gather_along(const Tensor& x, int64_t dim, const Tensor& index);

// A use of kScatter or kScatterAdd, for checked indices, that has yet to be given its base.
struct Scatter {
  Tensor into(const Tensor& base) const;
  // Scatters straight into the memory of `base`, if `base` is a plain view of `destination` and the
  // result is sure to equal that of `into`. Otherwise it does nothing, and returns false.
  bool try_in_place(const Tensor& base, const Tensor& destination) const;

  const Primitive& primitive;
  int64_t dim;
  Tensor positions;
  Tensor updates;
};

// Checks the arguments of a scatter for `op`, and gives the part of `source` that `index` covers.
Tensor scattered_part(const char* op, const Tensor& x, int64_t dim, const Tensor& index,
                      const Tensor& source);

// The coordinates where the bool `mask` holds, one vector per dim. It reads their count on the
// host, and otherwise fails with `op` and `remedy`.
TensorList coordinates(const char* op, const Tensor& mask, const char* remedy);

}  // namespace lamina::internal
