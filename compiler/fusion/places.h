// Where the elements of a flow's data are while a kernel is written, and how they are reached.
#pragma once

#include "lamina/compiler/fusion/geometry.h"
#include "lamina/compiler/fusion/kernel.h"
#include "lamina/compiler/fusion/views.h"
#include "lamina/core/base/hash_map.h"

namespace lamina::internal::fusion {

// The elements of one base.
struct Place {
  std::vector<ir::Ref> registers;
  // If there are none: the kernel's argument that points at them, and where they start from there.
  int pointer = kNone;
  ir::Ref start;
};

// A position along one dim: offset + step * (the counter of `axis`) + looked_up.
struct Index {
  SymInt offset = 0;
  int axis = kNone;
  int64_t step = 1;
  ir::Ref looked_up;
};
using Indices = absl::InlinedVector<Index, 4>;

// One element of a tensor, at the current point of the loops.
struct Element {
  int datum;
  Indices dims;
};

// Where a value is wanted. Elsewhere its indices may be out of range, and it may be anything.
struct Mask {
  // Absent for all the points of the loops.
  std::optional<ir::Box> box;
  // A scalar bool that has to hold too.
  ir::Ref condition;
};

// The kernel that is being written.
class Body {
 public:
  Body(FusedKernel& kernel, ir::Target target) : kernel(kernel), builder(target) {}

  ir::Ref size(SymInt value) { return kernel.nest.size(builder, value); }
  ir::Ref number(const Scalar& value, DType dtype);
  // The counter of a loop.
  ir::Ref counter(int axis, ir::Kind kind = ir::Kind::kInt64);
  ir::Ref value_of(const Index& index);
  // Whether the current point is in the mask. No value stands for always.
  ir::Ref holds(const Mask& mask);
  // Fails the kernel unless the index lies in [0, size), and gives one that does.
  ir::Ref checked(ir::Ref index, SymInt size);

  // kRead, kWrite or kAccumulate, on an element of a tensor with this layout.
  ir::Ref touch(ir::Op op, ir::Kind kind, const Place& place, const Layout& layout,
                const Element& element, ir::Ref value = {}, bool per_row = false);

  FusedKernel& kernel;
  ir::Builder builder;

 private:
  int access(ir::Access access);

  HashMap<absl::InlinedVector<int64_t, 8>, int> accesses_;
  HashMap<std::vector<int64_t>, int> boxes_;
  HashSet<int> touched_;
  // The indices that have been checked, and against what.
  HashMap<int, SymInt> bounds_;
};

// The data of one flow.
class Places {
 public:
  // A base that is given no place is a constant, or else the buffer of that number.
  Places(Body& body, const Flow& flow, const Layouts& in_memory, const Layouts& in_registers)
      : body(body), flow(flow), in_memory_(in_memory), in_registers_(in_registers) {}

  void put(int base, Place place) { places_[base] = std::move(place); }
  const Place& place_of(int base);
  // The same elements, as a packed tensor of its own. A datum in memory must be packed already.
  Place packed(int datum);

  // From a register or from memory, or by the rule of a term that is inlined.
  ir::Ref read(const Element& element, const Mask& mask = {});
  // In row-major order.
  std::vector<ir::Ref> read_all(int datum);
  // To the buffer of its base.
  void write(const Element& element, ir::Ref value);

  Body& body;
  const Flow& flow;

 private:
  ir::Ref read_inlined(const Element& element, const Mask& mask);
  ir::Ref read_memory(const Element& element, Mask mask);

  const Layouts& in_memory_;
  const Layouts& in_registers_;
  HashMap<int, Place> places_;
};

// Calls `visit` with each position in a shape of constants, in row-major order.
void for_each_position(const Shape& shape, absl::FunctionRef<void(const Dims&)> visit);

}  // namespace lamina::internal::fusion
