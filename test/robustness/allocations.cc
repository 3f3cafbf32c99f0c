#include "test/robustness/allocations.h"

#include <dlfcn.h>
#include <execinfo.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <new>
#include <unordered_set>
#include <utility>

// NOLINTBEGIN(readability-identifier-naming): the linker's names.
extern "C" {
extern const char __executable_start[];
extern const char etext[];
int __real_posix_memalign(void** memory, size_t alignment, size_t size);
void __real_free(void* memory);
}
// NOLINTEND(readability-identifier-naming)

namespace lamina::test {
namespace {

struct Ledger {
  std::unordered_set<void*> blocks;
  bool own_code_only = false;
  int64_t left = INT64_MAX;
  bool failed = false;
};

// Null while the ledger itself allocates.
constinit thread_local Ledger* ledger = nullptr;

// LLVM also calls this program's copies of the standard templates.
bool is_inside_llvm() {
  void* frames[16];
  return std::any_of(frames, frames + backtrace(frames, std::size(frames)), [](const void* frame) {
    Dl_info found;
    return dladdr(frame, &found) != 0 && std::strstr(found.dli_fname, "libLLVM") != nullptr;
  });
}

void* allocate(size_t size, size_t alignment, const void* caller) {
  Ledger* const open = std::exchange(ledger, nullptr);
  const bool counts =
      open != nullptr && (!open->own_code_only || (caller >= __executable_start && caller < etext));
  void* memory = nullptr;
  if (counts && open->left-- <= 0 && !(open->own_code_only && is_inside_llvm())) {
    open->failed = true;
  } else if (__real_posix_memalign(&memory, alignment, size + (size == 0)) == 0 && counts) {
    open->blocks.insert(memory);
  }
  ledger = open;
  return memory;
}

void release(void* memory) {
  Ledger* const open = std::exchange(ledger, nullptr);
  if (open != nullptr) open->blocks.erase(memory);
  ledger = open;
  __real_free(memory);
}

void* or_throw(void* memory) { return memory != nullptr ? memory : throw std::bad_alloc(); }

}  // namespace

Allocations::Allocations(bool own_code_only) {
  ledger = new Ledger{.own_code_only = own_code_only};
}
Allocations::~Allocations() { delete std::exchange(ledger, nullptr); }

void Allocations::fail_after(int64_t count) { ledger->left = count; }

bool Allocations::recover() {
  ledger->left = INT64_MAX;
  return std::exchange(ledger->failed, false);
}

int64_t Allocations::live() { return std::ssize(ledger->blocks); }

}  // namespace lamina::test

namespace test = lamina::test;

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int __wrap_posix_memalign(void** memory, size_t alignment, size_t size) {
  *memory = test::allocate(size, alignment, __builtin_return_address(0));
  return *memory != nullptr ? 0 : ENOMEM;
}
extern "C" void __wrap_free(void* memory) { test::release(memory); }
// NOLINTEND(readability-identifier-naming)

void* operator new(size_t size) {
  return test::or_throw(test::allocate(size, 16, __builtin_return_address(0)));
}
void* operator new[](size_t size) {
  return test::or_throw(test::allocate(size, 16, __builtin_return_address(0)));
}
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return test::allocate(size, 16, __builtin_return_address(0));
}
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return test::allocate(size, 16, __builtin_return_address(0));
}
void operator delete(void* memory) noexcept { test::release(memory); }
void operator delete[](void* memory) noexcept { test::release(memory); }
void operator delete(void* memory, size_t /*size*/) noexcept { test::release(memory); }
void operator delete[](void* memory, size_t /*size*/) noexcept { test::release(memory); }
