// A case's steps, bound to the op table.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lamina/test/conformance/case.h"
#include "lamina/test/conformance/op_table.h"

namespace lamina::conformance {

// A call whose result's shape depends on the values of some of the program's inputs.
struct DataDependence {
  std::set<size_t> inputs;
  // What the error must suggest where the call cannot run.
  std::string way_out;
};

class Program {
 public:
  // Throws Failure on an unknown op, or on arguments that its signature does not take.
  explicit Program(const Case& source);

  // The case's outputs, or all values if it names none.
  Values operator()(const Values& inputs) const;

  // The first such call, found by running the program eagerly.
  std::optional<DataDependence> data_dependence(const Values& inputs) const;

 private:
  struct Overload {
    const Op* op = nullptr;
    Argument::List args;
  };
  // The overloads whose parameter names fit one step.
  using Call = std::vector<Overload>;

  // Appends the results to `values`, and tells which overload gave them.
  static const Overload& run(const Call& call, Values& values);

  std::vector<Call> calls_;
  std::optional<std::vector<size_t>> outputs_;
};

}  // namespace lamina::conformance
