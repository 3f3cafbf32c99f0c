// How a kernel reports a bad value, such as an index out of range.
//
// It skips the element, and lowers a word of its stream to the element's position. So nothing
// traps, and the device goes on working. Reading the word waits for the stream.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"

namespace lamina::internal::gpu {

// For the arguments of a kernel.
void* fault_word();

// To be called right after that kernel is queued. Gives the lowest position that it reported.
std::optional<int64_t> take_fault();

// While `work` runs, take_fault gives nothing. Says whether it was called, and so has to be now.
bool deferring_checks(absl::FunctionRef<void()> work);

}  // namespace lamina::internal::gpu
