#include "lamina/transforms/levels/lists.h"

#include <algorithm>

#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/batched_level.h"
#include "lamina/transforms/levels/dual_level.h"
#include "lamina/transforms/levels/tape.h"

namespace lamina::internal {
namespace {

// `f` as a Body that keeps its results in `results`.
auto as_body(ListFunction f, TensorList& results) {
  return [f, &results](Tensors inputs) {
    results = f(inputs);
    Outputs outputs = {{}, results.size()};
    for (Tensor& result : results) outputs.slots.push_back(&result);
    return outputs;
  };
}

}  // namespace

Duals jvp_lists(ListFunction f, Tensors primals, Tensors tangents) {
  const Slots no_others;
  Arguments arguments("jvp", primals, no_others);
  Duals duals;
  duals.tangents =
      push_tangents("jvp", Mode::kForward, arguments, primals, tangents, as_body(f, duals.values))
          .tangents;
  return duals;
}

TensorList vjp_lists(ListFunction f, Tensors primals, const Flags& wanted, Tensors cotangents) {
  const auto of_wanted = [&](Tensors variables) {
    TensorList all = spread_out(variables, wanted);
    for (size_t i = 0; i < all.size(); ++i) {
      if (!wanted[i]) all[i] = primals[i];
    }
    return f(all);
  };
  TensorList values;
  Recorded recorded = record("vjp", picked(primals, wanted), {}, as_body(of_wanted, values));
  values.clear();
  return spread_out(pull_back(recorded.tape, std::move(recorded.saved), cotangents), wanted);
}

TensorList transpose_lists(ListFunction f, absl::Span<const TensorType> inputs,
                           Tensors cotangents) {
  Recorded recorded = record_linear(inputs, f);
  return pull_back(recorded.tape, std::move(recorded.saved), cotangents);
}

TensorList vmap_lists(ListFunction f, Tensors inputs, const Flags& batched, const Batch& batch,
                      const Flags& shared) {
  std::vector<Tensor> keys;
  const Chunk chunk = {"vmap", batch.randomness, batch.size, 0, batch.size, keys};
  BatchedLevel level(chunk);
  TensorList examples = list_of(inputs);
  for (size_t i = 0; i < examples.size(); ++i) {
    if (batched[i]) examples[i] = level.wrap(current(inputs[i]));
  }
  TensorList results = f(examples);
  for (size_t i = 0; i < results.size(); ++i) {
    results[i] = i < shared.size() && shared[i] ? current(results[i]) : level.unwrap(results[i]);
  }
  return results;
}

TensorList picked(Tensors list, absl::Span<const bool> marks) {
  TensorList entries;
  for (size_t i = 0; i < marks.size(); ++i) {
    if (marks[i]) entries.push_back(list[i]);
  }
  return entries;
}

TensorList spread_out(Tensors entries, absl::Span<const bool> marks) {
  TensorList list(marks.size());
  for (size_t i = 0, next = 0; i < marks.size(); ++i) {
    if (marks[i]) list[i] = entries[next++];
  }
  return list;
}

TensorList picked_or_zeros(Tensors derivatives, Tensors models, absl::Span<const bool> marks) {
  TensorList entries;
  for (size_t i = 0; i < marks.size(); ++i) {
    if (marks[i]) entries.push_back(or_zeros(derivatives[i], models[i]));
  }
  return entries;
}

Flags defined_flags(Tensors list) {
  Flags flags;
  for (const Tensor& x : list) flags.push_back(x.defined());
  return flags;
}

Flags inverted(Flags flags) {
  for (bool& flag : flags) flag = !flag;
  return flags;
}

size_t count_set(absl::Span<const bool> flags) {
  return std::count(flags.begin(), flags.end(), true);
}

}  // namespace lamina::internal
