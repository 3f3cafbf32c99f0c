#include "lamina/transforms/levels/tape.h"

#include "lamina/graph/builder.h"
#include "lamina/graph/interpret.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/dual_level.h"
#include "lamina/transforms/levels/lists.h"
#include "lamina/transforms/levels/selection.h"

namespace lamina::internal {
namespace {

// The level that records a tape. Only derivative rules see its tensors: tangents with no values.
class TapeLevel final : public Level {
 public:
  // `snapshots` is for a user's rules, which may write to a tensor after the tape has saved it.
  TapeLevel(const char* transform, GraphBuilder& builder, std::vector<Tensor>& saved,
            bool snapshots = false)
      : Level("tape", transform, Reach::kOwnTensors),
        builder_(builder),
        saved_(saved),
        snapshots_(snapshots) {}

  Tensor add_input(const TensorType& type) { return make_wrapper(type, builder_.add_input(type)); }
  Value value_of(const Tensor& tangent) const {
    const Value* value = payload<Value>(tangent);
    if (value == nullptr) fail("a derivative rule gave a tangent that ignores those it was given");
    return *value;
  }

  TensorList process(const Call& call) override {
    if (call.primitive.draws) return dispatch_all(call);
    if (call.primitive.transpose == nullptr) {
      fail<NotLinearError>("a derivative rule applied ", call.primitive.name,
                           ", which is not linear, to a tangent");
    }
    const TypeList types = infer_all(call);
    NodeInputs inputs;
    for (const Operand& operand : call.operands) {
      if (const Value* value = payload<Value>(operand)) {
        inputs.emplace_back(*value);
      } else if (operand.is_tensor()) {
        inputs.emplace_back(builder_.add_capture(operand.tensor().type()));
        saved_.push_back(snapshots_ ? snapshot(operand.tensor()) : operand.tensor());
      } else {
        inputs.emplace_back(operand.number());
      }
    }
    const Node& node = builder_.add_node(call.primitive, std::move(inputs), call.attributes, types);
    if (level_stack.observer != nullptr) {
      origins.resize(builder_.graph().nodes().size());
      origins.back() = differentiated_op;
    }
    TensorList outputs;
    for (size_t i = 0; i < types.size(); ++i) {
      outputs.push_back(make_wrapper(types[i], node.outputs()[i]));
    }
    return outputs;
  }

  Tensor read(const Tensor& /*x*/, const char* op, const char* /*remedy*/) override {
    fail<NotLinearError>(op,
                         ": a derivative rule read a tangent, which has no value in reverse mode");
  }
  Tensor inner_value(const Tensor& /*x*/) const override { return {}; }
  std::string describe() const override { return {}; }

  std::vector<const char*> origins;

 private:
  GraphBuilder& builder_;
  std::vector<Tensor>& saved_;
  bool snapshots_;
};

}  // namespace

Recorded record(const char* transform, Tensors primals, const Slots& others, Body body) {
  Recorded recorded;
  Tape& tape = recorded.tape;
  Arguments arguments(transform, primals, others);
  {
    GraphBuilder builder;
    TapeLevel level(transform, builder, recorded.saved);
    TensorList tangents;
    for (const Tensor& primal : primals) {
      Tensor tangent = level.add_input(primal.type());
      tangents.push_back(has_derivative(primal.dtype()) ? std::move(tangent) : Tensor());
    }
    DualOutputs result =
        push_tangents(transform, Mode::kReverse, arguments, primals, tangents, body);
    for (size_t i = 0; i < result.tangents.size(); ++i) {
      tape.output_types.push_back(placeholder(result.outputs.slots[i]->type()));
      tape.reached.push_back(result.tangents[i].defined());
      if (tape.reached[i]) builder.add_output(level.value_of(result.tangents[i]));
    }
    tape.graph = builder.finish();
    tape.origins = std::move(level.origins);
    recorded.outputs = std::move(result.outputs);
  }
  arguments.write_back();
  return recorded;
}

Recorded record_linear(absl::Span<const TensorType> inputs,
                       absl::FunctionRef<TensorList(Tensors)> f, bool may_write) {
  Recorded recorded;
  GraphBuilder builder;
  TapeLevel level("a transposed rule", builder, recorded.saved, /*snapshots=*/may_write);
  TensorList tangents;
  for (const TensorType& type : inputs) {
    Tensor tangent = level.add_input(type);
    tangents.push_back(has_derivative(type.dtype) ? std::move(tangent) : zeros_of(type));
  }
  for (const Tensor& result : f(tangents)) {
    // A result that ignores the inputs can only be zero.
    recorded.tape.reached.push_back(result.defined() && level.owns(result));
    if (recorded.tape.reached.back()) builder.add_output(level.value_of(result));
  }
  recorded.tape.graph = builder.finish();
  recorded.tape.origins = std::move(level.origins);
  return recorded;
}

namespace {

// total += term, reusing the memory of either if it has no other owner. An undefined total is zero.
void accumulate(Tensor& total, Tensor term) {
  total = total.defined() ? dispatch_reusing(kAdd, {total, term}) : std::move(term);
}

// The cotangents of reads of small parts, each of which is added to its total at a cost in
// proportion to the part. The latest few wait until the total is needed. They thus come after the
// terms of full size, which a compiler can then sum in one pass.
class PartCotangents {
 public:
  explicit PartCotangents(std::vector<Tensor>& totals) : totals_(totals) {}

