// Attributes: the host values that configure one call of a primitive, such as a dim.
//
// A primitive's attributes are a plain struct, whose `fields` visits each member of any number of
// such structs side by side. That one function serves to print, compare, hash and store them, and
// to give their symbolic sizes values:
//
//   struct ScanAttributes {
//     int64_t dim;
//     bool reverse = false;
//     static void fields(auto& field, auto&... a) {
//       field("dim", a.dim...);
//       field(unless_default("reverse"), a.reverse...);
//     }
//   };
//
// A struct that holds code, or anything else that cannot be stored, defines `list` for printing.
#pragma once

#include <array>
#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "lamina/core/tensor.h"
#include "lamina/core/types/layout.h"
#include "lamina/core/types/symbols.h"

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

// What a field is called in files, and in a printed graph.
struct FieldName {
  constexpr FieldName(const char* name) : stored(name), shown(name) {}
  constexpr FieldName(const char* stored, const char* shown, bool shows_default)
      : stored(stored), shown(shown), shows_default(shows_default) {}

  const char* stored;
  const char* shown;
  bool shows_default = true;
};

// Names for a field that is printed only if it is not the default, and for one never printed.
constexpr FieldName unless_default(const char* name, const char* shown = nullptr) {
  return {name, shown != nullptr ? shown : name, false};
}
constexpr FieldName hidden(const char* name) { return {name, nullptr, true}; }

struct IgnoreField {
  void operator()(FieldName /*name*/, const auto&... /*values*/) const {}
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
    const auto field = [&](FieldName /*name*/, auto& member) { map_attribute(map, member); };
    T::fields(field, value);
  } else if constexpr (OptionalField<T>) {
    if (value) map_attribute(map, *value);
  } else if constexpr (FieldList<T> && !std::same_as<T, std::vector<bool>>) {
    for (auto& entry : value) map_attribute(map, entry);
  }
}

// Whether two contiguous tensors on the CPU have the same type and bytes.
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
    const auto field = [&](FieldName /*name*/, const auto& x, const auto& y) {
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

struct GeneratorState;

// A member of an enum type. The enum is one byte, and `names_of` gives the names of its values.
struct EnumField {
  uint8_t* value;
  absl::Span<const char* const> names;
};

// One member of a struct of attributes, whatever its type. A new kind of member is added here, and
// then does not compile until it can be shown and stored.
struct Field {
  FieldName name;
  std::variant<bool*, int64_t*, SymInt*, std::optional<SymInt>*, Scalar*, const char**, DType*,
               Device*, Shape*, Dims*, std::array<SymInt, 2>*, std::array<int64_t, 2>*, TensorType*,
               Tensor*, std::shared_ptr<GeneratorState>*, EnumField*>
      value;
  bool is_shown;
};
using FieldVisitor = absl::FunctionRef<void(const Field&)>;

template <HasFields T>
void visit_fields(T& attributes, FieldVisitor visit) {
  const auto field = [&]<class M>(FieldName name, M& member, const M& usual) {
    const bool is_shown =
        name.shown != nullptr && (name.shows_default || !same_attribute(member, usual));
    if constexpr (requires { names_of(member); }) {
      static_assert(sizeof(M) == 1);
      EnumField choice = {reinterpret_cast<uint8_t*>(&member), names_of(member)};
      visit({name, &choice, is_shown});
    } else {
      visit({name, &member, is_shown});
    }
  };
  const T defaults = {};
  T::fields(field, attributes, defaults);
}

// What a graph shows of a node's attributes.
class AttributeList {
 public:
  void add(const char* name, const Scalar& value) { items.push_back({name, value}); }
  void add(const char* name, const Shape& value) { items.push_back({name, value}); }
  void add(const char* name, const char* value) { items.push_back({name, std::string(value)}); }
  template <class T>
  requires std::is_arithmetic_v<T> || std::same_as<T, SymInt>
  void add(const char* name, T value) { add(name, Scalar(value)); }
  void add(const Field& field);

  std::vector<Attribute> items;
};

// clang-format off
template <class T> concept HasList = requires(const T& a, AttributeList& out) { a.list(out); };
template <class T> concept AttributeStruct = HasList<T> || HasFields<T>;
// clang-format on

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
      [](const void* data, AttributeList& out) {
        if constexpr (HasList<T>) {
          static_cast<const T*>(data)->list(out);
        } else {
          visit_fields(*static_cast<T*>(const_cast<void*>(data)),
                       [&](const Field& f) { out.add(f); });
        }
      },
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

// The type of a primitive's attributes, for code that stores and loads them without naming it.
struct AttributeSchema {
  // The visitor must not change the fields.
  void (*read)(AttributesRef attributes, FieldVisitor visit);
  // Makes a default struct, whose fields the visitor sets.
  OwnedAttributes (*fill)(FieldVisitor visit);
};

template <HasFields T>
inline constexpr AttributeSchema kSchema = {[](AttributesRef attributes, FieldVisitor visit) {
                                              visit_fields(const_cast<T&>(attributes.as<T>()),
                                                           visit);
                                            },
                                            [](FieldVisitor visit) {
                                              T attributes = {};
                                              visit_fields(attributes, visit);
                                              return OwnedAttributes(attributes);
                                            }};

}  // namespace internal
}  // namespace lamina
