#include "lamina/compiler/cache/transformed.h"

#include "lamina/compiler/cache/compile.h"
#include "lamina/dispatch/dispatch.h"
#include "lamina/dispatch/level.h"
#include "lamina/graph/item.h"
#include "lamina/transforms/levels/opaque.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal {
namespace {

using List = std::vector<Tensor>;

// What a rule is told, apart from the tensors.
struct Request {
  // A character for each operand, and then for each output, that says whether it takes part.
  std::string flags;
  Randomness randomness = Randomness::kError;
  // The values of the symbols that no operand's shape gives.
  Shape integers;
};
LAMINA_TREE(Request, flags, randomness, integers);

// Takes the operands, and in `more`, the tangents or cotangents that are not zero.
using Rule = std::function<List(const List& operands, const List& more, const Request& request)>;

List vector_of(Tensors tensors) { return {tensors.begin(), tensors.end()}; }

std::string characters_of(const Flags& operands, const Flags& outputs) {
  std::string text(operands.begin(), operands.end());
  return text.append(outputs.begin(), outputs.end());
}

bool must_replay(const Graph& graph) {
  return any_node(graph, [](const Node& node) {
    const Opaque* opaque = as_opaque(node.primitive(), node.raw_attributes());
    if (opaque == nullptr) return &node.primitive() == &kItem;
    return (opaque->inlined() == nullptr && !opaque->control()) || !opaque->has_fixed_rules();
  });
}

// The rules below are closures over a graph that never changes.
CompileOptions rule_options(CompileOptions options) {
  options.verify = false;
  options.captures = Captures::kTrusted;
  return options;
}

}  // namespace

struct TransformedPlans::State {
  State(const Program& program, const CompileOptions& options)
      : options(rule_options(options)),
        code(program.graph),
        interpreter(code.graph()),
        inputs(program.signature.inputs) {
    const auto add_symbols = [&](const Shape& sizes) {
      std::copy_if(sizes.begin(), sizes.end(), std::back_inserter(symbols),
                   [](SymInt size) { return size.is_symbolic(); });
    };
    add_symbols(program.signature.integers);
    for (const Signature::Input& input : inputs) {
      if (input.read) add_symbols(input.strides.value_or(Shape()));
    }
  }

  TensorList replay(Tensors operands, const Shape& integers) const {
    SymbolValues sizes(code.graph().symbols());
    for (size_t i = 0; i < symbols.size(); ++i) match_symbol(sizes, symbols[i], integers[i]);
    for (size_t i = 0; i < inputs.size(); ++i) {
      const Shape& shape = inputs[i].type.shape;
      for (size_t d = 0; inputs[i].read && d < shape.size(); ++d) {
        if (shape[d].is_symbolic()) match_symbol(sizes, shape[d], operands[i].shape()[d]);
      }
    }
    return interpreter.dispatch(operands, sizes);
  }

  using Transform = TensorList (*)(ListFunction f, Tensors operands, Tensors more,
                                   const Flags& of_operands, const Flags& of_outputs,
                                   Randomness randomness);

  Compiled<Rule> rule(Transform transform) const {
    return compile(
        Rule([this, transform](const List& operands, const List& more, const Request& request) {
          const auto middle =
              request.flags.begin() + std::min(std::ssize(request.flags), std::ssize(operands));
          return vector_of(transform([&](Tensors x) { return replay(x, request.integers); },
                                     operands, more, Flags(request.flags.begin(), middle),
                                     Flags(middle, request.flags.end()), request.randomness));
        }),
        options);
  }

  const CompileOptions options;
  const Subgraph code;
  const Interpreter interpreter;
  const std::vector<Signature::Input> inputs;
  Shape symbols;

  const Compiled<Rule> value = rule([](ListFunction f, Tensors x, auto...) { return f(x); });
  const Compiled<Rule> forward = rule([](ListFunction f, Tensors x, Tensors tangents,
                                         const Flags& moving, const Flags& reached, Randomness) {
    const Duals duals = jvp_lists(f, x, spread_out(tangents, moving));
    return picked_or_zeros(duals.tangents, duals.values, reached);
  });
  const Compiled<Rule> reverse = rule([](ListFunction f, Tensors x, Tensors cotangents,
                                         const Flags& moving, const Flags& given, Randomness) {
    return picked_or_zeros(vjp_lists(f, x, moving, spread_out(cotangents, given)), x, moving);
  });
  const Compiled<Rule> mapped = rule([](ListFunction f, Tensors x, Tensors, const Flags& batched,
                                        const Flags& shared, Randomness randomness) {
    return vmap_lists(f, x, batched, {picked(x, batched)[0].size(0), randomness}, shared);
  });
};

