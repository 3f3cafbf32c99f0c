// The kernel IR as C++17 for GCC and Clang, which needs only the standard library.
//
// Built with kCppFlags, a function gives the bits that its machine code gives, on any processor.
// The exceptions are a NaN's sign and payload, and kLibrary on vectors: that calls <cmath> lane by
// lane here, and glibc's vector library there.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lamina/compiler/ir/ir.h"

namespace lamina::internal::ir {

// The first flag keeps results bit-exact. The others let square roots and rounding be vectorised.
inline constexpr std::string_view kCppFlags =
    "-ffp-contract=off -fno-math-errno -fno-trapping-math";

// The includes and helpers that must come first, outside any namespace. It may be repeated.
std::string cpp_prelude();

// A long function that is rarely run is written to compile quickly, and runs some ten times slower.
enum class Usage : uint8_t { kUsual, kRare };

// A static function with the signature of Code. `function` is lowered: it has no op of a Nest.
std::string cpp_text(const Function& function, std::string_view name, Usage usage = Usage::kUsual);

// One instruction as C++, for a caller that prints the loops and the ops of a Nest itself. The text
// needs `k` to name the prelude's namespace, or one with its scalar parts, and calls the functions
// of <math.h> in the global namespace.
struct CppPiece {
  // A line with no indentation. It is empty for a constant and for an op of a Nest.
  std::string statement;
  // How other instructions refer to this one's value, and the value's C++ type.
  std::string value;
  std::string type;
};
std::vector<CppPiece> cpp_pieces(const Function& function);

}  // namespace lamina::internal::ir
