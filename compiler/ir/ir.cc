#include "lamina/compiler/ir/ir.h"

#include <cstddef>

namespace lamina::internal::ir {

const char* name_of(Library function) {
  static constexpr const char* kNames[] = {
      "exp",  "expm1", "log",        "log1p", "log2", "log10", "sin",   "cos",   "tan",
      "asin", "acos",  "atan",       "sinh",  "cosh", "tanh",  "asinh", "acosh", "atanh",
      "erf",  "erfc",  "tanh_slope", "pow",   "fmod", "atan2", "hypot"};
  return kNames[static_cast<size_t>(function)];
}

Function without_dead_code(const Function& function) {
  std::vector<bool> live(function.size());
  for (size_t i = function.size(); i-- > 0;) {
    if (!live[i] && !has_effect(function[i].op)) continue;
    live[i] = true;
    for (const int operand : function[i].operands) {
      if (operand != kNone) live[operand] = true;
    }
  }
  Function kept;
  std::vector<int> moved(function.size());
  for (size_t i = 0; i < function.size(); ++i) {
    if (!live[i]) continue;
    moved[i] = static_cast<int>(kept.size());
    for (int& operand : kept.emplace_back(function[i]).operands) {
      if (operand != kNone) operand = moved[operand];
    }
  }
  return kept;
}

}  // namespace lamina::internal::ir
