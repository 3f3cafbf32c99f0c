#include "lamina/core/base/error.h"

#include <sstream>

#include "lamina/core/base/scope.h"

namespace lamina::internal {

std::string join_text(std::initializer_list<Printable> parts) {
  std::ostringstream out;
  for (const Printable& part : parts) part.print(out);
  return out.str();
}

std::string error_message(std::initializer_list<Printable> parts) {
  std::string message = join_text(parts);
  const char* separator = "\n  inside ";
  for (const Scope* scope = innermost_scope; scope != nullptr; scope = scope->enclosing()) {
    const std::string description = scope->describe();
    if (description.empty()) continue;
    message += separator + description;
    separator = ", inside ";
  }
  return message;
}

}  // namespace lamina::internal
