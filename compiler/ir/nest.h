// Nest: a kernel as what happens at one point of a nest of loops, before it has loops or vectors.
//
// Its body is scalar IR with these further ops. An access is named by the immediate.
//
//   kPosition                    where an access is at this point, as an integer
//   kRead(offset)                the element of an access, `offset` further on
//   kRead(offset, bool)          that inside one range of an axis, and zero elsewhere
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
// A body with no loops around it may have loops, branches and vectors of its own.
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
  };
  Role role;
  int id = 0;
  SymInt size = 0;
};

struct Access {
  // A place in `arguments`.
  int pointer = kNone;
  // In elements, for each axis.
  Shape strides;
  // For kAccumulate: whether it happens once for a row, rather than at each of its points.
  bool per_row = false;
};

enum class Combine : uint8_t { kSum, kProduct, kMaximum, kMinimum };
Ref combine(Combine how, Ref a, Ref b);

struct Nest {
  // The sizes of the axes, outermost first. The last is vectorised.
  Shape extents;
  // The axes from this one on make a row. It is kNone if the body has no kReduce.
  int row_axis = kNone;
  std::vector<Access> accesses;
  std::vector<Argument> arguments;
  Function body;

  // The place of an argument, which is added if it is new.
  int place(const Argument& argument);
  // A constant or an argument.
  Ref size(Builder& builder, SymInt value);

  // If no row is reduced, makes the last axis the one along which most accesses are contiguous.
  // Says whether that moved one.
  bool order_axes();
  // Makes one of each two neighbouring axes that every access walks as one.
  void merge_axes();
};

}  // namespace lamina::internal::ir
