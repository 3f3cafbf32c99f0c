// Factorisations, linear systems and determinants as generated code. As in the prebuilt kernels,
// all their arithmetic is in float64.
//
// Each algorithm is written once (elimination.h), and has two forms. For the smallest matrices it
// is unrolled into scalars, so that it fuses with its neighbours and vectorises as they do.
// Otherwise it is a kernel with loops of its own, whose vectors run across the batch.
#pragma once

#include "lamina/compiler/fusion/places.h"

namespace lamina::internal::fusion {

bool is_matrix_routine(const Term& term);

bool can_unroll_matrices(const Flow& flow, const Term& term);
// About how many instructions the unrolled form takes for one matrix, and one column of a solve.
int64_t unrolled_matrix_cost(const Flow& flow, const Term& term);

struct RefMatrix {
  ir::Ref at(int64_t row, int64_t column) const { return elements[row * columns + column]; }

  int64_t columns = 0;
  std::vector<ir::Ref> elements;
};

// The term's output as float64, with a vector as a column. `read` gives an element of an operand,
// and `columns` is how many a solve's right-hand side has.
RefMatrix unrolled_routine(
    ir::Builder& builder, const Flow& flow, const Term& term, int64_t columns,
    absl::FunctionRef<ir::Ref(size_t operand, int64_t row, int64_t column)> read);

// Whether the form with loops exists for the term, and unless `at_any_cost`, beats the prebuilt
// kernel.
bool suits_looped_routine(const Flow& flow, const Term& term, bool at_any_cost);
// Writes that form into a kernel that has no loops of its own.
void emit_looped_routine(Places& places, const Term& term);

}  // namespace lamina::internal::fusion
