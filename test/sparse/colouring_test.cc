// Every entry can be read from the passes of a colouring.
#include "lamina/sparse/colouring.h"

#include <random>

#include "gtest/gtest.h"

namespace lamina::internal::sparse {
namespace {

// Some of its lines are much fuller than the others.
Pattern random_pattern(std::mt19937& random, int rows, int columns) {
  const uint32_t one_in = 1 + random() % 30;
  const uint32_t full_row = random() % (2 * rows + 1);
  const uint32_t full_column = random() % (2 * columns + 1);
  Pattern pattern = {rows};
  for (uint32_t j = 0; std::cmp_less(j, columns); ++j) {
    for (uint32_t i = 0; std::cmp_less(i, rows); ++i) {
      const bool full = i % 40 == full_row || j % 40 == full_column;
      if ((random() % one_in == 0) != (full && one_in > 2))
        pattern.indices.push_back(static_cast<int>(i));
    }
    pattern.end_line();
  }
  return pattern;
}

// The entries that a reading adds up.
std::vector<std::pair<int, int>> summed_in(const Pattern& rows, const Pattern& columns,
                                           const Colouring& colouring, Reading reading) {
  std::vector<std::pair<int, int>> entries;
  if (reading.pass < colouring.forward.count) {
    for (const int j : rows[reading.position]) {
      if (colouring.forward.of[j] == reading.pass) entries.emplace_back(reading.position, j);
    }
  } else {
    for (const int i : columns[reading.position]) {
      if (colouring.reverse.of[i] == reading.pass - colouring.forward.count)
        entries.emplace_back(i, reading.position);
    }
  }
  return entries;
}

void expect_readable(const Pattern& columns, const Colouring& colouring, bool symmetric) {
  const Pattern rows = transposed(columns);
  ASSERT_EQ(std::ssize(colouring.readings), columns.size());
  auto reading = colouring.readings.begin();
  for (int j = 0; j < columns.lines(); ++j) {
    for (const int i : columns[j]) {
      const auto entries = summed_in(rows, columns, colouring, *reading++);
      ASSERT_EQ(entries.size(), 1);
      ASSERT_TRUE(entries[0] == std::pair(i, j) || (symmetric && entries[0] == std::pair(j, i)));
    }
  }
}

TEST(Colouring, SeparatesTheEntriesOfRandomPatterns) {
  std::mt19937 random(1);
  int mixed = 0;
  for (int trial = 0; trial < 150; ++trial) {
    const auto rows = static_cast<int>(random() % 80);
    const Pattern pattern = random_pattern(random, rows, static_cast<int>(random() % 80));
    const Colouring free = colour_matrix(pattern, {});
    const Colouring forward = colour_matrix(pattern, {.reverse = false});
    const Colouring reverse = colour_matrix(pattern, {.forward = false});
    for (const Colouring* each : {&free, &forward, &reverse})
      expect_readable(pattern, *each, false);
    EXPECT_EQ(forward.reverse.count + reverse.forward.count, 0);
    EXPECT_LE(free.forward.count + free.reverse.count,
              std::min(forward.forward.count, reverse.reverse.count));
    if (free.forward.count > 0 && free.reverse.count > 0) ++mixed;

    const Pattern square = random_pattern(random, rows, rows);
    const Pattern symmetric = union_of(square, transposed(square));
    const Colouring stars = colour_symmetric_matrix(symmetric);
    expect_readable(symmetric, stars, true);
    EXPECT_LE(stars.forward.count, colour_matrix(symmetric, {.reverse = false}).forward.count);
  }
  EXPECT_GT(mixed, 10);
}

}  // namespace
}  // namespace lamina::internal::sparse
