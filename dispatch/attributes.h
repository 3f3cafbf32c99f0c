// Attributes: the host values that configure one call of a primitive, such as a dim.
//
// Each primitive has a plain struct of them, with a `list` method that names the fields. That one
// method serves printing, comparing and inspecting graphs:
//
//   struct FlipAttributes {
//     Dims dims;
//     void list(AttributeList& out) const { out.add("dims", dims); }
//   };
//
// One that holds sizes also has `map_sizes`, through which a symbolic graph gives them values.
#pragma once

#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "lamina/core/symbols.h"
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

  std::vector<Attribute> items() const;

 private:
  friend class OwnedAttributes;

  struct Methods {
    // With a map, the copy has its sizes replaced.
    std::shared_ptr<const void> (*copy)(const void*, const SizeMap*);
    void (*list)(const void*, AttributeList&);
  };
  template <class T>
  static constexpr Methods kMethods = {
      [](const void* data, [[maybe_unused]] const SizeMap* map) -> std::shared_ptr<const void> {
        auto copy = std::make_shared<T>(*static_cast<const T*>(data));
        if constexpr (requires { copy->map_sizes(*map); }) {
          if (map != nullptr) copy->map_sizes(*map);
        }
        return copy;
      },
      [](const void* data, AttributeList& out) { static_cast<const T*>(data)->list(out); }};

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
