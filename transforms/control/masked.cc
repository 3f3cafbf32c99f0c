#include "lamina/transforms/control/masked.h"

#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

// `entries` along the first dim of a tensor that has the rank of `x`.
Tensor along_batch(const Tensor& entries, const Tensor& x) {
  return reshaped(entries, with_size(Shape(x.shape().size(), 1), 0, entries.numel()));
}

}  // namespace

TensorList vmap_where(const Tensor& mask, ListFunction f, Tensors inputs, const Flags& batched,
                      const Batch& batch) {
  // Unlike argmax, this is defined on an empty batch.
  const Tensor first =
      reduce(kAmin, where(mask, arange(batch.size, mask.device()), batch.size), {0}, false);
  TensorList values = list_of(inputs);
  for (size_t i = 0; i < values.size(); ++i) {
    if (!batched[i]) continue;
    const Tensor lent =
        dispatch(kGather, {values[i], along_batch(first, values[i])}, DimAttributes{0});
    values[i] = where(along_batch(mask, values[i]), values[i], lent);
  }
  return vmap_lists(f, values, batched, batch);
}

TensorList per_example(const Tensor& mask, Tensors chosen, Tensors others) {
  TensorList values;
  for (size_t i = 0; i < chosen.size(); ++i)
    values.push_back(where(along_batch(mask, chosen[i]), chosen[i], others[i]));
  return values;
}

}  // namespace lamina::internal
