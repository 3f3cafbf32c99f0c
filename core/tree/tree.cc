#include "lamina/core/tree/tree.h"

#include <cstring>

#include "lamina/core/tree/tree_key.h"

namespace lamina::internal {

void fail_tree_depth() {
  fail("a tree has structs nested too deeply, or points at itself: the limit is ", kMaxTreeDepth);
}

void fail_derived_pointee() {
  fail("a pointer in a tree points at an object of a derived class, whose own tensors would be ",
       "missed.\n  Hold it by a pointer to its own class, in a std::variant or in nn::Sequential.");
}

TensorList read_slots(const Slots& slots) {
  TensorList leaves;
  leaves.reserve(slots.size());
  for (const Tensor* slot : slots) leaves.push_back(*slot);
  return leaves;
}

void fill_slots(const Slots& slots, Tensors leaves) {
  if (slots.size() != leaves.size()) {
    fail("a tree of ", slots.size(), " tensors cannot take ", leaves.size());
  }
  for (size_t i = 0; i < slots.size(); ++i) *slots[i] = leaves[i];
}

bool may_hold_address(const void* object, size_t size, size_t alignment) {
  // Linux maps nothing below 32 KiB. It maps above 2^47 on x86-64, and 2^48 on AArch64, only for a
  // program that asks; and AArch64 ignores an address's top byte.
#ifdef __x86_64__
  constexpr uint64_t kUsed = ~uint64_t{0};
#else
  constexpr uint64_t kUsed = ~uint64_t{0} >> 8;
#endif
  constexpr uint64_t kLowest = uint64_t{1} << 15;
  constexpr uint64_t kHighest = uint64_t{1} << 48;
  for (size_t at = 0; alignment >= alignof(void*) && at < size; at += sizeof(uintptr_t)) {
    uintptr_t word = 0;
    std::memcpy(&word, static_cast<const std::byte*>(object) + at, sizeof(word));
    if ((word & kUsed) >= kLowest && (word & kUsed) < kHighest) return true;
  }
  return false;
}

}  // namespace lamina::internal
