// Gathering and scattering along one dim.
#include "lamina/ops/indexing.h"

#include "lamina/ops/aliasing.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/indexing_support.h"
#include "lamina/ops/promotion.h"
#include "lamina/ops/rules.h"
#include "lamina/ops/views.h"

namespace lamina {

using namespace internal;

namespace {

constexpr int64_t kNoDim = -1;

// Throws unless `index` has the rank of `x` and is no larger, except in `free_dim`.
void check_within(const char* op, const Tensor& index, const char* role, const Tensor& x,
                  int64_t free_dim) {
  const auto dimmed = [](const Tensor& t) { return t.dim() == 0 ? Shape{1} : t.shape(); };
  const Shape inner = dimmed(index);
  const Shape outer = dimmed(x);
  if (inner.size() != outer.size()) {
    fail(op, ": the index ", index.type(), " must have as many dims as the ", role, " ", x.type());
  }
  for (int64_t d = 0; d < rank(inner); ++d) {
    if (d != free_dim && inner[d] > outer[d]) {
      fail(op, ": the index ", index.type(), " is larger than the ", role, " ", x.type(),
           " in dim ", d);
    }
  }
  check_same_device(op, x, index);
}

// The corner of `x` that has the sizes of `shape`, except in `free_dim`.
Tensor corner(const Tensor& x, const Shape& shape, int64_t free_dim) {
  Tensor part = x;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (d != free_dim && shape[d] != x.shape()[d]) part.reset(narrow(part, d, 0, shape[d]));
  }
  return part;
}

// Scatters into the corner of `x` that the index covers, and keeps the rest.
Tensor scatter_corner(const Primitive& primitive, const Tensor& x, int64_t dim, const Tensor& index,
                      const Tensor& updates) {
  for (int64_t d = 0; d < x.dim(); ++d) {
    const SymInt covered = index.shape()[d];
    if (d == dim || covered == x.shape()[d]) continue;
    return cat({scatter_corner(primitive, narrow(x, d, 0, covered), dim, index, updates),
                slice(x, d, covered)},
               d);
  }
  return dispatch(primitive, {x, index, updates}, DimAttributes{dim});
}

Tensor scatter_elements(const char* op, const Primitive& primitive, const Tensor& x, int64_t dim,
                        const Tensor& index, const Operand& source) {
  dim = normalize_dim(op, dim, x);
  if (source.is_tensor()) {
    check_same_dtype(op, x, source.tensor());
    check_same_device(op, x, source.tensor());
  }
  if (index.numel() == 0) return clone(x);
  check_within(op, index, "input", x, dim);
  if (source.is_tensor()) check_within(op, index, "source", source.tensor(), kNoDim);
  const Tensor base = at_least_1d(x);
  const Tensor positions =
      at_least_1d(checked_index(op, index, dim, base.shape()[dim], Negative::kRefuse));
  const Tensor updates = source.is_tensor()
                             ? corner(at_least_1d(source.tensor()), positions.shape(), kNoDim)
                             : expand(element_for(op, source, x), positions.shape());
  return shaped(scatter_corner(primitive, base, dim, positions, updates), x.shape());
}

// A vector of whole entries of `x`, as an index that broadcasts in the other dims.
Tensor entry_index(const char* op, const Tensor& x, int64_t dim, const Tensor& index,
                   Negative negative = Negative::kRefuse) {
  if (index.dim() > 1) fail(op, ": the index must be a vector, not ", index.type());
  check_same_device(op, x, index);
  const SymInt size = x.dim() == 0 ? SymInt(1) : x.shape()[dim];
  return along(checked_index(op, index, dim, size, negative), dim, x.dim() == 0 ? 1 : x.dim());
}

// Throws unless `source` has one entry of `x` for each index.
void check_entries(const char* op, const Tensor& x, int64_t dim, const Tensor& index,
                   const Tensor& source) {
  check_same_dtype(op, x, source);
  check_same_device(op, x, source);
  const Shape wanted = with_size(x.dim() == 0 ? Shape{1} : x.shape(), dim, index.numel());
  if ((source.dim() == 0 ? Shape{1} : source.shape()) != wanted) {
    fail(op, ": for the index ", index.type(), " along dim ", dim, " of ", x.type(),
         ", the source must have the shape ", wanted, ", but it is ", source.type());
  }
}

Tensor scatter_entries(const Primitive& primitive, const Tensor& x, int64_t dim,
                       const Tensor& positions, const Tensor& source) {
  return shaped(
      dispatch(primitive, {at_least_1d(x), positions, at_least_1d(source)}, DimAttributes{dim}),
      x.shape());
}

Tensor add_entries(const char* op, const Tensor& x, int64_t dim, const Tensor& index,
                   const Tensor& source, const Scalar& alpha) {
  dim = normalize_dim(op, dim, x);
  const Tensor positions = entry_index(op, x, dim, index);
  check_entries(op, x, dim, index, source);
  if ((alpha.is_floating_point() && !x.is_floating_point()) || !fits(alpha, x.dtype())) {
    fail(op, ": cannot scale ", source.type(), " by an alpha of ", alpha);
  }
  if (alpha.to<double>() == 1) return scatter_entries(kScatterAdd, x, dim, positions, source);
  const DType dtype = compute_dtype(x.dtype());
  const Tensor scaled = source.to(dtype) * (dtype == DType::kBool ? alpha.to<bool>() : alpha);
  return scatter_entries(kScatterAdd, x.to(dtype), dim, positions, scaled).to(x.dtype());
}

Tensor copy_entries(const char* op, const Tensor& x, int64_t dim, const Tensor& index,
                    const Tensor& source) {
  dim = normalize_dim(op, dim, x);
  const Tensor positions = entry_index(op, x, dim, index);
  check_entries(op, x, dim, index, source);
  return scatter_entries(kScatter, x, dim, positions, source);
}

Tensor take_flat(const char* op, const Tensor& x, const Tensor& index) {
  check_same_device(op, x, index);
  const Tensor positions = checked_index(op, index, 0, x.numel(), Negative::kWrap);
  return gather_along(along(x, 0, 1), 0, along(positions, 0, 1));
}

}  // namespace

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  dim = normalize_dim("gather", dim, x);
  if (index.numel() == 0) return zeros(index.shape(), x.options());
  check_within("gather", index, "input", x, dim);
  const Tensor source = at_least_1d(x);
  const Tensor positions =
      at_least_1d(checked_index("gather", index, dim, source.shape()[dim], Negative::kRefuse));
  return shaped(gather_along(corner(source, positions.shape(), dim), dim, positions),
                index.shape());
}

