#include "lamina/compiler/fusion/scalar_control.h"

#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/compiler/fusion/emit.h"
#include "lamina/compiler/fusion/stages.h"
#include "lamina/compiler/fusion/unroll.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal::fusion {

struct ScalarControl {
  struct Branch {
    Staged staged;
    Layouts layouts;
    // By term.
    std::vector<std::shared_ptr<const ScalarControl>> nested;
    // The first of the term's operands that it takes.
    size_t first_operand;
  };

  Control control;
  std::vector<Branch> bodies;
  int64_t cost = 0;
};

namespace {

using ir::Op;
using ir::Ref;
using Values = std::vector<Ref>;

// In instructions, before any zeros have been folded.
constexpr int64_t kDearestBody = 24000;
// In elements.
constexpr int64_t kLargestValue = 256;

bool fits_registers(const TensorType& type) {
  const int64_t count = fixed_count(type.shape).value_or(0);
  return is_generated(type.dtype) && count > 0 && count <= kLargestValue;
}

bool is_fixed(const Layout& layout) {
  return !layout.offset.is_symbolic() && !has_symbols(layout.strides);
}

// `sources` marks those of the flow that are in memory. It is null for the flow of a whole plan.
std::shared_ptr<const ScalarControl> prepare(const Flow& flow, const Term& term,
                                             const std::vector<bool>* sources,
                                             const FlowOptions& options);

bool is_in_memory(const Flow& flow, int datum, const std::vector<bool>* sources) {
  const Datum& base = flow.base_of(datum);
  return sources == nullptr || base.constant.defined() ||
         (base.source != kNone && (*sources)[base.source]);
}

bool add_body(ScalarControl& result, const Graph& source, size_t first_operand,
              const std::vector<bool>& in_memory, const FlowOptions& options) {
  Flow flow(source, options);
  Geometries geometries = unroll_everything(flow, in_memory);
  ScalarControl::Branch body = {
      Staged(std::move(flow), std::move(geometries)), {}, {}, first_operand};
  body.staged.contract_products();
  const Flow& f = body.staged.flow;
  for (size_t i = 0; i < f.data.size(); ++i) {
    body.layouts.emplace_back(f.data[i].layout);
    if (!is_in_memory(f, static_cast<int>(i), &in_memory) && !is_fixed(f.data[i].layout))
      return false;
  }
  for (size_t t = 0; t < f.terms.size(); ++t) {
    const Term& term = f.terms[t];
    const std::optional<Geometry>& g = body.staged.geometries[t];
    const auto& nested =
        body.nested.emplace_back(g ? nullptr : prepare(f, term, &in_memory, options));
    if (g ? g->ending != Geometry::Ending::kValue : nested == nullptr) return false;
    for (size_t k = 0; g && k < term.inputs.size(); ++k) {
      if (g->is_indirect(k) && !is_in_memory(f, term.inputs[k].datum, &in_memory)) return false;
    }
    result.cost += g ? g->cost() : nested->cost;
    if (result.cost > kDearestBody) return false;
  }
  const auto fits = [&](int datum) { return fits_registers(f.data[datum].type); };
  if (!std::all_of(f.results.begin(), f.results.end(), fits)) return false;
  result.bodies.push_back(std::move(body));
  return true;
}

std::shared_ptr<const ScalarControl> prepare(const Flow& flow, const Term& term,
                                             const std::vector<bool>* sources,
                                             const FlowOptions& options) {
  const Opaque* opaque = as_opaque(*term.primitive, term.attributes);
  const std::optional<Control> control = opaque != nullptr ? opaque->control() : std::nullopt;
  if (!control) return nullptr;
  std::vector<bool> in_memory;
  for (size_t k = 0; k < term.inputs.size(); ++k) {
    const int datum = term.inputs[k].datum;
    in_memory.push_back(k >= control->carried && is_in_memory(flow, datum, sources));
    if (!in_memory[k] && !fits_registers(flow.data[datum].type)) return nullptr;
  }
  const auto marks = [&](size_t k) { return in_memory.begin() + static_cast<std::ptrdiff_t>(k); };
  if (term.is(kScan)) {
    // The entries that it goes through, and those that it gives, are found by the step.
    const size_t inputs = control->bodies[0]->inputs().size();
    if (std::count(marks(control->carried), marks(inputs), false) != 0 ||
        (sources != nullptr && term.outputs.size() > control->carried)) {
      return nullptr;
    }
  }
  auto result = std::make_shared<ScalarControl>(ScalarControl{*control});
  size_t first = term.is(kCond) ? 1 : 0;
  for (const Graph* body : control->bodies) {
    const size_t count = body->source_count();
    if (!add_body(*result, *body, first, {marks(first), marks(first + count)}, options)) {
      return nullptr;
    }
    first += count;
  }
  return result;
}

class ControlEmitter {
 public:
  ControlEmitter(Places& places, const Term& term, const ScalarControl& scalar)
      : places_(places), builder_(places.body.builder), term_(term), scalar_(scalar) {}

