// What `compile` writes to standard error: warnings, and the topics that LAMINA_LOG lists.
#pragma once

#include <string>
#include <string_view>

namespace lamina::internal {

// `topic` is "graphs", "guards", "recompiles", "ir" or "code".
bool is_logged(std::string_view topic);

void log_message(const std::string& message);

}  // namespace lamina::internal
