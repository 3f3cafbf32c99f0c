// The wording of errors about files.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/escaping.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::stored {

// Text from a file or a user, short and safe to print.
inline std::string shown(std::string_view name) {
  constexpr size_t kLongest = 200;
  return '"' + absl::Utf8SafeCHexEscape(std::string(name.substr(0, kLongest))) +
         (name.size() > kLongest ? "...\"" : "\"");
}

// Calls `body`, and says where an Error came from: within(read, "node ", 3).
template <class Body, class... Parts>
decltype(auto) within(Body body, const Parts&... place) {
  try {
    return body();
  } catch (const TraceError& error) {
    throw TraceError(text(place..., ": ", error.what()));
  } catch (const Error& error) {
    throw Error(text(place..., ": ", error.what()));
  }
}

}  // namespace lamina::internal::stored
