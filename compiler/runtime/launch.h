// Runs one fused kernel in chunks on the threads, and combines the chunks' partial sums.
#pragma once

#include "lamina/compiler/codegen/llvm/jit.h"
#include "lamina/compiler/fusion/kernel.h"
#include "lamina/core/base/object_mutex.h"
#include "lamina/core/types/symbols.h"

namespace lamina::internal {

// One form of a kernel, as machine code.
struct KernelFunction {
  KernelFunction() = default;
  KernelFunction(const ir::MachineCode& module, size_t i)
      : code(module[i]), frame_bytes(module.frame_bytes(i)) {}

  ir::Code code = nullptr;
  int64_t frame_bytes = 0;
};

// The machine code of a kernel. Kernels that are alike share it.
class KernelEntry {
 public:
  // `code` must outlive it.
  KernelEntry(const fusion::KernelCode& code, KernelFunction fast, ir::Target target)
      : code_(code), fast_(fast), target_(target) {}

  KernelFunction fast() const { return fast_; }
  // It is compiled when it is first asked for, which may throw ir::NoCode. It has no code if there
  // is no such form.
  KernelFunction exact() const;

 private:
  const fusion::KernelCode& code_;
  const KernelFunction fast_;
  const ir::Target target_;
  mutable Once compiled_;
  mutable std::optional<ir::MachineCode> exact_;
};

// Many threads may call it at once.
class Launcher {
 public:
  // Both must outlive the launcher.
  Launcher(const fusion::FusedKernel& kernel, const KernelEntry& entry);

  // Given the address of each buffer. Returns false if a check failed, or if the values need the
  // exact form and that can no longer be compiled. The ops must then run one by one.
  bool operator()(std::byte* const* buffers, SymbolValues& sizes) const;

 private:
  struct Split;

  Split split(SymbolValues& sizes) const;
  int32_t run(KernelFunction function, const ir::Lowered& form, std::byte* const* buffers,
              SymbolValues& sizes) const;
  int32_t run_chunks(KernelFunction function, const int64_t* arguments, const Split& split,
                     int64_t scratch_bytes) const;

  const fusion::FusedKernel& kernel_;
  const KernelEntry& entry_;
  // The rest is for a kernel that is always one chunk, with no partial sums and no symbols. It is
  // all here, so that a plan of many small kernels touches little memory for each.
  KernelFunction direct_;
  const char* name_;
  int64_t length_ = 0;
  int64_t scratch_bytes_ = 0;
  // Each argument is a number plus the address of a buffer, or of none.
  absl::InlinedVector<std::pair<int64_t, int>, 4> direct_arguments_;
};

}  // namespace lamina::internal
