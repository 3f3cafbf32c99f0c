// Running code under vmap for only some of the examples. A mask has one bool for each example.
#pragma once

#include "lamina/transforms/levels/lists.h"

namespace lamina::internal {

// As vmap_lists, for a `mask` that holds somewhere. The other examples borrow the inputs of the
// first for which it does, so that no error and no NaN comes from values that `f` was not meant
// for.
TensorList vmap_where(const Tensor& mask, ListFunction f, Tensors inputs, const Flags& batched,
                      const Batch& batch);

// The examples of `chosen` where `mask` holds, and elsewhere those of `others`.
TensorList per_example(const Tensor& mask, Tensors chosen, Tensors others);

}  // namespace lamina::internal
