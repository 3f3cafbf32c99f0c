// The general primitives and their attributes: the contract between ops/ and the backends. Those of
// linear algebra and convolution are in ops/linalg/primitives.h and ops/nn/primitives.h.
//
// No primitive promotes: its tensor operands have one dtype and one device unless it says
// otherwise. Dims are normalised and sizes explicit. Arithmetic on the 16-bit floats is done in
// float and rounded once. Integer arithmetic wraps. Of those here, only the views are
// given complex operands.
#pragma once

#include <atomic>
#include <memory>

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// ---- Element-wise, one operand. ops/formulas.h or <math.h> defines each, and only those that
// other code names are declared here.

// Floating point only.
extern const Primitive kSqrt, kLgamma, kFloor, kCeil, kRound;

// The derivatives of tanh and sigmoid. Unlike 1 - y * y and y * (1 - y), they keep their relative
// accuracy in the tails.
extern const Primitive kTanhSlope, kSigmoidSlope;

// Zeros that have the derivative of the operand, which is floating point.
extern const Primitive kPerturbation;

// The derivative of lgamma of order `order` + 1, with PyTorch's values at the poles.
extern const Primitive kPolygamma;
struct PolygammaAttributes {
  int64_t order;
  static void fields(auto& field, auto&... a) { field("order", a.order...); }
};

// Any dtype but bool. The sign of NaN is 0.
extern const Primitive kNeg, kAbs, kSign;

// Elements change as `convert_element` says.
extern const Primitive kConvert;
struct ConvertAttributes {
  DType dtype;
  Device device;
  static void fields(auto& field, auto&... a) {
    field("dtype", a.dtype...);
    field("device", a.device...);
  }
};

// A contiguous copy.
extern const Primitive kClone;

// ---- Element-wise, broadcasting as NumPy does. An operand may be a number if another is a tensor;
// the kernel converts it to the type that it computes in.

// Any dtype. On bool, add and maximum are "or", mul and minimum "and". NaN wins a maximum or
// minimum.
extern const Primitive kAdd, kMul, kMaximum, kMinimum;

// Any dtype but bool. An integer to a negative power is the truncated quotient (0 for a base of 0).
// kFmod is C's; an integer divisor of zero is an error.
extern const Primitive kSub, kPow, kFmod;

// Floating point only.
extern const Primitive kDiv, kAtan2, kHypot, kCopysign;

// The arithmetic of tangents, in which an exact zero can win over infinity and NaN. Floating point
// only. docs/accuracy.md says which zeros do.
//
//   kScale     a * b, and 0 where either is 0
//   kChain     a * b, and 0 where `a` is 0
//   kUnscale   a / b, and 0 where `a` is 0
extern const Primitive kScale, kChain, kUnscale;

// Integers only. It truncates, and a divisor of zero is an error.
extern const Primitive kQuotient;

// Bool and integers, bit by bit.
extern const Primitive kAnd, kOr, kXor;

// Any dtype, giving bool.
extern const Primitive kEq, kNe, kLt, kLe;

// (condition, a, b): the condition is a bool tensor, and `a` or `b` is a tensor.
extern const Primitive kWhere;

// Like kWhere, for a condition that seldom holds. Generated code computes only `b`, and runs again
// in full if the condition does hold.
extern const Primitive kSeldom;

// ---- Factories.

extern const Primitive kFull;
struct FullAttributes {
  TensorType type;
  Scalar value;
  static void fields(auto& field, auto&... a) {
    field("type", a.type...);
    field("value", a.value...);
  }
};

// kIota is int64 0, 1, 2, ... of a shape [n]. kEye has any dtype and a shape [rows, columns].
extern const Primitive kIota, kEye;
struct TypeAttributes {
  TensorType type;
  static void fields(auto& field, auto&... a) { field("type", a.type...); }
};

// A copy of `values`, which is dense, contiguous, on the CPU and never written.
extern const Primitive kConstant;
struct ConstantAttributes {
  Tensor values;
  Device device;
  static void fields(auto& field, auto&... a) {
    field("values", a.values...);
    field("device", a.device...);
  }
};

// ---- Views. The kernel of each is that of kClone: see Primitive::view.

// kExpand broadcasts, and may add dims in front.
extern const Primitive kReshape, kExpand;
struct ShapeAttributes {
  Shape shape;
  static void fields(auto& field, auto&... a) { field("shape", a.shape...); }
};

// Dim i of the output is dim dims[i] of the operand.
extern const Primitive kPermute;
struct DimsAttributes {
  Dims dims;
  static void fields(auto& field, auto&... a) { field("dims", a.dims...); }
};

