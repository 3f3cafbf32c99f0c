// Nest: a kernel as what happens at one point of a nest of loops, before it has loops or vectors.
//
// Its body is scalar IR with these further ops. An access is named by the immediate.
//
//   kPosition                    where an access is at this point, as an integer
//   kInside                      whether this point is in the box that the immediate names
//   kRead(offset)                the element of an access, `offset` further on
//   kRead(offset, bool)          that where the bool holds, which is in a box, and zero elsewhere
//   kWrite(offset, value)        sets it
//   kAccumulate(offset, value)   adds to it
//   kReduce(value)               joins a row's values, by the Combine that is the immediate
//   kCheck(bool)                 fails the kernel if it holds
//   kScale(a, b)                 a * b, where an exact zero wins
//   kScaleAdd(a, b, c)           that plus c
//   kChain, kChainAdd            the same two, where only a zero `a` wins
//   kRare                        see `rare`
//   kElementary(a, b)            a Library function that is yet to be written out
//
// A body with no loops around it may have loops, branches and vectors of its own, and read and
// write whole vectors.
#pragma once

#include "lamina/compiler/ir/builder.h"
#include "lamina/core/types/shape.h"

namespace lamina::internal::ir {

// What the caller passes in one place of `arguments`.
struct Argument {
  enum Role : uint8_t {
    kSize,         // The value of `size`.
    kBuffer,       // The address of the buffer `id`.
    kConstant,     // That of the constant `id`.
    kPartialSums,  // That of the first piece's sums for the accumulator `id`.
    kPieceStride,  // How many elements lie between two pieces' sums for it.
    kCallee,       // For a region: the address of its Callee.
    kWorkspace,    // For a region: that of the memory for its carries and temporaries.
  };
  Role role;
  int id = 0;
  SymInt size = 0;
  // Added to a buffer's address. Kernels that differ only in where their views start share code.
  int64_t bytes_skipped = 0;
};

// The place of an argument, which is added if it is new.
int place_of(std::vector<Argument>& arguments, const Argument& argument);

// The points whose counters lie in [first, last), axis by axis.
struct Box {
  Shape first;
  Shape last;
};

struct Access {
  // A place in `arguments`.
  int pointer = kNone;
  // In elements, for each axis.
  Shape strides;
  // For kAccumulate: whether it happens once for a row, rather than at each of its points.
  bool per_row = false;
  // For kRead: whether the kernel writes an output over this memory.
  bool overwritten = false;
};

enum class Combine : uint8_t { kSum, kProduct, kMaximum, kMinimum };
Ref combine(Combine how, Ref a, Ref b);
// A scalar stands for each of its lanes.
Ref lane_of(Ref value, int lane);
Ref across_lanes(Combine how, Ref value);

struct Nest {
  // The sizes of the axes, outermost first. The last is vectorised.
  Shape extents;
  // The axes from this one on make a row. It is kNone if the body has no kReduce.
  int row_axis = kNone;
  std::vector<Access> accesses;
  std::vector<Argument> arguments;
  std::vector<Box> boxes;
  Function body;
  // For a body with no loops around it: how much scratch memory it uses itself.
  SymInt scratch_bytes = 0;

  int place(const Argument& argument) { return place_of(arguments, argument); }
  Box whole_box() const { return {Shape(extents.size(), 0), extents}; }
  bool restricts(const Box& box, int64_t axis) const {
    return !identical(box.first[axis], 0) || !identical(box.last[axis], extents[axis]);
  }
  // A constant or an argument.
  Ref size(Builder& builder, SymInt value);

  // If no row is reduced, makes the last axis the one along which most accesses are contiguous.
  // Says whether that moved one.
  bool order_axes();
  // Makes one of each two neighbouring axes that every access walks as one.
  void merge_axes();

  // Lets the argument `output` be the same memory as `input`, if each element of that is read only
  // at the point that writes it, and beforehand. Says whether it is so.
  bool overwrite(int input, int output);
  bool overwrites() const;
};

}  // namespace lamina::internal::ir