  // Takes the call's cotangent if the call reads such a part of `value`. Returns whether it did.
  bool take(Value value, const TransposeCall& call) {
    const Primitive* op = &call.primitive;
    Tensor& total = totals_[value.id];
    const Tensor& part = call.cotangent();
    if ((op != &kGather && op != &kStrided && op != &kSlice && op != &kSelect) ||
        !total.defined() || !is_small_part(part.shape(), total.shape())) {
      return false;
    }
    if (op == &kGather) {
      total = dispatch_updating(kScatterAdd, {total, call.x(1), part}, call.attributes);
      return true;
    }
    StridedAttributes view =
        op == &kStrided
            ? call.get<StridedAttributes>()
            : StridedAttributes{part.shape(), op->view(call, packed_layout(total.shape())).value()};
    view.accumulate = true;
    if (waiting_.size() == kMostWaiting) settle(waiting_.front().value);
    waiting_.push_back({value, part, std::move(view)});
    return true;
  }

  // Adds all that waits for the total of `value`.
  void settle(Value value) {
    if (waiting_.empty()) return;
    Tensor& total = totals_[value.id];
    for (const Part& part : waiting_) {
      if (part.value == value)
        total = dispatch_updating(kStridedScatter, {total, part.cotangent}, part.view);
    }
    std::erase_if(waiting_, [&](const Part& part) { return part.value == value; });
  }

 private:
  static constexpr size_t kMostWaiting = 32;
  struct Part {
    Value value;
    Tensor cotangent;
    StridedAttributes view;
  };

  std::vector<Tensor>& totals_;
  std::vector<Part> waiting_;
};

TensorList transpose(const Tape& tape, std::vector<Tensor> saved, TensorList cotangents) {
  const RuleScope pure("the backward pass");
  const Graph& graph = tape.graph;
  // For a saved value, the tensor. For a tangent, its cotangent so far.
  std::vector<Tensor> values(graph.value_count());
  std::vector<bool> is_saved(graph.value_count());
  for (size_t i = 0; i < saved.size(); ++i) {
    values[graph.captures()[i].id] = std::move(saved[i]);
    is_saved[graph.captures()[i].id] = true;
  }
  SelectionMasks masks(graph, values);
  PartCotangents parts(values);
  for (size_t i = 0, next = 0; i < cotangents.size(); ++i) {
    if (!tape.reached[i]) continue;
    const Value output = graph.outputs()[next++];
    if (cotangents[i].defined()) accumulate(values[output.id], std::move(cotangents[i]));
  }

  for (auto node = graph.nodes().rbegin(); node != graph.nodes().rend(); ++node) {
    TensorList of_outputs;
    bool needed = false;
    for (const Value output : node->outputs()) {
      parts.settle(output);
      needed |= of_outputs.emplace_back(std::move(values[output.id])).defined();
    }
    if (!needed && node->primitive().communicates) {
      of_outputs[0] = zeros_of(graph.type(node->outputs()[0]));
      needed = true;
    }
    const size_t position = graph.nodes().rend() - node - 1;
    const DerivativeOf named(position < tape.origins.size() ? tape.origins[position] : nullptr);
    const absl::Span<const Node::Input> inputs = node->inputs();
    absl::InlinedVector<bool, 8> linear;
    for (const Node::Input& input : inputs) {
      const Value* value = std::get_if<Value>(&input);
      linear.push_back(value != nullptr && !is_saved[value->id]);
    }
    TensorList of_inputs;
    const bool is_watched = needed && masks.watches(*node);
    if (needed) {
      const OperandList operands = operands_of(*node, [&](Value value) -> const Tensor& {
        return is_saved[value.id] ? values[value.id] : placeholder_of(graph, value);
      });
      const TransposeCall call = {
          {node->primitive(), operands, node->raw_attributes()}, linear, of_outputs};
      if (is_watched) {
        of_inputs = masks.transpose(*node, call, values);
      } else if (linear[0] && parts.take(std::get<Value>(inputs[0]), call)) {
        needed = false;
      } else {
        of_inputs = node->primitive().transpose(call);
      }
      of_outputs.clear();
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Value* value = std::get_if<Value>(&inputs[i]);
      if (value != nullptr && !linear[i]) {
        values[value->id] = {};
      } else if (linear[i] && needed && of_inputs[i].defined()) {
        if (!is_watched) masks.add_unmasked(*value, values[value->id], of_inputs[i]);
        accumulate(values[value->id], std::move(of_inputs[i]));
      }
    }
  }

  TensorList results;
  for (const Value input : graph.inputs()) {
    parts.settle(input);
    results.push_back(std::move(values[input.id]));
  }
  return results;
}

}  // namespace

TensorList pull_back(const Tape& tape, std::vector<Tensor> saved, Tensors cotangents) {
  TensorList values(cotangents.size());
  for (size_t i = 0; i < values.size(); ++i) {
    if (tape.reached[i] && cotangents[i].defined()) values[i] = snapshot(cotangents[i]);
  }
  return transpose(tape, std::move(saved), std::move(values));
}

TensorList push_forward(const Tape& tape, Tensors saved, Tensors tangents) {
  std::vector<Tensor> sources(tangents.size() + saved.size());
  std::copy(saved.begin(), saved.end(),
            std::copy(tangents.begin(), tangents.end(), sources.begin()));
  SymbolValues sizes;
  TensorList outputs = Interpreter(tape.graph).dispatch(sources, sizes);
  TensorList results(tape.reached.size());
  for (size_t i = 0, next = 0; i < results.size(); ++i) {
    if (tape.reached[i]) results[i] = std::move(outputs[next++]);
  }
  return results;
}

}  // namespace lamina::internal
