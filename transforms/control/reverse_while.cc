#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/control/control_flow.h"
#include "lamina/transforms/control/loop.h"
#include "lamina/transforms/control/reverse.h"

namespace lamina::internal {
namespace {

// A small state has as many slots as fit these bytes, and a large one has the fewest.
constexpr double kSlotBytes = 64 << 10;
constexpr double kFewestSlots = 16;
constexpr double kMostSlots = 1024;
// With the fewest slots, this many repeats serve 300 million steps. More steps are only slower.
constexpr int64_t kMostRepeats = 16;

Tensor index_for(const Tensor& stack, const Tensor& slot) {
  return reshaped(slot, Shape(stack.shape().size(), 1));
}

TensorList read_slot(Tensors stacks, const Tensor& slot) {
  TensorList values;
  for (const Tensor& stack : stacks) {
    values.push_back(reshaped(dispatch(kGather, {stack, index_for(stack, slot)}, DimAttributes{0}),
                              without_dim(stack.shape(), 0)));
  }
  return values;
}

TensorList with_slot(Tensors stacks, const Tensor& slot, Tensors values) {
  TensorList updated;
  for (size_t i = 0; i < stacks.size(); ++i) {
    const Tensor entry = reshaped(values[i], with_dim(values[i].shape(), 0, 1));
    updated.push_back(
        dispatch(kScatter, {stacks[i], index_for(stacks[i], slot), entry}, DimAttributes{0}));
  }
  return updated;
}

// How far to go before the next checkpoint, when `steps` lie ahead and `free` slots are left. With
// s slots and r repeats, C(s + r, r) steps can be reversed, of which the share r / (s + r) comes
// first.
Tensor distance_to_checkpoint(const Tensor& steps, const Tensor& free) {
  const Tensor r = arange(1, kMostRepeats, steps.device()).to(DType::kFloat64);
  const Tensor repeats = 1 + sum(cumprod((free + r) / r, 0) < steps);
  const Tensor share =
      ceil(steps.to(DType::kFloat64) * repeats / (free + repeats)).to(DType::kInt64);
  return where(free == 1, steps - 1, minimum(share, steps - 1));
}

// while (condition(state)) state = body(state).
TensorList loop(absl::FunctionRef<Tensor(Tensors)> condition, ListFunction body, Tensors state,
                std::optional<SymInt> max_steps = {}) {
  const auto with_condition = [&](Tensors now) { return list_of({condition(now)}, now); };
  const TensorList last =
      while_lists([&](Tensors all) { return with_condition(body(all.subspan(1))); },
                  with_condition(state), max_steps);
  return list_of(Tensors(last).subspan(1));
}

// A stack is a list: the steps at which its checkpoints were taken, and then the states there.
class WhilePullback {
 public:
  WhilePullback(const Subgraph& step, std::optional<SymInt> max_steps, Tensors operands)
      : step_(step),
        max_steps_(max_steps),
        carried_(step.graph().inputs().size()),
        first_state_(operands.first(carried_)),
        captures_(operands.subspan(carried_)),
        slots_(static_cast<int64_t>(
            std::clamp(kSlotBytes / hinted_bytes(first_state_), kFewestSlots, kMostSlots))) {
    if (max_steps && !max_steps->is_symbolic()) slots_ = std::clamp<int64_t>(*max_steps, 2, slots_);
  }

  TensorList pull(Tensors totals, const Flags& moving) const {
    // The state is the number of steps left, the top slot, the stack and the totals.
    const auto back = [&](Tensors state) {
      const TensorList pushed = push_until(state[0] - 1, state.subspan(1, 2 + carried_));
      const Tensors stack = Tensors(pushed).subspan(1);
      const TensorList next =
          pop_run(stack, list_of({state[0], pushed[0]}, state.subspan(3 + carried_)), moving);
      return list_of(Tensors(next).first(2), stack, Tensors(next).subspan(2));
    };
    const TensorList last =
        loop([](Tensors state) { return state[0] > 0; }, back, list_of(count_steps(), totals));
    return list_of(Tensors(last).subspan(3 + carried_));
  }

