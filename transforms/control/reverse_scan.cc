#include <cmath>

#include "lamina/ops/support/rules.h"
#include "lamina/transforms/control/control_flow.h"
#include "lamina/transforms/control/loop.h"
#include "lamina/transforms/control/reverse.h"

namespace lamina::internal {
namespace {

// The most that the kept carries of a scan may take. Up to here, keeping them is the faster way.
constexpr double kMostBytes = 128 << 20;
constexpr int64_t kShortestSegmented = 64;

// A length near the root of `steps`, which divides it if one does.
int64_t segment_length(int64_t steps) {
  const auto root = static_cast<int64_t>(std::sqrt(static_cast<double>(steps)));
  for (int64_t length = root; 2 * length > root; --length) {
    if (steps % length == 0) return length;
  }
  return root;
}

TensorList each(Tensors tensors, absl::FunctionRef<Tensor(const Tensor&)> f) {
  TensorList list;
  for (const Tensor& x : tensors) list.push_back(f(x));
  return list;
}

class ScanPullback {
 public:
  ScanPullback(const Subgraph& step, size_t carried, bool reverse, Tensors operands,
               const Flags& moving, Flags has_cotangent)
      : step_(step),
        carried_(carried),
        inputs_(step.graph().inputs().size()),
        reverse_(reverse),
        captures_(operands.subspan(inputs_)),
        moving_(moving),
        has_cotangent_(std::move(has_cotangent)) {
    find_heirs();
  }

  // Goes back over the steps of `entries`, which are the xs and then the ys' cotangents. `carry` is
  // that of the first of those steps. Takes and gives what pull_step does, for all of them.
  TensorList pull(Tensors totals, Tensors carry, Tensors entries) const {
    const int64_t steps = hinted(entries[0].size(0));
    if (steps >= kShortestSegmented &&
        static_cast<double>(steps) * hinted_bytes(picked(carry, is_stacked_)) > kMostBytes)
      return pull_segments(totals, carry, entries, segment_length(steps));

    const auto forward = [&](Tensors inputs) {
      return list_of(next_carry(inputs), picked(inputs, is_stacked_));
    };
    const TensorList starts = scan_lists(forward, carry, xs_of(entries), {reverse_});
    // The backward scan carries the value that each heir had in the step after the current one.
    const TensorList inherited = heirs_among(starts);
    const size_t carried = inherited.size() + totals.size();
    const auto backward = [&](Tensors inputs) {
      TensorList state = spread_out(inputs.subspan(carried), is_stacked_);
      for (size_t i = 0, next = 0; i < carried_; ++i) {
        if (!is_stacked_[i]) state[i] = heirs_[i] == i ? carry[i] : inputs[next++];
      }
      const Tensors entry = inputs.subspan(carried + count_set(is_stacked_));
      return list_of(heirs_among(state),
                     pull_step(step_, list_of(state, xs_of(entry), captures_), carried_, inputs_,
                               moving_, inputs.subspan(inherited.size(), totals.size()),
                               spread_out(entry.subspan(inputs_ - carried_), has_cotangent_)));
    };
    const TensorList results =
        scan_lists(backward, list_of(inherited, totals),
                   list_of(Tensors(starts).subspan(carried_), entries), {!reverse_});
    return list_of(Tensors(results).subspan(inherited.size()));
  }

 private:
  // A tensor of the carry need not be stacked if the step hands it on unchanged, to its own place
  // or to another, as a leapfrog scheme does. That place is its heir.
  void find_heirs() {
    const Graph& graph = step_.graph();
    is_stacked_.assign(carried_, true);
    heirs_.resize(carried_);
    for (size_t i = 0; i < carried_; ++i) {
      if (graph.outputs()[i] != graph.inputs()[i]) continue;
      is_stacked_[i] = false;
      heirs_[i] = i;
    }
    for (size_t i = 0; i < carried_; ++i) {
      for (size_t heir = 0; heir < carried_ && is_stacked_[i]; ++heir) {
        if (graph.outputs()[heir] != graph.inputs()[i]) continue;
        is_stacked_[i] = false;
        heirs_[i] = heir;
      }
    }
  }

  TensorList heirs_among(Tensors carry) const {
    TensorList values;
    for (size_t i = 0; i < carried_; ++i) {
      if (!is_stacked_[i] && heirs_[i] != i) values.push_back(carry[heirs_[i]]);
    }
    return values;
  }

  Tensors xs_of(Tensors entries) const { return entries.first(inputs_ - carried_); }

  TensorList next_carry(Tensors inputs) const {
    TensorList results = step_(list_of(inputs, captures_));
    results.resize(carried_);
    return results;
  }

  // The steps that fill no segment are the last to run, and so the first to be gone back over.
  TensorList pull_segments(Tensors totals, Tensors carry, Tensors entries, int64_t length) const {
    const SymInt steps = entries[0].size(0);
    const SymInt count = floordiv(steps, length);
    const SymInt rest = steps - count * length;
    const TensorList segments = each(entries, [&](const Tensor& x) {
      return reshaped(sliced(x, 0, reverse_ ? rest : SymInt(0), count * length),
                      joined({count, length}, without_dim(x.shape(), 0)));
    });
    const auto forward = [&](Tensors inputs) {
      const auto step = [&](Tensors inner) { return next_carry(inner); };
      return list_of(scan_lists(step, inputs.first(carried_), inputs.subspan(carried_), {reverse_}),
                     inputs.first(carried_));
    };
    const TensorList starts = scan_lists(forward, carry, xs_of(segments), {reverse_});
    const auto last_steps = [&](const Tensor& x) {
      return sliced(x, 0, reverse_ ? SymInt(0) : count * length, rest);
    };
    const TensorList last = identical(rest, 0) ? list_of(totals)
                                               : pull(totals, Tensors(starts).first(carried_),
                                                      each(entries, last_steps));
    const auto backward = [&](Tensors inputs) {
      return pull(inputs.first(totals.size()), inputs.subspan(totals.size(), carried_),
                  inputs.subspan(totals.size() + carried_));
    };
    TensorList results =
        scan_lists(backward, Tensors(last).first(totals.size()),
                   list_of(Tensors(starts).subspan(carried_), segments), {!reverse_});
    for (size_t i = totals.size(); i < results.size(); ++i) {
      results[i] =
          reshaped(results[i], with_size(without_dim(results[i].shape(), 0), 0, count * length));
      if (identical(rest, 0)) continue;
      results[i] = reverse_ ? concatenated({last[i], results[i]}, 0)
                            : concatenated({results[i], last[i]}, 0);
    }
    return results;
  }

  const Subgraph& step_;
  const size_t carried_;
  const size_t inputs_;
  const bool reverse_;
  const Tensors captures_;
  const Flags& moving_;
  const Flags has_cotangent_;
  // By tensor of the carry.
  Flags is_stacked_;
  std::vector<size_t> heirs_;
};

}  // namespace

TensorList scan_cotangents(const Subgraph& step, size_t carried, bool reverse, const Point& at,
                           const Flags& moving, Tensors cotangents) {
  const size_t inputs = step.graph().inputs().size();
  const Tensors of_ys = cotangents.subspan(carried);
  const Flags has_cotangent = defined_flags(of_ys);
  const TensorList results =
      ScanPullback(step, carried, reverse, at.kept, moving, has_cotangent)
          .pull(first_totals(at, carried, inputs, moving, cotangents), at.kept.first(carried),
                list_of(at.kept.subspan(carried, inputs - carried), picked(of_ys, has_cotangent)));
  return operand_cotangents(results, carried, inputs, moving);
}

}  // namespace lamina::internal
