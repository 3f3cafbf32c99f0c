// Printing the IR as LLVM's.
#pragma once

#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

// An LLVM module for this process, in which function i is named `prefix` followed by i. `processor`
// is LLVM's name for the CPU to compile for, or empty for the host's.
std::string llvm_text(absl::Span<const Function* const> functions, std::string_view prefix,
                      Target target, std::string_view processor);

}  // namespace lamina::internal::ir
