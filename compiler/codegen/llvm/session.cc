#include "lamina/compiler/codegen/llvm/session.h"

#include <memory>
#include <utility>

namespace lamina::internal::ir {

LlvmSession::LlvmSession(const Llvm& llvm) : llvm_(llvm) {
  llvm_.check(llvm_.orc_create_lljit(&orc_, nullptr));
  // ORC searches only the process's global symbols, which lack libm's if a plugin alone links that.
  // Where there is no such file, the maths functions are in libc, or have no vector versions.
  for (const char* file : {"libm.so.6", "libmvec.so.1"}) {
    Llvm::Object maths = nullptr;
    if (const Llvm::Failure failure = llvm_.orc_create_dynamic_library_search_generator_for_path(
            &maths, file, '\0', nullptr, nullptr)) {
      llvm_.consume_error(failure);
    } else {
      llvm_.orc_jit_dylib_add_generator(llvm_.orc_lljit_get_main_jit_dylib(orc_), maths);
    }
  }
  const auto copy_object = [](void* state, Llvm::Object* buffer) noexcept -> Llvm::Failure {
    const auto& self = *static_cast<const LlvmSession*>(state);
    if (self.wants_object_)
      self.object_.assign(self.llvm_.get_buffer_start(*buffer),
                          self.llvm_.get_buffer_size(*buffer));
    return nullptr;
  };
  llvm_.orc_object_transform_layer_set_transform(llvm_.orc_lljit_get_obj_transform_layer(orc_),
                                                 copy_object, this);
}

LlvmSession::Unit LlvmSession::create_unit() const {
  return llvm_.orc_jit_dylib_create_resource_tracker(llvm_.orc_lljit_get_main_jit_dylib(orc_));
}

void LlvmSession::add(Unit unit, const std::string& source) const {
  const Llvm::Context context = llvm_.create_context();
  const std::unique_ptr<void, void (*)(void*)> owner(context.owner,
                                                     llvm_.orc_dispose_thread_safe_context);
  Llvm::Object module = nullptr;
  char* message = nullptr;
  if (llvm_.parse_ir_in_context(context.plain,
                                llvm_.create_memory_buffer_with_memory_range_copy(
                                    source.data(), source.size(), "kernels"),
                                &module, &message) != 0) {
    const std::unique_ptr<char, void (*)(char*)> words(message, llvm_.dispose_message);
    throw LlvmError(message);
  }
  // The IR is optimised already. These only put its variables in registers and tidy its loops.
  llvm_.check(llvm_.run_passes(module, "function(mem2reg,loop(loop-rotate),simplifycfg)", nullptr,
                               pass_options_));
  llvm_.check(llvm_.orc_lljit_add_llvm_ir_module_with_rt(
      orc_, unit, llvm_.orc_create_new_thread_safe_module(module, context.owner)));
}

void LlvmSession::add_object(Unit unit, const std::string& object_file) const {
  llvm_.check(llvm_.orc_lljit_add_object_file_with_rt(
      orc_, unit,
      llvm_.create_memory_buffer_with_memory_range_copy(object_file.data(), object_file.size(),
                                                        "kernels")));
}

void* LlvmSession::find(const std::string& function, std::string* object_file) const {
  uint64_t address = 0;
  wants_object_ = object_file != nullptr;
  llvm_.check(llvm_.orc_lljit_lookup(orc_, &address, function.c_str()));
  if (object_file != nullptr) *object_file = std::exchange(object_, {});
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

void LlvmSession::free(Unit unit) const noexcept {
  llvm_.consume_error(llvm_.orc_resource_tracker_remove(unit));
  llvm_.orc_release_resource_tracker(unit);
  llvm_.orc_symbol_string_pool_clear_dead_entries(
      llvm_.orc_execution_session_get_symbol_string_pool(
          llvm_.orc_lljit_get_execution_session(orc_)));
}

}  // namespace lamina::internal::ir
