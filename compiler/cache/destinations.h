// The caller's own tensors as the results of a compiled call.
#pragma once

#include "lamina/core/tensor.h"

namespace lamina::internal {

// Whether kernels may write straight into `destinations`: they must be plain and contiguous, and
// overlap neither the sources nor each other. If so, prepares them for writing.
bool prepare_destinations(Tensors destinations, Tensors sources);

// Throws unless `destination` can take result `i`, of this type.
void check_destination(size_t i, const Tensor& destination, const TensorType& type);

// Copies each result that is not already in its destination. If one does not fit, none is copied.
void deliver_into(Tensors destinations, Tensors results);

}  // namespace lamina::internal
