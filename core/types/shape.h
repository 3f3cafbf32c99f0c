// Shape and Dims: short lists of sizes and of dims. Up to six entries live inline. Either can be
// written as a braced list, as one integer, or as any container of integers.
#pragma once

#include <algorithm>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <iterator>

#include "absl/container/inlined_vector.h"
#include "lamina/core/types/sym_int.h"

namespace lamina {
namespace internal {

template <class T>
concept Integer = std::same_as<T, SymInt> ||(std::integral<T> && !std::same_as<T, bool>);

// A namespace of its own, so that a user's product(shape) does not find the functions below.
namespace lists {

template <class T>
class IntegerList : public absl::InlinedVector<T, 6> {
  using Base = absl::InlinedVector<T, 6>;

 public:
  IntegerList() = default;
  IntegerList(std::initializer_list<T> values) : Base(values) {}
  template <Integer I>
  IntegerList(I value) : Base{T(value)} {}
  template <Integer I>
  IntegerList(size_t count, I value) : Base(count, T(value)) {}
  template <std::forward_iterator Iterator>
  IntegerList(Iterator first, Iterator last) : Base(first, last) {}
  template <class Container>
  requires Integer<typename Container::value_type> IntegerList(const Container& values)
      : Base(std::begin(values), std::end(values)) {}

  friend bool operator==(const IntegerList& a, const IntegerList& b) {
    const size_t count = a.size();
    if (count != b.size()) return false;
    // Compare the concrete sizes first: if they differ, the symbolic ones need no guards.
    bool undecided = false;
    for (size_t i = 0; i < count; ++i) {
      if (bits_of(a.data()[i]) == bits_of(b.data()[i])) continue;
      if (!is_symbolic(a.data()[i]) && !is_symbolic(b.data()[i])) return false;
      undecided = true;
    }
    for (size_t i = 0; undecided && i < count; ++i) {
      if (a.data()[i] != b.data()[i]) return false;
    }
    return true;
  }
  friend bool operator!=(const IntegerList& a, const IntegerList& b) { return !(a == b); }
};

// Prints "[3, 4]".
std::ostream& operator<<(std::ostream& out, const IntegerList<SymInt>& list);
std::ostream& operator<<(std::ostream& out, const IntegerList<int64_t>& list);

}  // namespace lists
}  // namespace internal

// A tensor's sizes, or any list of sizes: {2, 3}, or just 5.
using Shape = internal::lists::IntegerList<SymInt>;
// A list of dims, or of other plain integers: {0, -1}, or just 1.
using Dims = internal::lists::IntegerList<int64_t>;

namespace internal {

inline int64_t rank(const Shape& shape) { return static_cast<int64_t>(shape.size()); }
inline bool has_symbols(const Shape& shape) {
  return std::any_of(shape.begin(), shape.end(), [](SymInt size) { return size.is_symbolic(); });
}

// Whether the shapes are equal for every value of the symbols. It adds no guard.
inline bool identical(const Shape& a, const Shape& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](SymInt x, SymInt y) { return identical(x, y); });
}

// The number of elements. Throws if it overflows.
inline SymInt product(const Shape& shape) {
  SymInt count = 1;
  for (const SymInt size : shape) count *= size;
  return count;
}

// shape[begin:end], where negative positions count from the end.
Shape subshape(const Shape& shape, int64_t begin, int64_t end);
Shape joined(const Shape& first, const Shape& second);

// A copy with one entry changed, inserted or removed.
Shape with_size(Shape shape, int64_t dim, SymInt size);
Shape with_dim(Shape shape, int64_t dim, SymInt size);
Shape without_dim(Shape shape, int64_t dim);

// Widens `shape` to the broadcast of itself and `other`. False if there is none.
bool broadcast_into(Shape& shape, const Shape& other);

// Whether `from` broadcasts to exactly `to`.
bool broadcasts_to(const Shape& from, const Shape& to);

}  // namespace internal
}  // namespace lamina
