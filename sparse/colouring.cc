#include "lamina/sparse/colouring.h"

#include <algorithm>
#include <bit>
#include <climits>

namespace lamina::internal::sparse {
namespace {

constexpr int kNone = Colours::kNone;

std::vector<int> longest_first(const Pattern& pattern, std::vector<int> lines) {
  std::stable_sort(lines.begin(), lines.end(),
                   [&](int a, int b) { return pattern.length(a) > pattern.length(b); });
  return lines;
}

template <class Wanted>
std::vector<int> lines_where(const Pattern& pattern, Wanted wanted) {
  std::vector<int> lines;
  for (int i = 0; i < pattern.lines(); ++i) {
    if (pattern.length(i) > 0 && wanted(i)) lines.push_back(i);
  }
  return lines;
}

// Greedy colouring: gives each line the first colour that no line sharing an index with it has.
// Colours are tried 64 at a time, as a bit mask per index, so lines are never compared in pairs.
Colours first_fit(const Pattern& pattern, std::vector<int> waiting) {
  Colours colours = {std::vector<int>(pattern.lines(), kNone)};
  std::vector<uint64_t> taken(pattern.width);
  for (int base = 0; !waiting.empty(); base += 64) {
    std::fill(taken.begin(), taken.end(), 0);
    size_t left = 0;
    for (const int line : waiting) {
      uint64_t busy = 0;
      for (const int index : pattern[line]) {
        busy |= taken[index];
        if (busy == UINT64_MAX) break;
      }
      if (busy == UINT64_MAX) {
        waiting[left++] = line;
        continue;
      }
      const int bit = std::countr_one(busy);
      for (const int index : pattern[line]) taken[index] |= uint64_t{1} << bit;
      colours.of[line] = base + bit;
      colours.count = std::max(colours.count, base + bit + 1);
    }
    waiting.resize(left);
  }
  return colours;
}

// The natural order is best for a band, and the longest first for much else.
Colours colour_apart(const Pattern& pattern, const std::vector<int>& lines) {
  Colours natural = first_fit(pattern, lines);
  Colours sorted = first_fit(pattern, longest_first(pattern, lines));
  return sorted.count < natural.count ? std::move(sorted) : std::move(natural);
}

// The lines longer than `limit` are heavy, and get passes of their own. The entries of the other,
// light lines come from passes in the other direction.
struct Split {
  int limit;
  // A lower bound on the passes that the split needs.
  int passes;
};

// Every split, from no heavy lines to all heavy.
std::vector<Split> splits_of(const Pattern& pattern) {
  std::vector<Split> splits;
  std::vector<int> meeting(pattern.width);
  int most = 0;
  for (const int line : longest_first(pattern, lines_where(pattern, [](int) { return true; }))) {
    const int length = pattern.length(line);
    if (splits.empty() || splits.back().limit != length) splits.push_back({length, most + length});
    for (const int index : pattern[line]) most = std::max(most, ++meeting[index]);
  }
  splits.push_back({0, most});
  return splits;
}

Colours colour_heavy(const Pattern& pattern, int limit) {
  return colour_apart(pattern,
                      lines_where(pattern, [&](int i) { return pattern.length(i) > limit; }));
}

// `across`, the transpose of `pattern`, without the entries that lie in heavy lines.
Pattern light_part(const Pattern& pattern, const Pattern& across, int limit) {
  Pattern light = {across.width};
  for (int i = 0; i < across.lines(); ++i) {
    for (const int index : across[i]) {
      if (pattern.length(index) <= limit) light.indices.push_back(index);
    }
    light.end_line();
  }
  return light;
}

// ---- Any matrix.

struct Plan {
  // Whether the split is of the rows, so that the heavy lines take reverse passes.
  bool of_rows;
  Split split;
  // Each mode runs the function once more, which is counted as a pass.
  int cost;
};

std::vector<Plan> plans_for(const Pattern& rows, const Pattern& columns, Modes modes) {
  std::vector<Plan> plans;
  for (const bool of_rows : {false, true}) {
    const std::vector<Split> splits = splits_of(of_rows ? rows : columns);
    if (of_rows ? modes.reverse : modes.forward) {
      plans.push_back({of_rows, splits.back(), splits.back().passes});
    }
    if (!modes.forward || !modes.reverse || splits.size() < 3) continue;
    const Split best = *std::min_element(splits.begin() + 1, splits.end() - 1,
                                         [](Split a, Split b) { return a.passes < b.passes; });
    plans.push_back({of_rows, best, best.passes + 1});
  }
  std::stable_sort(plans.begin(), plans.end(),
                   [](const Plan& a, const Plan& b) { return a.cost < b.cost; });
  return plans;
}

// ---- Symmetric matrices.

// For each entry, the position of its mirror image.
std::vector<int> mirrors_of(const Pattern& pattern) {
  std::vector<int> next = pattern.starts;
  std::vector<int> mirrors;
  mirrors.reserve(pattern.indices.size());
  for (const int index : pattern.indices) mirrors.push_back(next[index]++);
  return mirrors;
}

// A star colouring of the light lines: every path of four has at least three colours. Of an entry
// and its mirror image, at least one then shares its pass with no other of its line.
class Stars {
 public:
  Stars(const Pattern& pattern, const std::vector<int>& mirrors, int limit)
      : colours{std::vector<int>(pattern.lines(), kNone)},
        shared(pattern.indices.size()),
        pattern_(pattern),
        mirrors_(mirrors),
        limit_(limit),
        barred_for_(pattern.lines() + 1, kNone) {
    for (const int v : lines_where(pattern, [&](int i) { return is_light(i); })) {
      give(v, first_free(v));
    }
  }

