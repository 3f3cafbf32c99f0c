#include "lamina/transforms/grad.h"

#include "lamina/ops/factories.h"
#include "lamina/transforms/levels/dual_level.h"
#include "lamina/transforms/levels/tape.h"
#include "lamina/transforms/staged.h"

namespace lamina::internal {

TensorList run_grad(Tensors primals, const Counts& per_argument, const Slots& others, Body body) {
  check_differentiable("grad", primals, per_argument);
  const auto checked = [&](Tensors leaves) {
    Outputs outputs = body(leaves);
    if (outputs.primary == 0) fail("grad: the function returned an undefined tensor");
    const Tensor& value = *outputs.slots[0];
    if (value.dim() != 0 || !value.is_floating_point()) {
      fail("grad: the function must return a 0-dim floating-point tensor, and returned ",
           value.type(), ".\n  Reduce it with sum(), or use jacrev or vjp.");
    }
    return outputs;
  };
  if (ScriptLevel* script = staging_level()) return stage_grad(*script, primals, others, checked);
  Recorded recorded = record("grad", primals, others, checked);
  TensorList slopes = pull_back(recorded.tape, std::move(recorded.saved),
                                {ones_like(recorded.tape.output_types[0])});
  make_independent(recorded.outputs.slots);
  return finish_derivatives(std::move(slopes), primals);
}

}  // namespace lamina::internal
