#include "lamina/compiler/ir/ir.h"

#include <algorithm>

namespace lamina::internal::ir {

std::string name_of(Library function) {
  const auto characters = std::bit_cast<std::array<char, sizeof function>>(function);
  return {characters.begin(), std::find(characters.begin(), characters.end(), '\0')};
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
