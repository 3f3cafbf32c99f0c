// Accelerator: what a backend other than the CPU's gives the compiler, so that plans run there.
#pragma once

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"
#include "lamina/compiler/fusion/kernel.h"
#include "lamina/core/symbols.h"

namespace lamina::internal {

// The fused kernels of one plan, on one device. Many threads may run them at once.
class DeviceKernels {
 public:
  virtual ~DeviceKernels() = default;

  // Runs one of them, given the address of each buffer. Returns false if a check failed.
  virtual bool run(size_t kernel, std::byte* const* buffers, SymbolValues& sizes) const = 0;
};

}  // namespace lamina::internal
