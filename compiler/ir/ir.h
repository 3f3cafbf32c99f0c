// The kernel IR: one function as a list of instructions on scalars and explicit vectors, with
// structured loops and branches. An instruction's position names its value.
#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::internal::ir {

// In memory, a bool is a byte of 0 or 1. kBits16 is the element of a 16-bit float (halves.h), which
// has no arithmetic, and converts to and from kInt32 as an unsigned integer.
enum class Kind : uint8_t { kBool, kInt32, kInt64, kFloat32, kFloat64, kPointer, kBits16 };

constexpr bool is_float(Kind kind) { return kind == Kind::kFloat32 || kind == Kind::kFloat64; }
constexpr int bytes_of(Kind kind) {
  if (kind == Kind::kBits16) return 2;
  return kind == Kind::kBool ? 1 : (kind == Kind::kInt32 || kind == Kind::kFloat32 ? 4 : 8);
}

struct Type {
  Kind kind = Kind::kInt64;
  // 1 for a scalar, or a power of two.
  int lanes = 1;
  friend bool operator==(Type, Type) = default;
};

// Unless it says otherwise, an op works lane by lane on operands of its own type. Integers wrap.
enum class Op : uint8_t {
  kConstant,   // The immediate's bits in every lane: a float's low 32, an integer sign-extended.
  kParameter,  // The function's Parameter that the immediate names.
  kArgument,   // arguments[immediate], an int64 or a pointer.

  kNeg,
  kAbs,  // Floats only, like the next four.
  kSqrt,
  kFloor,
  kCeil,
  kRound,    // Halves go to even.
  kConvert,  // As a C cast. A float must fit the integer that it becomes.
  kBitcast,  // Between kinds of one size.
  // Between kBits16 and float32, on a target that `converts_float16`. Halves go to even.
  kFromFloat16,
  kToFloat16,

  kAdd,
  kSub,
  kMul,
  kDiv,  // For integers, it and the next truncate, and the divisor is neither 0 nor -1.
  kRem,
  kAnd,  // Bool and integers, like the next two.
  kOr,
  kXor,
  kShiftLeft,   // Integers, by less than their width.
  kShiftRight,  // It fills with zeros.
  kShiftRightSigned,
  kEq,  // These four give bool. NaN is unequal to everything.
  kNe,
  kLt,
  kLe,
  kSelect,   // (bool, if true, if false)
  kFma,      // a * b + c, rounded once.
  kLibrary,  // The function of <math.h> that the immediate names, on one or two operands.

  kSplat,    // A scalar in every lane.
  kLanes,    // 0, 1, 2, ...
  kExtract,  // The lane that the immediate names.
  kInsert,   // (vector, scalar): the vector with that lane replaced.
  kHalf,     // The first or, with an immediate of 1, the second half of the lanes.

  // (pointer, int64 scalar): consecutive elements, from the one at the offset plus the immediate.
  kLoad,    // Of memory that the function does not write. A third operand, bools that are true
            // for one run of lanes, leaves the others unread and zero.
  kReload,  // Of memory that it does.
  kStore,   // (pointer, offset, value)

  kVariable,  // (first value)
  kGet,       // (variable)
  kSet,       // (variable, value)
  kCall,      // (pointer to a Callee, scratch): the int32 that it gives for the immediate.
  kLoop,      // (begin, end): the int64 counter, which rises by the immediate while below `end`.
  kIf,        // (scalar bool)
  kElse,
  kBreakIf,  // (scalar bool): leaves the innermost loop.
  kEnd,      // Of a loop or a branch.
  kReturn,   // (int32 Status). It is the last instruction.

  // The rest exist only in a Nest, which says what they mean.
  kScale,
  kScaleAdd,
  kChain,
  kChainAdd,
  kRare,
  kElementary,
  kPosition,
  kInside,
  kRead,
  kReduce,
  kWrite,
  kAccumulate,
  kCheck,
};

// The characters of a name of at most eight, as an immediate.
constexpr int64_t name_bits(std::string_view name) {
  std::array<char, sizeof(int64_t)> characters = {};
  for (size_t i = 0; i < name.size(); ++i) characters.at(i) = name[i];
  return std::bit_cast<int64_t>(characters);
}

// Any function of <math.h>, by its name for doubles. Those listed have inline code too (maths.h).
enum class Library : int64_t {
  kExp = name_bits("exp"),
  kExpm1 = name_bits("expm1"),
  kLog = name_bits("log"),
  kLog1p = name_bits("log1p"),
  kSin = name_bits("sin"),
  kCos = name_bits("cos"),
  kTanh = name_bits("tanh"),
  kErf = name_bits("erf"),
  kErfc = name_bits("erfc"),
  kPow = name_bits("pow"),
  // The derivative of tanh. No C library has it, so only `elementary` takes it.
  kTanhSlope = name_bits("dtanh"),
};

constexpr Library library_named(std::string_view name) { return Library{name_bits(name)}; }
std::string name_of(Library function);

// Every function has this signature. It does the part [begin, end) of its outermost loop.
using Code = int32_t (*)(const int64_t* arguments, int64_t piece, int64_t begin, int64_t end,
                         void* scratch);
// What kCall calls. It gives 1 for success or true, and otherwise 0.
struct Callee {
  int32_t (*call)(void* self, int64_t which, void* scratch);
};
enum class Parameter : uint8_t { kPiece, kBegin, kEnd, kScratch };

// The bits of what a function returns.
enum Status : int32_t {
  kFailed = 1,   // A check failed, and the results are not to be used.
  kInexact = 2,  // A shortcut did not hold, and the exact form of the function has to run.
};

inline constexpr int kNone = -1;

struct Instruction {
  Op op;
  Type type;
  std::array<int, 3> operands = {kNone, kNone, kNone};
  int64_t immediate = 0;
  friend bool operator==(const Instruction&, const Instruction&) = default;
  template <class H>
  friend H AbslHashValue(H state, const Instruction& i) {  // NOLINT(readability-identifier-naming)
    return H::combine(std::move(state), i.op, i.type.kind, i.type.lanes, i.operands, i.immediate);
  }
};

// A value is visible to the end of the loop or branch that holds it, and a constant everywhere.
using Function = std::vector<Instruction>;

// Whether an instruction is needed even if nothing uses its value.
constexpr bool has_effect(Op op) {
  return op == Op::kStore || (op >= Op::kSet && op <= Op::kReturn) || op >= Op::kWrite;
}

Function without_dead_code(const Function& function);

// What the code may assume of the processor.
struct Target {
  int vector_bytes = 16;
  bool has_fma = false;
  // Threads take the place of lanes. A body stays scalar, calls the device's own maths functions,
  // and never adds into memory, since the order of that would vary.
  bool is_gpu = false;
  bool converts_float16 = is_gpu;
};

}  // namespace lamina::internal::ir
