// The ops that cases may call. An entry pairs PyTorch's signature with a function of the public API
// that takes the same parameters in the same order:
//
//   op("tril(input, diagonal=0)", tril)
//
// Defaults are JSON, parameters after a `*` are keyword-only, `a|b` gives one parameter two names,
// and the list `a...` may also be spread over the remaining arguments. Every argument is passed on,
// so none can be dropped unnoticed. Entries of one name are overloads: the first whose names and
// types fit is called.
#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "lamina/test/conformance/case.h"

namespace lamina::conformance {

// Given one argument per parameter and the values so far, it gives the op's results, or nothing if
// an argument is of the wrong kind.
using Invoker = std::function<std::optional<Values>(const Argument::List&, const Values&)>;

class Op {
 public:
  Op(std::string_view signature, size_t arity, Invoker invoker);

  const std::string& name() const { return name_; }
  const std::string& signature() const { return signature_; }
  const Invoker& invoker() const { return invoker_; }

  // One argument per parameter, or nothing if the step has too many, too few or unknown ones.
  std::optional<Argument::List> bind(const Step& step) const;

 private:
  struct Parameter {
    std::vector<std::string> names;
    std::optional<Argument> fallback;
    bool positional = true;
    bool spreads = false;
  };

  std::string signature_;
  std::string name_;
  std::vector<Parameter> parameters_;
  Invoker invoker_;
};

// The overloads of that name. Throws Failure if there are none.
const std::vector<Op>& find_op(const std::string& name);

std::vector<Op> elementwise_ops();
std::vector<Op> shape_ops();
std::vector<Op> reduction_ops();
std::vector<Op> indexing_ops();
std::vector<Op> linalg_ops();
std::vector<Op> nn_ops();
std::vector<Op> complex_ops();

// Each `read` converts an argument to a parameter's type, or gives nothing if it is of another
// kind.
template <class T>
struct As {};

std::optional<bool> read(As<bool>, const Argument& arg, const Values& values);
std::optional<int64_t> read(As<int64_t>, const Argument& arg, const Values& values);
std::optional<SymInt> read(As<SymInt>, const Argument& arg, const Values& values);
std::optional<double> read(As<double>, const Argument& arg, const Values& values);
std::optional<Scalar> read(As<Scalar>, const Argument& arg, const Values& values);
std::optional<std::string_view> read(As<std::string_view>, const Argument& arg,
                                     const Values& values);
std::optional<DType> read(As<DType>, const Argument& arg, const Values& values);
std::optional<TensorOptions> read(As<TensorOptions>, const Argument& arg, const Values& values);
std::optional<Tensor> read(As<Tensor>, const Argument& arg, const Values& values);
std::optional<Operand> read(As<Operand>, const Argument& arg, const Values& values);
// One integer stands for a list of one, and None for an empty list.
std::optional<Dims> read(As<Dims>, const Argument& arg, const Values& values);
std::optional<Shape> read(As<Shape>, const Argument& arg, const Values& values);

template <class T>
std::optional<std::optional<T>> read(As<std::optional<T>>, const Argument& arg,
                                     const Values& values) {
  if (arg.is_none()) return std::make_optional<std::optional<T>>();
  const std::optional<T> result = read(As<T>(), arg, values);
  if (!result) return std::nullopt;
  return std::make_optional<std::optional<T>>(result);
}

template <class T>
std::optional<std::vector<T>> read(As<std::vector<T>>, const Argument& arg, const Values& values) {
  const auto* list = arg.get<Argument::List>();
  if (list == nullptr) return std::nullopt;
  std::vector<T> results;
  for (const Argument& element : *list) {
    const std::optional<T> result = read(As<T>(), element, values);
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  return results;
}

inline Values as_values(const Tensor& result) { return {result}; }
inline Values as_values(const Values& results) { return results; }
template <class... Results>
Values as_values(const std::tuple<Results...>& results) {
  return std::apply([](const auto&... each) { return Values{each...}; }, results);
}

template <class Result, class... Parameters, size_t... Positions>
std::optional<Values> call_with(Result (*function)(Parameters...), const Argument::List& args,
                                const Values& values,
                                std::index_sequence<Positions...> /*unused*/) {
  return [&](const auto&... converted) -> std::optional<Values> {
    if (!(converted.has_value() && ...)) return std::nullopt;
    return as_values(function(*converted...));
  }(read(As<std::decay_t<Parameters>>(), args[Positions], values)...);
}

template <class Result, class... Parameters>
Op op(std::string_view signature, Result (*function)(Parameters...)) {
  return {signature, sizeof...(Parameters),
          [function](const Argument::List& args, const Values& values) {
            return call_with(function, args, values, std::index_sequence_for<Parameters...>());
          }};
}

// Picks one of a function's overloads: with<In, int64_t>(round).
template <class... Parameters>
constexpr auto with(Tensor (*function)(Parameters...)) {
  return function;
}

using In = const Tensor&;
using MaybeIn = const std::optional<Tensor>&;
using Either = const Operand&;
using Number = const Scalar&;
using Text = std::string_view;

// The library spells an absent tensor as an undefined one.
inline Tensor or_absent(MaybeIn x) { return x.value_or(Tensor()); }

}  // namespace lamina::conformance