 private:
  // Under vmap, all the examples take as many steps as the slowest, so that they share the stack's
  // bookkeeping. Elsewhere the condition is true, which a plan knows.
  TensorList step_if_going(Tensors sources) const {
    return cond_lists(
        sources[0] == dispatch(kAnyExample, {sources[0]}), [&] { return step_(sources); },
        [&] { return list_of(sources.first(carried_)); });
  }
  TensorList next_state(Tensors state) const { return step_if_going(list_of(state, captures_)); }

  // Goes back for as long as the top checkpoint is that of the last step left. This loop only reads
  // the stack, so it can be one kernel. Takes and gives the steps left, the top slot and the
  // totals.
  TensorList pop_run(Tensors stack, Tensors first, const Flags& moving) const {
    const auto is_ready = [&](Tensors state) {
      return read_slot(stack.first(1), maximum(state[1], 0))[0] == state[0] - 1;
    };
    const auto pop = [&](Tensors state) {
      const TensorList sources = list_of(read_slot(stack.subspan(1), state[1]), captures_);
      return list_of({state[0] - 1, state[1] - 1},
                     pull_step([&](Tensors all) { return step_if_going(all); }, sources, carried_,
                               carried_, moving, state.subspan(2), {}));
    };
    return loop(is_ready, pop, first);
  }

  // Gives the number of steps, the top slot and the stack.
  TensorList count_steps() const {
    const Device device = first_state_[0].device();
    TensorList stacks;
    for (const Tensor& x : first_state_)
      stacks.push_back(zeros_of({with_dim(x.shape(), 0, slots_), x.dtype(), x.device()}));
    const auto count = [&](Tensors all) {
      const Tensors state = all.subspan(1, carried_);
      return list_of(
          {all[0] + 1}, next_state(state),
          with_slot(all.subspan(1 + carried_), clamp(all[0], std::nullopt, slots_ - 1), state));
    };
    const TensorList last =
        loop([](Tensors all) { return dispatch(kAnyExample, {all[1]}); }, count,
             list_of({zeros({}, {DType::kInt64, device})}, first_state_, stacks), max_steps_);
    const Tensor& steps = last[0];
    return list_of({steps, where(steps <= slots_, steps - 1, 0), arange(slots_, device)},
                   Tensors(last).subspan(1 + carried_));
  }

  // Adds checkpoints until the top one is that of step `goal`. Takes and gives the top slot and the
  // stack.
  TensorList push_until(const Tensor& goal, Tensors top_and_stack) const {
    const auto push = [&](Tensors state) {
      const Tensor& top = state[0];
      const TensorList from = read_slot(state.subspan(1), top);
      const Tensor to = from[0] + distance_to_checkpoint(goal + 1 - from[0], slots_ - 1 - top);
      const TensorList reached = loop(
          [&](Tensors now) { return now[0] < to; },
          [&](Tensors now) { return list_of({now[0] + 1}, next_state(now.subspan(1))); }, from);
      return list_of({top + 1}, with_slot(state.subspan(1), top + 1, reached));
    };
    return loop([&](Tensors state) { return read_slot(state.subspan(1, 1), state[0])[0] < goal; },
                push, top_and_stack);
  }

  const Subgraph& step_;
  const std::optional<SymInt> max_steps_;
  const size_t carried_;
  const Tensors first_state_;
  const Tensors captures_;
  int64_t slots_;
};

}  // namespace

TensorList while_cotangents(const Subgraph& step, std::optional<SymInt> max_steps, const Point& at,
                            const Flags& moving, Tensors cotangents) {
  const size_t carried = step.graph().inputs().size();
  const TensorList totals = first_totals(at, carried, carried, moving, cotangents);
  return operand_cotangents(WhilePullback(step, max_steps, at.kept).pull(totals, moving), carried,
                            carried, moving);
}

}  // namespace lamina::internal
