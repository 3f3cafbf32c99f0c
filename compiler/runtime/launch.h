// Runs one fused kernel in chunks on the threads, and combines the chunks' partial sums.
#pragma once

#include "lamina/compiler/codegen/llvm/jit.h"
#include "lamina/compiler/fusion/kernel.h"
#include "lamina/core/base/object_mutex.h"
#include "lamina/core/types/symbols.h"

namespace lamina::internal {

// Many threads may call it at once.
class Launcher {
 public:
  // `kernel` must outlive the launcher. `fast` is the code of the kernel's fast form.
  Launcher(const fusion::FusedKernel& kernel, ir::Code fast, ir::Target target);

  // Given the address of each buffer. Returns false if a check failed, or if the values need the
  // exact form and that can no longer be compiled. The ops must then run one by one.
  bool operator()(std::byte* const* buffers, SymbolValues& sizes) const;

  // Compiles the exact form now, rather than on first need. May throw ir::NoCode.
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
  // Set if the kernel is always one chunk and takes only buffers: the extent of its outermost loop.
  std::optional<int64_t> direct_;
  mutable Once compiled_;
  mutable std::optional<ir::MachineCode> exact_;
};

}  // namespace lamina::internal
