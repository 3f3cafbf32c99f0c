// Lamina's own host state, which no graph holds: modules' modes and tensors, the generators and the
// default dtype. The counters let a compiled function notice a change without rerunning its code.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>

#include "lamina/core/types/dtype.h"

namespace lamina::internal {

// Incremented when a module's mode changes, or its tensors are replaced.
inline constinit std::atomic<uint64_t> module_epoch = 0;
// Incremented when a Generator handle is rebound to another stream.
inline constinit std::atomic<uint64_t> generator_epoch = 0;

// Incremented when this thread sets a module's mode or the process's dtype, or makes, seeds or
// reads a generator. A function that does any of these has to run on every call.
inline constinit thread_local uint64_t host_state_uses = 0;

// See core/types/default_dtype.h.
inline constinit std::atomic<DType> process_dtype = DType::kFloat32;
inline constinit thread_local std::optional<DType> thread_dtype;

inline DType current_default_dtype() {
  return thread_dtype ? *thread_dtype : process_dtype.load(std::memory_order_relaxed);
}

}  // namespace lamina::internal
