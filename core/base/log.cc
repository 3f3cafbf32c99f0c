#include "lamina/core/base/log.h"

#include <atomic>
#include <cstdlib>
#include <iostream>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace lamina::internal {

bool is_logged(std::string_view topic) {
  const char* setting = std::getenv("LAMINA_LOG");
  if (setting == nullptr) return false;
  bool found = false;
  for (const auto word : absl::StrSplit(setting, absl::ByAnyChar(", "), absl::SkipEmpty())) {
    const std::string name = absl::AsciiStrToLower(word);
    found = found || name == topic;
    if (name == "graphs" || name == "guards" || name == "recompiles" || name == "ir" ||
        name == "code")
      continue;
    static constinit std::atomic<bool> warned = false;
    if (warned.exchange(true)) continue;
    log_message("LAMINA_LOG has no topic '" + name +
                "'. It takes graphs, guards, recompiles, ir and code.");
  }
  return found;
}

void log_message(const std::string& message) {
  // One write, so that threads do not interleave.
  std::cerr << "lamina: " + message + (message.ends_with('\n') ? "" : "\n");
}

}  // namespace lamina::internal
