// Gathering and scattering along one dim.
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/sorting.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {

using namespace internal;

namespace {

constexpr int64_t kNoDim = -1;

// A 0-dim tensor is indexed as a vector of one element.
Shape dimmed_shape(const Tensor& x) { return x.dim() == 0 ? Shape{1} : x.shape(); }

// Throws unless `index` has the rank of `x` and is no larger, except in `free_dim`.
void check_within(const char* op, const Tensor& index, const char* role, const Tensor& x,
                  int64_t free_dim) {
  const Shape inner = dimmed_shape(index);
  const Shape outer = dimmed_shape(x);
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

// As in PyTorch, an empty index skips all checks. An empty index that would pass them takes the
// normal path, so that one symbolic graph serves empty and non-empty indices.
bool is_excused(const Tensor& index, const Tensor& x, int64_t free_dim) {
  bool passes =
      index.dtype() == DType::kInt64 && index.dim() == x.dim() && index.device() == x.device();
  for (int64_t d = 0; passes && d < x.dim(); ++d) {
    passes = d == free_dim || index.shape()[d] <= x.shape()[d];
  }
  return !passes && index.numel() == 0;
}

// The corner of `x` that has the sizes of `shape`, except in `free_dim`.
Tensor corner(const Tensor& x, const Shape& shape, int64_t free_dim) {
  Tensor part = x;
  for (int64_t d = 0; d < x.dim(); ++d) {
    if (d != free_dim && shape[d] != x.shape()[d]) part = narrow(part, d, 0, shape[d]);
  }
  return part;
}

// Scatters into the corner of `x` that the updates cover, and keeps the rest.
Tensor scattered(const Tensor& x, const Scatter& scatter) {
  if (x.dim() == 0) return reshape(scatter.into(at_least_1d(x)), {});
  for (int64_t d = 0; d < x.dim(); ++d) {
    const SymInt covered = scatter.updates.shape()[d];
    if (d == scatter.dim || covered == x.shape()[d]) continue;
    return cat({scattered(narrow(x, d, 0, covered), scatter), slice(x, d, covered)}, d);
  }
  return scatter.into(x);
}

const Tensor& scatter_in_place(const char* op, const Tensor& x, const Scatter& scatter) {
  check_write(op, x, x);
  if (!scatter.try_in_place(corner(at_least_1d(x), scatter.updates.shape(), scatter.dim), x)) {
    write(op, x, scattered(x, scatter));
  }
  return x;
}

Scatter of_elements(const char* op, const Primitive& primitive, const Tensor& x, int64_t dim,
                    const Tensor& index, const Operand& source) {
  dim = normalize_dim(op, dim, x);
  if (source.is_tensor()) {
    check_same_dtype(op, x, source.tensor());
    check_same_device(op, x, source.tensor());
  }
  const Shape shape = dimmed_shape(x);
  if (is_excused(index, x, dim) ||
      (source.is_tensor() && is_excused(index, source.tensor(), kNoDim))) {
    const Tensor none = zeros(with_size(shape, dim, 0), x.options());
    return {primitive, dim, none.to(DType::kInt64), none};
  }
  check_within(op, index, "input", x, dim);
  if (source.is_tensor()) check_within(op, index, "source", source.tensor(), kNoDim);
  // A kernel refuses a bad index in the same words, so a call that is sure to reach one needs no
  // checked copy.
  const bool is_left_to_kernel = std::string_view(op) == primitive.name &&
                                 index.dtype() == DType::kInt64 &&
                                 is_plain({primitive, {x, index, source}, {}}) && x.numel() > 0;
  const Tensor positions = at_least_1d(
      is_left_to_kernel ? index : checked_index(op, index, dim, shape[dim], Negative::kRefuse));
  return {primitive, dim, positions,
          source.is_tensor() ? corner(at_least_1d(source.tensor()), positions.shape(), kNoDim)
                             : expand(element_for(op, source, x), positions.shape())};
}

// A vector of positions along `dim`, checked and shaped to broadcast in the other dims of `x`.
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
  const Shape wanted = with_size(dimmed_shape(x), dim, index.numel());
  if (dimmed_shape(source) != wanted) {
    fail(op, ": for the index ", index.type(), " along dim ", dim, " of ", x.type(),
         ", the source must have the shape ", wanted, ", but it is ", source.type());
  }
}

Scatter of_entries(const char* op, const Primitive& primitive, const Tensor& x, int64_t dim,
                   const Tensor& index, const Tensor& source, const Scalar& alpha = 1) {
  dim = normalize_dim(op, dim, x);
  const Tensor positions = entry_index(op, x, dim, index);
  check_entries(op, x, dim, index, source);
  if ((alpha.is_floating_point() && !has_derivative(x.dtype())) || !fits(alpha, x.dtype())) {
    fail(op, ": cannot scale ", source.type(), " by an alpha of ", alpha);
  }
  const Tensor updates = at_least_1d(source);
  return {primitive, dim, positions,
          alpha.to<double>() == 1 ? updates : dispatch(kMul, {updates, alpha})};
}

Tensor take_flat(const char* op, const Tensor& x, const Tensor& index) {
  check_same_device(op, x, index);
  const Tensor positions = checked_index(op, index, 0, x.numel(), Negative::kWrap);
  return gather_along(along(x, 0, 1), 0, along(positions, 0, 1));
}

}  // namespace

Tensor internal::scattered_part(const char* op, const Tensor& x, int64_t dim, const Tensor& index,
                                const Tensor& source) {
  return shaped(of_elements(op, kScatter, x, dim, index, source).updates, index.shape());
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  dim = normalize_dim("gather", dim, x);
  if (is_excused(index, x, dim)) return zeros(index.shape(), x.options());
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
  return scattered(x, of_elements("scatter", kScatter, x, dim, index, source));
}

Tensor scatter(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source,
               std::string_view reduce) {
  if (reduce == "add")
    return scattered(x, of_elements("scatter", kScatterAdd, x, dim, index, source));
  if (reduce != "multiply") {
    fail("scatter: reduce must be \"add\" or \"multiply\", and is \"", reduce, "\"");
  }
  // This scatter checks the arguments, and suffices if no position can be written twice.
  const Tensor single = scatter(ones_like(x), dim, index, source);
  if (index.numel() <= 1) return x * single;
  dim = normalize_dim("scatter", dim, x);
  const Tensor factors = source.is_tensor() ? corner(source.tensor(), index.shape(), kNoDim)
                                            : full(index.shape(), source.number(), x.options());
  // Sorting puts the factors of each position side by side. Each round then doubles the length of
  // the runs that have been multiplied, until the last write to a position holds all its factors.
  const Tensor order = argsort(index, dim);
  const Tensor positions = gather(index, dim, order);
  Tensor products = gather(factors.to(x.dtype()), dim, order);
  const SymInt count = index.size(dim);
  for (int64_t run = 1; run < count; run *= 2) {
    const auto early = [&](const Tensor& t) { return sliced(t, dim, 0, count - run); };
    const auto late = [&](const Tensor& t) { return sliced(t, dim, run, count - run); };
    const Tensor before = where(early(positions) == late(positions), early(products), true);
    products = concatenated({sliced(products, dim, 0, run), before * late(products)}, dim);
  }
  return x * scatter(ones_like(x), dim, positions, products);
}

Tensor scatter_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  return scattered(x, of_elements("scatter_add", kScatterAdd, x, dim, index, source));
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
  return scattered(x, of_entries("index_add", kScatterAdd, x, dim, index, source, alpha));
}

