// Printing the IR as LLVM's.
#pragma once

#include <string>
#include <string_view>

#include "absl/types/span.h"
#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

// A module for this process, whose function i is named `prefix` and i. A `processor` that is not
// empty is the name that LLVM has for the one to compile for.
std::string llvm_text(absl::Span<const Function* const> functions, std::string_view prefix,
                      Target target, std::string_view processor);

}  // namespace lamina::internal::ir
