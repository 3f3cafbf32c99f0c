// The primitives that reduce or scan along dims.
#include <algorithm>
#include <cmath>

#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

TensorType infer_reduction(const Call& call, int /*output*/) {
  const auto& reduce = call.get<ReduceAttributes>();
  const Tensor& x = call.x();
  for (const int64_t dim : reduce.dims) check_dim(call, x, dim);
  return {reduced_shape(x.shape(), reduce.dims, reduce.keepdim), x.dtype(), x.device()};
}

void validate_reduction(const Call& call) {
  const Dims& dims = call.get<ReduceAttributes>().dims;
  expect(std::adjacent_find(dims.begin(), dims.end(), std::greater_equal()) == dims.end(),
         "the dims must increase");
}

void check_not_empty(const Call& call, int64_t dim) {
  check_dim(call, call.x(), dim);
  if (call.x().shape()[dim] == 0) {
    fail<IndexError>(call.primitive.name, ": dim ", dim, " of ", call.x().type(),
                     " is empty, so it has no extreme");
  }
}

TensorList batch_reduction(const BatchCall& call) {
  const auto& reduce = call.get<ReduceAttributes>();
  return again(call, {call.x()}, ReduceAttributes{behind_batch(reduce.dims), reduce.keepdim});
}

// `reduced`, an output of the call, with its dims lined up with the operand's.
Tensor lined_up(const Call& call, const Tensor& reduced) {
  return reshaped(reduced,
                  reduced_shape(call.x().shape(), call.get<ReduceAttributes>().dims, true));
}

constexpr Primitive extreme(const char* name) {
  return {
      .name = name,
      .family = Family::kReduction,
      .attributes = &kSchema<ReduceAttributes>,
      .infer = infer_reduction,
      .validate = validate_reduction,
      .jvp =
          [](const JvpCall& call) {
            const DType dtype = call.x().dtype();
            const Tensor wins = (call.x() == lined_up(call, call.y())).to(compute_dtype(dtype));
            const Tensor ties =
                dispatch(kSum, {wins}, ReduceAttributes{call.get<ReduceAttributes>().dims, true});
            return dispatch_all(kSum, {scale(call.t(), (wins * (1 / ties)).to(dtype))},
                                call.attributes);
          },
      .batch = batch_reduction,
  };
}

constexpr Primitive position_of_extreme(const char* name) {
  return {
      .name = name,
      .family = Family::kDiscrete,
      .attributes = &kSchema<DimAttributes>,
      .infer = [](const Call& call, int) -> TensorType {
        const int64_t dim = call.get<DimAttributes>().dim;
        check_not_empty(call, dim);
        return {without_dim(call.x().shape(), dim), DType::kInt64, call.x().device()};
      },
      .jvp = zero_jvp,
      .batch = batch_along_dim<DimAttributes>,
  };
}

TensorType infer_scan(const Call& call, int /*output*/) {
  check_dim(call, call.x(), call.get<ScanAttributes>().dim);
  return call.x().type();
}

ScanAttributes opposite(const ScanAttributes& scan) { return {scan.dim, !scan.reverse}; }

// Each entry's predecessor in the scan's order, and `first` for the one that has none.
Tensor previous(const Tensor& x, const ScanAttributes& scan, const Scalar& first) {
  const SymInt size = x.shape()[scan.dim];
  const SymInt one = sym_min(size, 1);
  const Tensor edge = full(with_size(x.shape(), scan.dim, one), first, x.options());
  const Tensor rest = sliced(x, scan.dim, scan.reverse ? one : SymInt(0), size - one);
  return scan.reverse ? concatenated({rest, edge}, scan.dim) : concatenated({edge, rest}, scan.dim);
}

// For each entry, the product of the others along `dim`. It divides by nothing, so zeros are fine.
Tensor product_of_others(const Tensor& x, int64_t dim) {
  const ScanAttributes forward{dim};
  const ScanAttributes backward = opposite(forward);
  return scale(dispatch(kCumprod, {previous(x, forward, 1)}, forward),
               dispatch(kCumprod, {previous(x, backward, 1)}, backward));
}

}  // namespace

constinit const Primitive kSum = {
    .name = "sum",
    .family = Family::kReduction,
    .attributes = &kSchema<ReduceAttributes>,
    .infer = infer_reduction,
    .validate = validate_reduction,
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          return results(expanded(lined_up(call, call.cotangent()), call.x().shape()));
        },
    .batch = batch_reduction,
};

// A product over several dims is one over each in turn.
constinit const Primitive kProd = {
    .name = "prod",
    .family = Family::kReduction,
    .attributes = &kSchema<ReduceAttributes>,
    .infer = infer_reduction,
    .validate = validate_reduction,
    .jvp =
        [](const JvpCall& call) {
          Tensor partial;
          Tensor tangent = call.t();
          for (const int64_t dim : call.get<ReduceAttributes>().dims) {
            const Tensor& x = partial.defined() ? partial : call.x();
            const ReduceAttributes one{{dim}, true};
            tangent = dispatch(
                kSum, {times_slope(tangent, product_of_others(x, dim), call.is_steep(0))}, one);
            partial = dispatch(kProd, {x}, one);
          }
          return results(reshaped(tangent, call.y().shape()));
        },
    .batch = batch_reduction,
};

