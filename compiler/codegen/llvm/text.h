// Printing the IR as LLVM's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/types/span.h"
#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

struct LlvmText {
  std::string source;
  // For each function, as MachineCode::frame_bytes.
  std::vector<int64_t> frame_bytes;
};

// An LLVM module in which function i is named `prefix` followed by i. It holds no address, so any
// process can run its code. `processor` is LLVM's name for the CPU to compile for, or empty for the
// host's.
LlvmText llvm_text(absl::Span<const Function* const> functions, std::string_view prefix,
                   Target target, std::string_view processor);

}  // namespace lamina::internal::ir
