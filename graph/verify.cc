#include "lamina/graph/verify.h"

#include "lamina/dispatch/dispatch.h"

namespace lamina::internal {

TypeList verified_types(const Call& call) {
  const Primitive& primitive = call.primitive;
  const auto count = std::ssize(call.operands);
  if (primitive.run == nullptr &&
      (primitive.operand_count < 0 ? count == 0 : count != primitive.operand_count)) {
    fail("it cannot have ", count, " inputs");
  }
  if (call.needs_real_ops()) fail("it cannot have complex inputs");
  if (primitive.validate != nullptr) primitive.validate(call);
  TypeList types = infer_all(call);
  if (primitive.view == nullptr && primitive.run == nullptr && !primitive.takes_complex &&
      is_complex(types[0].dtype)) {
    fail("it cannot have a complex output");
  }
  return types;
}

}  // namespace lamina::internal
