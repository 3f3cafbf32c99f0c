#include "lamina/backends/cuda/arrays/map.h"

#include "absl/strings/str_cat.h"
#include "lamina/backends/cuda/runtime/fault.h"
#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/backends/cuda/runtime/module.h"

namespace lamina::internal::gpu {
namespace {

// The threads that keep one multiprocessor busy.
constexpr int64_t kFillingThreads = 1024;

}  // namespace

void map(std::string_view expression, const Array& out, Inputs inputs) {
  if (out.count() == 0) return;
  device::MapArguments arguments = {.out = out.data, .fault = fault_word()};
  std::array<Dims, 4> strides = {out.strides};
  std::string body = absl::StrCat("map<", short_name(out.dtype));
  for (size_t k = 0; k < 3; ++k) {
    const bool is_given = k < inputs.size();
    absl::StrAppend(&body, ", ", is_given ? short_name(inputs[k].dtype) : "None");
    strides[k + 1] = is_given ? inputs[k].broadcast(out.shape).strides : Dims(out.shape.size(), 0);
    if (is_given) arguments.inputs[k] = {inputs[k].data, inputs[k].number_bits};
  }
  arguments.nest = nest_of<4>(out.shape, strides);
  body.append(">(arguments, [fault = arguments.fault](auto a, auto b, auto c, Int i) { return ")
      .append(expression)
      .append("; });");
  // A thread takes several elements only once there are enough threads to fill the device.
  const int64_t count = arguments.nest.count;
  const int64_t filling = kFillingThreads * active_stream().gpu.multiprocessors;
  const int64_t fewest = (count - 1) / device::MapArguments::kElementsPerThread + 1;
  launch(body, Grid::of(std::max(fewest, std::min(count, filling))), arguments);
}

Array mapped(std::string_view expression, DType dtype, Inputs inputs) {
  Shape shape;
  for (const Array& input : inputs) broadcast_into(shape, Shape(input.shape));
  Array out = Array::make(Dims(shape), dtype);
  map(expression, out, inputs);
  return out;
}

void copy(const Array& to, const Array& from) {
  if (to.count() == 0) return;
  if (to.dtype != from.dtype) return map("a", to, {from});
  if (to.count() != from.count() || !to.is_contiguous() || !from.is_contiguous()) {
    return map("a", to.words(), {from.words()});
  }
  if (to.data == from.data) return;
  copy_bytes(to.data, from.data, active_stream().gpu, to.count() * element_size(to.dtype));
}

Array contiguous(const Array& x, std::optional<DType> dtype) {
  if (x.is_contiguous() && x.dtype == dtype.value_or(x.dtype)) return x;
  Array result = Array::make(x.shape, dtype.value_or(x.dtype));
  copy(result, x);
  return result;
}

void fill(const Array& out, const Scalar& value) {
  Array word;
  word.dtype = out.words().dtype;
  word.number_bits = element_bits(value, out.dtype);
  map("a", out.words(), {word});
}

Array positions(const Dims& shape) {
  Array out = Array::make(shape, DType::kInt64);
  map("i", out, {});
  return out;
}

std::optional<int64_t> first_true(const Array& flags) {
  mapped("check(!a, fault, i)", DType::kBool, {flags});
  return take_fault();
}

}  // namespace lamina::internal::gpu
