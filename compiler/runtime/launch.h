// Running one fused kernel: its arguments, its chunks on the threads, and its sums.
#pragma once

#include "lamina/compiler/codegen/llvm/jit.h"
#include "lamina/compiler/fusion/kernel.h"
#include "lamina/core/base/once.h"
#include "lamina/core/types/symbols.h"

namespace lamina::internal {

// Many threads may call it at once.
class Launcher {
 public:
  // The kernel must outlive it. `fast` is the code of its fast form.
  Launcher(const fusion::FusedKernel& kernel, ir::Code fast, ir::Target target);

  // Given the address of each buffer. Returns false if a check failed, or if the values need the
  // exact form and that can no longer be compiled. The ops must then run one by one.
  bool operator()(std::byte* const* buffers, SymbolValues& sizes) const;

  // Does now what is otherwise left to the first call that needs it. It may throw ir::NoCode.
  void compile_exact_form() const;

 private:
  struct Split;

  Split split(SymbolValues& sizes) const;
  int32_t run(ir::Code code, const ir::Lowered& form, std::byte* const* buffers,
              SymbolValues& sizes) const;
  int32_t run_chunks(ir::Code code, const int64_t* arguments, const Split& split,
                     int64_t scratch_bytes) const;

  const fusion::FusedKernel& kernel_;
  const ir::Code fast_;
  const ir::Target target_;
  // If it is always one call on the buffers alone: the end of its outermost loop.
  std::optional<int64_t> direct_;
  mutable Once compiled_;
  mutable std::optional<ir::MachineCode> exact_;
};

}  // namespace lamina::internal