  // The outputs, but for those that a scan has written to memory.
  std::vector<Values> run() {
    const size_t carried = scalar_.control.carried;
    for (size_t k = 0; k < term_.inputs.size(); ++k) {
      const int datum = term_.inputs[k].datum;
      operands_.push_back(k < carried ? Place{places_.read_all(datum)} : places_.packed(datum));
    }
    if (term_.is(kCheckpoint)) return call(0);
    for (size_t i = 0; i < (term_.is(kCond) ? term_.outputs.size() : carried); ++i) {
      const TensorType& type = places_.flow.data[term_.outputs[i]].type;
      Values& variables = variables_.emplace_back(
          i < carried ? operands_[i].registers
                      : Values(product(type.shape), builder_.constant({kind_of(type.dtype)}, 0)));
      for (Ref& variable : variables) variable = builder_.variable(variable);
    }
    if (term_.is(kCond)) {
      builder_.branch(places_.read_all(term_.inputs[0].datum)[0]);
      assign(call(0));
      builder_.otherwise();
      assign(call(1));
    } else {
      term_.is(kScan) ? scan() : while_loop();
    }
    builder_.end();
    return current();
  }

  // `start` counts the elements before these.
  void store(size_t output, const Values& values, Ref start) {
    Body& body = places_.body;
    const DType dtype = places_.flow.data[term_.outputs[output]].type.dtype;
    const Place buffer = {
        {}, body.kernel.nest.place({ir::Argument::kBuffer, term_.outputs[output]}), start};
    for (size_t i = 0; i < values.size(); ++i) {
      body.touch(Op::kWrite, kind_in_memory(dtype), buffer, {{}, i}, {},
                 to_memory(values[i], dtype));
    }
  }

 private:
  std::vector<Values> call(size_t which) {
    const ScalarControl::Branch& body = scalar_.bodies[which];
    const Flow& flow = body.staged.flow;
    Places places(places_.body, flow, body.layouts, body.layouts);
    for (int i = 0; i < std::ssize(flow.data) && flow.data[i].source != kNone; ++i) {
      places.put(i, operands_[body.first_operand + i]);
    }
    for (size_t t = 0; t < flow.terms.size(); ++t) {
      const Term& term = flow.terms[t];
      if (const std::optional<Geometry>& g = body.staged.geometries[t]) {
        emit_term(places, term, *g, false);
        continue;
      }
      std::vector<Values> outputs = ControlEmitter(places, term, *body.nested[t]).run();
      for (size_t i = 0; i < outputs.size(); ++i)
        places.put(term.outputs[i], {std::move(outputs[i])});
    }
    std::vector<Values> results;
    for (const int result : flow.results) results.push_back(places.read_all(result));
    return results;
  }

  std::vector<Values> current() {
    std::vector<Values> values = variables_;
    for (Values& tensor : values) {
      for (Ref& value : tensor) value = builder_.get(value);
    }
    return values;
  }

  void assign(const std::vector<Values>& values) {
    for (size_t i = 0; i < variables_.size(); ++i) {
      for (size_t j = 0; j < values[i].size(); ++j) builder_.set(variables_[i][j], values[i][j]);
    }
  }

  void take_carry() {
    std::vector<Values> carry = current();
    for (size_t i = 0; i < carry.size(); ++i) operands_[i].registers = std::move(carry[i]);
  }

  void while_loop() {
    builder_.loop(builder_.integer(0),
                  places_.body.size(scalar_.control.max_steps.value_or(INT64_MAX)));
    take_carry();
    builder_.add(Op::kBreakIf, {}, !operands_[0].registers[0]);
    assign(call(0));
  }

  void scan() {
    const Control& control = scalar_.control;
    const auto shape = [&](size_t k) {
      return places_.flow.data[term_.inputs[k].datum].type.shape;
    };
    const Ref length = places_.body.size(shape(control.carried)[0]);
    const Ref count = builder_.loop(builder_.integer(0), length);
    const Ref index = control.reverse ? length - 1 - count : count;
    take_carry();
    for (size_t k = control.carried; k < control.bodies[0]->inputs().size(); ++k) {
      operands_[k].start =
          operands_[k].start + index * places_.body.size(product(without_dim(shape(k), 0)));
    }
    const std::vector<Values> results = call(0);
    assign(results);
    for (size_t i = control.carried; i < results.size(); ++i) {
      store(i, results[i], index * builder_.integer(std::ssize(results[i])));
    }
  }

  Places& places_;
  ir::Builder& builder_;
  const Term& term_;
  const ScalarControl& scalar_;
  std::vector<Place> operands_;
  // The carry, or a cond's outputs.
  std::vector<Values> variables_;
};

}  // namespace

std::shared_ptr<const ScalarControl> scalar_control(const Flow& flow, const Term& term,
                                                    const FlowOptions& options) {
  return prepare(flow, term, nullptr, {.device = options.device, .contracts = options.contracts});
}

void emit_control(Places& places, const Term& term, const ScalarControl& control) {
  ControlEmitter emitter(places, term, control);
  const std::vector<Values> outputs = emitter.run();
  for (size_t i = 0; i < outputs.size(); ++i) emitter.store(i, outputs[i], {});
}

}  // namespace lamina::internal::fusion
