#include "lamina/compiler/code/llvm_library.h"

#include <dlfcn.h>

#include <string>

#include "lamina/core/error.h"

namespace lamina::internal::ir {

Llvm::Llvm(const char* path) {
#if defined(__x86_64__)
  const std::string architecture = "X86";
#else
  const std::string architecture = "AArch64";
#endif
  void* const library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw Error(dlerror());
  const auto find = [&]<class F>(F*& function, const std::string& name) {
    function = reinterpret_cast<F*>(dlsym(library, ("LLVM" + name).c_str()));
    if (function == nullptr) throw Error(text(path, " has no function LLVM", name));
  };
  find(get_error_message, "GetErrorMessage");
  find(dispose_error_message, "DisposeErrorMessage");
  find(dispose_message, "DisposeMessage");
  find(consume_error, "ConsumeError");
  find(create_memory_buffer_with_memory_range_copy, "CreateMemoryBufferWithMemoryRangeCopy");
  find(parse_ir_in_context, "ParseIRInContext");
  find(create_pass_builder_options, "CreatePassBuilderOptions");
  find(run_passes, "RunPasses");
  find(orc_create_new_thread_safe_context, "OrcCreateNewThreadSafeContext");
  find(orc_thread_safe_context_get_context, "OrcThreadSafeContextGetContext");
  find(orc_dispose_thread_safe_context, "OrcDisposeThreadSafeContext");
  find(orc_create_new_thread_safe_module, "OrcCreateNewThreadSafeModule");
  find(orc_create_lljit, "OrcCreateLLJIT");
  find(orc_lljit_get_main_jit_dylib, "OrcLLJITGetMainJITDylib");
  find(orc_lljit_get_execution_session, "OrcLLJITGetExecutionSession");
  find(orc_execution_session_get_symbol_string_pool, "OrcExecutionSessionGetSymbolStringPool");
  find(orc_symbol_string_pool_clear_dead_entries, "OrcSymbolStringPoolClearDeadEntries");
  find(orc_jit_dylib_create_resource_tracker, "OrcJITDylibCreateResourceTracker");
  find(orc_lljit_add_llvm_ir_module_with_rt, "OrcLLJITAddLLVMIRModuleWithRT");
  find(orc_lljit_lookup, "OrcLLJITLookup");
  find(orc_resource_tracker_remove, "OrcResourceTrackerRemove");
  find(orc_release_resource_tracker, "OrcReleaseResourceTracker");
  for (const char* part : {"TargetInfo", "Target", "TargetMC", "AsmPrinter"}) {
    void (*initialise)() = nullptr;
    find(initialise, "Initialize" + architecture + part);
    initialise();
  }
}

void Llvm::check(Failure failure) const {
  if (failure == nullptr) return;
  char* const message = get_error_message(failure);
  const std::string copy = message;
  dispose_error_message(message);
  throw Error("LLVM: " + copy);
}

}  // namespace lamina::internal::ir
