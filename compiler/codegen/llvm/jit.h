// Machine code for the IR, made in this process by LLVM's ORC. LLVM is loaded at run time, so
// programs build and run without it.
#pragma once

#include <memory>
#include <optional>

#include "absl/types/span.h"
#include "lamina/compiler/ir/ir.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::ir {

// The instruction set that the prebuilt kernels use. It is absent if no code is to be generated, or
// if none can be, which the first call reports.
std::optional<Target> jit_target();

// Whether code is to be generated at all, for any device.
bool is_jit_enabled();

// Overrides LAMINA_JIT for the plans that are made from now on.
void set_jit_enabled(bool enabled);

// Code could be generated, and no longer can: the process is exiting, say, or has entered a
// sandbox.
class NoCode : public Error {
 public:
  using Error::Error;
};

// Compiled functions, whose code the destructor frees.
class MachineCode {
 public:
  // `target` comes from jit_target. May still throw NoCode.
  MachineCode(absl::Span<const Function* const> functions, Target target);
  ~MachineCode();

  Code operator[](size_t i) const { return entries_[i]; }
  // Function `i` also uses this much memory just before its scratch memory. It is a multiple of 64.
  int64_t frame_bytes(size_t i) const { return frame_bytes_[i]; }

  // How many MachineCode objects the process has.
  static int64_t live_count();

 private:
  struct Module;
  std::unique_ptr<Module> module_;
  std::vector<Code> entries_;
  std::vector<int64_t> frame_bytes_;
};

}  // namespace lamina::internal::ir
