#include "lamina/transforms/control/loop.h"

#include "lamina/ops/support/rules.h"

namespace lamina::internal {

Loop::Settled Loop::settle(Flags (Subgraph::*spread)(absl::Span<const bool>) const,
                           Flags sources) const {
  for (;;) {
    Flags results = (*step_.*spread)(sources);
    bool spreading = false;
    for (size_t i = 0; i < carried_; ++i) {
      spreading = spreading || (results[i] && !sources[i]);
      results[i] = sources[i] = results[i] || sources[i];
    }
    if (!spreading) return {sources, results};
  }
}

TensorList Loop::batched_carry(Tensors operands, const Flags& batched, const Settled& settled,
                               const Batch& batch) const {
  TensorList carry = list_of(operands.first(carried_));
  for (size_t i = 0; i < carried_; ++i) {
    if (batched[i] || !settled.sources[i]) continue;
    carry[i] = expanded(carry[i], with_dim(carry[i].shape(), 0, batch.size));
  }
  return carry;
}

}  // namespace lamina::internal
