// A cond, scan, while_loop or checkpoint that is too large to be part of one kernel. Each body has
// a plan of its own.
#pragma once

#include "lamina/compiler/runtime/executable.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {

class PlannedControl {
 public:
  // Null if `term` is not one of those ops.
  static std::unique_ptr<const PlannedControl> of(const fusion::Term& term,
                                                  fusion::FlowOptions options);

  // The operands are contiguous. The results may be views of them.
  TensorList run(Tensors operands, SymbolValues& sizes) const;

  std::string steps() const;

 private:
  PlannedControl(const Primitive& primitive, Control control, const fusion::FlowOptions& options);

  TensorList run_body(size_t which, Tensors sources, SymbolValues& sizes,
                      Tensors destinations = {}) const;
  TensorList run_scan(Tensors operands, SymbolValues& sizes) const;
  TensorList run_while(Tensors operands, SymbolValues& sizes) const;

  const Primitive& primitive_;
  const Control control_;
  std::vector<std::unique_ptr<const Executable>> bodies_;
};

}  // namespace lamina::internal
