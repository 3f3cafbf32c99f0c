// Registration of the CPU's kernels.
#pragma once

#include <initializer_list>
#include <utility>

#include "lamina/dispatch/kernel.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::cpu {

inline void add_kernels(std::initializer_list<std::pair<const Primitive&, Kernel>> kernels) {
  for (const auto& [primitive, kernel] : kernels) {
    register_kernel(DeviceType::kCpu, primitive, kernel);
  }
}

}  // namespace lamina::internal::cpu
