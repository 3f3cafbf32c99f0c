#include "lamina/core/base/fork.h"

#include <dlfcn.h>

namespace lamina::internal {
namespace {

constinit std::mutex loading_mutex;

[[gnu::constructor(101)]] void guard_loading() { hold_across_fork<loading_mutex>(); }

}  // namespace

void* open_library(const char* file, int flags) {
  const std::lock_guard lock(loading_mutex);
  return dlopen(file, flags);
}

}  // namespace lamina::internal
