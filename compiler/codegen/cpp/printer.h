// Printing the IR as C++, one instruction at a time.
#pragma once

#include <string>
#include <vector>

#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

// In the printed code, `k` is the prelude's namespace.
class CppPrinter {
 public:
  // `maths` qualifies the functions of <math.h>.
  CppPrinter(const Function& function, const char* maths);

  // How other instructions refer to a value, and its C++ type.
  std::string value(int id) const { return value(id, held_[id]); }
  std::string held_type(int id) const;
  // From now on, the value is read through this expression, and not from its variable.
  void rename(int id, std::string expression) { names_[id] = std::move(expression); }
  // While it is not empty, it stands for the immediate of each load and store.
  void set_displacement(std::string expression) { displacement_ = std::move(expression); }

  // For an instruction that gives a value.
  std::string expression(int id) const;
  // A line with no indentation. It is empty for a constant and for an op of a Nest.
  std::string statement(int id) const;

 private:
  Type type_of(int id) const { return function_[id].type; }
  Kind held_kind(const Instruction& instruction) const;
  std::string value(int id, Kind mask) const;
  std::string as_lane(int scalar, int id) const;
  std::string as_number(int id, Kind kind) const;
  std::string place(const Instruction& access) const;
  std::string load(int id) const;
  std::string call(const std::string& function, const Instruction& instruction) const;
  std::string binary(int id) const;
  std::string effect(int id) const;

  const Function& function_;
  const char* maths_;
  // The integer kind of masks that are made from scalars or loaded from memory.
  Kind usual_mask_;
  // The kind that each value has in C++.
  std::vector<Kind> held_;
  std::vector<std::string> names_;
  std::string displacement_;
};

// A constant of one lane.
std::string cpp_constant(Kind kind, int64_t bits);

}  // namespace lamina::internal::ir
