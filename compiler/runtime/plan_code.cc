#include "lamina/compiler/runtime/plan_code.h"

#include "lamina/dispatch/kernel.h"

namespace lamina::internal {

PlanCode::PlanCode(const fusion::Schedule& schedule, Device device,
                   std::optional<ir::Target> target, bool runs_once)
    : device_(device) {
  std::vector<const fusion::FusedKernel*> kernels;
  const auto number = [&](const fusion::Step* step) {
    if (step != nullptr && step->kernel) kernels.push_back(&*step->kernel);
    return kernels.size() - 1;
  };
  for (const fusion::Step& step : schedule.steps) {
    numbers_.push_back(step.control != nullptr ? regions_.size() : number(&step));
    if (step.control == nullptr) continue;
    CompiledRegion& compiled = regions_.emplace_back(CompiledRegion{fusion::Region(step)});
    for (const fusion::Region::Call& call : compiled.region.calls)
      compiled.kernels.push_back(number(call.step));
  }
  if (const Accelerator* accelerator = supplied<const Accelerator>(device.type())) {
    on_device_ = accelerator->compile(device, kernels);
  } else if (target && !(kernels.empty() && regions_.empty())) {
    compile_for_host(kernels, *target);
  }
  if (runs_once) compile_exact_forms();
}

void PlanCode::compile_exact_forms() const {
  for (const KernelEntry& entry : entries_) entry.exact();
}

void PlanCode::compile_for_host(absl::Span<const fusion::FusedKernel* const> kernels,
                                ir::Target target) {
  std::vector<const ir::Function*> functions;
  HashMap<const fusion::KernelCode*, size_t> positions;
  for (const fusion::FusedKernel* kernel : kernels) {
    if (positions.try_emplace(kernel->code.get(), functions.size()).second)
      functions.push_back(&kernel->code->fast.function);
  }
  for (const CompiledRegion& compiled : regions_) functions.push_back(&compiled.region.function);
  const ir::MachineCode& code = machine_code_.emplace(functions, target);
  for (const fusion::FusedKernel* kernel : kernels) {
    const size_t position = positions.at(kernel->code.get());
    if (position == entries_.size())
      entries_.emplace_back(*kernel->code, KernelFunction(code, position), target);
    launchers_.emplace_back(*kernel, entries_[position]);
  }
  for (size_t i = 0; i < regions_.size(); ++i) regions_[i].code = code[entries_.size() + i];
}

}  // namespace lamina::internal
