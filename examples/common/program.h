// The command line of an example.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace examples {

// Parses Abseil's flags, and calls `job` with the one other argument, if there is one. --help
// prints `help`. Returns the exit status: 1 if `job` throws, with its message on stderr.
int run_program(int argc, char** argv, std::string_view help,
                void (*job)(const std::optional<std::string>& argument));

}  // namespace examples
