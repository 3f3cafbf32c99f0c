#include "lamina/compiler/codegen/llvm/library.h"

#include <memory>
#include <vector>

#include "lamina/core/base/shared_library.h"

namespace lamina::internal::ir {
namespace {

// How many versions after the newest tested are looked for.
constexpr unsigned kLaterVersions = 12;

// LLVM 19 comes first, since the figures in the docs and the scheduler's costs are from it.
std::vector<unsigned> versions_by_preference() {
  std::vector<unsigned> versions = {19};
  for (unsigned tested = Llvm::kNewestTested; tested >= Llvm::kOldest; --tested) {
    if (tested != versions[0]) versions.push_back(tested);
  }
  for (unsigned i = 1; i <= kLaterVersions; ++i) versions.push_back(Llvm::kNewestTested + i);
  return versions;
}

}  // namespace

Llvm::Llvm(const std::string& file) {
#if defined(__x86_64__)
  const std::string architecture = "X86";
#else
  const std::string architecture = "AArch64";
#endif
  const SharedLibrary library = SharedLibrary::load(file);
  if (!library) throw LlvmError(library.error());
  // LLVMGetVersion first appeared in LLVM 16.
  using GetVersion = void(unsigned* major, unsigned* minor, unsigned* patch);
  unsigned minor = 0;
  unsigned patch = 0;
  if (auto* const get_version = library.find<GetVersion>("LLVMGetVersion"))
    get_version(&version, &minor, &patch);
  if (version < kOldest)
    throw LlvmError(file + " is not LLVM " + std::to_string(kOldest) + " or later");
  const auto find = [&]<class F>(F*& function, const std::string& name) {
    function = library.find<F>(("LLVM" + name).c_str());
    if (function == nullptr) throw LlvmError(file + " has no function LLVM" + name);
  };
  find(get_error_message, "GetErrorMessage");
  find(dispose_error_message, "DisposeErrorMessage");
  find(dispose_message, "DisposeMessage");
  find(consume_error, "ConsumeError");
  find(create_memory_buffer_with_memory_range_copy, "CreateMemoryBufferWithMemoryRangeCopy");
  find(get_buffer_start, "GetBufferStart");
  find(get_buffer_size, "GetBufferSize");
  find(parse_ir_in_context, "ParseIRInContext");
  find(create_pass_builder_options, "CreatePassBuilderOptions");
  find(run_passes, "RunPasses");
  if (version < 21) {
    find(orc_create_new_thread_safe_context_, "OrcCreateNewThreadSafeContext");
    find(orc_thread_safe_context_get_context_, "OrcThreadSafeContextGetContext");
  } else {
    find(context_create_, "ContextCreate");
    find(orc_create_new_thread_safe_context_from_llvm_context_,
         "OrcCreateNewThreadSafeContextFromLLVMContext");
  }
  find(orc_dispose_thread_safe_context, "OrcDisposeThreadSafeContext");
  find(orc_create_new_thread_safe_module, "OrcCreateNewThreadSafeModule");
  find(orc_create_lljit, "OrcCreateLLJIT");
  find(orc_lljit_get_main_jit_dylib, "OrcLLJITGetMainJITDylib");
  find(orc_lljit_get_execution_session, "OrcLLJITGetExecutionSession");
  find(orc_execution_session_get_symbol_string_pool, "OrcExecutionSessionGetSymbolStringPool");
  find(orc_symbol_string_pool_clear_dead_entries, "OrcSymbolStringPoolClearDeadEntries");
  find(orc_create_dynamic_library_search_generator_for_path,
       "OrcCreateDynamicLibrarySearchGeneratorForPath");
  find(orc_jit_dylib_add_generator, "OrcJITDylibAddGenerator");
  find(orc_jit_dylib_create_resource_tracker, "OrcJITDylibCreateResourceTracker");
  find(orc_lljit_add_llvm_ir_module_with_rt, "OrcLLJITAddLLVMIRModuleWithRT");
  find(orc_lljit_add_object_file_with_rt, "OrcLLJITAddObjectFileWithRT");
  find(orc_lljit_get_obj_transform_layer, "OrcLLJITGetObjTransformLayer");
  find(orc_object_transform_layer_set_transform, "OrcObjectTransformLayerSetTransform");
  find(orc_lljit_lookup, "OrcLLJITLookup");
  find(orc_resource_tracker_remove, "OrcResourceTrackerRemove");
  find(orc_release_resource_tracker, "OrcReleaseResourceTracker");
  for (const char* part : {"TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"}) {
    void (*initialise)() = nullptr;
    find(initialise, "Initialize" + architecture + part);
    initialise();
  }
  for (const unsigned part : {version, minor, patch}) identity += std::to_string(part) + ".";
  for (const char* part : {"Name", "Features"}) {
    char* (*describe)() = nullptr;
    find(describe, std::string("GetHostCPU") + part);
    const std::unique_ptr<char, void (*)(char*)> words(describe(), dispose_message);
    identity.append(" ").append(words.get());
  }
}

Llvm Llvm::installed() {
  std::string causes;
  for (const unsigned version : versions_by_preference()) {
    const std::string number = std::to_string(version);
    // Upstream's file name, and the symlink that distributions add.
    for (const std::string& file : {"libLLVM.so." + number + ".1", "libLLVM-" + number + ".so"}) {
      if (!SharedLibrary::load(file)) continue;
      try {
        return Llvm(file);
      } catch (const LlvmError& error) {
        causes.append("; ").append(error.what());
      }
    }
  }
  throw LlvmError("no libLLVM of version " + std::to_string(kOldest) + " or later could be loaded" +
                  causes);
}

Llvm::Context Llvm::create_context() const {
  if (context_create_ == nullptr) {
    const Object owner = orc_create_new_thread_safe_context_();
    return {orc_thread_safe_context_get_context_(owner), owner};
  }
  const Object plain = context_create_();
  return {plain, orc_create_new_thread_safe_context_from_llvm_context_(plain)};
}

void Llvm::check(Failure failure) const {
  if (failure == nullptr) return;
  char* const message = get_error_message(failure);
  const std::string copy = message;
  dispose_error_message(message);
  throw LlvmError(copy);
}

}  // namespace lamina::internal::ir
