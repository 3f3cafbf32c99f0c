#include "lamina/nn/clipping.h"

#include <algorithm>
#include <set>

#include "lamina/nn/checks.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/norms.h"

namespace lamina::internal {

namespace {

Tensor whole_gradient(const std::vector<Tensor>& parts) {
  Tensor total = parts[0];
  for (size_t i = 1; i < parts.size(); ++i) total = total + parts[i];
  return total;
}

GradientParts grouped(const ModuleContents& module, const std::vector<Tensor>& slopes) {
  const std::vector<size_t> first = module.first_places();
  GradientParts parts(slopes.size());
  for (size_t i = 0; i < slopes.size(); ++i) {
    if (slopes[i].defined()) parts[first[i]].push_back(slopes[i]);
  }
  std::erase_if(parts, [](const std::vector<Tensor>& own) { return own.empty(); });
  return parts;
}

}  // namespace

GradientParts parts_of(const char* op, const ModuleContents& module,
                       const ModuleContents& gradient) {
  return grouped(module, matched_gradients(op, module, gradient));
}

GradientParts parts_of(const ModuleContents& gradient) {
  GradientParts parts;
  for (const ModuleContents::Item& item : gradient.items) {
    if (item.is_parameter()) parts.push_back({*item.slot});
  }
  return parts;
}

GradientParts accumulated_parts(const char* op, const ModuleContents& module) {
  GradientParts parts = grouped(module, accumulated_gradients(module));
  if (parts.empty()) {
    fail(op, ": no parameter has a grad().\n  Call backward() first. For a gradient that grad() ",
         "has returned, use clip_norm_ or clip_value_.");
  }
  return parts;
}

Tensor clip_by_norm(const char* op, const GradientParts& parts, double max_norm, double norm_type) {
  if (!(max_norm >= 0)) fail(op, ": max_norm must be at least 0, and is ", max_norm);
  require_positive(op, "norm_type", norm_type);
  std::vector<Tensor> norms;
  for (const std::vector<Tensor>& own : parts) {
    const Tensor x = whole_gradient(own);
    if (x.numel() != 0)
      norms.push_back(vector_norm(x, norm_type, {}, false, compute_dtype(x.dtype())));
  }
  if (norms.empty()) return zeros({});
  Tensor total = vector_norm(stack(norms), norm_type);
  const Tensor factor = clamp_max(max_norm / (total + 1e-6), 1);
  std::set<const void*> scaled;
  for (const std::vector<Tensor>& own : parts) {
    for (const Tensor& x : own) {
      if (scaled.insert(&x.impl()).second) x *= factor;
    }
  }
  return total;
}

void clip_by_value(const char* op, const GradientParts& parts, double clip_value) {
  if (!(clip_value >= 0)) fail(op, ": clip_value must be at least 0, and is ", clip_value);
  for (const std::vector<Tensor>& own : parts) {
    const Tensor clamped = clamp(whole_gradient(own), -clip_value, clip_value);
    // One tensor may be the gradient in several places, and then gets an equal share of the total.
    const auto is_first = [&](const Tensor& x) { return same_handle(x, own[0]); };
    const int64_t shares = std::count_if(own.begin(), own.end(), is_first);
    for (const Tensor& x : own) {
      if (!is_first(x)) x.zero_();
    }
    own[0].copy_(shares == 1 ? clamped : clamped / shares);
  }
}

}  // namespace lamina::internal
