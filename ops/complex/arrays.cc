// Moving, reducing and multiplying arrays of complex numbers.
#include <algorithm>

#include "lamina/core/types/pairs.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/complex/parts.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"

namespace lamina::internal {
namespace {

// For a primitive that treats one more dim at the end like the others. An index gets size 1 there.
TensorList on_pairs(const Call& call, AttributesRef attributes) {
  infer_all(call);
  TensorList held;
  for (const Operand& operand : call.operands) {
    const Tensor& x = operand.tensor();
    held.push_back(x.is_complex() ? as_pairs(x) : reshaped(x, with_dim(x.shape(), x.dim(), 1)));
  }
  const OperandList operands(held.begin(), held.end());
  return results(from_pairs(dispatch(Call{call.primitive, operands, attributes})));
}

TensorList on_pairs(const Call& call) { return on_pairs(call, call.attributes); }

TensorList on_each_pair(const Call& call) {
  return results(from_pairs(dispatch(call.primitive, {as_pairs(call.x())})));
}

TensorList scattered_pairs(const Call& call) {
  return on_pairs(call, in_pairs(call.get<StridedAttributes>()));
}

// Without a dim of its own to add along, the kernel would sum two numbers at a time.
TensorList sum(const Call& call) {
  const Dims& dims = call.get<ReduceAttributes>().dims;
  if (dims.empty() || dims.back() + 1 < call.x().dim()) return on_pairs(call);
  const auto [x, y] = parts_of(call.x());
  return results(joined_parts(again(call, {x})[0], again(call, {y})[0]));
}

TensorList converted(const Call& call) {
  const auto [dtype, device] = call.get<ConvertAttributes>();
  if (dtype == DType::kBool) return results((call.x() != 0).to(device));
  if (!is_complex(dtype)) {
    fail("to: ", dtype, " cannot hold the imaginary parts of ", call.x().type(),
         ". Take its real() or abs().");
  }
  return results(from_pairs(as_pairs(call.x()).to({real_dtype(dtype), device})));
}

// Neighbours are multiplied, so a dim takes a logarithmic number of ops.
TensorList product(const Call& call) {
  const Shape shape = call.primitive.infer(call, 0).shape;
  if (call.x().numel() == 0) return results(ones(shape, call.x().options()));
  Tensor z = call.x();
  for (const int64_t dim : call.get<ReduceAttributes>().dims) {
    for (int64_t size = z.shape()[dim]; size > 1; size = z.shape()[dim]) {
      const auto half = [&](int64_t first) {
        return dispatch(kSlice, {z}, SliceAttributes{dim, first, size / 2, 2});
      };
      const Tensor pairs = half(0) * half(1);
      z = size % 2 == 0 ? pairs : concatenated({pairs, sliced(z, dim, size - 1, 1)}, dim);
    }
  }
  return results(dispatch(kClone, {reshaped(z, shape)}));
}

TensorList running_product(const Call& call) {
  const auto [dim, reverse] = call.get<ScanAttributes>();
  Tensor z = dispatch(kClone, {call.x()});
  const SymInt size = z.shape()[dim];
  for (int64_t step = 1; step < size; step *= 2) {
    const Tensor longer = sliced(z, dim, 0, size - step) * sliced(z, dim, step, size - step);
    z = reverse ? concatenated({longer, sliced(z, dim, size - step, step)}, dim)
                : concatenated({sliced(z, dim, 0, step), longer}, dim);
  }
  return results(std::move(z));
}

// Either way it is one real product, for which only the smaller factor is rearranged.
TensorList matrix_product(const Call& call) {
  const TensorType type = pair_type(call.primitive.infer(call, 0));
  const Tensor& a = call.x(0);
  const Tensor& b = call.x(1);
  const int64_t last = a.dim() - 1;
  if (hinted_count(a.shape()) >= hinted_count(b.shape())) {
    const Tensor turns = real_matrix(b, /*conjugate=*/true);
    return results(from_pairs(reshaped(again(call, {interleaved(a), turns})[0], type.shape)));
  }
  const auto [x, y] = parts_of(a);
  const SymInt rows = a.shape()[last - 1];
  const Tensor both = from_interleaved(
      again(call, {concatenated({x, y}, last - 1), interleaved(b)})[0], b.shape()[last]);
  const Parts by_x = parts_of(sliced(both, last - 1, 0, rows));
  const Parts by_y = parts_of(sliced(both, last - 1, rows, rows));
  return results(joined_parts(by_x.re - by_y.im, by_x.im + by_y.re));
}

LAMINA_REGISTERS_KERNELS void register_arrays() {
  for (const Primitive* primitive :
       {&kConcat, &kFlip, &kUnslice, &kCumsum, &kGather, &kScatter, &kScatterAdd})
    primitive->on_complex = on_pairs;
  add_complex_rules({{kClone, on_each_pair},
                     {kNeg, on_each_pair},
                     {kPerturbation, on_each_pair},
                     {kStridedScatter, scattered_pairs},
                     {kConvert, converted},
                     {kSum, sum},
                     {kProd, product},
                     {kCumprod, running_product},
                     {kMatmul, matrix_product},
                     {kScaleMatmul, matrix_product}});
}

}  // namespace

StridedAttributes in_pairs(StridedAttributes view) {
  view.shape.push_back(2);
  view.layout = pair_layout(DType::kComplex128, std::move(view.layout));
  return view;
}

Tensor interleaved(const Tensor& a) {
  return reshaped(as_pairs(a), with_size(a.shape(), a.dim() - 1, 2 * a.shape().back()));
}

Tensor from_interleaved(const Tensor& rows, SymInt columns) {
  return from_pairs(
      reshaped(rows, joined(without_dim(rows.shape(), rows.dim() - 1), {columns, 2})));
}

Tensor real_matrix(const Tensor& a, bool conjugate) {
  const int64_t last = a.dim() - 1;
  const auto [x, y] = parts_of(a);
  const Tensor upper = conjugate ? a : joined_parts(x, -y);
  const Tensor lower = joined_parts(conjugate ? -y : y, x);
  return reshaped(concatenated({interleaved(upper), interleaved(lower)}, last),
                  joined(batch_shape(a), {2 * a.shape()[last - 1], 2 * a.shape()[last]}));
}

}  // namespace lamina::internal
