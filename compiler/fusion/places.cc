#include "lamina/compiler/fusion/places.h"

#include <cstring>

#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/core/dense.h"

namespace lamina::internal::fusion {
namespace {

using ir::Op;
using ir::Ref;

template <class T>
int64_t bits_in_ir(T value) {
  if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<int64_t>(value);
  } else if constexpr (std::is_same_v<T, float>) {
    return std::bit_cast<int32_t>(value);
  } else {
    return convert_element<int64_t>(value);
  }
}

// Absent if it differs between the points of the loops, or between calls.
std::optional<int64_t> fixed_offset(const Layout& layout, const Element& element) {
  SymInt offset = layout.offset;
  for (size_t d = 0; d < element.dims.size(); ++d) {
    const auto& [axis, index, looked_up] = element.dims[d];
    if ((axis != kNone || looked_up) && !identical(layout.strides[d], 0)) return std::nullopt;
    offset += index * layout.strides[d];
  }
  return offset.is_symbolic() ? std::nullopt : std::optional<int64_t>(offset);
}

}  // namespace

Ref Body::number(const Scalar& value, DType dtype) {
  if (value.is_symbolic()) return convert(size(value.to<SymInt>()), kind_of(dtype));
  return builder.constant_bits(
      {kind_of(dtype)}, visit_dtype(dtype, [&]<class T>(T) { return bits_in_ir(value.to<T>()); }));
}

int Body::access(ir::Access access) {
  std::vector<int64_t> key = {access.pointer, access.per_row};
  for (const SymInt stride : access.strides) key.push_back(bits_of(stride));
  const auto [found, added] = accesses_.try_emplace(std::move(key), kernel.nest.accesses.size());
  if (added) kernel.nest.accesses.push_back(std::move(access));
  return found->second;
}

Ref Body::counter(int axis, ir::Kind kind) {
  const Shape strides = with_size(Shape(kernel.nest.extents.size(), 0), axis, 1);
  return builder.add(Op::kPosition, {kind}, {}, {}, {}, access({kNone, strides}));
}

Ref Body::checked(Ref index, SymInt bound) {
  if (const auto known = bounds_.find(index.id);
      known != bounds_.end() && identical(known->second, bound)) {
    return index;
  }
  const Ref outside = (index < 0) | (index >= size(bound));
  if (outside.bits() == 0) return index;
  builder.add(Op::kCheck, {}, outside);
  const Ref safe = select(outside, index.like(0), index);
  bounds_[safe.id] = bound;
  return safe;
}

Ref Body::touch(Op op, ir::Kind kind, const Place& place, const Layout& layout,
                const Element& element, Ref value, bool per_row) {
  ir::Access walk = {place.pointer, Shape(kernel.nest.extents.size(), 0), per_row};
  Ref variable = place.start ? place.start : builder.integer(0);
  int64_t fixed = 0;
  const auto advance = [&](int64_t count, SymInt step) {
    if (!step.is_symbolic()) {
      fixed += count * step;
    } else if (count != 0) {
      variable = variable + size(step) * builder.integer(count);
    }
  };
  advance(1, layout.offset);
  for (size_t d = 0; d < element.dims.size(); ++d) {
    const auto& [axis, index, looked_up] = element.dims[d];
    if (axis != kNone) walk.strides[axis] += layout.strides[d];
    if (looked_up) variable = variable + looked_up * size(layout.strides[d]);
    advance(index, layout.strides[d]);
  }
  return builder.add(op, {kind}, variable + builder.integer(fixed), value, {},
                     access(std::move(walk)));
}

const Place& Places::place_of(int base) {
  const auto [found, added] = places_.try_emplace(base);
  if (!added) return found->second;
  ir::Argument argument = {ir::Argument::kBuffer, base};
  if (const Tensor& constant = flow.data[base].constant; constant.defined()) {
    argument = {ir::Argument::kConstant, static_cast<int>(body.kernel.constants.size())};
    body.kernel.constants.push_back(constant);
  }
  found->second.pointer = body.kernel.nest.place(argument);
  return found->second;
}

Place Places::packed(int datum) {
  Place place = place_of(flow.data[datum].base);
  if (!place.registers.empty()) return {read_all(datum)};
  const Ref offset = body.size(in_memory_[datum].value().offset);
  place.start = place.start ? place.start + offset : offset;
  return place;
}

Ref Places::read(const Element& element, Ref inside) {
  const Datum& datum = flow.data[element.datum];
  const ir::Kind kind = kind_of(datum.type.dtype);
  if (const Tensor& constant = flow.data[datum.base].constant; constant.defined()) {
    if (const std::optional<int64_t> offset = fixed_offset(datum.layout, element)) {
      return body.builder.constant_bits({kind}, visit_dtype(datum.type.dtype, [&]<class T>(T) {
                                          return bits_in_ir(as_dense(constant)->data<T>()[*offset]);
                                        }));
    }
  }
  const Place& place = place_of(datum.base);
  if (place.registers.empty()) {
    return body.touch(Op::kRead, kind, place, in_memory_[element.datum].value(), element, inside);
  }
  const Layout& layout = in_registers_[element.datum].value();
  int64_t offset = layout.offset;
  for (size_t d = 0; d < element.dims.size(); ++d) {
    if (element.dims[d].index != 0) offset += element.dims[d].index * layout.strides[d];
  }
  return place.registers.at(offset);
}

std::vector<Ref> Places::read_all(int datum) {
  std::vector<Ref> values;
  for_each_position(flow.data[datum].type.shape, [&](const Dims& position) {
    Element element = {datum};
    for (const int64_t index : position) element.dims.push_back({kNone, index});
    values.push_back(read(element));
  });
  return values;
}

void Places::write(const Element& element, Ref value) {
  const Place buffer = {{}, body.kernel.nest.place({ir::Argument::kBuffer, element.datum})};
  body.touch(Op::kWrite, value.kind(), buffer, in_memory_[element.datum].value(), element, value);
}

void for_each_position(const Shape& shape, absl::FunctionRef<void(const Dims&)> visit) {
  Dims position(shape.size(), 0);
  for (int64_t left = product(shape); left > 0; --left) {
    visit(position);
    for (size_t d = shape.size(); d-- > 0 && ++position[d] == shape[d];) position[d] = 0;
  }
}

}  // namespace lamina::internal::fusion
