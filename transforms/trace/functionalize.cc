#include "lamina/transforms/trace/functionalize.h"

#include <optional>

#include "lamina/dispatch/dispatch.h"
#include "lamina/ops/aliasing/capture.h"

namespace lamina::internal {
namespace {

// Wraps every value, so that every write goes to a cell, and passes each op on unchanged.
class FunctionalLevel final : public Capture {
 public:
  FunctionalLevel() : Capture("functionalize", "functionalize", level_stack.top) {}

  TensorList process(const Call& call) override {
    OperandList operands(call.operands.begin(), call.operands.end());
    for (Operand& operand : operands) {
      if (const Tensor* value = payload<Tensor>(operand)) operand = *value;
    }
    TensorList outputs = dispatch_all({call.primitive, operands, call.attributes});
    for (Tensor& output : outputs) output = make_wrapper(output.type(), output);
    return outputs;
  }

  Tensor read(const Tensor& x, const char* /*op*/, const char* /*remedy*/) override {
    return inner_value(x);
  }
  Tensor inner_value(const Tensor& x) const override { return *payload<Tensor>(x); }

  void unwrap(TensorList& values) const {
    for (Tensor& value : values) value = inner_value(value);
  }

 private:
  Tensor lift(const Tensor& x) override { return make_wrapper(x.type(), snapshot(x)); }
};

}  // namespace

void run_functionalize(Tensors inputs, Body body) {
  std::optional<FunctionalLevel> level(std::in_place);
  TensorList proxies;
  for (const Tensor& input : inputs) proxies.push_back(level->add_argument(input));
  const Outputs outputs = body(proxies);
  Effects effects = level->effects(read_slots(outputs.slots));
  const TensorList sources = level->sources();
  for (const size_t i : effects.written) {
    if (birth_of(sources[i]) < level->id()) continue;
    fail(
        "functionalize: cannot write to memory that from_blob borrowed inside the function, since "
        "it may be gone when the function has returned.\n  Call from_blob outside, or clone().");
  }
  level->unwrap(effects.results);
  level->unwrap(effects.final_values);
  for (Tensor* slot : outputs.slots) *slot = {};
  proxies.clear();
  level.reset();
  const TensorList results =
      commit("functionalize", sources, std::move(effects.results), effects.views, effects.written,
             std::move(effects.final_values));
  fill_slots(outputs.slots, Tensors(results).first(outputs.slots.size()));
}

}  // namespace lamina::internal
