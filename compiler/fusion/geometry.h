// Geometry: how a term that can be fused walks its operands.
//
// The term does the same at each point of a domain. Each dim of the domain is either unrolled, so
// that its entries become separate scalars in the code, or one of the kernel's loops, in order.
#pragma once

#include "lamina/compiler/fusion/flow.h"

namespace lamina::internal::fusion {

// The longest inner dim of a product of large matrices that is better fused than prebuilt.
inline constexpr int64_t kLongestFusedProduct = 8;

// Whether a product with this output and inner size is better generated as loops over its rows,
// with its operands in memory, than prebuilt.
bool is_streamed_product(const Shape& output, SymInt inner);

// Whether generated code computes in it.
bool is_generated(DType dtype);

// For each dim of a tensor: the dim of the domain that it follows, or one of these.
using Ties = Dims;
inline constexpr int64_t kUnit = -1;    // Its size is 1.
inline constexpr int64_t kPicked = -2;  // The term picks entries, at positions that are constants.
inline constexpr int64_t kLookedUp = -3;  // Its positions are computed, so it has to be in memory.

struct Geometry {
  enum class Ending : uint8_t {
    kValue,         // It reduces no loop.
    kRowReduction,  // It reduces the last loops. The rest of the kernel can use the result.
    kAccumulation,  // It adds into memory, which is complete only after the kernel.
    kUpdate,        // It changes some elements of memory that already holds its first operand.
    kWindow,        // It copies some columns of a value of a scalar program to memory.
  };

  bool ends_in_memory() const { return ending >= Ending::kAccumulation; }
  // Whether the term reads an input at other points than its own, and so not from a register.
  bool is_indirect(size_t input) const;
  bool looks_up(size_t input) const;

  bool is_unrolled(int64_t dim) const { return ((unrolled >> dim) & 1) != 0; }
  // The place of a dim that is not unrolled among the loops.
  int axis_of(int64_t dim) const;
  Shape extents() const;
  // The loops that the output follows.
  int output_axes() const;
  // The unrolled points, and about how many instructions they take.
  int64_t points() const;
  int64_t cost() const { return points() * weight; }

  Shape domain;
  absl::InlinedVector<Ties, 3> inputs;
  Ties output;
  // A bit for each dim of the domain. Those that must be unrolled are so from the start.
  uint32_t unrolled = 0;
  int64_t weight = 1;
  Ending ending = Ending::kValue;
  // The operands from this one on are read at shifted indices, each within its own box.
  size_t first_shifted = SIZE_MAX;

  // For a term of a scalar program: the program's loops, the last of which may be over columns, and
  // the dim of the domain that follows that one.
  std::optional<Shape> shared_loops;
  bool has_columns = false;
  int column_dim = kNone;
  // For a window: the dim of its operand's base that holds the columns, and the first that it
  // takes.
  int windowed_dim = kNone;
  int64_t first_column = 0;
};

// The longest dims that may be unrolled.
struct UnrollLimits {
  int64_t dim;
  int64_t reduction;
  // For a computed table that a computed index picks from, by comparing it with each position.
  int64_t table;
  // For a reduction that leaves the last dim to the vectors.
  int64_t column = 0;
  // Whether even a small product runs vectors along its rows.
  bool streams_products = false;
};

// Absent if the term has to run on its prebuilt kernel. `in_memory` marks the sources that can be
// looked up; if it is empty, all can.
std::optional<Geometry> geometry_of(const Flow& flow, const Term& term, const UnrollLimits& limits,
                                    const std::vector<bool>& in_memory = {});

// Why a term that has no geometry runs on its prebuilt kernel, for `explain`.
const char* why_unfused(const Flow& flow, const Term& term);

using Geometries = std::vector<std::optional<Geometry>>;

}  // namespace lamina::internal::fusion
