// Accelerator: what a backend other than the CPU's gives the compiler, so that plans run there.
#pragma once

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "lamina/compiler/fusion/kernel.h"
#include "lamina/core/types/symbols.h"
#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// The fused kernels of one plan, on one device. Many threads may run them at once.
class DeviceKernels {
 public:
  // The address of each of the plan's buffers.
  using Buffers = absl::Span<std::byte* const>;

  virtual ~DeviceKernels() = default;

  // Runs one of them. Returns false if a check failed.
  virtual bool run(size_t kernel, Buffers buffers, SymbolValues& sizes) const = 0;

  // Does what `steps` does, which is to run these kernels and those of repeatable primitives, in a
  // way that depends only on `buffers`. So it may replay an earlier call instead. Returns false if
  // a check failed in any of the steps, none of which then reports it.
  virtual bool run_together(Buffers buffers, absl::FunctionRef<void()> steps) const = 0;
};

struct Accelerator {
  // The kernels outlive the result, and have no accumulators.
  std::unique_ptr<const DeviceKernels> (*compile)(
      Device device, absl::Span<const fusion::FusedKernel* const> kernels);
  // Whether the primitive's kernel does nothing on the host that depends on values.
  bool (*is_repeatable)(const Primitive& primitive);
};

}  // namespace lamina::internal
