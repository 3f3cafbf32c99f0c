// What a graph asks of its inputs, and which of their sizes are symbols.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lamina/core/tensor.h"
#include "lamina/core/types/symbols.h"

namespace lamina {

// Makes `compile` treat this dim of `x` as a symbol from the first call on. The graph then serves
// the sizes in [min, max], and may assume them. Mark a tensor before other threads use it.
void mark_dynamic(const Tensor& x, int64_t dim, int64_t min = 0, int64_t max = INT64_MAX);

namespace internal {

class ShapeEnv;

// The sizes and SymInt arguments that are to be symbols.
struct Dynamism {
  // Makes `all` of them symbols or none. Dims named by mark_dynamic are symbols either way.
  Dynamism(Tensors inputs, size_t integer_count, bool all);

  bool any() const;

  // For each dim of each input.
  std::vector<std::vector<std::optional<DynamicDim>>> sizes;
  std::vector<bool> integers;
};

// The types of a graph's inputs. Each size, stride and integer is a constant or a symbol.
struct Signature {
  struct Input {
    TensorType type;
    // Absent for a contiguous tensor.
    std::optional<Shape> strides;
    // Whether the function used the input, rather than only passing it on.
    bool read = true;
  };

  // A signature with no symbols.
  Signature(Tensors inputs, Shape integers);
  void make_symbolic(const Dynamism& dynamism, ShapeEnv& symbols);
  // Guards the symbols, which must be live, with the bounds that mark_dynamic gave.
  void guard_ranges(const Dynamism& dynamism) const;
  // Declares this signature's symbols in an empty environment, with these values.
  void declare_symbols(const Dims& values, ShapeEnv& symbols) const;
  void map_sizes(SizeMap map);

  // Binds the symbols to a call's sizes. If the call does not fit, `why` gets the reason. If
  // `strict`, as for compile, all strides must match and unread inputs are ignored. Otherwise only
  // the strides of inputs with symbolic sizes must match.
  bool match(Tensors tensors, const Shape& given, bool strict, SymbolValues& values,
             std::string* why) const;

  std::vector<Input> inputs;
  Shape integers;
};

Signature::Input describe_input(const Tensor& x);
std::ostream& operator<<(std::ostream& out, const Signature::Input& input);

}  // namespace internal
}  // namespace lamina
