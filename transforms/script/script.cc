#include "lamina/transforms/script/script.h"

#include <algorithm>

#include "lamina/graph/print.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {

constinit const Primitive kSource = {.name = "a captured tensor", .family = Family::kOpaque};
constinit const Primitive kDraw = {.name = "a random draw", .family = Family::kOpaque};
constinit const Primitive kSizeQuery = {.name = "a use of a size", .family = Family::kOpaque};
constinit const Primitive kReadSize = {.name = "a size read from data", .family = Family::kOpaque};
constinit const Primitive kEnter = {.name = "the start of an inner function",
                                    .family = Family::kOpaque};
constinit const Primitive kInput = {.name = "an argument of an inner function",
                                    .family = Family::kOpaque};
constinit const Primitive kYield = {.name = "the return of an inner function",
                                    .family = Family::kOpaque};
constinit const Primitive kOuterWrite = {.name = "a write", .family = Family::kOpaque};
constinit const Primitive kApply = {.name = "a transform", .family = Family::kOpaque};
constinit const Primitive kEnd = {.name = "the return", .family = Family::kOpaque};

void SourceAttributes::list(AttributeList& out) const {
  out.add("type", short_type(type).c_str());
  if (strides) out.add("strides", *strides);
}

size_t common_steps(const Script& a, const Script& b) {
  const auto same = [](const Step& x, const Step& y) {
    return x.primitive == y.primitive && x.depth == y.depth && x.operands == y.operands &&
           x.attributes.get().is_same(y.attributes.get());
  };
  return std::mismatch(a.steps.begin(), a.steps.end(), b.steps.begin(), b.steps.end(), same).first -
         a.steps.begin();
}

Scalar number_of(int64_t operand, int64_t literal) {
  if (operand == kFloatLiteral) return std::bit_cast<double>(literal);
  if (operand == kIntegerLiteral) return literal;
  if (operand == kFalse || operand == kTrue) return operand == kTrue;
  return sym_int_from_bits(operand);
}

std::string describe_step(const Script& script, size_t position, const Literals* literals) {
  const Step& step = script.steps[position];
  std::vector<std::string> operands;
  size_t slot = step.first_number;
  for (const int64_t operand : step.operands) {
    if (operand >= 0) {
      operands.push_back(short_type(script.types[operand]));
    } else if (!is_literal(operand)) {
      operands.push_back(text(number_of(operand, 0)));
    } else {
      operands.push_back(literals != nullptr ? text(number_of(operand, literals->numbers[slot++]))
                                             : "a number");
    }
  }
  // The code that an opaque op holds would take many lines.
  const bool is_opaque = as_opaque(*step.primitive, step.attributes.get()) != nullptr;
  return call_text(*step.primitive, std::move(operands),
                   is_opaque ? AttributesRef() : step.attributes.get());
}

size_t op_count(const Script& script) {
  return std::count_if(script.steps.begin(), script.steps.end(), [](const Step& step) {
    return step.primitive->infer != nullptr || step.primitive->infer_opaque != nullptr;
  });
}

}  // namespace lamina::internal