Tensor take_along_dim(const Tensor& x, const Tensor& index, std::optional<int64_t> dim) {
  const char* op = "take_along_dim";
  if (!dim) return take_flat(op, x, index);
  const int64_t d = normalize_dim(op, *dim, x);
  if (index.dim() != x.dim()) {
    fail(op, ": the index ", index.type(), " must have as many dims as the input ", x.type());
  }
  if (x.dim() == 0) return reshape(take_flat(op, x, index), {});
  check_same_device(op, x, index);
  Shape shape = with_size(x.shape(), d, 1);
  if (!broadcast_into(shape, index.shape())) {
    fail(op, ": ", x.type(), " and the index ", index.type(), " do not broadcast outside dim ", d);
  }
  return gather_along(x, d, checked_index(op, index, d, x.shape()[d], Negative::kWrap));
}

Tensor take(const Tensor& x, const Tensor& index) {
  return shaped(take_flat("take", x, index), index.shape());
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source) {
  return scatter_elements("scatter", kScatter, x, dim, index, source);
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  return scatter_elements("scatter_add", kScatterAdd, x, dim, index, source);
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  dim = normalize_dim("index_select", dim, x);
  const Tensor positions = entry_index("index_select", x, dim, index);
  if (x.dim() != 0) return gather_along(x, dim, positions);
  if (index.numel() != 1) {
    fail("index_select: ", x.type(), " has no dims, so it takes one index, not ", index.type());
  }
  return reshape(gather_along(at_least_1d(x), 0, positions), {});
}

Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                 const Scalar& alpha) {
  return add_entries("index_add", x, dim, index, source, alpha);
}

Tensor index_copy(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  return copy_entries("index_copy", x, dim, index, source);
}

Tensor index_fill(const Tensor& x, int64_t dim, const Tensor& index, const Operand& value) {
  dim = normalize_dim("index_fill", dim, x);
  const Tensor positions = entry_index("index_fill", x, dim, index, Negative::kWrap);
  const Shape shape = with_size(x.dim() == 0 ? Shape{1} : x.shape(), dim, index.numel());
  return scatter_entries(kScatter, x, dim, positions,
                         expand(element_for("index_fill", value, x), shape));
}

Tensor Tensor::gather(int64_t dim, const Tensor& index) const {
  return lamina::gather(*this, dim, index);
}

Tensor Tensor::index_select(int64_t dim, const Tensor& index) const {
  return lamina::index_select(*this, dim, index);
}

Tensor Tensor::index_add(int64_t dim, const Tensor& index, const Tensor& source,
                         const Scalar& alpha) const {
  return lamina::index_add(*this, dim, index, source, alpha);
}

const Tensor& Tensor::index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                                 const Scalar& alpha) const {
  write("index_add_", *this, add_entries("index_add_", *this, dim, index, source, alpha));
  return *this;
}

const Tensor& Tensor::index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const {
  write("index_copy_", *this, copy_entries("index_copy_", *this, dim, index, source));
  return *this;
}

const Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Operand& source) const {
  write("scatter_", *this, scatter_elements("scatter_", kScatter, *this, dim, index, source));
  return *this;
}

const Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) const {
  write("scatter_add_", *this,
        scatter_elements("scatter_add_", kScatterAdd, *this, dim, index, source));
  return *this;
}

}  // namespace lamina
