// vmap: a function of one example, run on a batch of them at once.
#pragma once

#include <optional>
#include <vector>

#include "lamina/transforms/calling/batch_options.h"
#include "lamina/transforms/calling/invocation.h"

namespace lamina {

// The options of `vmap`.
struct VmapOptions {
  // The batch dim of the tensors of each argument, or std::nullopt for one that all examples share.
  // One entry serves for all arguments, and none means 0.
  std::vector<std::optional<int64_t>> in_dims;
  // The batch dim of each element of a returned tuple, or of each tensor of another result.
  // std::nullopt is for an output that does not depend on the batch.
  std::vector<std::optional<int64_t>> out_dims;
  // As in BatchOptions.
  Randomness randomness = Randomness::kError;
  std::optional<int64_t> chunk_size;
};

namespace internal {
void run_vmap(const VmapOptions& options, Tensors inputs, const Counts& per_argument, Body body);
}  // namespace internal

// vmap(f)(xs) is stack({f(xs[0]), f(xs[1]), ...}), with one call of `f` and no loop.
template <class F = internal::UnaryFunction>
auto vmap(F f, VmapOptions options = {}) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  return transformed<PassAs<Held>>(
      std::move(f), [options = std::move(options)]<class... Args>(F& function, Args&... args) {
        const std::tuple<Held<Args>...> inputs(held(args)...);
        const Invocation body(inputs, unpacked(function));
        run_vmap(options, leaves_of(inputs), leaf_counts(inputs), body);
        return or_void(body.result());
      });
}

}  // namespace lamina
