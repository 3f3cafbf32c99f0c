// softmax, log_softmax and logsumexp.
#include <limits>

#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/range.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The input of a softmax, widened, less its maximum. The shift cancels, but it keeps its
// derivative: the largest entry's is then a sum of the others' small weights, and not 1 less its
// own.
struct Shifted {
  Shifted(const Tensor& x, const Dims& dims) : dims(dims) {
    const Tensor wide = widened(x);
    largest = reduce(kAmax, wide, dims, true);
    values = wide - largest;
    // An infinite entry takes all the weight.
    if (!is_surely_finite(largest))
      values = seldom(largest == kInfinity, where(wide == kInfinity, 0, values), values);
  }

  // The logarithm of the sum of the exponentials, accurate even when that sum is close to 1.
  Tensor log_total() const {
    const Tensor is_largest = (values == 0).to(values.dtype());
    const Tensor ties = reduce(kSum, is_largest, dims, true) - 1;
    return log1p(reduce(kSum, exp(values) - is_largest, dims, true) + ties);
  }

  // Where every entry is -inf, makes the values zero. Returns where that is, if it may be anywhere.
  Tensor clear_massless() {
    if (is_surely_finite(largest)) return {};
    Tensor no_mass = largest == -kInfinity;
    values = where(no_mass, 0, values);
    return no_mass;
  }

  const Dims& dims;
  Tensor largest;
  Tensor values;
};

Tensor softmax_input(const char* op, const Tensor& x, std::optional<DType> dtype) {
  Tensor input = x.to(dtype.value_or(x.dtype()));
  check_floating(op, input);
  return input;
}

// The slopes are the softmax. Where every entry is -inf, the result is a constant.
TensorList log_sum_exp_jvp(const JvpCall& call) {
  if (!call.t().defined()) return zero_jvp(call);
  const Dims& dims = call.get<ReduceAttributes>().dims;
  Shifted shifted(call.x(), dims);
  const Tensor no_mass = shifted.clear_massless();
  const Tensor weights = exp(shifted.values);
  const Tensor slopes = weights * (1 / reduce(kSum, weights, dims, true));
  const Tensor change =
      reduce(kSum, times_slope(widened(call.t()), slopes, call.is_steep(0)), dims, true);
  return results((no_mass.defined() ? where(no_mass, 0, change) : change).to(call.x().dtype()));
}

}  // namespace

constinit const Primitive internal::kLogSumExp = {
    .name = "logsumexp",
    .family = Family::kReduction,
    .attributes = &kSchema<ReduceAttributes>,
    .infer =
        [](const Call& call, int) {
          check_floating("logsumexp", call.x());
          if (!call.get<ReduceAttributes>().keepdim || kSum.infer(call, 0) != call.x(1).type())
            fail("logsumexp: that of ", call.x().type(), " cannot be ", call.x(1).type());
          return call.x(1).type();
        },
    .validate = [](const Call& call) { kSum.validate(call); },
    .jvp = log_sum_exp_jvp,
    .batch =
        [](const BatchCall& call) {
          const ReduceAttributes behind = {behind_batch(call.get<ReduceAttributes>().dims), true};
          return batch_leading({{call.primitive, call.operands, behind}, call.batched, call.size});
        },
    .operand_count = 2,
};

Tensor logsumexp(const Tensor& x, const Dims& dims, bool keepdim) {
  const Dims named = reduced_dims("logsumexp", x, dims);
  const Tensor input = x.to(floating_dtype(x.dtype()));
  if (reduced_count(x, named) == 0) return log(reduce(kSum, input, named, keepdim));
  Shifted shifted(dispatch(kDetach, {input}), named);
  shifted.clear_massless();
  const Tensor value = (shifted.largest + shifted.log_total()).to(input.dtype());
  return reshaped(dispatch(kLogSumExp, {input, value}, ReduceAttributes{named, true}),
                  reduced_shape(x.shape(), named, keepdim));
}

Tensor softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  const Dims named = reduced_dims("softmax", x, dim);
  const Tensor input = softmax_input("softmax", x, dtype);
  if (reduced_count(x, named) == 0) return clone(input);
  const Tensor weights = exp(Shifted(input, named).values);
  return (weights / reduce(kSum, weights, named, true)).to(input.dtype());
}

Tensor log_softmax(const Tensor& x, int64_t dim, std::optional<DType> dtype) {
  const Dims named = reduced_dims("log_softmax", x, dim);
  const Tensor input = softmax_input("log_softmax", x, dtype);
  if (reduced_count(x, named) == 0) return clone(input);
  const Shifted shifted(input, named);
  return (shifted.values - shifted.log_total()).to(input.dtype());
}

}  // namespace lamina
