#include "lamina/transforms/skeleton.h"

#include "lamina/dispatch/level.h"

namespace lamina::internal {

void keep_only_types(const Slots& slots) {
  for (Tensor* slot : slots) slot->reset(placeholder(slot->type()));
}

}  // namespace lamina::internal
