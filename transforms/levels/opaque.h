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
  // The values that Opaque::keep chose.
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
  // Marks the values that have no batch dim. If empty, all have one, in front.
  Flags shared;
};

// The parts of a cond, scan, while_loop or checkpoint, from which a compiler can make its own.
struct Control {
  // For a cond, the true and then the false branch. Their sources follow the predicate in order.
  Graphs bodies;
  size_t carried = 0;
  bool reverse = false;
  std::optional<SymInt> max_steps;
};

// An immutable op. Throughout, an undefined derivative is zero.
class Opaque : public std::enable_shared_from_this<Opaque> {
 public:
  virtual ~Opaque() = default;

  // Dispatches this op.
  TensorList operator()(Tensors operands) const;

  // The attributes of a graph node that calls this op.
  OwnedAttributes attributes() const;

  // Lists the attributes that a graph's text shows.
  virtual void list(AttributeList& out) const = 0;
  // The default replaces the sizes of a Control, and takes any other op to hold none.
  virtual std::shared_ptr<const Opaque> with_sizes(SizeMap map) const;

  // Whether this op equals `other`, which has the same class. The default compares their Controls.
  virtual bool is_same(const Opaque& other) const;

  // Throws unless the op's code can take these operands, as Primitive::validate does.
  virtual void validate(Tensors /*operands*/) const {}
  virtual TypeList infer(Tensors operands) const = 0;
  // Runs the op on plain operands. The results may be views of them.
  virtual TensorList run(Tensors operands) const = 0;
  // The same, for handles that the op may keep, so that it can update their tensors in place.
  virtual TensorList consume(TensorList&& operands) const { return run(operands); }
  // The outputs that `batch` may give a batch dim when these operands have one. Absent for all.
  virtual std::optional<Flags> dependent(const Flags& /*batched*/) const { return std::nullopt; }
  virtual BatchedOutputs batch(Tensors operands, const Flags& batched,
                               const Batch& batch) const = 0;

  // The outputs that have a tangent when these operands do.
  virtual Flags reached(const Flags& moving, Tensors outputs) const = 0;
  // Whether the output's derivative is unknown, so that differentiating through it is an error.
  virtual bool hides(size_t /*output*/) const { return false; }
  // The values that `jvp` and `vjp` need.
  virtual TensorList keep(Tensors operands, Tensors /*outputs*/, const Flags& /*moving*/) const {
    return list_of(operands);
  }
  // `jvp` maps one tangent per operand to one per output, and `vjp` maps cotangents the other way.
  virtual TensorList jvp(const Point& at, Tensors tangents) const = 0;
  virtual TensorList vjp(const Point& at, Tensors cotangents) const = 0;

  // A graph that a plan may run in place of this op, or null.
  virtual const Graph* inlined() const { return nullptr; }
  virtual std::optional<Control> control() const { return std::nullopt; }
  // For an op with a Control: the same op on other bodies, which may take more sources.
  virtual std::shared_ptr<const Opaque> with_bodies(std::vector<Graph>&& /*bodies*/) const {
    return nullptr;
  }
  // For a loop: the same op on a step that has another carry.
  virtual std::shared_ptr<const Opaque> with_step(Graph&& /*step*/, size_t /*carried*/) const {
    return nullptr;
  }
  // For an op with a Control: calls cond_lists, scan_lists or the like on its bodies again.
  virtual TensorList trace_again(Tensors operands) const { return (*this)(operands); }
  // Whether the op's rules read nothing but their tensors, so that the rules can be compiled.
  virtual bool has_fixed_rules() const { return true; }
  // The traced code that the op runs.
  virtual Graphs graphs() const { return control().value_or(Control()).bodies; }

 protected:
  explicit Opaque(const Primitive& primitive) : primitive_(primitive) {}

 private:
  const Primitive& primitive_;
};

// The opaque primitives, which differ only in their names.
extern const Primitive kCond, kWhileLoop, kScan, kCheckpoint, kCustomFunction, kCustomOp, kCompiled;

// Prints its operand after a label, and gives a 0-dim int64 zero.
extern const Primitive kPrint;

// Null unless `primitive` is one of those that differ only in their names.
const Opaque* as_opaque(const Primitive& primitive, AttributesRef attributes);

// Whether `test` holds for a node of `graph`, or of a graph nested in one of its opaque ops.
bool any_node(const Graph& graph, absl::FunctionRef<bool(const Node&)> test);
bool communicates(const Graph& graph);

TensorList tensors_of(Operands operands);

}  // namespace lamina::internal
