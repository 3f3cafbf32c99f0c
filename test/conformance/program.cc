#include "lamina/test/conformance/program.h"

#include "absl/strings/str_cat.h"

namespace lamina::conformance {
namespace {

[[noreturn]] void fail_arguments(const std::string& name) {
  std::string message = "the arguments fit no signature of " + name + ":";
  for (const Op& overload : find_op(name)) absl::StrAppend(&message, " ", overload.signature());
  throw Failure(message);
}

std::vector<size_t> refs_in(const Argument& arg) {
  if (const auto* ref = arg.get<Ref>()) return {ref->index};
  std::vector<size_t> refs;
  if (const auto* list = arg.get<Argument::List>()) {
    for (const Argument& element : *list) {
      for (const size_t ref : refs_in(element)) refs.push_back(ref);
    }
  }
  return refs;
}

struct Deciders {
  std::vector<size_t> refs;
  std::string way_out;
};

// The operands whose values decide a shape in this call. `args` is in the signature's order.
Deciders shape_deciders(const std::string& name, const Argument::List& args, const Values& values) {
  if (name == "nonzero") return {refs_in(args[0]), "nonzero_static"};
  if (name == "bincount") return {refs_in(args[0]), "index_add"};
  if (name == "masked_select") return {refs_in(args[1]), "where"};
  if (name == "repeat_interleave") {
    if (args.size() == 1) return {refs_in(args[0]), "output_size"};
    if (args.back().is_none()) return {refs_in(args[1]), "output_size"};
  }
  if (name == "index_put") {
    std::vector<size_t> masks = refs_in(args[1]);
    std::erase_if(masks, [&](size_t ref) { return values[ref].dtype() != DType::kBool; });
    return {masks, "where"};
  }
  return {};
}

}  // namespace

Program::Program(const Case& source) : outputs_(source.outputs) {
  for (const Step& step : source.steps) {
    Call& call = calls_.emplace_back();
    for (const Op& overload : find_op(step.op)) {
      if (auto args = overload.bind(step)) call.push_back({&overload, std::move(*args)});
    }
    if (call.empty()) fail_arguments(step.op);
  }
}

const Program::Overload& Program::run(const Call& call, Values& values) {
  for (const Overload& overload : call) {
    if (const auto results = overload.op->invoker()(overload.args, values)) {
      values.insert(values.end(), results->begin(), results->end());
      return overload;
    }
  }
  fail_arguments(call.front().op->name());
}

Values Program::operator()(const Values& inputs) const {
  Values values = inputs;
  for (const Call& call : calls_) run(call, values);
  if (!outputs_) return values;
  Values outputs;
  for (const size_t index : *outputs_) {
    if (index >= values.size()) throw Failure(absl::StrCat("there is no value ", index));
    outputs.push_back(values[index]);
  }
  return outputs;
}

std::optional<DataDependence> Program::data_dependence(const Values& inputs) const {
  Values values = inputs;
  // For each value, the inputs that it was computed from.
  std::vector<std::set<size_t>> sources;
  for (size_t i = 0; i < inputs.size(); ++i) sources.push_back({i});
  const auto sources_of = [&](const std::vector<size_t>& refs) {
    std::set<size_t> all;
    for (const size_t ref : refs) all.insert(sources[ref].begin(), sources[ref].end());
    return all;
  };
  for (const Call& call : calls_) {
    const Overload& called = run(call, values);
    const Deciders deciders = shape_deciders(called.op->name(), called.args, values);
    if (!deciders.refs.empty()) return DataDependence{sources_of(deciders.refs), deciders.way_out};
    sources.resize(values.size(), sources_of(refs_in({called.args})));
  }
  return std::nullopt;
}

}  // namespace lamina::conformance
