// DirectCall: the low-overhead way to run a plan that is only fused kernels on a few contiguous
// tensors of fixed sizes. The call of a small function is otherwise mostly bookkeeping.
#pragma once

#include <memory>
#include <vector>

#include "lamina/core/tree/tree.h"

namespace lamina::internal {
namespace fusion {
struct Schedule;
}  // namespace fusion
class Launcher;

class DirectCall {
 public:
  // Null if the plan does not qualify. The schedule and the launchers, one for each step, must
  // outlive the result. `inputs` are the types of all the plan's sources, which are contiguous.
  static std::unique_ptr<const DirectCall> of(const fusion::Schedule& schedule,
                                              std::vector<const Launcher*> launchers,
                                              std::vector<TensorType> inputs);

  // The sources are `first` and then `rest`. Returns false, with no results, if one is not plain,
  // contiguous and of its type, or a check fails.
  bool operator()(const Slots& first, Tensors rest, TensorList& results) const;

 private:
  DirectCall(const fusion::Schedule& schedule, std::vector<const Launcher*> launchers,
             std::vector<TensorType> inputs)
      : schedule_(schedule), launchers_(std::move(launchers)), inputs_(std::move(inputs)) {}

  const fusion::Schedule& schedule_;
  const std::vector<const Launcher*> launchers_;
  const std::vector<TensorType> inputs_;
};

}  // namespace lamina::internal
