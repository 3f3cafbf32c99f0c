// Sets that share their parts hold what plain ones do.
#include "lamina/sparse/sets.h"

#include <bitset>
#include <random>

#include "gtest/gtest.h"

namespace lamina::internal::sparse {
namespace {

constexpr int kVariables = 300;
using Plain = std::bitset<kVariables>;

TEST(Sets, EqualPlainOnesAfterRandomJoinsAndLoops) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20; ++trial) {
    Sets sets("test", kVariables, 1'000'000);
    std::vector<Set> made = {kZero, kFixed};
    std::vector<Plain> expected(2);
    for (int i = 0; i < kVariables; ++i) {
      made.push_back(kFirstVariable + i);
      expected.emplace_back().set(i);
    }
    const size_t opened = made.size();
    made.push_back(sets.open());
    expected.emplace_back();
    std::vector<bool> holds_opened(made.size());
    holds_opened[opened] = true;

    for (int step = 0; step < 600; ++step) {
      std::vector<Set> parts;
      Plain all;
      bool held = false;
      for (auto count = random() % (step % 20 == 0 ? 60 : 4); count > 0; --count) {
        const size_t part = random() % 50 == 0 ? opened : random() % made.size();
        parts.push_back(made[part]);
        all |= expected[part];
        held = held || holds_opened[part];
      }
      made.push_back(sets.join(parts));
      expected.push_back(all);
      holds_opened.push_back(held);
      if (step != 300) continue;
      sets.close(made[opened], made.back());
      for (size_t i = 0; i < made.size(); ++i) {
        if (holds_opened[i]) expected[i] |= all;
      }
    }

    const Pattern rows = sets.list(made);
    for (int i = 0; i < rows.lines(); ++i) {
      Plain found;
      for (const int variable : rows[i]) found.set(variable);
      ASSERT_EQ(found, expected[i]);
      ASSERT_EQ(rows[i].size(), found.count());
    }
  }
}

}  // namespace
}  // namespace lamina::internal::sparse