  Colours colours;
  // For each entry, whether another index in its line has the colour of its own.
  std::vector<bool> shared;

 private:
  bool is_light(int line) const { return pattern_.length(line) <= limit_; }

  int first_free(int v) {
    for (const int w : pattern_[v]) {
      if (w == v || !is_light(w)) continue;
      const bool coloured = colours.of[w] != kNone;
      if (coloured) barred_for_[colours.of[w]] = v;
      for (int e = pattern_.starts[w]; e < pattern_.starts[w + 1]; ++e) {
        const int colour = colours.of[pattern_.indices[e]];
        if (colour != kNone && (!coloured || shared[mirrors_[e]])) barred_for_[colour] = v;
      }
    }
    int colour = 0;
    while (barred_for_[colour] == v) ++colour;
    return colour;
  }

  void give(int v, int colour) {
    for (int own = pattern_.starts[v]; own < pattern_.starts[v + 1]; ++own) {
      const int w = pattern_.indices[own];
      if (w == v || !is_light(w)) continue;
      for (int e = pattern_.starts[w]; e < pattern_.starts[w + 1]; ++e) {
        if (colours.of[pattern_.indices[e]] == colour) shared[e] = shared[mirrors_[own]] = true;
      }
    }
    colours.of[v] = colour;
    colours.count = std::max(colours.count, colour + 1);
  }

  const Pattern& pattern_;
  const std::vector<int>& mirrors_;
  int limit_;
  // Per colour, the latest line that could not have it.
  std::vector<int> barred_for_;
};

// Star colouring takes time quadratic in a line's length, so past some length lines must be heavy.
int affordable_limit(const Pattern& pattern) {
  std::vector<int> lengths(pattern.lines());
  for (int i = 0; i < pattern.lines(); ++i) lengths[i] = pattern.length(i);
  std::sort(lengths.begin(), lengths.end());
  int64_t budget = 64 * pattern.size() + 10'000'000;
  for (const int length : lengths) {
    budget -= int64_t{length} * length;
    if (budget < 0) return length - 1;
  }
  return INT_MAX;
}

}  // namespace

Colouring colour_matrix(const Pattern& columns, Modes modes) {
  const Pattern rows = transposed(columns);
  Colouring best;
  Plan chosen = {.cost = INT_MAX};
  for (Plan plan : plans_for(rows, columns, modes)) {
    if (plan.cost >= chosen.cost) break;
    const Pattern& lines = plan.of_rows ? rows : columns;
    Colours heavy = colour_heavy(lines, plan.split.limit);
    Colours light =
        colour_heavy(light_part(lines, plan.of_rows ? columns : rows, plan.split.limit), 0);
    plan.cost += heavy.count + light.count - plan.split.passes;
    if (plan.cost >= chosen.cost) continue;
    chosen = plan;
    best.forward = std::move(heavy);
    best.reverse = std::move(light);
    if (plan.of_rows) std::swap(best.forward, best.reverse);
  }
  best.readings.reserve(columns.indices.size());
  for (int j = 0; j < columns.lines(); ++j) {
    for (const int i : columns[j]) {
      const bool reverse =
          chosen.of_rows ? best.reverse.of[i] != kNone : best.forward.of[j] == kNone;
      best.readings.push_back(reverse ? Reading{best.forward.count + best.reverse.of[i], j}
                                      : Reading{best.forward.of[j], i});
    }
  }
  return best;
}

Colouring colour_symmetric_matrix(const Pattern& columns) {
  const std::vector<int> mirrors = mirrors_of(columns);
  const int affordable = affordable_limit(columns);
  std::vector<Split> splits = splits_of(columns);
  std::erase_if(splits, [&](Split split) { return split.limit > affordable; });
  std::vector<int> limits = {splits.front().limit,
                             std::min_element(splits.begin(), splits.end(),
                                              [](Split a, Split b) { return a.passes < b.passes; })
                                 ->limit,
                             0};
  limits.erase(std::unique(limits.begin(), limits.end()), limits.end());

  Colours heavy;
  Colours light;
  std::vector<bool> shared;
  for (const int limit : limits) {
    // With every line heavy, the longest line's length is a lower bound on the passes.
    if (limit == 0 && limit != limits[0] && splits.back().passes >= heavy.count + light.count)
      break;
    Colours apart = colour_heavy(columns, limit);
    Stars stars(columns, mirrors, limit);
    if (limit != limits[0] && apart.count + stars.colours.count >= heavy.count + light.count)
      continue;
    heavy = std::move(apart);
    light = std::move(stars.colours);
    shared = std::move(stars.shared);
  }

  Colouring result = {.forward = {heavy.of, heavy.count + light.count}};
  std::vector<int>& colours = result.forward.of;
  for (int j = 0; j < columns.lines(); ++j) {
    if (light.of[j] != kNone) colours[j] = heavy.count + light.of[j];
  }
  result.readings.resize(columns.indices.size());
  for (int j = 0; j < columns.lines(); ++j) {
    for (int e = columns.starts[j]; e < columns.starts[j + 1]; ++e) {
      const int i = columns.indices[e];
      if (i < j) continue;
      const bool direct = heavy.of[j] != kNone || (heavy.of[i] == kNone && !shared[mirrors[e]]);
      result.readings[e] = direct ? Reading{colours[j], i} : Reading{colours[i], j};
      result.readings[mirrors[e]] = result.readings[e];
    }
  }
  return result;
}

}  // namespace lamina::internal::sparse
