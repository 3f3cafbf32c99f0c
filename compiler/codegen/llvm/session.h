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

  LlvmSession(const LlvmSession&) = delete;
  LlvmSession& operator=(const LlvmSession&) = delete;

  unsigned version() const { return llvm_.version; }
  // What the code depends on, apart from its source.
  const std::string& identity() const { return llvm_.identity; }

  Unit create_unit() const;
  void add(Unit unit, const std::string& source) const;
  void add_object(Unit unit, const std::string& object_file) const;
  // The first look-up of one of a source's functions compiles them all.
  // With `object_file`, that receives what was compiled.
  void* find(const std::string& function, std::string* object_file = nullptr) const;
  void free(Unit unit) const noexcept;

 private:
  const Llvm llvm_;
  Llvm::Object orc_ = nullptr;
  Llvm::Object pass_options_ = llvm_.create_pass_builder_options();
  // Both are only for the length of a look-up.
  mutable bool wants_object_ = false;
  mutable std::string object_;
};

}  // namespace lamina::internal::ir
