// The sparsity rules of the ops that hold code. They follow that code.
#include <algorithm>

#include "lamina/dispatch/level.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/support/rules.h"
#include "lamina/sparse/rules.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal::sparse {
namespace {

// A loop of unknown trip count is followed step by step if at most this many steps are left.
constexpr int64_t kFewSteps = 64;

bool any_moves(const FactsList& list) {
  return std::any_of(list.begin(), list.end(), [](const Facts& x) { return x.moves; });
}

FactsList follow_perhaps(Analysis& analysis, const Graph& graph, const FactsList& sources) {
  struct Restore {
    ~Restore() { flag = before; }
    bool& flag;
    bool before;
  };
  const Restore restore = {analysis.speculative, std::exchange(analysis.speculative, true)};
  return analysis.follow(graph, sources);
}

// What holds of a tensor that is one of the two.
Facts either(Analysis& analysis, const Facts& a, const Facts& b) {
  if (a.is_known() && same_handle(a.value, b.value)) return a;
  return {analysis.joined(analysis.sets_of(a), analysis.sets_of(b)), a.moves || b.moves};
}

FactsList follow_cond(const Step& step, const Control& control) {
  Analysis& analysis = step.analysis;
  const Graph& if_true = *control.bodies[0];
  const auto middle = step.operands.begin() + 1 + std::ssize(if_true.captures());
  const FactsList first(step.operands.begin() + 1, middle);
  const FactsList second(middle, step.operands.end());
  if (step.operands[0].is_known()) {
    return analysis.rely_on(step.operands[0]).item<bool>()
               ? analysis.follow(if_true, first)
               : analysis.follow(*control.bodies[1], second);
  }
  FactsList results = follow_perhaps(analysis, if_true, first);
  const FactsList others = follow_perhaps(analysis, *control.bodies[1], second);
  for (size_t i = 0; i < results.size(); ++i) results[i] = either(analysis, results[i], others[i]);
  return results;
}

// ---- scan.

Facts entry_of(Facts x, int64_t index) {
  Tensor& held = x.is_known() ? x.value : x.sets;
  held = dispatch(kSelect, {held}, SelectAttributes{0, index});
  return x;
}

Facts stacked(Analysis& analysis, const FactsList& entries, const Shape& shape) {
  if (entries.empty()) return analysis.parameter(shape);
  const bool known =
      std::all_of(entries.begin(), entries.end(), [](const Facts& x) { return x.is_known(); });
  Facts result = {.moves = any_moves(entries)};
  std::vector<Tensor> parts;
  for (const Facts& entry : entries) {
    parts.push_back(known ? entry.value : analysis.sets_of(entry));
    if (known) add_origins(result.origins, entry);
  }
  (known ? result.value : result.sets) = stack(parts);
  return result;
}

FactsList follow_scan(const Step& step, const Control& control) {
  const Graph& body = *control.bodies[0];
  const size_t carried = control.carried;
  const int64_t length = step.operands[carried].shape()[0];
  FactsList sources = step.operands;
  std::vector<FactsList> ys(step.node.outputs().size() - carried, FactsList(length));
  for (int64_t count = 0; count < length; ++count) {
    const int64_t index = control.reverse ? length - 1 - count : count;
    for (size_t i = carried; i < body.inputs().size(); ++i)
      sources[i] = entry_of(step.operands[i], index);
    FactsList results = step.analysis.follow(body, sources);
    for (size_t i = 0; i < results.size(); ++i) {
      (i < carried ? sources[i] : ys[i - carried][index]) = std::move(results[i]);
    }
  }
  sources.resize(carried);
  for (const FactsList& y : ys)
    sources.push_back(stacked(step.analysis, y, step.shape(sources.size())));
  return sources;
}

// ---- while_loop.

// The state after any number of steps: each element's set includes its set one step later.
void follow_for_ever(const Step& step, const Graph& body, FactsList& sources) {
  Analysis& analysis = step.analysis;
  const FactsList before = sources;
  const bool moves = any_moves(sources);
  std::vector<size_t> opened;
  for (size_t i = 0; i < body.inputs().size(); ++i) {
    if (body.outputs()[i] == body.inputs()[i]) continue;
    sources[i] = analysis.parameter(step.shape(i));
    if (!moves || !has_derivative(step.type(i).dtype)) continue;
    sources[i] = {new_sets(step.shape(i)), true};
    for (Set& set : elements(sources[i].sets)) set = analysis.sets.open();
    opened.push_back(i);
  }
  const FactsList after = follow_perhaps(analysis, body, sources);
  for (const size_t i : opened) {
    const Tensor values = analysis.joined(analysis.sets_of(before[i]), analysis.sets_of(after[i]));
    const Set* value = elements(values).data();
    for (const Set set : elements(sources[i].sets)) analysis.sets.close(set, *value++);
  }
}

FactsList follow_while(const Step& step, const Control& control) {
  Analysis& analysis = step.analysis;
  const Graph& body = *control.bodies[0];
  FactsList sources = step.operands;
  int64_t left = control.max_steps.value_or(INT64_MAX);
  for (int64_t taken = 0; left > 0; --left, ++taken) {
    // A loop that is never reached need not end.
    const bool sure = sources[0].is_known() && (!analysis.speculative || taken < kFewSteps);
    if (sure && !analysis.rely_on(sources[0]).item<bool>()) break;
    if (!sure && left > kFewSteps) {
      follow_for_ever(step, body, sources);
      break;
    }
    const FactsList next =
        sure ? analysis.follow(body, sources) : follow_perhaps(analysis, body, sources);
    for (size_t i = 0; i < next.size(); ++i)
      sources[i] = sure ? next[i] : either(analysis, sources[i], next[i]);
  }
  sources.resize(control.carried);
  return sources;
}

// ---- Custom functions. Their derivative is that of their rules, whatever `forward` does.

// Two graphs from the operands and the tangents of those that move, to those of the `wanted`
// outputs: by the forward rule, and by the transpose of the reverse one.
std::array<const Analysis::Traced*, 2> trace_rules(const Step& step, const Opaque& op,
                                                   const Flags& moving, const Flags& wanted) {
  TensorList operands;
  for (const Node::Input& input : step.node.inputs()) {
    operands.push_back(placeholder_of(step.graph, std::get<Value>(input)));
  }
  TensorList outputs;
  for (const Value output : step.node.outputs())
    outputs.push_back(placeholder_of(step.graph, output));
  outputs = picked(outputs, wanted);
  const auto call = [&](Tensors primals) { return picked(op(primals), wanted); };

  const auto trace = [&](bool reverse) -> const Analysis::Traced* {
    const auto derivative = [&](Tensors all) {
      const Tensors primals = all.first(operands.size());
      const TensorList tangents = spread_out(all.subspan(operands.size()), moving);
      const auto pull = [&](Tensors cotangents) {
        return vjp_lists(call, primals, moving, cotangents);
      };
      return picked_or_zeros(reverse ? transpose_lists(pull, types_of(outputs), tangents)
                                     : jvp_lists(call, primals, tangents).tangents,
                             outputs, Flags(outputs.size(), true));
    };
    try {
      return &step.analysis.trace(list_of(operands, picked(operands, moving)), derivative);
    } catch (const Error&) {
      return nullptr;
    }
  };
  return {trace(false), trace(true)};
}

FactsList follow_custom(const Step& step, const Opaque& op) {
  Analysis& analysis = step.analysis;
  FactsList results;
  Flags wanted;
  const Tensor all = everything(step, 0);
  for (size_t i = 0; i < step.node.outputs().size(); ++i) {
    const bool moves = any_moves(step.operands) && has_derivative(step.type(i).dtype);
    results.push_back(moves ? Facts{expanded(all, step.shape(i)), true}
                            : analysis.parameter(step.shape(i)));
    wanted.push_back(moves && !op.hides(i));
  }
  if (count_set(wanted) == 0) return results;

  Flags moving;
  FactsList inputs;
  for (const Facts& x : step.operands) {
    moving.push_back(x.moves);
    inputs.push_back(x.moves ? Facts{emptied(x.sets)} : x);
  }
  for (const Facts& x : step.operands) {
    if (x.moves) inputs.push_back(x);
  }
  const auto [entry, is_new] = analysis.custom_rules.try_emplace({&step.node, moving});
  if (is_new) entry->second = trace_rules(step, op, moving, wanted);
  const auto [forward, reverse] = entry->second;
  if (forward == nullptr) return results;
  if (reverse == nullptr) analysis.holds_in_reverse = false;
  const FactsList first = analysis.follow(*forward, inputs);
  const FactsList second = reverse != nullptr ? analysis.follow(*reverse, inputs) : first;
  for (size_t i = 0, next = 0; i < results.size(); ++i) {
    if (!wanted[i]) continue;
    results[i].sets =
        never_zero(analysis.joined(analysis.sets_of(first[next]), analysis.sets_of(second[next])));
    ++next;
  }
  return results;
}

}  // namespace

FactsList follow_opaque(const Step& step) {
  const Primitive* primitive = &step.node.primitive();
  const Opaque& op = *as_opaque(*primitive, step.node.raw_attributes());
  const std::optional<Control> control = op.control();
  if (!control) return follow_custom(step, op);
  if (primitive == &kCond) return follow_cond(step, *control);
  if (primitive == &kScan) return follow_scan(step, *control);
  if (primitive == &kWhileLoop) return follow_while(step, *control);
  return step.analysis.follow(*control->bodies[0], step.operands);
}

}  // namespace lamina::internal::sparse
