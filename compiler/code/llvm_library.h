// The few functions of LLVM's C API that the JIT calls, found in the shared library at run time.
#pragma once

#include <cstddef>
#include <cstdint>

namespace lamina::internal::ir {

// Each member is the function of that name with "LLVM" in front, in PascalCase.
struct Llvm {
  // LLVM's objects are opaque. An error is null on success.
  using Object = void*;
  using Failure = void*;

  // Throws if the library or a function is missing.
  explicit Llvm(const char* path);

  // Throws LLVM's message.
  void check(Failure failure) const;

  char* (*get_error_message)(Failure);
  void (*dispose_error_message)(char*);
  void (*dispose_message)(char*);
  void (*consume_error)(Failure);
  Object (*create_memory_buffer_with_memory_range_copy)(const char*, size_t, const char* name);
  int (*parse_ir_in_context)(Object context, Object buffer, Object* module, char** message);
  Object (*create_pass_builder_options)();
  Failure (*run_passes)(Object module, const char* passes, Object machine, Object options);
  Object (*orc_create_new_thread_safe_context)();
  Object (*orc_thread_safe_context_get_context)(Object);
  void (*orc_dispose_thread_safe_context)(Object);
  Object (*orc_create_new_thread_safe_module)(Object module, Object context);
  Failure (*orc_create_lljit)(Object* jit, Object builder);
  Object (*orc_lljit_get_main_jit_dylib)(Object jit);
  Object (*orc_lljit_get_execution_session)(Object jit);
  Object (*orc_execution_session_get_symbol_string_pool)(Object session);
  void (*orc_symbol_string_pool_clear_dead_entries)(Object pool);
  Object (*orc_jit_dylib_create_resource_tracker)(Object library);
  Failure (*orc_lljit_add_llvm_ir_module_with_rt)(Object jit, Object tracker, Object module);
  Failure (*orc_lljit_lookup)(Object jit, uint64_t* address, const char* name);
  Failure (*orc_resource_tracker_remove)(Object tracker);
  void (*orc_release_resource_tracker)(Object tracker);
};

}  // namespace lamina::internal::ir
