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

void AttributeList::add(const char* name, const Scalar& value) { items.push_back({name, value}); }
void AttributeList::add(const char* name, const Shape& value) { items.push_back({name, value}); }
void AttributeList::add(const char* name, const Dims& value) { add(name, Shape(value)); }
void AttributeList::add(const char* name, const Tensor& value) { items.push_back({name, value}); }
void AttributeList::add(const char* name, DType value) { add(name, short_name(value)); }
void AttributeList::add(const char* name, Device value) {
  if (value != Device::cpu()) add(name, text(value).c_str());
}

void AttributeList::add(const char* name, const char* value) {
  items.push_back({name, std::string(value)});
}

std::vector<Attribute> AttributesRef::items() const {
  AttributeList list;
  if (methods_ != nullptr) methods_->list(data_, list);
  return std::move(list.items);
}

}  // namespace lamina::internal