class TransformedPlans::Op final : public Opaque {
 public:
  Op(std::shared_ptr<const TransformedPlans> plans, Shape integers, TypeList types)
      : Opaque(kCompiled),
        plans_(std::move(plans)),
        integers_(std::move(integers)),
        types_(std::move(types)) {}

  void list(AttributeList& out) const override {
    out.add("body", text(state().code.graph()).c_str());
  }

  TypeList infer(Tensors /*operands*/) const override { return types_; }
  TensorList run(Tensors operands) const override { return call(state().value, operands, {}, {}); }

  BatchedOutputs batch(Tensors operands, const Flags& batched, const Batch& batch) const override {
    const Flags shared = inverted(state().code.dependent(batched));
    return {call(state().mapped, operands, {}, characters_of(batched, shared), batch.randomness),
            shared};
  }

  Flags reached(const Flags& moving, Tensors outputs) const override {
    Flags flags = state().code.reached(moving);
    for (size_t i = 0; i < flags.size(); ++i)
      flags[i] = flags[i] && has_derivative(outputs[i].dtype());
    return flags;
  }
  TensorList jvp(const Point& at, Tensors tangents) const override {
    const Flags moving = defined_flags(tangents);
    const Flags outputs = reached(moving, at.outputs);
    return spread_out(
        call(state().forward, at.kept, picked(tangents, moving), characters_of(moving, outputs)),
        outputs);
  }
  TensorList vjp(const Point& at, Tensors cotangents) const override {
    const Flags given = defined_flags(cotangents);
    return spread_out(
        call(state().reverse, at.kept, picked(cotangents, given), characters_of(at.moving, given)),
        at.moving);
  }

 private:
  const State& state() const { return *plans_->state_; }

  TensorList call(const Compiled<Rule>& rule, Tensors operands, Tensors more, std::string flags,
                  Randomness randomness = Randomness::kError) const {
    const List first = vector_of(operands);
    const List second = vector_of(more);
    const Request request = {std::move(flags), randomness, integers_};
    TensorList results;
    for (const Tensor& result : rule(first, second, request)) results.push_back(current(result));
    return results;
  }

  std::shared_ptr<const TransformedPlans> plans_;
  Shape integers_;
  TypeList types_;
};

TransformedPlans::TransformedPlans(const Program& program, const CompileOptions& options)
    : state_(std::make_unique<State>(program, options)) {}
TransformedPlans::~TransformedPlans() = default;

std::shared_ptr<const TransformedPlans> TransformedPlans::of(const Program& program,
                                                             const CompileOptions& options) {
  if (must_replay(program.graph)) return nullptr;
  return std::shared_ptr<const TransformedPlans>(new TransformedPlans(program, options));
}

CompileStats TransformedPlans::stats() const {
  CompileStats total;
  for (const auto* rule : {&state_->value, &state_->forward, &state_->reverse, &state_->mapped}) {
    const CompileStats own = rule->stats();
    total.compilations += own.compilations;
    total.fallbacks += own.fallbacks;
  }
  return total;
}

bool TransformedPlans::serves(Tensors sources) {
  const Level* top = level_stack.top;
  if (level_stack.observer != nullptr || (top != nullptr && top->capturing() != nullptr))
    return false;
  bool taped = false;
  for (const Tensor& source : sources) {
    // A tape follows a custom function's rule op by op.
    through_levels(source, [&](const Level& owner, const Tensor& /*wrapper*/) {
      taped = taped || std::string_view(owner.kind()) == "tape";
      return !taped;
    });
  }
  return !taped;
}

TensorList TransformedPlans::run(Tensors sources, SymbolValues& sizes) const {
  const RuleScope pure;
  const auto value_of = [&](SymInt size) { return sizes(size); };
  const Graph& graph = state_->code.graph();
  TypeList types;
  for (const Value result : graph.results())
    types.push_back(type_in_call(graph, result, sources, sizes));
  Shape integers = state_->symbols;
  map_sizes(value_of, integers);
  return (*std::make_shared<Op>(shared_from_this(), std::move(integers), std::move(types)))(
      sources);
}

}  // namespace lamina::internal
