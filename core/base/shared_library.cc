#include "lamina/core/base/shared_library.h"

#include <dlfcn.h>

#include "lamina/core/base/fork.h"

namespace lamina::internal {

SharedLibrary::SharedLibrary(const std::string& file, int flags) {
  const std::lock_guard lock(global_mutex(Lock::kLoading));
  handle_ = dlopen(file.c_str(), flags);
  if (const char* const reason = handle_ == nullptr ? dlerror() : nullptr) error_ = reason;
}

SharedLibrary SharedLibrary::load(const std::string& file) { return {file, RTLD_NOW | RTLD_LOCAL}; }

SharedLibrary SharedLibrary::if_loaded(const std::string& file) {
  return {file, RTLD_LAZY | RTLD_NOLOAD};
}

void* SharedLibrary::address_of(const char* name) const {
  return handle_ != nullptr ? dlsym(handle_, name) : nullptr;
}

}  // namespace lamina::internal
