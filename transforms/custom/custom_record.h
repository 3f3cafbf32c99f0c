// One call of a custom function, on one example. It runs the user's code, and records what
// `forward` returned and saved. custom_function.cc wraps it in an op.
#pragma once

#include <string>

#include "lamina/dispatch/primitive.h"
#include "lamina/transforms/custom/custom_function.h"
#include "lamina/transforms/levels/lists.h"

namespace lamina::internal {

class CustomRecord {
 public:
  // `present` says which Tensors of the arguments are defined. Those are the inputs.
  CustomRecord(const CustomRules& rules, std::shared_ptr<const Box> arguments, Flags present);

  std::string name() const;
  bool has_batch_rule() const { return rules_->batch != nullptr; }
  size_t input_count() const { return count_set(inputs_present_); }

  // Calls `forward`, or on inputs that all have a batch in front, `batch`. Gives the result's
  // leaves, and then the hidden outputs: the saved tensors that are neither inputs nor results.
  // Unless it `may_draw`, a random op is an error.
  TensorList forward(Tensors inputs, bool batched, bool may_draw);

  // The members below are valid only after `forward` has run.

  const std::shared_ptr<const Box>& result() const { return result_; }
  size_t output_count() const { return output_types_.size(); }
  // Where each saved tensor is, counting through the inputs and then all outputs.
  const std::vector<size_t>& saved() const { return saved_; }

  // Each takes and gives one tensor per input or output, with zeros for an absent derivative.
  TensorList jvp(Tensors saved, Tensors tangents) const;
  TensorList backward(Tensors saved, Tensors cotangents) const;

  void map_sizes(SizeMap map);
  // Whether the two records' derivative rules would behave identically.
  bool is_same(const CustomRecord& other) const;
  // Whether the host values that its rules are given point at nothing that could change.
  bool holds_only_values() const;

 private:
  TensorList derivative(bool backward, Tensors saved, Tensors given) const;
  TensorList call_rule(bool backward, Tensors saved, Tensors given) const;

  const CustomRules* rules_;
  std::shared_ptr<const Box> arguments_;
  std::shared_ptr<const Box> result_;
  // Holds only the saved host values and structure: the tensors are passed to each rule.
  Context context_;
  std::vector<size_t> saved_;
  Flags inputs_present_;
  Flags outputs_present_;
  TypeList input_types_;
  TypeList output_types_;
};

}  // namespace lamina::internal