// `length` entries along `dim`: start, start + step, ... The step is positive.
extern const Primitive kSlice;
struct SliceAttributes {
  int64_t dim;
  SymInt start;
  SymInt length;
  SymInt step = 1;
  static void fields(auto& field, auto&... a) {
    field("dim", a.dim...);
    field("start", a.start...);
    field("length", a.length...);
    field(unless_default("step"), a.step...);
  }
};

// One entry along `dim`, which is dropped.
extern const Primitive kSelect;
struct SelectAttributes {
  int64_t dim;
  SymInt index;
  static void fields(auto& field, auto&... a) {
    field("dim", a.dim...);
    field("index", a.index...);
  }
};

// The first `batch_dims` dims are kept. The others are flattened in row-major order, and `layout`
// picks elements from them in the given `shape`. Any view can be expressed this way.
extern const Primitive kStrided;
struct StridedAttributes {
  Shape shape;
  Layout layout;
  int64_t batch_dims = 0;
  // For kStridedScatter only.
  bool accumulate = false;
  static void fields(auto& field, auto&... a) {
    field("shape", a.shape...);
    field("strides", a.layout.strides...);
    field("offset", a.layout.offset...);
    field(unless_default("batch_dims"), a.batch_dims...);
    field(unless_default("accumulate"), a.accumulate...);
  }
};

// From complex numbers to their pairs, and back: see core/types/pairs.h. They are the only views
// that change the dtype, and the only way that a derivative enters or leaves a complex tensor.
extern const Primitive kViewAsReal, kViewAsComplex;

// The operand's values with no derivative.
extern const Primitive kDetach;

// A 0-dim bool as it is. Under vmap it gives whether that holds for any example, as one value that
// all the examples share, so that a loop which depends on it keeps a single trip count.
extern const Primitive kAnyExample;

// ---- Assembling.

// (base, update): `base` with the elements that kStrided would pick replaced by those of `update`,
// or with `accumulate`, increased by them. Only with `accumulate` may the layout repeat a position.
extern const Primitive kStridedScatter;

// The transpose of kSlice: zeros, `length` long in `dim`, with the operand's entries at start,
// start + step, ... It takes SliceAttributes.
extern const Primitive kUnslice;

// Joins one or more operands along `dim`.
extern const Primitive kConcat;
struct DimAttributes {
  int64_t dim;
  static void fields(auto& field, auto&... a) { field("dim", a.dim...); }
};

// Reverses the dims that its DimsAttributes name.
extern const Primitive kFlip;

// ---- Reductions and scans. Any dtype, and the output has it too. Bool adds and multiplies as
// above.

// `dims` is sorted and may be empty, which reduces nothing. A floating-point sum's error grows far
// more slowly than its length. NaN wins kAmax and kAmin. Over no elements they give an arbitrary
// number, so a composite that only scales by the result needs no guard; `amax` and `amin` throw.
extern const Primitive kSum, kProd, kAmax, kAmin;
struct ReduceAttributes {
  Dims dims;
  bool keepdim;
  static void fields(auto& field, auto&... a) {
    field("dims", a.dims...);
    field(unless_default("keepdim"), a.keepdim...);
  }
};

// (x, norm), both floating point: `norm`, which is a constant, with the derivatives of the norm of
// `x`. So the value can be computed on scaled elements, and no tangent has to be scaled with them.
extern const Primitive kNorm;
struct NormAttributes {
  // The order, which is finite and not 0.
  Scalar ord;
  Dims dims;
  bool keepdim;
  static void fields(auto& field, auto&... a) {
    field("ord", a.ord...);
    field("dims", a.dims...);
    field(unless_default("keepdim"), a.keepdim...);
  }
};

// (x, value): likewise `value`, with the derivatives of the logsumexp of `x`. It takes
// ReduceAttributes that keep the dims.
extern const Primitive kLogSumExp;

// The int64 position of the first extreme, or first NaN, along the dim of its DimAttributes, which
// is not empty and is dropped.
extern const Primitive kArgmax, kArgmin;

// Inclusive. With `reverse` they run from the last entry to the first.
extern const Primitive kCumsum, kCumprod;
struct ScanAttributes {
  int64_t dim;
  bool reverse = false;
  static void fields(auto& field, auto&... a) {
    field("dim", a.dim...);
    field(unless_default("reverse"), a.reverse...);
  }
};

// (a, b), floating point and of one shape: h[0] = b[0] and h[i] = scale(a[i], h[i - 1]) + b[i],
// where "first" and "before" follow its ScanAttributes. It is the derivative of a running product.
extern const Primitive kRecurrence;

// ---- Sorting. NaN is the largest value.

