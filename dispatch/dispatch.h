// The one function that every op passes.
//
// It finds the innermost level that an operand belongs to, or that is ambient, and hands it the
// call. With none, it runs the shape rule and the kernel.
#pragma once

#include <initializer_list>

#include "absl/functional/function_ref.h"
#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

class Level;

// For a primitive with one output.
Tensor dispatch(const Call& call);

inline Tensor dispatch(const Primitive& primitive, std::initializer_list<Operand> operands,
                       AttributesRef attributes = {}) {
  return dispatch(Call{primitive, {operands.begin(), operands.size()}, attributes});
}

// For an element-wise call on handles that will not be read again. The result reuses the buffer of
// an operand with no other reference, if there is one, which saves a third of the memory traffic.
Tensor dispatch_reusing(const Primitive& primitive, std::initializer_list<Operand> operands);

// For a primitive that `updates`, on a handle of operand 0 that will not be read again.
inline Tensor dispatch_updating(const Primitive& primitive, std::initializer_list<Operand> operands,
                                AttributesRef attributes) {
  return dispatch(Call{primitive, {operands.begin(), operands.size()}, attributes, true});
}

TensorList dispatch_all(const Call& call);

inline TensorList dispatch_all(const Primitive& primitive, std::initializer_list<Operand> operands,
                               AttributesRef attributes = {}) {
  return dispatch_all(Call{primitive, {operands.begin(), operands.size()}, attributes});
}

// The shape rule, for every output.
TypeList infer_all(const Call& call);

// Runs a call on dense tensors directly, bypassing levels and eager autograd.
TensorList run_kernel(const Call& call);

// Whether the call would go straight to its kernel.
bool is_plain(const Call& call);

// The pure value that `x` has now: a dense tensor, or a wrapper of a live level. This is the one
// place that notices a tensor which has outlived its level.
Tensor current(const Tensor& x);

// Like `current`, without the check. Returns a tensor that is owned elsewhere, or else `scratch`.
const Tensor& resolve(const Tensor& x, Tensor& scratch);

// Like `current`, but later writes to `x` do not change the result.
Tensor snapshot(const Tensor& x);

// Unwraps `x` level by level, calling `goes_on` with each level and its wrapper. Returns the dense
// tensor at the bottom, or an undefined one if `goes_on` returns false or a level has no value.
Tensor through_levels(const Tensor& x,
                      absl::FunctionRef<bool(const Level& owner, const Tensor& wrapper)> goes_on);

// The dense tensor that holds the value of `x`. If a level has none to give, the error names `op`,
// the level and `remedy`.
Tensor readable(const char* op, const Tensor& x, const char* remedy);

// The one element of an integer tensor, which lies in [min, max]. A symbolic trace gives a symbol.
SymInt read_integer(const char* op, const Tensor& x, const char* remedy, int64_t min, int64_t max);

}  // namespace lamina::internal
