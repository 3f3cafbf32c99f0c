#include "lamina/core/types/layout.h"

#include <algorithm>
#include <vector>

namespace lamina::internal {
namespace {

// Every element's position, sorted.
std::vector<int64_t> positions(const Shape& shape, const Layout& layout) {
  std::vector<int64_t> result = {layout.offset};
  for (size_t d = 0; d < shape.size(); ++d) {
    if (layout.strides[d] == 0) continue;
    const size_t known = result.size();
    for (int64_t i = 1; i < shape[d]; ++i) {
      for (size_t k = 0; k < known; ++k) result.push_back(result[k] + i * layout.strides[d]);
    }
  }
  std::sort(result.begin(), result.end());
  return result;
}

}  // namespace

Layout packed_layout(const Shape& shape) {
  Layout layout = {shape, 0};
  SymInt stride = 1;
  for (size_t d = shape.size(); d-- > 0; stride *= shape[d]) layout.strides[d] = stride;
  return layout;
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  SymInt step = 1;
  for (int64_t d = rank(shape) - 1; d >= 0; --d) {
    strides[d] = step;
    step *= sym_max(shape[d], 1);
  }
  return strides;
}

bool is_contiguous(const Shape& shape, const Shape& strides) {
  SymInt step = 1;
  for (int64_t d = rank(shape) - 1; d >= 0; --d) {
    if (!identical(strides[d], step) && shape[d] != 1 && strides[d] != step) {
      return product(shape) == 0;
    }
    step *= sym_max(shape[d], 1);
  }
  return true;
}

bool same_strides(const Shape& shape, const Shape& a, const Shape& b) {
  for (size_t d = 0; d < shape.size(); ++d) {
    if (!identical(a[d], b[d]) && shape[d] != 1 && a[d] != b[d]) return false;
  }
  return true;
}

SymInt extent(const Shape& shape, const Shape& strides) {
  SymInt last = 0;
  SymInt any = 1;
  for (size_t d = 0; d < shape.size(); ++d) {
    last += (shape[d] - 1) * strides[d];
    any = sym_min(any, shape[d]);
  }
  return (last + 1) * any;
}

std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides,
                                      const Shape& new_shape) {
  if (is_contiguous(shape, strides)) return contiguous_strides(new_shape);
  // From the innermost dim out, each new dim takes its elements from a run of evenly spaced ones.
  // A run grows by an old dim only if that dim carries on at the same spacing.
  Shape result = new_shape;
  int64_t old_dim = rank(shape) - 1;
  SymInt run = 1;
  SymInt step = 1;
  for (int64_t d = rank(new_shape) - 1; d >= 0; --d) {
    for (; run % new_shape[d] != 0; --old_dim) {
      if (shape[old_dim] == 1) continue;
      if (run == 1) step = strides[old_dim];
      if (strides[old_dim] != run * step) return std::nullopt;
      run *= shape[old_dim];
    }
    result[d] = step;
    step *= new_shape[d];
    run /= new_shape[d];
  }
  return result;
}

bool overlaps_itself(const Shape& shape, const Shape& strides) {
  if (is_contiguous(shape, strides)) return false;
  absl::InlinedVector<std::pair<SymInt, SymInt>, 6> steps;
  for (size_t d = 0; d < shape.size(); ++d) {
    if (shape[d] > 1) steps.emplace_back(strides[d], shape[d]);
  }
  std::sort(steps.begin(), steps.end(),
            [](const auto& a, const auto& b) { return a.first < b.first; });
  SymInt reach = 0;
  for (const auto& [stride, size] : steps) {
    if (stride == 0) return true;
    if (stride <= reach) {
      if (product(shape) > extent(shape, strides)) return true;
      const std::vector<int64_t> all = positions(shape, {strides, 0});
      return std::adjacent_find(all.begin(), all.end()) != all.end();
    }
    reach += stride * (size - 1);
  }
  return false;
}

bool overlap(const Shape& a_shape, const Layout& a, const Shape& b_shape, const Layout& b) {
  const SymInt begin = sym_max(a.offset, b.offset);
  const SymInt end =
      sym_min(a.offset + extent(a_shape, a.strides), b.offset + extent(b_shape, b.strides));
  if (begin >= end) return false;
  if (a.offset == b.offset) return true;
  const std::vector<int64_t> of_a = positions(a_shape, a);
  const std::vector<int64_t> of_b = positions(b_shape, b);
  return std::any_of(of_b.begin(), of_b.end(), [&](int64_t position) {
    return std::binary_search(of_a.begin(), of_a.end(), position);
  });
}

}  // namespace lamina::internal
