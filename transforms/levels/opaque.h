// Opaque ops: those that hold code, such as a loop or a user's function.
//
// Each is one call to every level, and one node of a graph. Its rules are ordinary code that runs
// on the levels below, and often makes another opaque op. Reverse mode records its derivative as
// one linear node, which the backward pass hands back to `vjp`.
#pragma once

#include <memory>

#include "lamina/dispatch/primitive.h"
#include "lamina/graph/graph.h"
#include "lamina/transforms/levels/lists.h"

namespace lamina::internal {

// Where a derivative is taken.
struct Point {
  // What `keep` chose.
  Tensors kept;
  // These have only their types.
  Tensors operands;
  Tensors outputs;
  // The operands that have a tangent.
  const Flags& moving;
};

using Graphs = absl::InlinedVector<const Graph*, 2>;

struct BatchedOutputs {
  TensorList values;
  // Those that do not have the batch in front. If empty, all do.
  Flags shared;
};

// The parts of a cond, scan, while_loop or checkpoint, from which a compiler can make its own.
struct Control {
  // For a cond, the branch for true and then the other. Their sources follow the predicate in turn.
  Graphs bodies;
  size_t carried = 0;
  bool reverse = false;
  std::optional<SymInt> max_steps;
};

// It never changes. An undefined derivative is zero.
class Opaque : public std::enable_shared_from_this<Opaque> {
 public:
  virtual ~Opaque() = default;

  // Dispatches it.
  TensorList operator()(Tensors operands) const;

  // The attributes of a node that calls it.
  OwnedAttributes attributes() const;

  // Says what it is in a graph's text.
  virtual void list(AttributeList& out) const = 0;
  virtual std::shared_ptr<const Opaque> with_sizes(SizeMap map) const = 0;

  // Whether it does just what `other`, which is of its own class, does. This serves control flow.
  virtual bool is_same(const Opaque& other) const;

  // Throws unless its code can take these operands. As for Primitive::validate.
  virtual void validate(Tensors /*operands*/) const {}
  virtual TypeList infer(Tensors operands) const = 0;
  // On plain operands. The results may be views of them.
  virtual TensorList run(Tensors operands) const = 0;
  virtual BatchedOutputs batch(Tensors operands, const Flags& batched,
                               const Batch& batch) const = 0;

  // The outputs that have a tangent when these operands do.
  virtual Flags reached(const Flags& moving, Tensors outputs) const = 0;
  // Whether it is an error to use the output under a derivative, which is not known.
  virtual bool hides(size_t /*output*/) const { return false; }
  // The values that the two rules need.
  virtual TensorList keep(Tensors operands, Tensors /*outputs*/, const Flags& /*moving*/) const {
    return list_of(operands);
  }
  // One entry per output, given one per operand, and the reverse.
  virtual TensorList jvp(const Point& at, Tensors tangents) const = 0;
  virtual TensorList vjp(const Point& at, Tensors cotangents) const = 0;

  // A graph that a plan may run in its place, if there is one.
  virtual const Graph* inlined() const { return nullptr; }
  virtual std::optional<Control> control() const { return std::nullopt; }
  // For one that has a Control: the same op on other bodies, which may take more sources.
  virtual std::shared_ptr<const Opaque> with_bodies(std::vector<Graph>&& /*bodies*/) const {
    return nullptr;
  }
  // For one that has a Control: the same op, made anew from its bodies by the public route.
  virtual TensorList trace_again(Tensors operands) const { return (*this)(operands); }
  // Whether its rules read nothing but their tensors, so that what they do can be compiled.
  virtual bool has_fixed_rules() const { return true; }
  // The traced code that it runs.
  virtual Graphs graphs() const { return control().value_or(Control()).bodies; }

 protected:
  explicit Opaque(const Primitive& primitive) : primitive_(primitive) {}

 private:
  const Primitive& primitive_;
};

// They differ only in their names.
extern const Primitive kCond, kWhileLoop, kScan, kCheckpoint, kCustomFunction, kCustomOp, kCompiled;

// Null unless the call is of one of those.
const Opaque* as_opaque(const Primitive& primitive, AttributesRef attributes);

// Whether `test` holds for one of its nodes, or for one in the code that they hold.
bool any_node(const Graph& graph, absl::FunctionRef<bool(const Node&)> test);
bool communicates(const Graph& graph);

TensorList tensors_of(Operands operands);

}  // namespace lamina::internal
