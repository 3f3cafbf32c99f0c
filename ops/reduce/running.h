// Running totals under any associative operation, in a number of steps that is logarithmic.
#pragma once

#include "absl/functional/function_ref.h"
#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// It joins many earlier entries with as many later ones.
using Join = absl::FunctionRef<TensorList(Tensors earlier, Tensors later)>;

// The inclusive scan along `dim` of tensors that have one size there. It joins fewer than twice as
// many entries as they have, and the results are new tensors.
TensorList running_totals(Join join, Tensors xs, int64_t dim);

}  // namespace lamina::internal
