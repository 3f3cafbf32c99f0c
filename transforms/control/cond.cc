// cond. Its operands are the predicate, the captures of one branch, and those of the other.
#include "lamina/ops/elementwise.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/control/control_flow.h"
#include "lamina/transforms/control/masked.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/subgraph.h"
#include "lamina/transforms/script/block.h"

namespace lamina::internal {
namespace {

class Cond final : public Opaque {
 public:
  Cond(SubgraphPtr if_true, SubgraphPtr if_false)
      : Opaque(kCond), branches_{std::move(if_false), std::move(if_true)} {}

  void list(AttributeList& out) const override {
    out.add("if_true", text(branches_[1]->graph()).c_str());
    out.add("if_false", text(branches_[0]->graph()).c_str());
  }
  std::shared_ptr<const Opaque> with_bodies(std::vector<Graph>&& bodies) const override {
    return std::make_shared<Cond>(std::make_shared<const Subgraph>(std::move(bodies[0])),
                                  std::make_shared<const Subgraph>(std::move(bodies[1])));
  }
  std::optional<Control> control() const override {
    return Control{{&branches_[1]->graph(), &branches_[0]->graph()}};
  }

  TensorList trace_again(Tensors operands) const override {
    return choose(operands[0],
                  [&](bool taken) { return (*branches_[taken])(part(taken, operands)); });
  }

  void validate(Tensors operands) const override {
    check_condition(operands);
    branches_[1]->check_sources(types_of(part(true, operands)));
    branches_[0]->check_sources(types_of(operands.subspan(start(false))));
  }
  TypeList infer(Tensors /*operands*/) const override { return branches_[1]->result_types(); }

  TensorList run(Tensors operands) const override {
    const bool taken = operands[0].item<bool>();
    return (*branches_[taken])(part(taken, operands));
  }

  TensorList consume(TensorList&& operands) const override {
    const bool taken = operands[0].item<bool>();
    TensorList sources = list_of(part(taken, operands));
    operands.clear();
    return branches_[taken]->consume(std::move(sources));
  }

  std::optional<Flags> dependent(const Flags& batched) const override {
    return batched[0] ? std::nullopt : std::optional(either(&Subgraph::dependent, batched));
  }

  BatchedOutputs batch(Tensors operands, const Flags& batched, const Batch& batch) const override {
    if (batched[0]) return {select_per_example(operands, batched, batch)};
    const Flags shared = inverted(either(&Subgraph::dependent, batched));
    return {choose(operands[0],
                   [&](bool taken) {
                     return vmap_lists(*branches_[taken], part(taken, operands),
                                       flags(taken, batched), batch, shared);
                   }),
            shared};
  }

  Flags reached(const Flags& moving, Tensors /*outputs*/) const override {
    return either(&Subgraph::reached, moving);
  }

  TensorList jvp(const Point& at, Tensors tangents) const override {
    const Flags outputs = reached(at.moving, at.outputs);
    const auto branch = [&](bool taken) {
      const Duals duals = jvp_lists(*branches_[taken], part(taken, at.kept), part(taken, tangents));
      return picked_or_zeros(duals.tangents, at.outputs, outputs);
    };
    return spread_out(choose(at.kept[0], branch), outputs);
  }

  TensorList vjp(const Point& at, Tensors cotangents) const override {
    const auto branch = [&](bool taken) {
      const TensorList own =
          vjp_lists(*branches_[taken], part(taken, at.kept), flags(taken, at.moving), cotangents);
      TensorList all(at.kept.size());
      std::copy(own.begin(), own.end(), all.begin() + start(taken));
      return picked_or_zeros(all, at.operands, at.moving);
    };
    return spread_out(choose(at.kept[0], branch), at.moving);
  }

 private:
  size_t start(bool taken) const { return taken ? 1 : 1 + branches_[1]->source_count(); }
  Tensors part(bool taken, Tensors operands) const {
    return operands.subspan(start(taken), branches_[taken]->source_count());
  }
  Flags flags(bool taken, const Flags& all) const {
    const auto first = all.begin() + start(taken);
    return Flags(first, first + branches_[taken]->source_count());
  }

  Flags either(Flags (Subgraph::*spread)(absl::Span<const bool>) const, const Flags& marks) const {
    Flags result = (*branches_[1].*spread)(flags(true, marks));
    const Flags other = (*branches_[0].*spread)(flags(false, marks));
    for (size_t i = 0; i < result.size(); ++i) result[i] = result[i] || other[i];
    return result;
  }

  static TensorList choose(const Tensor& predicate, absl::FunctionRef<TensorList(bool)> branch) {
    return cond_lists(
        predicate, [&] { return branch(true); }, [&] { return branch(false); });
  }

  // A branch runs if any example takes it.
  TensorList select_per_example(Tensors operands, const Flags& batched, const Batch& batch) const {
    TensorList sides[2];
    for (const bool taken : {false, true}) {
      const Tensor mask = taken ? operands[0] : ~operands[0];
      const Flags mapped = flags(taken, batched);
      sides[taken] = choose(any(mask), [&](bool needed) {
        if (needed)
          return vmap_where(mask, *branches_[taken], part(taken, operands), mapped, batch);
        TensorList values;
        for (TensorType type : infer(operands)) {
          type.shape = with_dim(type.shape, 0, batch.size);
          values.push_back(zeros_of(type));
        }
        return values;
      });
    }
    return per_example(operands[0], sides[1], sides[0]);
  }

  SubgraphPtr branches_[2];
};

constexpr Staged kStagedCond = {"cond",
                                [](Tensors predicate, const Shape& /*settings*/, auto blocks) {
                                  return cond_lists(
                                      predicate[0], [&] { return blocks[0]({}); },
                                      [&] { return blocks[1]({}); });
                                },
                                /*block_count=*/2};

}  // namespace

Tensor as_predicate(const char* op, const Tensor& predicate) {
  if (predicate.dtype() != DType::kBool || predicate.numel() != 1) {
    fail(op, ": the condition must be a bool tensor of one element, and is ", predicate.type(),
         ".\n  To choose element by element, use where().");
  }
  return reshaped(predicate, {});
}

TensorList cond_lists(const Tensor& predicate, Thunk if_true, Thunk if_false) {
  const auto true_body = [&](Tensors) { return if_true(); };
  const auto false_body = [&](Tensors) { return if_false(); };
  const auto check_results = [](const TypeList& first, const TypeList& second) {
    check_same_types("cond", "the results of the two branches", first, second);
  };
  if (ScriptLevel* script = ScriptLevel::innermost()) {
    const TypeList types = stage_body(*script, "cond", {}, true_body);
    check_results(types, stage_body(*script, "cond", {}, false_body));
    return apply_staged(*script, kStagedCond, {predicate}, {}, [&] { return TypeList(types); });
  }
  const Closure first("cond", {}, true_body);
  const Closure second("cond", {}, false_body);
  first.check_pure("cond");
  second.check_pure("cond");
  check_results(first.code->result_types(), second.code->result_types());
  return (*std::make_shared<Cond>(first.code, second.code))(
      list_of({predicate}, first.captured, second.captured));
}

}  // namespace lamina::internal