constinit const Primitive kNorm = {
    .name = "norm",
    .family = Family::kReduction,
    .attributes = &kSchema<NormAttributes>,
    .infer =
        [](const Call& call, int) {
          const auto& norm = call.get<NormAttributes>();
          check_floating("norm", call.x());
          const TensorType type =
              infer_reduction({kSum, call.operands, ReduceAttributes{norm.dims, norm.keepdim}}, 0);
          if (type != call.x(1).type())
            fail("norm: that of ", call.x().type(), " cannot be ", call.x(1).type());
          return call.x(1).type();
        },
    .validate =
        [](const Call& call) {
          const auto& norm = call.get<NormAttributes>();
          expect(norm.ord.is_floating_point(), "the order must be a floating-point number");
          validate_reduction({kSum, call.operands, ReduceAttributes{norm.dims, norm.keepdim}});
        },
    .jvp =
        [](const JvpCall& call) {
          if (!call.t().defined()) return zero_jvp(call);
          const auto& [ord, dims, keepdim] = call.get<NormAttributes>();
          const auto power = ord.to<double>() - 1;
          const Tensor vanishes = call.y() == 0;
          // With a negative order, one zero element makes the norm vanish, and every slope with it.
          const Tensor norm = where(vanishes, power > -1 ? 1 : HUGE_VAL, call.y());
          Tensor slope = call.x() / reshaped(norm, reduced_shape(call.x().shape(), dims, true));
          // An odd power is smooth at 0, which `abs` would hide from the higher derivatives.
          if (power != 1)
            slope = std::fmod(power, 2) == 1 ? pow(slope, power)
                                             : scale(sign(slope), pow(abs(slope), power));
          const Tensor terms = times_slope(call.t(), slope, call.is_steep(0));
          return results(
              with_cone(call, dispatch(kSum, {terms}, ReduceAttributes{dims, keepdim}), vanishes));
        },
    .batch =
        [](const BatchCall& call) {
          NormAttributes norm = call.get<NormAttributes>();
          norm.dims = behind_batch(norm.dims);
          return batch_leading({{kNorm, call.operands, norm}, call.batched, call.size});
        },
    .operand_count = 2,
};

constinit const Primitive kAmax = extreme("amax");
constinit const Primitive kAmin = extreme("amin");
constinit const Primitive kArgmax = position_of_extreme("argmax");
constinit const Primitive kArgmin = position_of_extreme("argmin");

constinit const Primitive kCumsum = {
    .name = "cumsum",
    .family = Family::kScan,
    .attributes = &kSchema<ScanAttributes>,
    .infer = infer_scan,
    .jvp = linear_jvp,
    .transpose =
        [](const TransposeCall& call) {
          return again(call, {call.cotangent()}, opposite(call.get<ScanAttributes>()));
        },
    .batch = batch_along_dim<ScanAttributes>,
};

// y[i] = x[i] y[i - 1], so dy[i] = x[i] dy[i - 1] + dx[i] y[i - 1].
constinit const Primitive kCumprod = {
    .name = "cumprod",
    .family = Family::kScan,
    .attributes = &kSchema<ScanAttributes>,
    .infer = infer_scan,
    .jvp =
        [](const JvpCall& call) {
          const auto& scan = call.get<ScanAttributes>();
          return dispatch_all(
              kRecurrence,
              {call.x(), times_slope(call.t(), previous(call.y(), scan, 1), call.is_steep(0))},
              scan);
        },
    .batch = batch_along_dim<ScanAttributes>,
};

constinit const Primitive kRecurrence = {
    .name = "recurrence",
    .family = Family::kScan,
    .attributes = &kSchema<ScanAttributes>,
    .infer =
        [](const Call& call, int) {
          check_floating("recurrence", call.x());
          if (call.x(0).type() != call.x(1).type()) {
            fail("recurrence: ", call.x(0).type(), " and ", call.x(1).type(), " differ");
          }
          return infer_scan(call, 0);
        },
    .jvp =
        [](const JvpCall& call) {
          if (!call.t(0).defined()) return again(call, {call.x(), call.t(1)});
          const Tensor from_factors =
              scale(call.t(0), previous(call.y(), call.get<ScanAttributes>(), 0));
          return again(call, {call.x(), add_tangents(from_factors, call.t(1))});
        },
    .transpose =
        [](const TransposeCall& call) {
          const ScanAttributes back = opposite(call.get<ScanAttributes>());
          return results(Tensor(), dispatch(kRecurrence,
                                            {previous(call.x(), back, 0), call.cotangent()}, back));
        },
    .batch = batch_along_dim<ScanAttributes>,
    .operand_count = 2,
};

}  // namespace lamina::internal
