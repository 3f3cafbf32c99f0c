#include "lamina/dispatch/attributes.h"

#include "lamina/core/exact_literal.h"

namespace lamina::internal {

void map_sizes(SizeMap map, Scalar& number) {
  if (number.is_symbolic()) number = map(number.to<SymInt>());
}

void map_sizes(SizeMap map, Shape& shape) {
  for (SymInt& size : shape) size = map(size);
}

bool same_constant(const Tensor& a, const Tensor& b) {
  const Dense& first = *as_dense(a);
  const Dense& second = *as_dense(b);
  if (!same_attribute(a.type(), b.type()) || has_exact_values(first) != has_exact_values(second))
    return false;
  return has_exact_values(first)
             ? std::memcmp(exact_values(first).get(), exact_values(second).get(),
                           2 * first.extent_bytes()) == 0
             : std::memcmp(first.bytes(), second.bytes(), first.extent_bytes()) == 0;
}

void AttributeList::add(const Field& field) {
  if (!field.is_shown) return;
  const char* const name = field.name.shown;
  const auto add_device = [&](Device device) {
    if (device != Device::cpu()) add("device", text(device).c_str());
  };
  const auto add_value = [&]<class T>(const T* value) {
    if constexpr (std::same_as<T, TensorType>) {
      // The node's outputs show the dtype.
      items.push_back({"shape", value->shape});
      add_device(value->device);
    } else if constexpr (std::same_as<T, Device>) {
      add_device(*value);
    } else if constexpr (std::same_as<T, DType>) {
      add(name, short_name(*value));
    } else if constexpr (std::same_as<T, EnumField>) {
      add(name, value->names[*value->value]);
    } else if constexpr (std::same_as<T, Tensor>) {
      items.push_back({name, *value});
    } else if constexpr (OptionalField<T>) {
      if (*value) add(name, **value);
    } else if constexpr (FieldList<T>) {
      items.push_back({name, Shape(value->begin(), value->end())});
    } else if constexpr (!std::same_as<T, std::shared_ptr<GeneratorState>>) {
      add(name, *value);
    }
  };
  std::visit(add_value, field.value);
}

std::vector<Attribute> AttributesRef::items() const {
  AttributeList list;
  if (methods_ != nullptr) methods_->list(data_, list);
  return std::move(list.items);
}

}  // namespace lamina::internal
