// Script: the ops that a function's own code asked for in one call, before any derivative or
// batching rule has run. `compile` checks a call by running the function against a script, which
// is far cheaper than tracing it, and makes graphs by expanding scripts (expand.h).
//
// A script has the structure of a call and none of its data. The numbers that ops take and the
// values of tensor({...}) stand apart as literals, and captured tensors and random keys as sources.
// A transform or a loop is a block of steps, followed by the one step that applies it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lamina/dispatch/primitive.h"
#include "lamina/graph/item.h"
#include "lamina/ops/aliasing/capture.h"
#include "lamina/transforms/levels/lists.h"
#include "lamina/transforms/levels/signature.h"

namespace lamina::internal {

// An operand of a step is a value's index, one of these tags, or the bits of a symbolic integer.
enum ScriptOperand : int64_t { kFloatLiteral = -1, kIntegerLiteral = -2, kFalse = -3, kTrue = -4 };

inline bool is_literal(int64_t operand) {
  return operand == kFloatLiteral || operand == kIntegerLiteral;
}

// A step's symbolic sizes belong to no environment: see `renamed`.
struct Step {
  const Primitive* primitive;
  absl::InlinedVector<int64_t, 3> operands;
  OwnedAttributes attributes;
  // How many blocks enclose the step.
  uint32_t depth;
  // Its outputs are consecutive values.
  uint32_t output_count;
  size_t first_output;
  // How many number literals the earlier steps take.
  size_t first_number;
};

// The literals of one run, in the order that the steps take them.
struct Literals {
  // The bits of each Scalar.
  std::vector<int64_t, PoolAllocator<int64_t>> numbers;
  TensorList constants;
};

struct Script {
  // The arguments. Their symbols are the first expressions of every run.
  Signature signature;
  Dynamism dynamism;
  // Names the signature's symbols. Only scripts that share this object can have steps in common.
  std::shared_ptr<const ShapeEnv> symbols;

  // The last is a kEnd.
  std::vector<Step> steps;
  // The type of each value. The first values are the leaves of the arguments.
  std::vector<TensorType> types;
};

// The length of the two scripts' common prefix.
size_t common_steps(const Script& a, const Script& b);

// The number that an operand stands for. For a literal operand, `literal` holds its bits.
Scalar number_of(int64_t operand, int64_t literal);

// Such as "mul(f32[3], 0.5)". Without `literals`, it shows no number's value.
std::string describe_step(const Script& script, size_t step, const Literals* literals);

// How many of its steps are ops.
size_t op_count(const Script& script);

// Thrown when the run of a function has to start again, in the way that `cause` asks for. The host
// code up to that point then runs twice.
struct ScriptRestart {
  enum Cause : uint8_t {
    kWrongGuess,     // A size that depends on data is not what the script assumed.
    kRulesMatter,    // A derivative rule of the user's draws, or captures a tensor.
    kOverlapMatters  // A source was written that overlaps another.
  } cause;
};

// ---- The steps that are not ops. An op's step keeps its primitive and attributes, except that
// kFull takes its value as an operand, and kFull and kConstant have TypeAttributes.

// The next source: a captured tensor, or a key.
extern const Primitive kSource;
struct SourceAttributes {
  TensorType type;
  std::optional<Shape> strides;
  static void fields(auto& field, auto&... a) {
    field("type", a.type...);
    field("strides", a.strides...);
  }
  void list(AttributeList& out) const;
};

// Passes its operand, an already drawn key, through the enclosing transforms.
extern const Primitive kDraw;

// Arithmetic on symbolic sizes, or a comparison of them.
extern const Primitive kSizeQuery;
struct SizeQuery {
  enum Kind : uint8_t { kApply, kEqual, kLess };

  Kind kind;
  SymOp op;
  SymInt a;
  SymInt b;
  SymInt answer;
  // The answer's value in the call that was recorded. It is no part of the step's identity.
  int64_t hint;
  static void fields(auto& field, auto&... query) {
    field("kind", query.kind...);
    field("op", query.op...);
    field("a", query.a...);
    field("b", query.b...);
    field("answer", query.answer...);
  }
  void list(AttributeList& /*out*/) const {}
};

// Gives a symbol its value from its operand.
extern const Primitive kReadSize;
struct ReadSizeAttributes {
  ItemAttributes item;
  // The size in the call that was recorded. It is no part of the step's identity.
  int64_t hint;
  static void fields(auto& field, auto&... a) { field("item", a.item...); }
  void list(AttributeList& out) const { out.add("op", item.op); }
};

// A block is a kEnter, its kInputs, other steps and a kYield of its results. A block ended by an
// exception has no kYield. A kInput has TypeAttributes, and an operand if it equals an outer value.
extern const Primitive kEnter, kInput, kYield;

// Its operand was written into a tensor made outside the block at `depth`.
extern const Primitive kOuterWrite;
struct OuterWriteAttributes {
  const char* op;
  TensorType target;
  uint32_t depth;
  static void fields(auto& field, auto&... a) {
    field("op", a.op...);
    field("target", a.target...);
    field("depth", a.depth...);
  }
  void list(AttributeList& out) const { out.add("op", op); }
};

// A transform or an op of control flow, as a script holds it.
struct Staged {
  const char* name;
  // Runs the real transform on the functions that the blocks stand for.
  TensorList (*run)(Tensors operands, const Shape& settings, absl::Span<const ListFunction> blocks);
  size_t block_count = 1;
  // Whether its block may write to outer tensors. The block then also gives each of its values that
  // is used afterwards, and `run` passes those on.
  bool exports = false;
};

// Applies a Staged to the most recent blocks.
extern const Primitive kApply;
struct ApplyAttributes {
  const Staged* staged;
  Shape settings;
  static void fields(auto& field, auto&... a) {
    field("staged", a.staged...);
    field("settings", a.settings...);
  }
  void list(AttributeList& out) const { out.add("transform", staged->name); }
};

// Its operands are the results of the Effects, and then the final values.
extern const Primitive kEnd;
struct EndAttributes {
  // How many leaves the Outcome has, and how many tensors the function stored outside it.
  size_t result_count;
  size_t escaped_count;
  std::vector<ResultView> views;
  std::vector<size_t> written;
  bool depends_on_overlap;
  // Per argument leaf, as Signature::Input::read.
  Flags read;
  static void fields(auto& field, auto&... a) {
    field("result_count", a.result_count...);
    field("escaped_count", a.escaped_count...);
    field("views", a.views...);
    field("written", a.written...);
    field("depends_on_overlap", a.depends_on_overlap...);
    field("read", a.read...);
  }
  void list(AttributeList& /*out*/) const {}
};

inline const EndAttributes& end_of(const Script& script) {
  return script.steps.back().attributes.get().as<EndAttributes>();
}

}  // namespace lamina::internal
