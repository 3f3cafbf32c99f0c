// Running the fused kernels of a plan.
#include "lamina/compiler/runtime/accelerator.h"

#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/fault.h"
#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/backends/cuda/runtime/recordings.h"
#include "lamina/compiler/codegen/cuda/text.h"
#include "lamina/dispatch/profile.h"

namespace lamina::internal::gpu {
namespace {

class PlanKernels final : public DeviceKernels {
 public:
  PlanKernels(Device device, absl::Span<const fusion::FusedKernel* const> kernels)
      : device_(device) {
    const DeviceGuard guard(device);
    std::string source;
    for (const fusion::FusedKernel* kernel : kernels) {
      Compiled& compiled = kernels_.emplace_back(Compiled{*kernel, fused_text(kernel->nest)});
      source += std::exchange(compiled.text.code.source, {});
      for (const Tensor& values : kernel->constants) {
        const Array& constant =
            compiled.constants.emplace_back(Array::make(Dims(values.shape()), values.dtype()));
        upload(constant.data, as_dense(values)->bytes(), as_dense(values)->extent_bytes());
      }
    }
    if (kernels.empty()) return;
    module_.emplace(source);
    for (Compiled& compiled : kernels_)
      compiled.function = module_->function(compiled.text.code.name);
  }

  bool run(size_t which, Buffers buffers, SymbolValues& sizes) const override {
    const Compiled& compiled = kernels_[which];
    const fusion::FusedKernel& kernel = compiled.kernel;
    const Timed timed(kernel.name.c_str());
    const DeviceGuard guard(device_);
    for (const SymInt size : kernel.table_sizes) {
      if (sizes.value_of(size) == 0) return false;
    }
    absl::InlinedVector<int64_t, 32> arguments;
    for (const auto& [role, id, size, bytes_skipped] : compiled.text.arguments) {
      if (role == ir::Argument::kSize) {
        arguments.push_back(sizes.value_of(size));
        continue;
      }
      // Outputs need no ordering: they were allocated on this stream, and no other has seen them.
      const std::byte* address =
          role == ir::Argument::kBuffer ? buffers[id] : compiled.constants[id].data;
      will_read(address);
      arguments.push_back(reinterpret_cast<intptr_t>(address) + bytes_skipped);
    }
    const ir::Nest& nest = kernel.nest;
    int64_t rows = 1;
    int64_t points = 1;
    for (int axis = 0; axis < rank(nest.extents); ++axis) {
      (nest.row_axis != ir::kNone && axis >= nest.row_axis ? points : rows) *=
          sizes.value_of(nest.extents[axis]);
    }
    const int lanes = lanes_for(points);
    arguments.insert(arguments.end(), {reinterpret_cast<intptr_t>(fault_word()), lanes});
    launch(compiled.function, lanes == 1 ? Grid::of(rows) : Grid::of_groups(rows, lanes),
           arguments.data());
    return !compiled.text.can_fail || !take_fault();
  }

  bool run_together(Buffers buffers, absl::FunctionRef<void()> steps) const override {
    const DeviceGuard guard(device_);
    // A replayed CUDA graph does not call will_read, so its reads are declared here.
    if (has_several_streams()) {
      for (const std::byte* buffer : buffers) will_read(buffer);
      for (const Compiled& compiled : kernels_) {
        for (const Array& constant : compiled.constants) will_read(constant.data);
      }
    }
    return !recordings_.run(buffers, steps) || !take_fault();
  }

 private:
  struct Compiled {
    const fusion::FusedKernel& kernel;
    FusedText text;
    std::vector<Array> constants;
    CUfunc_st* function = nullptr;
  };

  const Device device_;
  std::vector<Compiled> kernels_;
  std::optional<Module> module_;
  mutable Recordings recordings_;
};

constexpr Accelerator kAccelerator = {
    [](Device device, absl::Span<const fusion::FusedKernel* const> kernels)
        -> std::unique_ptr<const DeviceKernels> {
      return std::make_unique<PlanKernels>(device, kernels);
    },
    is_repeatable};

LAMINA_REGISTERS_KERNELS void register_plans() {
  supplied<const Accelerator>(DeviceType::kCuda) = &kAccelerator;
}

}  // namespace
}  // namespace lamina::internal::gpu
