// Passes: the derivatives along a colouring's seeds, and the entries that are read from them.
#pragma once

#include <optional>

#include "lamina/sparse/colouring.h"
#include "lamina/transforms/levels/lists.h"
#include "lamina/transforms/levels/subgraph.h"

namespace lamina::internal::sparse {

// How a function's sources and results map to the columns and rows of its matrix.
struct Axes {
  // The sources whose elements are the columns, in order.
  std::vector<size_t> variables;
  // The results, whose elements are the rows.
  TypeList results;
  int rows = 0;
  int columns = 0;
  // Wide enough for all the variables and results.
  DType dtype = DType::kFloat32;
  // The machine epsilon of the narrowest of them.
  double epsilon = 0;
};

// Each row of `seeds` times the Jacobian's transpose or, with `reverse`, times the Jacobian.
Tensor sweep(ListFunction f, const Axes& axes, Tensors sources, bool reverse, const Tensor& seeds);

// Immutable.
class Passes {
 public:
  using Sweep = absl::FunctionRef<Tensor(bool reverse, const Tensor& seeds)>;

  // With `checked`, one more pass tests the pattern.
  Passes(std::shared_ptr<const Pattern> columns, Colouring colouring, const Axes& axes,
         int64_t chunk_size, bool checked);

  // The entries, column by column, in float64.
  Tensor run(const char* op, Sweep sweep) const;

  const std::shared_ptr<const Pattern>& columns() const { return columns_; }
  int64_t count() const { return forward_.count + reverse_.count; }

 private:
  // The passes that run at once. All those of one mode have the same size.
  struct Chunk {
    bool reverse;
    int first;
    int size;
    // The matrix entries that the chunk gives, and their positions in its result.
    std::vector<int> entries;
    std::vector<int64_t> places;
    // Kept if the mode has no other chunk.
    Tensor seeds;
  };

  Tensor seeds_of(const Chunk& chunk) const;
  std::optional<int> check_row(const Chunk& chunk) const;
  void check(const char* op, const double* values, const std::vector<double>& expected) const;

  std::shared_ptr<const Pattern> columns_;
  Colours forward_;
  Colours reverse_;
  DType dtype_;
  double epsilon_;
  // Whether the pass that checks is a reverse one, if there is such a pass.
  std::optional<bool> check_in_reverse_;
  std::vector<Chunk> chunks_;
};

}  // namespace lamina::internal::sparse
