#include "lamina/transforms/jvp.h"

#include "lamina/dispatch/dispatch.h"
#include "lamina/transforms/levels/dual_level.h"
#include "lamina/transforms/staged.h"

namespace lamina::internal {

TensorList run_jvp(Tensors primals, Tensors tangents, Body body) {
  check_differentiable("jvp", primals, {primals.size()});
  check_types("jvp", "tangent", tangents, primals);
  if (ScriptLevel* script = staging_level()) return stage_jvp(*script, primals, tangents, body);
  TensorList seeds(primals.size());
  for (size_t i = 0; i < seeds.size(); ++i) {
    if (has_derivative(primals[i].dtype())) seeds[i] = snapshot(tangents[i]);
  }
  const Slots no_others;
  Arguments arguments("jvp", primals, no_others);
  DualOutputs result = push_tangents("jvp", Mode::kForward, arguments, primals, seeds, body);
  arguments.write_back();
  make_independent(result.outputs.slots);
  const TensorList values = read_slots(result.outputs.slots);
  return finish_derivatives(std::move(result.tangents),
                            Tensors(values).first(result.outputs.primary));
}

}  // namespace lamina::internal
