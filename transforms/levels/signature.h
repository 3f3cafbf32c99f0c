// What a graph asks of its inputs, and which of their sizes are symbols.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/core/tensor.h"
#include "lamina/core/types/symbols.h"

namespace lamina {

// Has `compile` take this dim of `x` for a symbol from the first call on. The graph then serves the
// sizes in [min, max], and may assume them. Mark a tensor before other threads use it.
void mark_dynamic(const Tensor& x, int64_t dim, int64_t min = 0, int64_t max = INT64_MAX);

namespace internal {

class ShapeEnv;

// The sizes and SymInt arguments that are to be symbols.
struct Dynamism {
  // With `all` or none of them, but for the dims that mark_dynamic has named.
  Dynamism(Tensors inputs, size_t integer_count, bool all);

  bool any() const;

  // For each dim of each input.
  std::vector<std::vector<std::optional<DynamicDim>>> sizes;
  std::vector<bool> integers;
};

// In each size, stride and integer, a constant or a symbol.
struct Signature {
  struct Input {
    TensorType type;
    // Absent for a contiguous tensor.
    std::optional<Shape> strides;
    // Whether the function did more with it than pass it on.
    bool read = true;
  };

  // All constants.
  Signature(Tensors inputs, Shape integers);
  void make_symbolic(const Dynamism& dynamism, ShapeEnv& symbols);
  // Holds its symbols, which must be live, to the bounds that mark_dynamic gave.
  void guard_ranges(const Dynamism& dynamism) const;
  // Gives an empty environment symbols like its own, with these values.
  void declare_symbols(const Dims& values, ShapeEnv& symbols) const;
  void map_sizes(SizeMap map);

  // Gives the symbols their values from a call. If it does not fit, `why` gets the reason. If
  // `strict`, as for compile, all strides count and an input that was not read does not. Otherwise
  // strides count only where they are tied to symbols.
  bool match(Tensors tensors, const Shape& given, bool strict, SymbolValues& values,
             std::string* why) const;

  std::vector<Input> inputs;
  Shape integers;
};

Signature::Input describe_input(const Tensor& x);
std::ostream& operator<<(std::ostream& out, const Signature::Input& input);

}  // namespace internal
}  // namespace lamina
