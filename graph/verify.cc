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
  if (primitive.validate != nullptr) primitive.validate(call);
  return infer_all(call);
}

}  // namespace lamina::internal
