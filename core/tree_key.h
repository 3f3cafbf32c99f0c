// Comparing trees: by their structure alone, or by all that is not a tensor's elements.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/core/tree.h"

namespace lamina::internal {

// A tree's structure and host values. Numbers are compared by their bits.
class TreeKey : public TreeVisitor {
 public:
  static constexpr bool kSeesHostValues = true;

  // A short key then needs no memory of its own.
  void count(size_t children) {
    bytes_.push_back(static_cast<char>(std::min<size_t>(children, UINT8_MAX)));
    if (children >= UINT8_MAX) add_bits(children);
  }

  template <class T>
  void host(const T& value) {
    if constexpr (std::is_convertible_v<const T&, const char*>) {
      const char* characters = value;
      count(characters != nullptr);
      if (characters != nullptr) host(std::string_view(characters));
    } else if constexpr (std::is_convertible_v<const T&, std::string_view>) {
      count(std::string_view(value).size());
      bytes_.append(value);
    } else if constexpr (std::same_as<T, SymInt>) {
      integers_.push_back(value);
    } else if constexpr (std::same_as<T, Shape> || std::same_as<T, Dims>) {
      count(value.size());
      for (const auto& entry : value) host(entry);
    } else if constexpr (std::same_as<T, Scalar>) {
      add_bits(value.default_dtype());
      add_bits(value.is_symbolic());
      add_bits(bits_of(value));
    } else if constexpr (std::same_as<T, TensorOptions>) {
      walk(value.dtype, *this);
      walk(value.device, *this);
    } else if constexpr (std::is_function_v<T>) {
      add_bits(&value);
    } else if constexpr (std::is_trivially_copyable_v<T> &&
                         (std::is_scalar_v<T> || !std::equality_comparable<T>)) {
      if constexpr (!std::is_empty_v<T>) add_bits(value);
    } else {
      static_assert(std::equality_comparable<T>,
                    "a traced function's argument must be a tree, trivially copyable or comparable "
                    "with ==. Declare a struct with LAMINA_TREE.");
      others_.push_back({std::make_shared<T>(value), [](const void* a, const void* b) -> bool {
                           return *static_cast<const T*>(a) == *static_cast<const T*>(b);
                         }});
    }
  }

  // The SymInts, in order. A symbolic graph serves for many values of these.
  const Shape& integers() const { return integers_; }
  // The rest of the key, but for the values that are compared with their own ==.
  std::string_view bytes() const { return bytes_; }

  bool equal_but_for_integers(const TreeKey& other) const {
    return bytes_ == other.bytes_ && others_ == other.others_;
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
};

template <class Tree>
TreeKey key_of(const Tree& tree) {
  TreeKey key;
  walk(tree, key);
  return key;
}

// Where a tree has its leaves: its nodes' sizes and its maps' keys.
struct Structure : TreeVisitor {
  void count(size_t children) { counts.push_back(children); }
  void label(const auto& key) { walk(key, labels); }
  bool operator==(const Structure& other) const {
    return counts == other.counts && labels == other.labels;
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
