// Colouring: which columns share a forward pass, and which rows a reverse one.
#pragma once

#include "lamina/sparse/pattern.h"

namespace lamina::internal::sparse {

// The seed of pass k is one at the lines (columns or rows) of colour k, and zero elsewhere.
struct Colours {
  static constexpr int kNone = -1;

  std::vector<int> of;
  int count = 0;
};

// Where an entry is found: the passes are numbered forward ones first.
struct Reading {
  int pass;
  int position;
};

struct Colouring {
  Colours forward;
  Colours reverse;
  // For each entry, column by column.
  std::vector<Reading> readings;
};

// The modes of differentiation that a function supports. At least one is set.
struct Modes {
  bool forward = true;
  bool reverse = true;
};

// By columns or by rows, or with the longest lines of one kind left to the other mode.
Colouring colour_matrix(const Pattern& columns, Modes modes);

// Forward passes only. An entry and its mirror image get the same reading.
Colouring colour_symmetric_matrix(const Pattern& columns);

}  // namespace lamina::internal::sparse
