// How a kernel reports a bad value, such as an index out of range.
//
// The kernel skips the element, and records the lowest such position in its stream's fault word. So
// nothing traps, and the device goes on working. Reading the word waits for the stream.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"

namespace lamina::internal::gpu {

// The active stream's fault word, to pass to a kernel.
void* fault_word();

// To be called right after that kernel is queued. Gives the lowest position that it reported.
std::optional<int64_t> take_fault();

// While `work` runs, take_fault gives nothing. Returns whether a take_fault is therefore due.
bool deferring_checks(absl::FunctionRef<void()> work);

}  // namespace lamina::internal::gpu
