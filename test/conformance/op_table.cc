#include "lamina/test/conformance/op_table.h"

#include <map>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace lamina::conformance {
namespace {

// PyTorch takes NumPy's names too.
constexpr std::pair<const char*, const char*> kSynonyms[] = {
    {"dim", "axis"}, {"keepdim", "keepdims"}, {"input", "x"},
    {"input", "a"},  {"input", "x1"},         {"other", "x2"}};

template <class T>
std::optional<T> exactly(const Argument& arg) {
  const T* value = arg.get<T>();
  return value == nullptr ? std::nullopt : std::optional<T>(*value);
}

const Tensor* referent(const Argument& arg, const Values& values) {
  const auto* ref = arg.get<Ref>();
  if (ref == nullptr) return nullptr;
  if (ref->index >= values.size()) throw Failure(absl::StrCat("there is no value ", ref->index));
  return &values[ref->index];
}

std::map<std::string, std::vector<Op>> make_table() {
  std::map<std::string, std::vector<Op>> table;
  for (const auto family :
       {elementwise_ops, shape_ops, reduction_ops, indexing_ops, linalg_ops, nn_ops, complex_ops}) {
    for (const Op& entry : family()) table[entry.name()].push_back(entry);
  }
  return table;
}

}  // namespace

Op::Op(std::string_view signature, size_t arity, Invoker invoker)
    : signature_(signature), invoker_(std::move(invoker)) {
  const size_t open = signature_.find('(');
  name_ = signature_.substr(0, open);
  const std::string list = signature_.substr(open + 1, signature_.size() - open - 2);
  bool positional = true;
  for (const absl::string_view text : absl::StrSplit(list, ", ")) {
    if (text == "*") {
      positional = false;
      continue;
    }
    const std::pair<std::string, std::string> sides = absl::StrSplit(text, '=');
    Parameter parameter = {.names = absl::StrSplit(absl::StripSuffix(sides.first, "..."), '|'),
                           .positional = positional,
                           .spreads = absl::EndsWith(sides.first, "...")};
    for (const auto& [name, synonym] : kSynonyms) {
      if (parameter.names.front() == name) parameter.names.emplace_back(synonym);
    }
    if (!sides.second.empty()) parameter.fallback = parse_argument(sides.second);
    parameters_.push_back(parameter);
  }
  if (parameters_.size() != arity) {
    throw Failure(absl::StrCat("the function for ", signature_, " has ", arity, " parameters"));
  }
}

std::optional<Argument::List> Op::bind(const Step& step) const {
  Argument::List bound;
  size_t consumed = 0;
  for (const Parameter& parameter : parameters_) {
    std::optional<Argument> given;
    if (parameter.positional && bound.size() < step.args.size()) given = step.args[bound.size()];
    if (given && parameter.spreads && given->get<Argument::List>() == nullptr) {
      const Argument::List rest(step.args.begin() + std::ssize(bound), step.args.end());
      given = Argument{rest};
      consumed += rest.size() - 1;
    }
    for (const std::string& name : parameter.names) {
      if (!given && step.kwargs.contains(name)) given = step.kwargs.at(name);
    }
    if (!given && !parameter.fallback) return std::nullopt;
    consumed += given ? 1 : 0;
    bound.push_back(given ? *given : *parameter.fallback);
  }
  if (consumed != step.args.size() + step.kwargs.size()) return std::nullopt;
  return bound;
}

const std::vector<Op>& find_op(const std::string& name) {
  static const std::map<std::string, std::vector<Op>> kTable = make_table();
  const auto found = kTable.find(name);
  if (found == kTable.end()) throw Failure("unknown op " + name);
  return found->second;
}

std::optional<bool> read(As<bool>, const Argument& arg, const Values&) {
  return exactly<bool>(arg);
}

std::optional<int64_t> read(As<int64_t>, const Argument& arg, const Values&) {
  return exactly<int64_t>(arg);
}

std::optional<SymInt> read(As<SymInt>, const Argument& arg, const Values&) {
  return exactly<int64_t>(arg);
}

std::optional<double> read(As<double>, const Argument& arg, const Values&) {
  if (const auto* integer = arg.get<int64_t>()) return static_cast<double>(*integer);
  return exactly<double>(arg);
}

std::optional<Scalar> read(As<Scalar>, const Argument& arg, const Values&) {
  if (const auto* flag = arg.get<bool>()) return Scalar(*flag);
  if (const auto* integer = arg.get<int64_t>()) return Scalar(*integer);
  return exactly<double>(arg);
}

std::optional<std::string_view> read(As<std::string_view>, const Argument& arg, const Values&) {
  if (const auto* text = arg.get<std::string>()) return *text;
  return std::nullopt;
}

std::optional<DType> read(As<DType>, const Argument& arg, const Values&) {
  return exactly<DType>(arg);
}

std::optional<TensorOptions> read(As<TensorOptions>, const Argument& arg, const Values&) {
  if (arg.is_none()) return TensorOptions();
  return exactly<DType>(arg);
}

std::optional<Tensor> read(As<Tensor>, const Argument& arg, const Values& values) {
  if (const Tensor* tensor = referent(arg, values)) return *tensor;
  return std::nullopt;
}

std::optional<Operand> read(As<Operand>, const Argument& arg, const Values& values) {
  if (const Tensor* tensor = referent(arg, values)) return Operand(*tensor);
  return read(As<Scalar>(), arg, values);
}

std::optional<Dims> read(As<Dims>, const Argument& arg, const Values& values) {
  if (arg.is_none()) return Dims();
  if (const auto* integer = arg.get<int64_t>()) return Dims(*integer);
  return read(As<std::vector<int64_t>>(), arg, values);
}

std::optional<Shape> read(As<Shape>, const Argument& arg, const Values& values) {
  const std::optional<Dims> sizes = read(As<Dims>(), arg, values);
  if (!sizes) return std::nullopt;
  return Shape(*sizes);
}

}  // namespace lamina::conformance
