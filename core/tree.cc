#include "lamina/core/tree.h"

namespace lamina::internal {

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
  for (size_t i = 0; i < slots.size(); ++i) repoint(*slots[i], leaves[i]);
}

}  // namespace lamina::internal
