// Graphs as static C++ functions: `bool routine(Bytes* sources, Bytes* results, sizes...)`.
#pragma once

#include "lamina/compiler/codegen/cpp/text.h"
#include "lamina/compiler/export/writer.h"

namespace lamina::internal::exporting {

class Routines {
 public:
  // `sizes` names the symbols, which every routine takes. They must be in scope.
  Routines(const Symbols* symbols, Texts sizes, ir::Target target, bool contracts)
      : symbols_(symbols), sizes_(std::move(sizes)), target_(target), contracts_(contracts) {}

  // Each returns the name of what it has added to the text.
  std::string add(const Graph& graph);
  std::string add(const ir::Function& function, ir::Usage usage = ir::Usage::kUsual);
  std::string add(const Tensor& constant);

  // Writes a call that returns false if the routine does.
  void call(Writer& out, const std::string& routine, const Texts& sources,
            const Texts& results) const;

  const std::string& text() const { return text_; }

 private:
  void write_buffers(Writer& out, const fusion::Schedule& schedule);
  void write_kernel(Writer& out, const fusion::FusedKernel& kernel);
  void write_region(Writer& out, const fusion::Step& step);
  void write_step(Writer& out, const fusion::Step& step);

  const Symbols* symbols_;
  const Texts sizes_;
  const ir::Target target_;
  const bool contracts_;
  std::string text_;
  int count_ = 0;
  // Kernels that are alike share their functions.
  HashMap<const ir::Function*, std::string> names_;
};

}  // namespace lamina::internal::exporting