// The int64 positions that sort `dim`, or the first `count` of them. It is stable.
extern const Primitive kArgsort;
struct SortAttributes {
  int64_t dim;
  bool descending;
  std::optional<SymInt> count;
  static void fields(auto& field, auto&... a) {
    field("dim", a.dim...);
    field("descending", a.descending...);
    field("count", a.count...);
  }
};

// (sorted [..., n], values [..., m]) of one rank, whose leading dims broadcast, gives int64
// [..., m]: how many entries are below each value or, with `right`, not above it.
extern const Primitive kSearchsorted;
struct SearchAttributes {
  bool right;
  static void fields(auto& field, auto&... a) { field("right", a.right...); }
};

// ---- Indexing. Indices are int64, and one out of range throws IndexError.

// Passes indices that lie in [0, size), and with `wrap`, adds `size` to those in [-size, 0). For
// any other it throws "<op>: index 7 is out of range for dim 1 of size 5", in the user's terms.
extern const Primitive kCheckIndex;
struct CheckIndexAttributes {
  // With this dim it serves as an assertion, and throws an Error whose whole message is `op`.
  static constexpr int64_t kAssertion = -1;

  const char* op;
  int64_t dim;
  SymInt size;
  bool wrap;
  static void fields(auto& field, auto&... a) {
    field("op", a.op...);
    field("dim", a.dim...);
    field("size", a.size...);
    field(unless_default("wrap"), a.wrap...);
  }
};

// The index that fails an assertion carries a number for "{}" in the message. It is -1 for NaN, and
// otherwise -2 - (2 * size + sign), where `size` counts steps of log2 |x| from -kLimit.
struct QuotedNumber {
  static constexpr double kLimit = 1100;
  static constexpr double kSteps = 0x1p32;
};

// Throws the error of an `index` that failed a check.
[[noreturn]] void fail_index(const char* op, int64_t index, int64_t dim, int64_t size);

// (x, index) of one rank, with DimAttributes: out[i, k, j] = x[i, index[i, k, j], j] for dim 1. In
// the other dims the two broadcast against each other, so whole rows are one index of size 1 there.
extern const Primitive kGather;

// (base, index, updates) of one rank: `base` with out[i, index[i, k, j], j] set to, or increased
// by, updates[i, k, j] for dim 1, in row-major order, so the last write wins. They take
// DimAttributes. `index` broadcasts to `updates`, which has the sizes of `base` in the other dims.
// For kScatterAdd alone, `base` may have size 1 in one of those, and then collects all the updates
// along it. The kernel's output may be `base` itself, which it then does not copy.
extern const Primitive kScatter, kScatterAdd;

// ---- Matrix products.

// ([..., m, k], [..., k, n]) of one rank, whose leading dims broadcast. Any dtype but bool.
extern const Primitive kMatmul;

// Like kMatmul, for floating point, but multiplies as kScale does: an exact zero wins.
extern const Primitive kScaleMatmul;

// Like kMatmul, for float16 and bfloat16, but gives the sums as float32 and does not round them.
extern const Primitive kWideMatmul;

// ---- Randomness.

struct GeneratorState {
  explicit GeneratorState(uint64_t seed) : seed(seed) {}
  std::atomic<uint64_t> seed;
  std::atomic<uint64_t> counter = 0;
};

// A key, int64[2]: {seed, counter++}.
extern const Primitive kNextKey;
struct KeyAttributes {
  std::shared_ptr<GeneratorState> generator;
  Device device;
  static void fields(auto& field, auto&... a) {
    field(hidden("generator"), a.generator...);
    field("device", a.device...);
  }
};

// Keys [..., 2] and ShapeAttributes give int64 [..., *shape]. Element i of a key's draw is half
// (i % 2) of Philox4x32-10 with key[0] as its key and (i / 2, key[1]) as its counter, low words
// first.
extern const Primitive kRandomBits;

// Keys [..., 2] give [..., *shape], drawn from a distribution. Its decomposition defines each
// number from the words of kRandomBits, which a kernel need not store.
extern const Primitive kRandom;
struct RandomAttributes {
  enum Distribution : uint8_t {
    kUniform,   // Floating point, in [0, 1).
    kNormal,    // Floating point.
    kChance,    // 1 with the probability `range` / 2^62, and otherwise 0.
    kIntegers,  // In [low, low + range).
  } distribution;
  static constexpr const char* kNames[] = {"uniform", "normal", "chance", "integers"};
  friend constexpr auto& names_of(Distribution /*value*/) { return kNames; }
  Shape shape;
  DType dtype;
  int64_t low = 0;
  int64_t range = 0;
  static void fields(auto& field, auto&... a) {
    field("distribution", a.distribution...);
    field("shape", a.shape...);
    field("dtype", a.dtype...);
    field(unless_default("low"), a.low...);
    field(unless_default("range"), a.range...);
  }
};

}  // namespace lamina::internal
