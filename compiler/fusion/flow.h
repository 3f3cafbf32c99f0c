// Flow: a graph in the form that fusion works on.
//
// Views are no ops here. Each is a layout over its base, with a copy before any that strides cannot
// express. Constants are folded, and sizes that the guards prove equal are identical, so that later
// passes compare them with no guard.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "lamina/core/types/layout.h"
#include "lamina/dispatch/primitive.h"
#include "lamina/graph/graph.h"

namespace lamina::internal::fusion {

inline constexpr int kNone = -1;

struct Datum {
  TensorType type;
  // Its own position, unless it is a view.
  int base = kNone;
  // Over the base, with a computed base taken to be packed.
  Layout layout;
  // A derivative's product led to it. Its known zeros may be dropped from sums.
  bool tangent = false;

  // A base has one of these: its term, its term among those that are inlined, its place among the
  // sources, or its memory.
  int producer = kNone;
  int inlined = kNone;
  int source = kNone;
  Tensor constant;
  // It is a floating-point constant of which half or more is zeros, like a Jacobian's basis.
  bool sparse = false;
  // An update takes it as its base, and would like to change it in place.
  bool updated = false;
  // It is a source that the graph writes to, or an update of one.
  bool written = false;

  // A view has these.
  int parent = kNone;
  const Primitive* view = nullptr;
  AttributesRef attributes;
};

// One call of a primitive that is not a view.
struct Term {
  struct Input {
    int datum = kNone;
    Scalar number;
  };

  const Primitive* primitive = nullptr;
  AttributesRef attributes;
  absl::InlinedVector<Input, 3> inputs;
  absl::InlinedVector<int, 1> outputs;
  // Null for one that a pass added.
  const Node* node = nullptr;

  // For a sum or difference that has taken in a product: its primitive, of the first two inputs.
  const Primitive* product = nullptr;
  bool product_is_second = false;

  // The last inputs may be no operands, but what the terms that are inlined into this one read.
  size_t indirect_inputs = 0;
  // For a primitive with several outputs: the only one that this term gives, if it does not give
  // all.
  int part = kNone;

  size_t arity() const { return inputs.size() - indirect_inputs; }
  bool is(const Primitive& other) const { return primitive == &other; }
  bool is_matmul() const;
};

struct FlowOptions {
  // Of each source. An absent one is packed.
  std::vector<std::optional<Shape>> strides;
  // Whether a result that views a source has to be packed too.
  bool packed_results = false;
  // Whether to rewrite ops into forms that pay only if they are fused.
  bool fusing = true;
  // Where all the tensors are. A flow's own types and constants are those of the CPU regardless.
  Device device;
  // Whether a product that the user wrote may become a part of a fused multiply-add.
  bool contracts = false;
  // Whether the code has to do without the prebuilt kernels, as exported code does.
  bool standalone = false;

  // The rest are for the body of a loop or a branch. It may change these sources in place.
  std::vector<bool> donated;
  // For a loop: how many of the results are the carry.
  std::optional<size_t> carried;
  // About how often it runs in one call.
  double runs = 1;
};

// Each datum and term comes after those that it depends on.
struct Flow {
  // The graph must outlive it, and its symbols be in scope.
  Flow(const Graph& graph, const FlowOptions& options);

  const Datum& base_of(int datum) const { return data[data[datum].base]; }
  int producer_of(const Term::Input& input) const {
    return input.datum == kNone ? kNone : base_of(input.datum).producer;
  }
  const Shape& shape_of(const Term::Input& input) const { return data[input.datum].type.shape; }
  // The value of all its elements, if it is a constant that repeats one.
  std::optional<double> repeated_value(int datum) const;

  // Returns where each of the remaining terms was.
  std::vector<int> remove_dead_terms();

  // As in FlowOptions.
  bool contracts;
  std::vector<Datum> data;
  std::vector<Term> terms;
  // Terms that are computed anew wherever their elements are read.
  std::vector<Term> inlined;
  // The graph's results. One whose base is not a source fills that base, packed.
  std::vector<int> results;
};

// The number of elements, if it is a constant.
std::optional<int64_t> fixed_count(const Shape& shape);
inline bool at_most(const Shape& sizes, int64_t limit) {
  return fixed_count(sizes).value_or(INT64_MAX) <= limit;
}

}  // namespace lamina::internal::fusion
