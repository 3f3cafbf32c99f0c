#include "lamina/transforms/control/loop.h"

#include "lamina/ops/support/rules.h"

namespace lamina::internal {

Loop::Settled Loop::settle(Flags (Subgraph::*spread)(absl::Span<const bool>) const,
                           Flags sources) const {
  for (;;) {
    Flags results = (*step_.*spread)(sources);
    bool spreading = false;
    for (size_t i = 0; i < carried_; ++i) {
      spreading = spreading || (results[i] && !sources[i]);
      results[i] = sources[i] = results[i] || sources[i];
    }
    if (!spreading) return {sources, results};
  }
}

TensorList Loop::batched_carry(Tensors operands, const Flags& batched, const Settled& settled,
                               const Batch& batch) const {
  TensorList carry = list_of(operands.first(carried_));
  for (size_t i = 0; i < carried_; ++i) {
    if (batched[i] || !settled.sources[i]) continue;
    carry[i] = expanded(carry[i], with_dim(carry[i].shape(), 0, batch.size));
  }
  return carry;
}

TensorList Loop::advance(TensorList& sources) const {
  TensorList given = sources;
  std::fill_n(sources.begin(), carried_, Tensor());
  TensorList results = step_->consume(std::move(given));
  for (size_t i = 0; i < carried_; ++i) sources[i] = std::move(results[i]);
  return results;
}

TensorList pull_step(ListFunction step, Tensors sources, size_t carried, size_t inputs,
                     const Flags& moving, Tensors totals, Tensors of_ys) {
  const absl::Span<const bool> marks = moving;
  // The captures are results too, with their sums as cotangents. A step that reads a part of one
  // then adds to that part of its sum.
  const auto with_captures = [&](Tensors all) {
    return list_of(step(all), picked(all.subspan(inputs), marks.subspan(inputs)));
  };
  const TensorList pulled = vjp_lists(with_captures, sources, moving,
                                      list_of(spread_out(totals, marks.first(carried)), of_ys,
                                              totals.subspan(count_set(marks.first(carried)))));
  const auto part = [&](size_t first, size_t last) {
    return picked_or_zeros(Tensors(pulled).subspan(first), sources.subspan(first),
                           marks.subspan(first, last - first));
  };
  return list_of(part(0, carried), part(inputs, sources.size()), part(carried, inputs));
}

TensorList first_totals(const Point& at, size_t carried, size_t inputs, const Flags& moving,
                        Tensors cotangents) {
  const absl::Span<const bool> marks = moving;
  return list_of(
      picked_or_zeros(cotangents, at.outputs, marks.first(carried)),
      picked_or_zeros(TensorList(marks.size()), at.kept.subspan(inputs), marks.subspan(inputs)));
}

TensorList operand_cotangents(Tensors results, size_t carried, size_t inputs, const Flags& moving) {
  const absl::Span<const bool> marks = moving;
  const Tensors sums = results.subspan(count_set(marks.first(carried)));
  return list_of(spread_out(results, marks.first(carried)),
                 spread_out(sums.subspan(count_set(marks.subspan(inputs))),
                            marks.subspan(carried, inputs - carried)),
                 spread_out(sums, marks.subspan(inputs)));
}

double hinted_bytes(Tensors tensors) {
  double bytes = 0;
  for (const Tensor& x : tensors)
    bytes += hinted_count(x.shape()) * static_cast<double>(element_size(x.dtype()));
  return bytes;
}

}  // namespace lamina::internal
