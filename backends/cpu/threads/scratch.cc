#include "lamina/backends/cpu/threads/scratch.h"

#include "absl/base/config.h"
#include "lamina/core/base/memory.h"

namespace lamina::internal::cpu {
namespace {

constexpr size_t kStackBytes = size_t{2} << 20;
// A thread that only ever needs a little gets no stack. Under a sanitizer none does, so that each
// buffer has its own bounds.
#ifdef ABSL_HAVE_ADDRESS_SANITIZER
constexpr size_t kOpensStack = kStackBytes;
#else
constexpr size_t kOpensStack = kLargestPooledBlock;
#endif

struct Stack {
  std::byte* base;
  size_t room;
  bool opened;
};
constinit thread_local Stack stack{};

struct StackOwner {
  StackOwner() { stack = {static_cast<std::byte*>(allocate_host(kStackBytes)), kStackBytes, true}; }
  ~StackOwner() {
    free_host(stack.base, kStackBytes);
    stack = {nullptr, 0, true};
  }
};

size_t padded(size_t bytes) { return (bytes / kAlignment + 1) * kAlignment; }

}  // namespace

void open_scratch() {
  if (!stack.opened && kOpensStack < kStackBytes) {
    thread_local const StackOwner owner;
  }
}

std::byte* take_scratch(size_t bytes) {
  bytes = padded(bytes);
  if (bytes > kOpensStack && bytes <= kStackBytes) open_scratch();
  if (bytes > stack.room) return static_cast<std::byte*>(allocate_host(bytes));
  std::byte* memory = stack.base + (kStackBytes - stack.room);
  stack.room -= bytes;
  return memory;
}

void give_scratch(std::byte* memory, size_t bytes) noexcept {
  const uintptr_t offset =
      reinterpret_cast<uintptr_t>(memory) - reinterpret_cast<uintptr_t>(stack.base);
  if (stack.base == nullptr || offset >= kStackBytes) return free_host(memory, padded(bytes));
  stack.room += padded(bytes);
}

}  // namespace lamina::internal::cpu
