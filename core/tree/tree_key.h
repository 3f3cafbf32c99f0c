// Comparing trees: by their structure alone, or by everything but their tensors.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/core/tree/tree.h"

namespace lamina::internal {

// Whether one of the object's words could be the address of something.
bool may_hold_address(const void* object, size_t size, size_t alignment);

// clang-format off
template <class T> concept Text = std::is_convertible_v<const T&, std::string_view> &&
                                  !std::same_as<T, char*> && !std::is_null_pointer_v<T>;
// A host value that is compared by its bytes.
template <class T> concept Bits = std::is_trivially_copyable_v<T> && !Pointer<T> &&
                                  (std::is_scalar_v<T> || !std::equality_comparable<T>);
// A host value for which TreeKey has a case of its own.
template <class T> concept KnownValue =
    Text<T> || std::is_function_v<T> || std::same_as<T, SymInt> || std::same_as<T, Shape> ||
    std::same_as<T, Dims> || std::same_as<T, Scalar> || std::same_as<T, TensorOptions> ||
    std::same_as<T, TensorType> || std::same_as<T, Device>;
// clang-format on

// A tree's structure and host values. Numbers are compared by their bits.
class TreeKey : public TreeVisitor {
 public:
  static constexpr bool kSeesHostValues = true;

  // A small count takes one byte, so that a short key needs no allocation.
  void count(size_t children) {
    bytes_.push_back(static_cast<char>(std::min<size_t>(children, UINT8_MAX)));
    if (children >= UINT8_MAX) add_bits(children);
  }

  template <class T>
  void structure(const T& /*value*/) {
    if constexpr (!names_all_members<T>()) complete_ = false;
  }

  template <class T>
  void host(const T& value) {
    if constexpr (Text<T> && std::is_pointer_v<T>) {
      count(value != nullptr);
      if (value != nullptr) host(std::string_view(value));
    } else if constexpr (Text<T>) {
      count(std::string_view(value).size());
      bytes_.append(value);
    } else if constexpr (std::same_as<T, SymInt>) {
      integers_.push_back(value);
    } else if constexpr (std::same_as<T, Shape> || std::same_as<T, Dims>) {
      count(value.size());
      for (const auto& entry : value) host(entry);
    } else if constexpr (std::same_as<T, Scalar>) {
      count(value.is_bool() + 2 * value.is_floating_point() + 4 * value.is_symbolic() +
            8 * value.is_complex());
      add_bits(bits_of(value));
      if (value.is_complex()) add_bits(value.imag());
    } else if constexpr (std::same_as<T, TensorOptions>) {
      walk(value.dtype, *this);
      walk(value.device, *this);
    } else if constexpr (std::same_as<T, TensorType>) {
      count(value.shape.size());
      for (const SymInt size : value.shape) add_bits(size);
      add_bits(value.dtype);
      add_bits(value.device);
    } else if constexpr (std::is_function_v<T>) {
      add_bits(&value);
    } else if constexpr (kIsA<T, std::reference_wrapper> && !PointerNode<T>) {
      complete_ = false;
      if constexpr (Bits<Pointee<T>> || KnownValue<Pointee<T>>) {
        host(value.get());
      } else {
        add_bits(&value.get());
      }
    } else if constexpr (std::is_empty_v<T>) {
      return;
    } else if constexpr (Bits<T> || std::same_as<T, Device>) {
      add_bits(value);
      if constexpr (std::is_pointer_v<T>) {
        complete_ = complete_ && (value == nullptr || std::is_function_v<std::remove_pointer_t<T>>);
      } else if constexpr (!std::is_scalar_v<T>) {
        complete_ = complete_ && !may_hold_address(&value, sizeof(T), alignof(T));
      }
    } else if constexpr (Pointer<T> && !std::is_copy_constructible_v<T>) {
      add_address(value.get());
    } else if constexpr (std::equality_comparable<T> && std::is_copy_constructible_v<T>) {
      others_.push_back({std::make_shared<T>(value), [](const void* a, const void* b) -> bool {
                           return *static_cast<const T*>(a) == *static_cast<const T*>(b);
                         }});
      if constexpr (requires { value.is_complete(); }) {
        complete_ = complete_ && value.is_complete();
      } else {
        complete_ = false;
      }
    } else {
      add_unknown();
    }
  }

  // Tells apart keys of trees that have different types.
  void add_tag(const void* tag) { add_bits(tag); }
  // Keys an object by its address.
  void add_address(const void* address) {
    add_bits(address);
    complete_ = false;
  }
  // Records a value that cannot be compared. The key is then equal to no other.
  void add_unknown() { complete_ = comparable_ = false; }

  // Whether two trees with this key can differ only in their leaves. They can differ in more if
  // there is a pointer, a member that LAMINA_TREE leaves out, or a class with an == of its own.
  bool is_complete() const { return complete_; }
  bool is_comparable() const { return comparable_; }

  // The SymInts, in order. A symbolic graph serves for many values of these.
  const Shape& integers() const { return integers_; }
  // The rest of the key, except the values that are compared with their own ==.
  std::string_view bytes() const { return bytes_; }

  // This ignores the values that cannot be compared.
  bool looks_like(const TreeKey& other) const {
    return bytes_ == other.bytes_ && others_ == other.others_;
  }
  bool equal_but_for_integers(const TreeKey& other) const {
    return comparable_ && other.comparable_ && looks_like(other);
  }
  bool operator==(const TreeKey& other) const {
    return equal_but_for_integers(other) && identical(integers_, other.integers_);
  }

 private:
  struct Other {
    std::shared_ptr<const void> value;
    bool (*equal)(const void*, const void*);
    bool operator==(const Other& other) const {
      return equal == other.equal && equal(value.get(), other.value.get());
    }
  };

  template <class T>
  void add_bits(const T& value) {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): a pointer is keyed by its address.
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof(value));
  }

  std::basic_string<char, std::char_traits<char>, PoolAllocator<char>> bytes_;
  Shape integers_;
  std::vector<Other> others_;
  bool complete_ = true;
  bool comparable_ = true;
};

template <class Tree>
TreeKey key_of(const Tree& tree) {
  TreeKey key;
  walk(tree, key);
  return key;
}

// The key of a tree whose host values `op` holds fixed, and so has to compare.
template <class Tree>
TreeKey comparable_key_of(const char* op, const Tree& tree) {
  TreeKey key = key_of(tree);
  if (!key.is_comparable()) {
    fail(op, ": a host value must be trivially copyable or comparable with ==.\n",
         "  Declare a struct with LAMINA_TREE, or have the function capture the value.");
  }
  return key;
}

// Where a tree has its leaves: its nodes' sizes and its maps' keys.
struct Structure : TreeVisitor {
  void count(size_t children) { counts.push_back(children); }
  void label(const auto& key) { walk(key, labels); }
  bool operator==(const Structure& other) const {
    return counts == other.counts && labels.looks_like(other.labels) &&
           identical(labels.integers(), other.labels.integers());
  }

  absl::InlinedVector<size_t, 8> counts;
  TreeKey labels;
};

template <class Tree>
Structure structure_of(const Tree& tree) {
  Structure structure;
  walk(tree, structure);
  return structure;
}

}  // namespace lamina::internal
