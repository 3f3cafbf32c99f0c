#include "lamina/transforms/trace.h"

#include "lamina/dispatch/kernel.h"
#include "lamina/graph/builder.h"
#include "lamina/ops/capture.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {
namespace {

struct Proxy {
  Value value;
  // In real mode, a dense tensor, unless the value depends on one that some level holds.
  Tensor real;
};

// Records every op. There is no level below it.
class ProxyLevel final : public Capture {
 public:
  ProxyLevel(const char* transform, bool real, size_t input_count, Level* caller)
      : Capture("proxy", transform, caller), real_(real), input_count_(input_count) {}

  Value value_of(const Tensor& x) const { return payload<Proxy>(x)->value; }

  TensorList process(const Call& call) override {
    const TypeList types = infer_all(call);
    NodeInputs inputs;
    OperandList values;
    bool computable = real_;
    for (const Operand& operand : call.operands) {
      const Proxy* proxy = payload<Proxy>(operand);
      inputs.push_back(proxy != nullptr ? Node::Input(proxy->value) : operand.number());
      values.push_back(proxy != nullptr ? Operand(proxy->real) : operand);
      computable = computable && (proxy == nullptr || proxy->real.defined());
    }
    TensorList outputs = computable ? compute({call.primitive, values, call.attributes}, types)
                                    : TensorList(types.size());
    const Node& node = builder.add_node(call.primitive, std::move(inputs), call.attributes, types);
    for (size_t i = 0; i < types.size(); ++i) {
      outputs[i] = make_wrapper(types[i], Proxy{node.outputs()[i], std::move(outputs[i])});
    }
    return outputs;
  }

  Tensor read(const Tensor& x, const char* op, const char* remedy) override {
    fail<TraceError>(op, ": cannot read the value of a ", x.type(), " tensor while ", transform(),
                     " traces, since the graph would hold for that value only.\n  ", remedy);
  }

  Tensor inner_value(const Tensor& x) const override { return payload<Proxy>(x)->real; }

  void check_borrowing() override {
    fail<TraceError>("from_blob: a graph cannot know how long this memory lives.\n",
                     "  Call from_blob outside ", transform(), ", and pass or capture the tensor.");
  }

  GraphBuilder builder;

 private:
  Tensor lift(const Tensor& x) override {
    const bool is_input = builder.graph().inputs().size() < input_count_;
    const Value value = is_input ? builder.add_input(x.type()) : builder.add_capture(x.type());
    return make_wrapper(x.type(), Proxy{value, real_ && as_dense(x) != nullptr ? x : Tensor()});
  }

  TensorList compute(const Call& call, const TypeList& types) {
    if (!call.primitive.draws) return execute_all(call, types);
    // The draws are those of the graph's next run, from a copy of the generator.
    KeyAttributes key = call.get<KeyAttributes>();
    std::shared_ptr<GeneratorState>& copy = generators_[key.generator];
    if (copy == nullptr) {
      copy = std::make_shared<GeneratorState>(key.generator->seed);
      copy->counter = key.generator->counter.load();
    }
    key.generator = copy;
    return execute_all({call.primitive, call.operands, key}, types);
  }

  bool real_;
  size_t input_count_;
  absl::flat_hash_map<std::shared_ptr<GeneratorState>, std::shared_ptr<GeneratorState>> generators_;
};

}  // namespace

struct Program::Aliasing {
  const char* transform;
  size_t result_count;
  std::vector<ResultView> views;
  std::vector<size_t> written;
  std::optional<std::vector<int64_t>> overlap;
};

Program Program::trace(const char* transform, TraceMode mode, Tensors inputs, Body body,
                       std::vector<Tensor>& captured) {
  Level* const caller = level_stack.top;
  const bool real =
      mode == TraceMode::kReal && (caller == nullptr || caller->capturing() == nullptr);
  const Suspend fresh(nullptr);
  ProxyLevel level(transform, real, inputs.size(), caller);
  TensorList stand_ins;
  for (const Tensor& input : inputs) stand_ins.push_back(level.add_argument(input));
  const Outputs outputs = body(stand_ins);
  Effects effects = level.effects(read_slots(outputs.slots));

  const Graph& graph = level.builder.graph();
  for (const Tensor& result : effects.results) level.builder.add_output(level.value_of(result));
  for (size_t i = 0; i < effects.written.size(); ++i) {
    const size_t source = effects.written[i];
    level.builder.add_write(
        source < inputs.size() ? graph.inputs()[source] : graph.captures()[source - inputs.size()],
        level.value_of(effects.final_values[i]));
  }
  for (Tensor* slot : outputs.slots) slot->reset(placeholder(slot->type()));

  const TensorList sources = level.sources();
  captured.assign(sources.begin() + inputs.size(), sources.end());
  Aliasing aliasing = {transform, outputs.slots.size(), std::move(effects.views),
                       std::move(effects.written)};
  if (effects.depends_on_overlap) {
    const Suspend outside(caller);
    aliasing.overlap = overlap_pattern(sources);
  }
  Program program;
  program.graph = level.builder.finish();
  program.aliasing_ = std::make_shared<const Aliasing>(std::move(aliasing));
  return program;
}

bool Program::fits_overlap(Tensors sources) const {
  return !aliasing_->overlap || *aliasing_->overlap == overlap_pattern(sources);
}

TensorList Program::commit(Tensors sources, TensorList computed) const {
  const size_t output_count = graph.outputs().size();
  TensorList final_values(computed.begin() + output_count, computed.end());
  computed.resize(output_count);
  // After an edit, an output need no longer be the view that it was.
  const absl::Span<const ResultView> views = aliasing_->views;
  TensorList results = internal::commit(aliasing_->transform, sources, std::move(computed),
                                        graph.edited() ? views.first(0) : views, aliasing_->written,
                                        std::move(final_values));
  results.resize(aliasing_->result_count);
  return results;
}

void add_source(TensorList& sources, const Tensor& x) {
  const Dense* dense = x.impl().watched ? as_dense(x) : nullptr;
  sources.push_back(dense != nullptr ? dense->view(dense->type, dense->layout) : x);
}

bool same_handles(Tensors a, Tensors b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](const Tensor& x, const Tensor& y) { return &x.impl() == &y.impl(); });
}

}  // namespace lamina::internal
