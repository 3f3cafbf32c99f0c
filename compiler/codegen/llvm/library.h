// The few functions of LLVM's C API that the JIT calls, found in the shared library at run time.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace lamina::internal::ir {

// An error from LLVM, or from the search for its library.
class LlvmError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Each member is the C function whose name is "LLVM" and then the member's name in PascalCase.
struct Llvm {
  // LLVM's objects are opaque. An error is null on success.
  using Object = void*;
  using Failure = void*;

  // The first version to read the `splat` constants of text.cc, and the newest that has been
  // tested.
  static constexpr unsigned kOldest = 18;
  static constexpr unsigned kNewestTested = 23;

  // Throws if the library is missing, is too old, or lacks a function.
  explicit Llvm(const std::string& file);

  // Loads an LLVM from the dynamic loader's search path. Throws if there is none.
  static Llvm installed();

  // Throws LLVM's message.
  void check(Failure failure) const;

  unsigned version = 0;
  // The whole version, and the host's processor and its features.
  std::string identity;

  char* (*get_error_message)(Failure);
  void (*dispose_error_message)(char*);
  void (*dispose_message)(char*);
  void (*consume_error)(Failure);
  Object (*create_memory_buffer_with_memory_range_copy)(const char*, size_t, const char* name);
  const char* (*get_buffer_start)(Object buffer);
  size_t (*get_buffer_size)(Object buffer);
  int (*parse_ir_in_context)(Object context, Object buffer, Object* module, char** message);
  Object (*create_pass_builder_options)();
  Failure (*run_passes)(Object module, const char* passes, Object machine, Object options);
  void (*orc_dispose_thread_safe_context)(Object);
  Object (*orc_create_new_thread_safe_module)(Object module, Object context);
  Failure (*orc_create_lljit)(Object* jit, Object builder);
  Object (*orc_lljit_get_main_jit_dylib)(Object jit);
  Object (*orc_lljit_get_execution_session)(Object jit);
  Object (*orc_execution_session_get_symbol_string_pool)(Object session);
  void (*orc_symbol_string_pool_clear_dead_entries)(Object pool);
  Failure (*orc_create_dynamic_library_search_generator_for_path)(Object* generator,
                                                                  const char* file, char prefix,
                                                                  void* filter, void* filter_state);
  void (*orc_jit_dylib_add_generator)(Object library, Object generator);
  Object (*orc_jit_dylib_create_resource_tracker)(Object library);
  Failure (*orc_lljit_add_llvm_ir_module_with_rt)(Object jit, Object tracker, Object module);
  Failure (*orc_lljit_add_object_file_with_rt)(Object jit, Object tracker, Object buffer);
  Object (*orc_lljit_get_obj_transform_layer)(Object jit);
  void (*orc_object_transform_layer_set_transform)(
      Object layer, Failure (*transform)(void* state, Object* buffer), void* state);
  Failure (*orc_lljit_lookup)(Object jit, uint64_t* address, const char* name);
  Failure (*orc_resource_tracker_remove)(Object tracker);
  void (*orc_release_resource_tracker)(Object tracker);

  // A new context, and the thread-safe context that owns it.
  struct Context {
    Object plain;
    Object owner;
  };
  Context create_context() const;

 private:
  // Up to LLVM 20, the owner makes its context.
  Object (*orc_create_new_thread_safe_context_)() = nullptr;
  Object (*orc_thread_safe_context_get_context_)(Object) = nullptr;
  // From LLVM 21 on, the owner is given a context.
  Object (*context_create_)() = nullptr;
  Object (*orc_create_new_thread_safe_context_from_llvm_context_)(Object) = nullptr;
};

}  // namespace lamina::internal::ir
