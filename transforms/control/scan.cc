// scan. Its operands are the carry, at least one tensor to scan over, and the step's captures.
#include "lamina/dispatch/level.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"
#include "lamina/transforms/control/control_flow.h"
#include "lamina/transforms/control/loop.h"
#include "lamina/transforms/control/reverse.h"
#include "lamina/transforms/script/block.h"

namespace lamina::internal {
namespace {

Tensor entry_of(const Tensor& x, SymInt index) {
  return dispatch(kSelect, {x}, SelectAttributes{0, index});
}

SymInt common_length(Tensors xs, std::optional<SymInt> length) {
  if (!length && xs.empty())
    fail("scan: xs holds no tensor, so give the number of steps as `length`");
  if (length && *length < 0) fail("scan: the length must not be negative, and is ", *length);
  for (const Tensor& x : xs) {
    if (x.dim() == 0) fail("scan: cannot go through the 0-dim ", x.type());
    if (!length) length = x.size(0);
    if (x.size(0) != *length) fail("scan: ", x.type(), " does not have ", *length, " entries");
  }
  return *length;
}

class Scan final : public Loop {
 public:
  Scan(SubgraphPtr step, size_t carried, bool reverse)
      : Loop(kScan, std::move(step), carried),
        inputs_(step_->graph().inputs().size()),
        reverse_(reverse) {}

  void list(AttributeList& out) const override {
    out.add("carried", carried_);
    if (reverse_) out.add("reverse", reverse_);
    out.add("step", text(step_->graph()).c_str());
  }
  std::shared_ptr<const Opaque> with_step(Graph&& step, size_t carried) const override {
    return std::make_shared<Scan>(std::make_shared<const Subgraph>(std::move(step)), carried,
                                  reverse_);
  }
  std::optional<Control> control() const override {
    return Control{{&step_->graph()}, carried_, reverse_};
  }

  TensorList trace_again(Tensors operands) const override {
    const auto step = [&](Tensors inputs) { return (*step_)(list_of(inputs, captures(operands))); };
    return scan_lists(step, carry(operands), xs(operands), {reverse_});
  }

  void validate(Tensors operands) const override {
    TypeList types = types_of(operands);
    common_length(xs(operands), std::nullopt);
    for (size_t i = carried_; i < inputs_; ++i) types[i].shape = without_dim(types[i].shape, 0);
    step_->check_sources(types);
  }
  TypeList infer(Tensors operands) const override {
    TypeList types = step_->result_types();
    for (size_t i = carried_; i < types.size(); ++i) {
      types[i].shape = with_dim(types[i].shape, 0, operands[carried_].size(0));
    }
    return types;
  }

  TensorList consume(TensorList&& operands) const override {
    const Suspend plain(nullptr);
    const TypeList types = infer(operands);
    TensorList ys;
    for (size_t i = carried_; i < types.size(); ++i)
      ys.push_back(zeros(types[i].shape, {types[i].dtype, types[i].device}));
    const TensorList entries = list_of(xs<Tensor>(operands));
    TensorList sources = std::move(operands);
    const int64_t length = entries[0].size(0);
    for (int64_t count = 0; count < length; ++count) {
      const int64_t index = reverse_ ? length - 1 - count : count;
      for (size_t i = 0; i < entries.size(); ++i)
        sources[carried_ + i] = entry_of(entries[i], index);
      const TensorList results = advance(sources);
      for (size_t i = 0; i < ys.size(); ++i)
        write("scan", entry_of(ys[i], index), results[carried_ + i]);
    }
    return list_of(carry<Tensor>(sources), ys);
  }

  std::optional<Flags> dependent(const Flags& batched) const override {
    return settle(&Subgraph::dependent, batched).results;
  }

  BatchedOutputs batch(Tensors operands, const Flags& batched, const Batch& batch) const override {
    const Settled settled = settle(&Subgraph::dependent, batched);
    const Flags shared = inverted(settled.results);
    TensorList entries = list_of(xs(operands));
    for (size_t i = 0; i < entries.size(); ++i) {
      if (batched[carried_ + i]) entries[i] = transpose(entries[i], 0, 1);
    }
    const auto step = [&](Tensors inputs) {
      return vmap_lists(*step_, list_of(inputs, captures(operands)), settled.sources, batch,
                        shared);
    };
    TensorList results =
        scan_lists(step, batched_carry(operands, batched, settled, batch), entries, {reverse_});
    for (size_t i = carried_; i < results.size(); ++i) {
      if (!shared[i]) results[i] = transpose(results[i], 0, 1);
    }
    return {results, shared};
  }

