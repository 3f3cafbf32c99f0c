// Pattern: where a matrix may have entries, row by row or column by column.
#pragma once

#include <cstdint>
#include <vector>

#include "absl/types/span.h"

namespace lamina::internal::sparse {

// Each line lists distinct indices below `width`.
struct Pattern {
  int lines() const { return static_cast<int>(starts.size()) - 1; }
  int64_t size() const { return static_cast<int64_t>(indices.size()); }
  int length(int line) const { return starts[line + 1] - starts[line]; }
  absl::Span<const int> operator[](int line) const {
    return {indices.data() + starts[line], static_cast<size_t>(length(line))};
  }
  // Makes a line of the indices that have been added since the last.
  void end_line() { starts.push_back(static_cast<int>(indices.size())); }

  int width = 0;
  std::vector<int> starts = {0};
  std::vector<int> indices;
};

// Its lines ascend, whether or not those of `pattern` do.
Pattern transposed(const Pattern& pattern);

// These take patterns of one size whose lines ascend.
Pattern intersection_of(const Pattern& a, const Pattern& b);
Pattern union_of(const Pattern& a, const Pattern& b);
bool covers(const Pattern& outer, const Pattern& inner);

}  // namespace lamina::internal::sparse
