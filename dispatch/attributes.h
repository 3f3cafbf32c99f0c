// Attributes: the host values that configure one call of a primitive, such as a dim.
//
// Each primitive has a plain struct of them. Its `fields` visits every member of any number of such
// structs side by side, which serves to compare them and to give symbolic sizes their values. Its
// `list` says what a graph shows:
//
//   struct FlipAttributes {
//     Dims dims;
//     static void fields(auto& field, auto&... a) { field("dims", a.dims...); }
//     void list(AttributeList& out) const { out.add("dims", dims); }
//   };
#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "lamina/core/types/layout.h"
#include "lamina/core/types/symbols.h"
#include "lamina/core/tensor.h"

namespace lamina {

// One named attribute of a graph's node.
struct Attribute {
  std::string name;
  std::variant<Scalar, Shape, std::string, Tensor> value;
};

namespace internal {

// Replaces each size in a value.
inline void map_sizes(SizeMap map, SymInt& size) { size = map(size); }
void map_sizes(SizeMap map, Scalar& number);
void map_sizes(SizeMap map, Shape& shape);
inline void map_sizes(SizeMap map, TensorType& type) { map_sizes(map, type.shape); }

template <class... Fields>
void map_fields(SizeMap map, Fields&... fields) {
  (map_sizes(map, fields), ...);
}

struct IgnoreField {
  void operator()(const char* /*name*/, const auto&... /*values*/) const {}
};

// clang-format off
template <class T> concept HasFields = requires(IgnoreField& field, T& a) { T::fields(field, a); };
template <class T> concept FieldList = requires(T& list) { list.begin() + list.size(); };
template <class T> concept OptionalField = std::same_as<T, std::optional<typename T::value_type>>;
// clang-format on

// Replaces the sizes in an attribute, or in a struct of them.
template <class T>
void map_attribute(SizeMap map, T& value) {
  if constexpr (requires { map_sizes(map, value); }) {
    map_sizes(map, value);
  } else if constexpr (requires { value.map_sizes(map); }) {
    value.map_sizes(map);
  } else if constexpr (HasFields<T>) {
    const auto field = [&](const char* /*name*/, auto& member) { map_attribute(map, member); };
    T::fields(field, value);
  } else if constexpr (OptionalField<T>) {
    if (value) map_attribute(map, *value);
  } else if constexpr (FieldList<T> && !std::same_as<T, std::vector<bool>>) {
    for (auto& entry : value) map_attribute(map, entry);
  }
}

// Whether two packed tensors on the CPU have the same type and bytes.
bool same_constant(const Tensor& a, const Tensor& b);

// Whether two attributes, or two structs of them, are the same bit for bit. It adds no guard.
template <class T>
bool same_attribute(const T& a, const T& b) {
  if constexpr (std::same_as<T, SymInt>) {
    return identical(a, b);
  } else if constexpr (std::same_as<T, Scalar>) {
    return bits_of(a) == bits_of(b) && a.is_bool() == b.is_bool() &&
           a.is_floating_point() == b.is_floating_point();
  } else if constexpr (std::same_as<T, TensorType>) {
    return identical(a.shape, b.shape) && a.dtype == b.dtype && a.device == b.device;
  } else if constexpr (std::same_as<T, Tensor>) {
    return same_constant(a, b);
  } else if constexpr (std::same_as<T, const char*>) {
    return a == b || (a != nullptr && b != nullptr && std::strcmp(a, b) == 0);
  } else if constexpr (HasFields<T>) {
    bool same = true;
    const auto field = [&](const char* /*name*/, const auto& x, const auto& y) {
      same = same && same_attribute(x, y);
    };
    T::fields(field, a, b);
    return same;
  } else if constexpr (OptionalField<T>) {
    return a && b ? same_attribute(*a, *b) : a.has_value() == b.has_value();
  } else if constexpr (FieldList<T>) {
    return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                      same_attribute<typename T::value_type>);
  } else {
    return a == b;
  }
}

class AttributeList {
 public:
  void add(const char* name, const Scalar& value);
  void add(const char* name, const Shape& value);
  void add(const char* name, const Dims& value);
  void add(const char* name, const Tensor& value);
  void add(const char* name, const char* value);
  void add(const char* name, DType value);
  void add(const char* name, Device value);  // Left out for the CPU.
  template <class T>
  requires std::is_arithmetic_v<T> || std::same_as<T, SymInt>
  void add(const char* name, T value) { add(name, Scalar(value)); }

  std::vector<Attribute> items;
};

template <class T>
concept AttributeStruct = requires(const T& attributes, AttributeList& out) {
  attributes.list(out);
};

// Borrows an attribute struct, or nothing.
class AttributesRef {
 public:
  AttributesRef() = default;
  template <AttributeStruct T>
  AttributesRef(const T& attributes) : data_(&attributes), methods_(&kMethods<T>) {}

  template <AttributeStruct T>
  const T& as() const {
    if (methods_ != &kMethods<T>) fail("a primitive was given the attributes of another");
    return *static_cast<const T*>(data_);
  }

  bool empty() const { return methods_ == nullptr; }
  std::vector<Attribute> items() const;
  bool is_same(AttributesRef other) const {
    return methods_ == other.methods_ && (empty() || methods_->same(data_, other.data_));
  }

 private:
  friend class OwnedAttributes;

  struct Methods {
    // With a map, the copy has its sizes replaced.
    std::shared_ptr<const void> (*copy)(const void*, const SizeMap*);
    void (*list)(const void*, AttributeList&);
    bool (*same)(const void*, const void*);
  };
  template <class T>
  static constexpr Methods kMethods = {
      [](const void* data, const SizeMap* map) -> std::shared_ptr<const void> {
        auto copy = std::allocate_shared<T>(PoolAllocator<T>(), *static_cast<const T*>(data));
        if (map != nullptr) map_attribute(*map, *copy);
        return copy;
      },
      [](const void* data, AttributeList& out) { static_cast<const T*>(data)->list(out); },
      [](const void* a, const void* b) {
        if constexpr (HasFields<T> || std::equality_comparable<T>) {
          return same_attribute(*static_cast<const T*>(a), *static_cast<const T*>(b));
        }
        return a == b;
      }};

  const void* data_ = nullptr;
  const Methods* methods_ = nullptr;
};

// An immutable copy, for graphs to keep.
class OwnedAttributes {
 public:
  OwnedAttributes() = default;
  explicit OwnedAttributes(AttributesRef attributes) : methods_(attributes.methods_) {
    if (methods_ != nullptr) data_ = methods_->copy(attributes.data_, nullptr);
  }
  OwnedAttributes(AttributesRef attributes, SizeMap map) : methods_(attributes.methods_) {
    if (methods_ != nullptr) data_ = methods_->copy(attributes.data_, &map);
  }

  AttributesRef get() const {
    AttributesRef attributes;
    attributes.data_ = data_.get();
    attributes.methods_ = methods_;
    return attributes;
  }

 private:
  std::shared_ptr<const void> data_;
  const AttributesRef::Methods* methods_ = nullptr;
};

}  // namespace internal
}  // namespace lamina
