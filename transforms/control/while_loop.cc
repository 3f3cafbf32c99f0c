// while_loop. Its operands are the state, whose first tensor is the condition, and the step's
// captures.
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/reductions.h"
#include "lamina/transforms/control/control_flow.h"
#include "lamina/transforms/control/loop.h"
#include "lamina/transforms/control/masked.h"
#include "lamina/transforms/control/reverse.h"
#include "lamina/transforms/script/block.h"

namespace lamina::internal {
namespace {

class While final : public Loop {
 public:
  While(SubgraphPtr step, size_t carried, std::optional<SymInt> max_steps)
      : Loop(kWhileLoop, std::move(step), carried), max_steps_(max_steps) {}

  void list(AttributeList& out) const override {
    if (max_steps_) out.add("max_steps", *max_steps_);
    out.add("step", text(step_->graph()).c_str());
  }
  std::shared_ptr<const Opaque> with_sizes(SizeMap map) const override {
    return std::make_shared<While>(step_->with_sizes(map), carried_,
                                   max_steps_ ? std::optional(map(*max_steps_)) : std::nullopt);
  }
  std::shared_ptr<const Opaque> with_step(Graph&& step, size_t carried) const override {
    return std::make_shared<While>(std::make_shared<const Subgraph>(std::move(step)), carried,
                                   max_steps_);
  }
  std::optional<Control> control() const override {
    return Control{{&step_->graph()}, carried_, false, max_steps_};
  }

  TensorList trace_again(Tensors operands) const override {
    const auto step = [&](Tensors state) {
      return (*step_)(list_of(state, operands.subspan(carried_)));
    };
    return while_lists(step, operands.first(carried_), max_steps_);
  }

  void validate(Tensors operands) const override { step_->check_sources(types_of(operands)); }
  TypeList infer(Tensors /*operands*/) const override { return step_->result_types(); }

  TensorList consume(TensorList&& operands) const override {
    TensorList sources = std::move(operands);
    for (SymInt left = max_steps_.value_or(-1); left != 0 && sources[0].item<bool>(); --left)
      advance(sources);
    sources.resize(carried_);
    return sources;
  }

  std::optional<Flags> dependent(const Flags& batched) const override {
    const Flags results = settle(&Subgraph::dependent, batched).results;
    return results[0] ? std::nullopt : std::optional(results);
  }

  BatchedOutputs batch(Tensors operands, const Flags& batched, const Batch& batch) const override {
    const Tensors captures = operands.subspan(carried_);
    Settled settled = settle(&Subgraph::dependent, batched);
    if (!settled.results[0]) {
      const Flags shared = inverted(settled.results);
      const auto step = [&](Tensors state) {
        return vmap_lists(*step_, list_of(state, captures), settled.sources, batch, shared);
      };
      return {while_lists(step, batched_carry(operands, batched, settled, batch), max_steps_),
              shared};
    }
    // The loop goes on while any example does, and the others keep their state.
    std::fill_n(settled.sources.begin(), carried_, true);
    const auto with_any = [](const TensorList& state) { return list_of({any(state[0])}, state); };
    const auto step = [&](Tensors all) {
      const Tensors state = all.subspan(1);
      const TensorList next =
          vmap_where(state[0], *step_, list_of(state, captures), settled.sources, batch);
      return with_any(per_example(state[0], next, state));
    };
    const TensorList last =
        while_lists(step, with_any(batched_carry(operands, batched, settled, batch)), max_steps_);
    return {list_of(Tensors(last).subspan(1))};
  }

  TensorList jvp(const Point& at, Tensors tangents) const override {
    const Flags moving = reached(at.moving, at.outputs);
    const auto step = [&](Tensors state) {
      const Duals next = jvp_lists(
          *step_, list_of(state.first(carried_), at.kept.subspan(carried_)),
          list_of(spread_out(state.subspan(carried_), moving), tangents.subspan(carried_)));
      return list_of(next.values, picked_or_zeros(next.tangents, next.values, moving));
    };
    const TensorList last = while_lists(
        step, list_of(at.kept.first(carried_), picked_or_zeros(tangents, at.kept, moving)),
        max_steps_);
    return spread_out(Tensors(last).subspan(carried_), moving);
  }

  TensorList vjp(const Point& at, Tensors cotangents) const override {
    return while_cotangents(*step_, max_steps_, at, settle(&Subgraph::reached, at.moving).sources,
                            cotangents);
  }

 private:
  std::optional<SymInt> max_steps_;
};

// Its one setting, if it has one, is the bound on the steps.
constexpr Staged kStagedWhile = {
    "while_loop", [](Tensors state, const Shape& settings, auto blocks) {
      return while_lists(blocks[0], state,
                         settings.empty() ? std::nullopt : std::optional(settings[0]));
    }};

}  // namespace

TensorList while_lists(ListFunction step, Tensors state, std::optional<SymInt> max_steps) {
  if (max_steps && *max_steps < 0) {
    fail("while_loop: max_steps must not be negative, and is ", *max_steps);
  }
  // The condition is left out, so that an error numbers the tensors as the user does.
  const auto check_state = [&](const TypeList& next) {
    check_same_types("while_loop", "the state before and after a step", types_of(state.subspan(1)),
                     absl::MakeConstSpan(next).subspan(1));
  };
  if (ScriptLevel* script = ScriptLevel::innermost()) {
    check_state(stage_body(*script, "while_loop", types_of(state), step));
    return apply_staged(*script, kStagedWhile, state, max_steps ? Shape{*max_steps} : Shape(),
                        [&] { return types_of(state); });
  }
  const Closure closure("while_loop", state, step);
  closure.check_pure("while_loop");
  check_state(closure.code->result_types());
  if (closure.keys.empty()) {
    return (*std::make_shared<While>(closure.code, state.size(), max_steps))(
        list_of(state, closure.captured));
  }
  const TensorList hashed = closure.with_hashed_keys();
  const auto numbered = [&](Tensors all) {
    return list_of(
        (*closure.code)(list_of(all.first(state.size()), closure.with_keys_at(hashed, all.back()))),
        {all.back() + 1});
  };
  const Tensor first = zeros({}, {DType::kInt64, state[0].device()});
  TensorList last = while_lists(numbered, list_of(state, {first}), max_steps);
  last.pop_back();
  return last;
}

}  // namespace lamina::internal
