#include "lamina/core/types/shape.h"

#include <ostream>

namespace lamina::internal {

namespace lists {

std::ostream& operator<<(std::ostream& out, const Shape& list) {
  out << '[';
  for (size_t i = 0; i < list.size(); ++i) out << (i == 0 ? "" : ", ") << list[i];
  return out << ']';
}

std::ostream& operator<<(std::ostream& out, const Dims& list) { return out << Shape(list); }

}  // namespace lists

Shape subshape(const Shape& shape, int64_t begin, int64_t end) {
  return {(begin < 0 ? shape.end() : shape.begin()) + begin,
          (end < 0 ? shape.end() : shape.begin()) + end};
}

Shape joined(const Shape& first, const Shape& second) {
  Shape result = first;
  for (const SymInt size : second) result.push_back(size);
  return result;
}

Shape with_size(Shape shape, int64_t dim, SymInt size) {
  shape[dim] = size;
  return shape;
}

Shape with_dim(Shape shape, int64_t dim, SymInt size) {
  shape.push_back(size);
  for (int64_t d = rank(shape) - 1; d > dim; --d) std::swap(shape[d], shape[d - 1]);
  return shape;
}

Shape without_dim(Shape shape, int64_t dim) {
  for (int64_t d = dim + 1; d < rank(shape); ++d) shape[d - 1] = shape[d];
  shape.pop_back();
  return shape;
}

bool broadcast_into(Shape& shape, const Shape& other) {
  if (other.size() > shape.size()) shape = joined(Shape(other.size() - shape.size(), 1), shape);
  SymInt* sizes = shape.data() + (shape.size() - other.size());
  for (size_t d = 0; d < other.size(); ++d) {
    if (identical(other[d], 1)) continue;
    if (!identical(sizes[d], 1)) {
      if (sizes[d] == other[d] || other[d] == 1) continue;
      if (sizes[d] != 1) return false;
    }
    sizes[d] = other[d];
  }
  return true;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) return false;
  return std::equal(from.rbegin(), from.rend(), to.rbegin(), [](SymInt size, SymInt target) {
    return identical(size, 1) || size == target || size == 1;
  });
}

}  // namespace lamina::internal
