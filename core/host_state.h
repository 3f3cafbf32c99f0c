// Lamina's own state on the host, which no graph holds: the modes and tensors of modules, and the
// generators. These counters let a compiled function notice a change without running its own code.
#pragma once

#include <atomic>
#include <cstdint>

namespace lamina::internal {

// It grows when a module's mode changes, or its tensors are replaced.
inline constinit std::atomic<uint64_t> module_epoch = 0;
// It grows when a Generator handle comes to name another stream.
inline constinit std::atomic<uint64_t> generator_epoch = 0;

// It grows when this thread sets a module's mode, or makes, seeds or reads a generator. A function
// that does one of those has to run on every call.
inline constinit thread_local uint64_t host_state_uses = 0;

}  // namespace lamina::internal