Tensor index_copy(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  return scattered(x, of_entries("index_copy", kScatter, x, dim, index, source));
}

Tensor index_fill(const Tensor& x, int64_t dim, const Tensor& index, const Operand& value) {
  dim = normalize_dim("index_fill", dim, x);
  const Tensor positions = entry_index("index_fill", x, dim, index, Negative::kWrap);
  const Shape shape = with_size(dimmed_shape(x), dim, index.numel());
  return scattered(x,
                   {kScatter, dim, positions, expand(element_for("index_fill", value, x), shape)});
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
  const char* op = "index_add_";
  return scatter_in_place(op, *this, of_entries(op, kScatterAdd, *this, dim, index, source, alpha));
}

const Tensor& Tensor::index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const {
  const char* op = "index_copy_";
  return scatter_in_place(op, *this, of_entries(op, kScatter, *this, dim, index, source));
}

const Tensor& Tensor::scatter_(int64_t dim, const Tensor& index, const Operand& source) const {
  const char* op = "scatter_";
  return scatter_in_place(op, *this, of_elements(op, kScatter, *this, dim, index, source));
}

const Tensor& Tensor::scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) const {
  const char* op = "scatter_add_";
  return scatter_in_place(op, *this, of_elements(op, kScatterAdd, *this, dim, index, source));
}

}  // namespace lamina
