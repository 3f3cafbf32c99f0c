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

// One element of a tensor, at the current point of the loops.
struct Element {
  int datum;
  // For each dim, a position or the loop that it follows.
  struct Along {
    int axis = kNone;
    int64_t index = 0;
    ir::Ref looked_up;
  };
  absl::InlinedVector<Along, 6> dims;
};

// The kernel that is being written.
class Body {
 public:
  Body(FusedKernel& kernel, ir::Target target) : kernel(kernel), builder(target) {}

  ir::Ref size(SymInt value) { return kernel.nest.size(builder, value); }
  ir::Ref number(const Scalar& value, DType dtype);
  // The counter of a loop.
  ir::Ref counter(int axis, ir::Kind kind = ir::Kind::kInt64);
  // Fails the kernel unless the index lies in [0, size), and gives one that does.
  ir::Ref checked(ir::Ref index, SymInt size);

  // kRead, kWrite or kAccumulate, on an element of a tensor with this layout.
  ir::Ref touch(ir::Op op, ir::Kind kind, const Place& place, const Layout& layout,
                const Element& element, ir::Ref value = {}, bool per_row = false);

  FusedKernel& kernel;
  ir::Builder builder;

 private:
  int access(ir::Access access);

  HashMap<std::vector<int64_t>, int> accesses_;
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

  // With `inside`, memory is read only where that holds, and the value is of no use elsewhere.
  ir::Ref read(const Element& element, ir::Ref inside = {});
  // In row-major order.
  std::vector<ir::Ref> read_all(int datum);
  // To the buffer of its base.
  void write(const Element& element, ir::Ref value);

  Body& body;
  const Flow& flow;

 private:
  const Layouts& in_memory_;
  const Layouts& in_registers_;
  HashMap<int, Place> places_;
};

// Calls `visit` with each position in a shape of constants, in row-major order.
void for_each_position(const Shape& shape, absl::FunctionRef<void(const Dims&)> visit);

}  // namespace lamina::internal::fusion
