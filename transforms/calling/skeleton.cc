#include "lamina/transforms/calling/skeleton.h"

#include "lamina/dispatch/level.h"

namespace lamina::internal {

void keep_only_types(const Slots& slots) {
  for (Tensor* slot : slots) *slot = placeholder(slot->type());
}

void map_placeholders(SizeMap map, TensorList& placeholders) {
  for (Tensor& x : placeholders) {
    TensorType type = x.type();
    map_sizes(map, type);
    x = placeholder(type);
  }
}

}  // namespace lamina::internal
