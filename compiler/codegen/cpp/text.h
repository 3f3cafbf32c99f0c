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

// The first keeps the bits. The others let square roots and rounding use vector instructions.
inline constexpr std::string_view kCppFlags =
    "-ffp-contract=off -fno-math-errno -fno-trapping-math";

// The includes and helpers that must come first, outside any namespace. It may be repeated.
std::string cpp_prelude();

// A static function with the signature of Code. `function` is lowered: it has no op of a Nest.
std::string cpp_text(const Function& function, std::string_view name);

// A function in pieces, for a caller that puts loops around them and prints the ops of a Nest
// itself. They need `k` to name the prelude's namespace, or one with its scalar parts, and they
// call the functions of <math.h> in the global namespace.
struct CppPiece {
  // A line with no indentation. It is empty for a constant and for an op of a Nest.
  std::string statement;
  // How other instructions refer to this one, and the type of that.
  std::string value;
  std::string type;
};
std::vector<CppPiece> cpp_pieces(const Function& function);

}  // namespace lamina::internal::ir
