// A conformance case: a small program, its inputs and PyTorch's answers. docs/testing.md has the
// format.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina::conformance {

using Values = std::vector<Tensor>;

// A case did not pass, or cannot be run. It is no lamina::Error, so that it can never be taken for
// the error that a case expects.
class Failure : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Names a value: the inputs come first, then each step's results.
struct Ref {
  size_t index = 0;
};

struct Argument {
  using List = std::vector<Argument>;

  template <class T>
  const T* get() const {
    return std::get_if<T>(&value);
  }
  bool is_none() const { return get<std::monostate>() != nullptr; }

  std::variant<std::monostate, bool, int64_t, double, std::string, DType, Ref, List> value;
};

struct Step {
  std::string op;
  std::vector<Argument> args;
  std::map<std::string, Argument> kwargs;
};

struct Case {
  std::string id;
  Values inputs;
  std::vector<Step> steps;
  // Absent in a case that must throw.
  std::optional<std::vector<size_t>> outputs;
  std::optional<Values> value;
  std::optional<Values> jvp;
  std::optional<Values> vjp;
  std::optional<Values> hvp;
  bool error = false;
};

// Both take JSON, and throw Failure if it is malformed.
Case parse_case(std::string_view text);
Argument parse_argument(std::string_view text);

}  // namespace lamina::conformance
