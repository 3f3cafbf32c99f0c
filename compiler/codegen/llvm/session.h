// LLVM's ORC, which turns the text of its IR into code in this process.
#pragma once

#include <string>

#include "lamina/compiler/codegen/llvm/library.h"

namespace lamina::internal::ir {

// It serves one thread at a time, and its failures are LlvmErrors. ORC's own objects are never
// freed.
class LlvmSession {
 public:
  // Code that is freed together.
  using Unit = Llvm::Object;

  explicit LlvmSession(const Llvm& llvm);

  unsigned version() const { return llvm_.version; }

  Unit create_unit() const;
  void add(Unit unit, const std::string& source) const;
  // The first look-up of one of a source's functions compiles them all.
  void* find(const std::string& function) const;
  void free(Unit unit) const noexcept;

 private:
  const Llvm llvm_;
  Llvm::Object orc_ = nullptr;
  Llvm::Object pass_options_ = llvm_.create_pass_builder_options();
};

}  // namespace lamina::internal::ir
