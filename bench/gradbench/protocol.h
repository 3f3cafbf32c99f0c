// GradBench's protocol: a JSON message on each line, and a response to each.
#pragma once

#include <iosfwd>

namespace gradbench {

// A message that cannot be served gets a response that says why. A line that is no message at all
// has no id to answer to, and throws.
void serve(std::istream& messages, std::ostream& responses);

}  // namespace gradbench
