#include "lamina/test/property/ops.h"

#include <algorithm>
#include <numeric>

#include "lamina/lamina.h"

namespace lamina::property {
namespace {

int64_t size_of(const Shape& shape, int64_t dim) {
  return shape.empty() ? SymInt(1) : shape[dim < 0 ? dim + shape.size() : dim];
}

Dims dim(Random& random, const Shape& shape) {
  const int64_t rank = std::max<int64_t>(std::ssize(shape), 1);
  return {random.between(-rank, rank - 1)};
}

Dims new_dim(Random& random, const Shape& shape) {
  return {random.between(-std::ssize(shape) - 1, std::ssize(shape))};
}

Dims two_dims(Random& random, const Shape& shape) {
  return {dim(random, shape)[0], dim(random, shape)[0]};
}

Dims dim_and_flag(Random& random, const Shape& shape) {
  return {dim(random, shape)[0], random.below(2)};
}

Dims dim_and_indices(Random& random, const Shape& shape) {
  const int64_t d = dim(random, shape)[0];
  const int64_t size = std::max<int64_t>(size_of(shape, d), 1);
  return {d, random.below(size), random.below(size), random.below(size)};
}

Dims dim_and_range(Random& random, const Shape& shape) {
  const int64_t d = dim(random, shape)[0];
  return {d, random.pick({0, 0, 1, -1, -2}), random.pick({1, 2, 9, 9, 9, -1}),
          random.between(1, 2)};
}

Dims dim_and_window(Random& random, const Shape& shape) {
  const int64_t d = dim(random, shape)[0];
  return {d, std::min(random.between(1, 2), size_of(shape, d)), random.between(1, 2)};
}

Dims offsets(Random& random, const Shape& /*shape*/) {
  return {random.between(-1, 1), random.between(-1, 2)};
}

Dims order(Random& random, const Shape& shape) {
  Dims dims(shape.size(), 0);
  std::iota(dims.begin(), dims.end(), 0);
  for (size_t d = 1; d < dims.size(); ++d) std::swap(dims[d], dims[random.between(0, SymInt(d))]);
  return dims;
}

Dims offset_and_dims(Random& random, const Shape& shape) {
  const Dims dims = order(random, shape);
  return {random.pick({0, 0, 1, -1}), dims[0], dims[1]};
}

Dims rearranged(Random& random, const Shape& shape) {
  Dims sizes;
  for (const int64_t d : order(random, shape)) {
    if (!sizes.empty() && random.one_in(2)) {
      sizes.back() *= shape[d];
    } else {
      sizes.push_back(shape[d]);
    }
  }
  if (random.one_in(4)) sizes.push_back(1);
  return sizes;
}

Dims widened(Random& random, const Shape& shape) {
  Dims sizes = shape;
  if (random.one_in(2)) sizes.insert(sizes.begin(), 1);
  for (int64_t& size : sizes) size = size == 1 ? random.pick({0, 1, 2, 2, 2, 3, 3, 3}) : size;
  return sizes;
}

template <class... Properties>
Op op(const char* text, decltype(Op::run) run, Properties... properties) {
  return {text, run, properties...};
}

// The text that a failure prints is the code that ran.
#define OP(code, ...)                                                                        \
  op(#code,                                                                                  \
     [](const Tensor& a, [[maybe_unused]] const Tensor& b, [[maybe_unused]] const Tensor& c, \
        const Dims& list, [[maybe_unused]] double n) -> Tensor {                             \
       const auto at = [&](size_t position) {                                                \
         return position < list.size() ? list[position] : 0;                                 \
       };                                                                                    \
       [[maybe_unused]] const int64_t i = at(0), j = at(1), k = at(2), l = at(3);            \
       return code;                                                                          \
     } __VA_OPT__(, ) __VA_ARGS__)

// Comparisons are with n / 3, since (n - a) + a would land on n, or beside it as it rounds.
std::vector<Op> make_ops() {
  using enum Effect;
  using enum Fit;
  return {
      OP(sin(a)),
      OP(tanh(a)),
      OP(exp(a)),
      OP(sigmoid(a)),
      OP(erf(a)),
      OP(-a),
      OP(square(a)),
      OP(pow(a, 3)),
      OP(log1p(a * a)),
      OP(n * a),
      OP(a / n),
      OP(n - a),
      OP(relu(a - n)),
      OP(abs(a + n)),
      OP(clamp(a, -0.77, n)),
      OP(a + b),
      OP(a - b),
      OP(a * b),
      OP(a / (2 + cos(b))),
      OP(pow(2 + sin(a), b)),
      OP(atan2(a, 1 + b * b)),
      OP(logaddexp(a, b)),
      OP(maximum(a, b)),
      OP(where(a > n / 3, b, c)),
      OP(where(a > 0.3, sqrt(a), n)),
      OP(where(detach(a) < n / 3, n, b)),
      OP(a * (b > n / 3)),

      OP(zeros_like(a)),
      OP(full_like(a, n)),
      OP(sample(a.shape(), 1)),
      OP(a * tensor(n, a.options())),
      OP(clone(a)),

      OP(sum(a)),
      OP(sum(a, i, j != 0), kPure, dim_and_flag),
      OP(mean(a, i, j != 0), kPure, dim_and_flag),
      OP(prod(a, i, j != 0), kPure, dim_and_flag),
      OP(amax(a, i, j != 0), kPure, dim_and_flag),
      OP(std::get<0>(min(a, i, j != 0)), kPure, dim_and_flag),
      OP(logsumexp(a, i, j != 0), kPure, dim_and_flag),
      OP(var(a, i, 0, j != 0), kPure, dim_and_flag),
      OP(softmax(a, i), kPure, dim),
      OP(cumsum(a, i), kPure, dim),
      OP(cumprod(a, i), kPure, dim),
      OP(std::get<0>(sort(a, i)), kPure, dim),

      OP(flip(a, i), kPure, dim),
      OP(roll(a, j + 1, i), kPure, dim_and_flag),
      OP(cat({a, b, c}, i), kPure, dim, 1, kSame),
      OP(stack({a, b}, i), kPure, new_dim, 0, kSame),
      OP(constant_pad_nd(a, {i, j}, n), kPure, offsets, 1),
      OP(tril(a, i), kPure, offsets, 2),
      OP(diag_embed(a, i), kPure, offsets, 1),
      OP(matmul(a, b.unsqueeze(-1)), kPure, nullptr, 1, kSameLastSize),
      OP(matmul(a, b.transpose(0, -1)), kPure, nullptr, 1, kSameLastSize),
      OP(index_select(a, i, tensor({j, k, l})), kPure, dim_and_indices),
      OP(gather(a, i, where(b > n / 3, j, k)), kPure, dim_and_indices, 0, kSame),
      OP(scatter(a, i, where(b > n / 3, j, k), c), kPure, dim_and_indices, 0, kSame),

      OP(Tensor(a[{kEllipsis, tensor({0, -1, 0})}]), kPure, nullptr, 1),
      OP(Tensor(a[{Slice({}, {}, -1)}]), kPure, nullptr, 1),
      OP(index_put(a, {tensor({0, -1, 0})}, b[0], true), kPure, nullptr, 1, kSame),
      OP(repeat_interleave(a, 2, i), kPure, dim, 1),
      OP(tile(a, {2}), kPure),
      OP(pad(a, {1, 1}, "replicate"), kPure, nullptr, 1),
      OP(einsum("...x,...x->...", a, b), kPure, nullptr, 1, kSameLastSize),
      OP(layer_norm(a, {a.size(-1)}, {}, {}, 0.5), kPure, nullptr, 1),
      OP(conv1d(a, b.unsqueeze(0), {}, {.padding = 1}), kPure, nullptr, 2, kSame),
      OP(det(matmul(a, b.mT())), kPure, nullptr, 2, kSame),
      OP(solve(gram(a), b), kPure, nullptr, 2, kSame),
      OP(cholesky(gram(a)), kPure, nullptr, 2),

      OP(select(a, i, j), kView, dim_and_indices, 1),
      OP(slice(a, i, j, k, l), kView, dim_and_range, 1),
      OP(transpose(a, i, j), kView, two_dims),
      OP(permute(a, list), kView, order),
      OP(unsqueeze(a, i), kView, new_dim),
      OP(squeeze(a), kView),
      OP(expand(a, list), kView, widened),
      OP(diagonal(a, i, j, k), kView, offset_and_dims, 2),
      OP(unfold(a, i, j, k), kView, dim_and_window),
      OP(chunk(a, 2, i).back(), kView, dim, 1),
      OP(a.index({kEllipsis, kNewAxis, Slice(-2)}), kView, nullptr, 1),
      OP(reshape(a, list), kViewOrCopy, rearranged),
      OP(flatten(a), kViewOrCopy),
      OP(contiguous(a), kViewOrCopy),

      OP(a.copy_(b), kWrite, nullptr, 0, kInto),
      OP(a.add_(b), kWrite, nullptr, 0, kInto),
      OP(a.sub_(b, n), kWrite, nullptr, 0, kInto),
      OP(a.mul_(b), kWrite, nullptr, 0, kInto),
      OP(a.mul_(n), kWrite),
      OP(a.fill_(n), kWrite),
      OP(a.fill_(sum(b)), kWrite),
      OP(a.masked_fill_(b > n / 3, 0.5), kWrite, nullptr, 0, kInto),
      OP(a.index_put_({b > n / 3}, sum(c)), kWrite, nullptr, 0, kSame),
      OP(a.index_put_({kEllipsis, tensor({-1, -1})}, b.narrow(-1, 0, 1)), kWrite, nullptr, 1,
         kSame),
      OP(a.index_add_(i, tensor({j, k}), index_select(b, i, tensor({l, j})), n), kWrite,
         dim_and_indices, 1, kSame),
      OP(a.clamp_(-0.77, n), kWrite),
      OP(a.scatter_add_(i, where(b > n / 3, j, k), c), kWrite, dim_and_indices, 0, kSame),
      OP(a.index_copy_(i, tensor({j, k}), index_select(b, i, tensor({l, j}))), kWrite,
         dim_and_indices, 1, kSame),
  };
}

#undef OP

}  // namespace

Tensor gram(const Tensor& x) { return matmul(x, x.mT()) + eye(x.size(-2), x.options()); }

const std::vector<Op>& all_ops() {
  static const std::vector<Op> kOps = make_ops();
  return kOps;
}

}  // namespace lamina::property
