#include "lamina/compiler/cache/destinations.h"

#include "lamina/dispatch/dispatch.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/aliasing/aliasing.h"

namespace lamina::internal {

bool prepare_destinations(Tensors destinations, Tensors sources) {
  if (level_stack.top != nullptr) return false;
  for (size_t i = 0; i < destinations.size(); ++i) {
    const Dense* dense = as_dense(destinations[i]);
    const auto meets = [&](const Tensor& x) {
      return as_plain(x) == nullptr || share_memory(*dense, *as_dense(x));
    };
    if (dense == nullptr || dense->lineage() != nullptr || !dense->contiguous ||
        dense->storage->read_only || std::any_of(sources.begin(), sources.end(), meets) ||
        std::any_of(destinations.begin(), destinations.begin() + i, meets)) {
      return false;
    }
  }
  for (const Tensor& destination : destinations) prepare_write(*as_dense(destination));
  return true;
}

void check_destination(size_t i, const Tensor& destination, const TensorType& type) {
  if (destination.type() != type) {
    fail("into: result ", i, " is ", type, ", and the tensor given for it is ", destination.type());
  }
}

void deliver_into(Tensors destinations, Tensors results) {
  if (destinations.size() != results.size()) {
    fail("into: the function gives ", results.size(), " tensors, and ", destinations.size(),
         " were given for them");
  }
  if (std::equal(results.begin(), results.end(), destinations.begin(), same_handle)) return;
  TensorList values(results.begin(), results.end());
  for (size_t i = 0; i < values.size(); ++i) {
    if (same_handle(values[i], destinations[i])) continue;
    check_destination(i, destinations[i], values[i].type());
    check_write("into", destinations[i], values[i]);
    // The result may be a view of another destination.
    if (values.size() > 1) values[i] = snapshot(values[i]);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    if (!same_handle(values[i], destinations[i])) write("into", destinations[i], values[i]);
  }
}

}  // namespace lamina::internal