  // One scan carries the values and their tangents, so no step's values are kept.
  TensorList jvp(const Point& at, Tensors tangents) const override {
    const Settled settled = settle(&Subgraph::reached, at.moving);
    const auto moving_carry = carry<bool>(settled.sources);
    const auto moving_xs = xs<bool>(settled.sources);
    const size_t doubled = carried_ + count_set(moving_carry);
    const auto step = [&](Tensors inputs) {
      const Tensors entries = inputs.subspan(doubled);
      const size_t count = inputs_ - carried_;
      const Duals next =
          jvp_lists(*step_, list_of(carry(inputs), entries.first(count), captures(at.kept)),
                    list_of(spread_out(inputs.subspan(carried_), moving_carry),
                            spread_out(entries.subspan(count), moving_xs), captures(tangents)));
      return list_of(carry<Tensor>(next.values),
                     picked_or_zeros(next.tangents, next.values, settled.results));
    };
    const TensorList results =
        scan_lists(step, list_of(carry(at.kept), picked_or_zeros(tangents, at.kept, moving_carry)),
                   list_of(xs(at.kept), picked(xs(tangents), moving_xs)), {reverse_});
    return spread_out(Tensors(results).subspan(carried_), settled.results);
  }

  TensorList vjp(const Point& at, Tensors cotangents) const override {
    return scan_cotangents(*step_, carried_, reverse_, at,
                           settle(&Subgraph::reached, at.moving).sources, cotangents);
  }

 private:
  // The three parts of a list with one entry per operand.
  template <class T>
  absl::Span<const T> carry(absl::Span<const T> list) const {
    return list.first(carried_);
  }
  template <class T>
  absl::Span<const T> xs(absl::Span<const T> list) const {
    return list.subspan(carried_, inputs_ - carried_);
  }
  template <class T>
  absl::Span<const T> captures(absl::Span<const T> list) const {
    return list.subspan(inputs_);
  }

  size_t inputs_;
  bool reverse_;
};

// Its settings are the number of tensors in the carry, the direction and the length.
constexpr Staged kStagedScan = {"scan", [](Tensors operands, const Shape& settings, auto blocks) {
                                  return scan_lists(blocks[0], operands.first(settings[0]),
                                                    operands.subspan(settings[0]),
                                                    {settings[1] != 0, settings[2]});
                                }};

}  // namespace

TensorList scan_lists(ListFunction step, Tensors carry, Tensors xs, const ScanOptions& options) {
  const SymInt length = common_length(xs, options.length);
  TensorList inputs = list_of(carry);
  for (const Tensor& x : xs) {
    inputs.push_back(placeholder({without_dim(x.shape(), 0), x.dtype(), x.device()}));
  }
  const auto check_carry = [&](const TypeList& results) {
    check_same_types("scan", "the carry before and after a step", types_of(carry), results);
  };
  if (ScriptLevel* script = ScriptLevel::innermost()) {
    TypeList types = stage_body(*script, "scan", types_of(inputs), step);
    check_carry(types);
    for (size_t i = carry.size(); i < types.size(); ++i) {
      types[i].shape = with_dim(types[i].shape, 0, length);
    }
    return apply_staged(*script, kStagedScan, list_of(carry, xs),
                        {carry.size(), options.reverse, length}, [&] { return types; });
  }
  const Closure closure("scan", inputs, step);
  closure.check_pure("scan");
  check_carry(closure.code->result_types());
  if (!xs.empty() && closure.keys.empty()) {
    return (*std::make_shared<Scan>(closure.code, carry.size(), options.reverse))(
        list_of(carry, xs, closure.captured));
  }
  const TensorList hashed = closure.with_hashed_keys();
  const auto numbered = [&](Tensors all) {
    return (*closure.code)(
        list_of(all.first(inputs.size()), closure.with_keys_at(hashed, all.back())));
  };
  const Device device = inputs.empty() ? Device::cpu() : inputs[0].device();
  return scan_lists(numbered, carry, list_of(xs, {arange(length, device)}), options);
}

}  // namespace lamina::internal
