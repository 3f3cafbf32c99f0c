#include "lamina/nn/clipping.h"

#include <set>

#include "lamina/nn/checks.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/norms.h"
#include "lamina/ops/promotion.h"

namespace lamina::internal {

std::vector<Tensor> tensors_to_clip(const char* op, const ModuleContents& contents, bool grads) {
  std::vector<Tensor> tensors;
  if (!grads) {
    for (const ModuleContents::Item& item : contents.items) {
      if (item.is_parameter()) tensors.push_back(*item.slot);
    }
    return tensors;
  }
  tensors = accumulated_gradients(contents);
  std::erase_if(tensors, [](const Tensor& x) { return !x.defined(); });
  if (tensors.empty()) {
    fail(op, ": no parameter has a grad().\n  Call backward() first. For a gradient that grad() ",
         "has returned, use clip_norm_ or clip_value_.");
  }
  return tensors;
}

Tensor clip_by_norm(const char* op, const std::vector<Tensor>& tensors, double max_norm,
                    double norm_type) {
  if (!(max_norm >= 0)) fail(op, ": max_norm must be at least 0, and is ", max_norm);
  require_positive(op, "norm_type", norm_type);
  std::vector<Tensor> norms;
  for (const Tensor& x : tensors) {
    if (x.numel() != 0)
      norms.push_back(vector_norm(x, norm_type, {}, false, compute_dtype(x.dtype())));
  }
  if (norms.empty()) return zeros({});
  Tensor total = vector_norm(stack(norms), norm_type);
  const Tensor factor = clamp_max(max_norm / (total + 1e-6), 1);
  std::set<const void*> scaled;
  for (const Tensor& x : tensors) {
    if (scaled.insert(&x.impl()).second) x *= factor;
  }
  return total;
}

void clip_by_value(const char* op, const std::vector<Tensor>& tensors, double clip_value) {
  if (!(clip_value >= 0)) fail(op, ": clip_value must be at least 0, and is ", clip_value);
  for (const Tensor& x : tensors) x.clamp_(-clip_value, clip_value);
}

}  // namespace lamina::internal
