#include "lamina/backends/cuda/runtime/library.h"

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "lamina/core/base/error.h"

// The folder of the toolkit that the build found.
#ifndef LAMINA_CUDA_LIBRARIES
#define LAMINA_CUDA_LIBRARIES "/usr/local/cuda/lib64"
#endif

namespace lamina::internal::gpu {
namespace {

constinit std::atomic<FindFunction*> substitute = nullptr;
constinit std::atomic<char*> deferred_failure = nullptr;

}  // namespace

Library::Library(const std::string& file) : file_(file) {
  if (substitute != nullptr) return;
  loaded_ = SharedLibrary::load(file);
  if (loaded_) return;
  const std::string reason = loaded_.error();
  // NVRTC opens its builtins by their bare name, and has no run path by which to find them. If they
  // are missing, NVRTC says so.
  if (file.starts_with("libnvrtc."))
    SharedLibrary::load(LAMINA_CUDA_LIBRARIES "/libnvrtc-builtins.so");
  loaded_ = SharedLibrary::load(LAMINA_CUDA_LIBRARIES "/" + file);
  if (!loaded_) {
    fail("CUDA: cannot load ", reason, ".\n  Install it, or add its folder to LD_LIBRARY_PATH.");
  }
}

void* Library::find(const char* name, void* linked) const {
  void* function = linked;
  if (loaded_) {
    function = loaded_.find(name);
  } else if (const auto find = substitute.load()) {
    function = find(name);
  }
  if (function == nullptr) fail("CUDA: ", file_, " is too old: it has no ", name);
  return function;
}

FindFunction* substitute_libraries(FindFunction* find) { return substitute.exchange(find); }

void fail_call(const char* function, const std::string& status) {
  fail("CUDA: ", function, " failed: ", status);
}

void defer_failure(const char* message) noexcept {
  std::free(deferred_failure.exchange(strdup(message)));
}

void throw_deferred_failure() {
  if (deferred_failure.load(std::memory_order_relaxed) == nullptr) return;
  const std::unique_ptr<char, void (*)(void*)> message(deferred_failure.exchange(nullptr),
                                                       std::free);
  if (message != nullptr) fail("while something was being freed earlier, ", message.get());
}

}  // namespace lamina::internal::gpu
