#include "lamina/sparse/pattern.h"

#include <algorithm>
#include <iterator>
#include <numeric>

namespace lamina::internal::sparse {
namespace {

template <class Combine>
Pattern line_by_line(const Pattern& a, const Pattern& b, Combine combine) {
  Pattern result = {a.width};
  for (int i = 0; i < a.lines(); ++i) {
    combine(a[i].begin(), a[i].end(), b[i].begin(), b[i].end(), std::back_inserter(result.indices));
    result.end_line();
  }
  return result;
}

}  // namespace

Pattern transposed(const Pattern& pattern) {
  Pattern result = {pattern.lines(), std::vector<int>(pattern.width + 1),
                    std::vector<int>(pattern.indices.size())};
  for (const int index : pattern.indices) ++result.starts[index + 1];
  std::partial_sum(result.starts.begin(), result.starts.end(), result.starts.begin());
  std::vector<int> next = result.starts;
  for (int line = 0; line < pattern.lines(); ++line) {
    for (const int index : pattern[line]) result.indices[next[index]++] = line;
  }
  return result;
}

Pattern intersection_of(const Pattern& a, const Pattern& b) {
  return line_by_line(a, b, [](auto... ranges) { std::set_intersection(ranges...); });
}

Pattern union_of(const Pattern& a, const Pattern& b) {
  return line_by_line(a, b, [](auto... ranges) { std::set_union(ranges...); });
}

bool covers(const Pattern& outer, const Pattern& inner) {
  for (int i = 0; i < outer.lines(); ++i) {
    if (!std::includes(outer[i].begin(), outer[i].end(), inner[i].begin(), inner[i].end())) {
      return false;
    }
  }
  return true;
}

}  // namespace lamina::internal::sparse
