#include "lamina/compiler/fusion/places.h"

#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/compiler/fusion/index_map.h"
#include "lamina/compiler/fusion/pointwise.h"
#include "lamina/core/dense.h"

namespace lamina::internal::fusion {
namespace {

using ir::Op;
using ir::Ref;

template <class T>
int64_t bits_in_ir(T value) {
  if constexpr (std::is_same_v<T, double>) {
    return std::bit_cast<int64_t>(value);
  } else if constexpr (std::is_same_v<T, float> || std::is_class_v<T>) {
    return std::bit_cast<int32_t>(static_cast<float>(value));
  } else {
    return convert_element<int64_t>(value);
  }
}

// Absent if it differs between the points of the loops, or between calls.
std::optional<int64_t> fixed_offset(const Layout& layout, const Element& element) {
  SymInt offset = layout.offset;
  for (size_t d = 0; d < element.dims.size(); ++d) {
    const auto& [index, axis, step, looked_up] = element.dims[d];
    if ((axis != kNone || looked_up) && !identical(layout.strides[d], 0)) return std::nullopt;
    offset += index * layout.strides[d];
  }
  return offset.is_symbolic() ? std::nullopt : std::optional<int64_t>(offset);
}

}  // namespace

Ref Body::number(const Scalar& value, DType dtype) {
  if (value.is_symbolic())
    return rounded_to(convert(size(value.to<SymInt>()), kind_of(dtype)), dtype);
  return builder.constant_bits(
      {kind_of(dtype)}, visit_dtype(dtype, [&]<class T>(T) { return bits_in_ir(value.to<T>()); }));
}

int Body::access(ir::Access access) {
  absl::InlinedVector<int64_t, 8> key = {access.pointer, access.per_row};
  for (const SymInt stride : access.strides) key.push_back(bits_of(stride));
  const auto [found, added] = accesses_.try_emplace(std::move(key), kernel.nest.accesses.size());
  if (added) kernel.nest.accesses.push_back(std::move(access));
  return found->second;
}

Ref Body::counter(int axis, ir::Kind kind) {
  const Shape strides = with_size(Shape(kernel.nest.extents.size(), 0), axis, 1);
  return builder.add(Op::kPosition, {kind}, {}, {}, {}, access({kNone, strides}));
}

Ref Body::value_of(const Index& index) {
  const Ref offset = size(index.offset);
  return index.axis == kNone ? offset : counter(index.axis) * builder.integer(index.step) + offset;
}

Ref Body::holds(const Mask& mask) {
  std::vector<int64_t> key;
  for (int64_t axis = 0; mask.box && axis < rank(kernel.nest.extents); ++axis) {
    if (kernel.nest.restricts(*mask.box, axis))
      key.insert(key.end(), {axis, bits_of(mask.box->first[axis]), bits_of(mask.box->last[axis])});
  }
  if (!mask.box || key.empty()) return mask.condition;
  const auto [found, added] = boxes_.try_emplace(std::move(key), kernel.nest.boxes.size());
  if (added) kernel.nest.boxes.push_back(*mask.box);
  const Ref inside = builder.add(Op::kInside, {ir::Kind::kBool}, {}, {}, {}, found->second);
  return mask.condition ? inside & mask.condition : inside;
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
  const auto advance = [&](SymInt count, SymInt stride) {
    if (!count.is_symbolic() && !stride.is_symbolic()) {
      fixed += count * stride;
    } else if (!identical(count, 0)) {
      variable = variable + size(stride) * size(count);
    }
  };
  advance(1, layout.offset);
  for (size_t d = 0; d < element.dims.size(); ++d) {
    const auto& [offset, axis, step, looked_up] = element.dims[d];
    if (axis != kNone) walk.strides[axis] += step * layout.strides[d];
    if (looked_up) variable = variable + looked_up * size(layout.strides[d]);
    advance(offset, layout.strides[d]);
  }
  // The first view of a buffer says where its argument points.
  ir::Argument& argument = kernel.nest.arguments[place.pointer];
  if (argument.role == ir::Argument::kBuffer && touched_.insert(place.pointer).second &&
      !layout.offset.is_symbolic())
    argument.bytes_skipped = layout.offset * bytes_of(kind);
  fixed -= kernel.nest.arguments[place.pointer].bytes_skipped / bytes_of(kind);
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

Ref Places::read_inlined(const Element& element, const Mask& mask) {
  const Datum& view = flow.data[element.datum];
  const Datum& base = flow.base_of(element.datum);
  const IndexMap map = index_map(base.type.shape, view.type.shape, view.layout).value();
  Indices at;
  for (const auto& [from, step, start] : map) {
    const Index own = from == kNone ? Index() : element.dims[from];
    at.push_back({start + step * own.offset, own.axis, step * own.step});
  }
  return value_at(*this, flow.inlined[base.inlined], at, mask);
}

Ref Places::read_memory(const Element& element, Mask mask) {
  // An axis that the element does not follow cannot take it out of range.
  for (int axis = 0; mask.box && axis < rank(mask.box->first); ++axis) {
    if (std::ranges::count(element.dims, axis, &Index::axis) != 0) continue;
    mask.box->first[axis] = 0;
    mask.box->last[axis] = body.kernel.nest.extents[axis];
  }
  const Datum& datum = flow.data[element.datum];
  const DType dtype = datum.type.dtype;
  return from_memory(body.touch(Op::kRead, kind_in_memory(dtype), place_of(datum.base),
                                in_memory_[element.datum].value(), element, body.holds(mask)),
                     dtype);
}

Ref Places::read(const Element& element, const Mask& mask) {
  const Datum& datum = flow.data[element.datum];
  if (flow.data[datum.base].inlined != kNone) return read_inlined(element, mask);
  const ir::Kind kind = kind_of(datum.type.dtype);
  if (const Tensor& constant = flow.data[datum.base].constant; constant.defined()) {
    if (const std::optional<int64_t> offset = fixed_offset(datum.layout, element)) {
      return body.builder.constant_bits({kind}, visit_dtype(datum.type.dtype, [&]<class T>(T) {
                                          return bits_in_ir(as_dense(constant)->data<T>()[*offset]);
                                        }));
    }
  }
  const Place& place = place_of(datum.base);
  if (place.registers.empty()) return read_memory(element, mask);
  const Layout& layout = in_registers_[element.datum].value();
  int64_t offset = layout.offset;
  for (size_t d = 0; d < element.dims.size(); ++d) {
    if (!identical(element.dims[d].offset, 0)) offset += element.dims[d].offset * layout.strides[d];
  }
  return place.registers.at(offset);
}

std::vector<Ref> Places::read_all(int datum) {
  std::vector<Ref> values;
  for_each_position(flow.data[datum].type.shape, [&](const Dims& position) {
    Element element = {datum};
    for (const int64_t index : position) element.dims.push_back({index});
    values.push_back(read(element));
  });
  return values;
}

void Places::write(const Element& element, Ref value) {
  const Place buffer = {{}, body.kernel.nest.place({ir::Argument::kBuffer, element.datum})};
  value = to_memory(value, flow.data[element.datum].type.dtype);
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
