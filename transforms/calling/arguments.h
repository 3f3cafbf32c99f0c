// The arguments of one call of vmap or of a derivative.
//
// Each is an independent value inside the function. A write to one reaches the caller's tensor when
// the function has returned, and is refused if that tensor overlaps another argument.
#pragma once

#include "absl/functional/function_ref.h"
#include "lamina/core/tree/tree.h"
#include "lamina/dispatch/level.h"

namespace lamina::internal {

class Arguments {
 public:
  // `others` are passed to the function some other way. Construct this before the level.
  Arguments(const char* transform, Tensors originals, const Slots& others);

  // Passes `wrapper`, seen with these strides, to the function in place of original `i`.
  void replace(size_t i, Tensor wrapper, const Shape& strides);
  // What the function gets.
  Tensors inner() const { return inner_; }

  void check_write(const char* op, const Tensor& target) const;

  // Notes the final, unwrapped value of each argument that was written. The level must be live.
  void collect_writes(absl::FunctionRef<Tensor(size_t i, const Tensor& inner)> unwrap);
  // Copies those values into the caller's tensors, once the level has ended.
  void write_back();
  // As write_back(), with `values` in place of the collected ones, in the same order.
  void write_back(Tensors values);

 private:
  const char* transform_;
  Level* caller_ = level_stack.top;
  Tensors originals_;
  const Slots& others_;
  TensorList inner_;
  absl::InlinedVector<std::pair<size_t, Tensor>, 1> writes_;
};

// Hands each output to the user as a tensor of its own.
void make_independent(const Slots& slots);

}  // namespace lamina::internal
