// export_cpp: a traced function as C++ that needs only the standard library.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lamina/transforms/trace/make_fx.h"

namespace lamina {

// The options of `export_cpp`.
struct ExportOptions {
  // The width of the vectors in the code: 16, 32 or 64. Every width runs on every processor.
  int vector_bytes = 16;
  // Use fused multiply-adds in matrix products, derivatives and maths functions. Without a flag
  // such as -mfma, the code is then slow.
  bool fma = false;
  // Use them in the function's own arithmetic too, as CompileOptions::contract does.
  bool contract = false;
};

// What `export_cpp` gives: the text of two files.
struct ExportedCpp {
  // It declares the function, and says what each parameter is.
  std::string header;
  // It defines the function, and does not include the header. Several may share a file.
  std::string source;
};

namespace internal {
ExportedCpp export_program(const Program& program, std::string_view name,
                           const ExportOptions& options);
}  // namespace internal

// Gives `bool name(inputs..., sizes..., outputs...)`, where the name may have namespaces.
//
// Each tensor is a pointer to its elements in row-major order, and none may overlap an output or an
// input that is written. The sizes are a symbolic graph's symbols. Captured tensors become
// constants. A function that draws random numbers takes the seed and the number of draws so far
// after its inputs, and advances that number. It returns false if an index is out of range, an
// integer divisor is zero, a matrix cannot be factorised or a guard fails; the outputs are then
// unspecified, and the inputs unchanged.
template <class Outcome, class... Inputs>
ExportedCpp export_cpp(const Traced<Outcome, Inputs...>& traced, std::string_view name,
                       const ExportOptions& options = {}) {
  return internal::export_program(traced.program(), name, options);
}

// Defined by the `srcs` of the Bazel macro lamina_traced_library.
std::vector<ExportedCpp> exported_functions();

}  // namespace lamina
