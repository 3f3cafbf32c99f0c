// Planning the loops of a nest: how often each instruction of its body runs, in which walk of a
// row, and on how many lanes. lower.h says what a walk is.
#pragma once

#include <vector>

#include "lamina/compiler/ir/nest.h"

namespace lamina::internal::ir {

struct Walks {
  enum class Level : uint8_t { kOnce, kPerRow, kPerPoint };
  struct Note {
    Level level = Level::kOnce;
    // The walk in which it can first be had. A value per row is computed before that walk.
    int walk = 0;
    // A row is combined in registers: by a reduction, or an accumulation that stays at one place.
    bool has_total = false;
    // For a value that is kept: the walk that computes it, and its first byte in scratch memory.
    int kept_by = kNone;
    SymInt kept_at = 0;
  };

  // By instruction.
  std::vector<Note> notes;
  // By walk: the instructions that it runs at every point.
  std::vector<std::vector<size_t>> steps;
  int lanes = 1;
  // The integers that are as wide as most of the floats.
  Kind flag_kind = Kind::kInt64;
  SymInt scratch_bytes = 0;
};

// `body` is a form of the nest's own, and its rows start at `row_axis`. With no axes it has no
// walks.
Walks plan_walks(const Nest& nest, const Function& body, int row_axis, Target target);

// About how many instructions a nest has once it is lowered, and how many it runs.
struct Estimate {
  double size = 0;
  double time = 0;
};
Estimate estimate(const Nest& nest, Target target);

}  // namespace lamina::internal::ir
