#include "lamina/transforms/levels/selection.h"

#include <limits>

#include "lamina/dispatch/level.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/range.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

// Whether the op's transpose may produce zeros by arithmetic, rather than by selection.
bool computes_zeros(const Primitive* op) {
  return op == &kChain || op == &kUnscale || op == &kMatmul;
}

// Whether a mask can follow a cotangent through the node: its op has a rule below, or only moves
// and adds elements.
bool passes_masks(const Node& node, const std::vector<Tensor>& values) {
  const Primitive* op = &node.primitive();
  if (computes_zeros(op) || op == &kScale) return true;
  if (op->run != nullptr || op->communicates || op == &kMul || op == &kDiv) return false;
  return std::none_of(node.inputs().begin(), node.inputs().end(), [&](const Node::Input& input) {
    const Value* value = std::get_if<Value>(&input);
    return value != nullptr && values[value->id].defined() &&
           has_derivative(values[value->id].dtype()) && op->jvp != linear_jvp;
  });
}

bool has_irregular_divisor(const Node& node, const std::vector<Tensor>& values) {
  if (&node.primitive() != &kUnscale) return false;
  const Value* divisor = std::get_if<Value>(&node.inputs()[1]);
  if (divisor == nullptr || !values[divisor->id].defined()) return false;
  const Tensor& x = values[divisor->id];
  const double least = x.dtype() == DType::kFloat64 ? 0x1p-1022 : 0x1p-126;
  return !is_surely_within(x, least, std::numeric_limits<double>::infinity());
}

// The masks of the call's operands, given that of its cotangent.
TensorList transposed_masks(const TransposeCall& call, const Tensor& mask) {
  const Primitive* op = &call.primitive;
  TensorList masks(call.operands.size());
  const auto for_each_linear = [&](const auto& mask_of) {
    for (size_t i = 0; i < masks.size(); ++i) {
      if (call.linear[i]) masks[i] = sum_to(mask_of(i), call.x(i).shape());
    }
    return std::move(masks);
  };
  if (op == &kScale) {
    return for_each_linear([&](size_t i) {
      const Operand& factor = call.operands[1 - i];
      if (factor.is_tensor()) return mask & (factor.tensor() != 0);
      return factor.number().is_symbolic() || factor.number().to<double>() == 0 ? Tensor() : mask;
    });
  }
  if (op == &kMatmul) {
    return for_each_linear([&](size_t i) {
      const int64_t inner = mask.dim() - 1 - static_cast<int64_t>(i);
      return expanded(any(mask, inner, /*keepdim=*/true),
                      with_size(mask.shape(), inner, call.x(i).shape()[inner]));
    });
  }
  if (computes_zeros(op) || op == &kAdd || op == &kSub || op == &kNeg || op == &kClone) {
    return for_each_linear([&](size_t) { return mask; });
  }
  const Tensor ones = mask.to(call.cotangent().dtype());
  masks = op->transpose({call, call.linear, {&ones, 1}});
  for (Tensor& counts : masks) {
    if (counts.defined()) counts = counts != 0;
  }
  return masks;
}

// The cotangent of a dividend: NaN where an arithmetic zero meets a zero divisor. The NaN enters as
// a factor, so that higher derivatives are NaN there too.
Tensor quotient_cotangent(const TransposeCall& call, const Tensor& mask) {
  const Tensor& cotangent = call.cotangent();
  const Tensor one =
      dispatch(kFull, {}, FullAttributes{{{}, cotangent.dtype(), cotangent.device()}, 1});
  const Tensor at_pole =
      where(mask & (cotangent == 0), std::numeric_limits<double>::quiet_NaN(), one);
  const Tensor factor = seldom(~(abs(call.x(1)) > 0), at_pole, 1);
  return sum_to(unscale(cotangent, call.x(1)) * factor, call.x().shape());
}

}  // namespace

SelectionMasks::SelectionMasks(const Graph& tape, const std::vector<Tensor>& values) {
  for (const Node& node : tape.nodes()) {
    const auto is_watched = [&](const Node::Input& input) {
      const Value* value = std::get_if<Value>(&input);
      return value != nullptr && watched_[value->id];
    };
    if (has_irregular_divisor(node, values) ||
        (!watched_.empty() && std::any_of(node.inputs().begin(), node.inputs().end(), is_watched) &&
         passes_masks(node, values))) {
      watched_.resize(tape.value_count());
      watched_[node.outputs()[0].id] = true;
    }
  }
  masks_.resize(watched_.size());
}

TensorList SelectionMasks::transpose(const Node& node, const TransposeCall& call,
                                     const std::vector<Tensor>& values) {
  Tensor mask = std::move(masks_[node.outputs()[0].id]);
  const auto watched_input = [&](size_t i) {
    return call.linear[i] && watched_[std::get<Value>(node.inputs()[i]).id];
  };
  const bool divides =
      &call.primitive == &kUnscale && call.operands[1].is_tensor() && mask.defined();
  bool goes_on = false;
  for (size_t i = 0; i < call.operands.size(); ++i) goes_on = goes_on || watched_input(i);
  if (goes_on && !mask.defined() && computes_zeros(&call.primitive)) mask = call.cotangent() != 0;
  TensorList masks =
      goes_on && mask.defined() ? transposed_masks(call, mask) : TensorList(call.operands.size());

  TensorList cotangents =
      divides ? results(quotient_cotangent(call, mask), Tensor()) : call.primitive.transpose(call);
  for (size_t i = 0; i < cotangents.size(); ++i) {
    if (!watched_input(i) || !cotangents[i].defined()) continue;
    const Value input = std::get<Value>(node.inputs()[i]);
    add(input, values[input.id], cotangents[i], std::move(masks[i]));
  }
  return cotangents;
}

void SelectionMasks::add(Value value, const Tensor& total, const Tensor& cotangent, Tensor mask) {
  Tensor& known = masks_[value.id];
  if (!known.defined() && !mask.defined()) return;
  if (!mask.defined()) mask = cotangent != 0;
  if (!known.defined() && total.defined()) known = total != 0;
  known = !known.defined() || same_handle(known, mask) ? std::move(mask) : known | mask;
}

}  // namespace lamina::internal
