// The primitives with no operands. They depend on nothing, so they need only a shape rule.
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

template <class Attributes>
TensorType infer_factory(const Call& call, int /*output*/) {
  const TensorType& type = call.get<Attributes>().type;
  check_sizes(call.primitive.name, type.shape);
  return type;
}

void validate_iota(const Call& call) {
  const TensorType& type = call.get<TypeAttributes>().type;
  expect(type.shape.size() == 1 && type.dtype == DType::kInt64, "it must give an int64 vector");
}

void validate_eye(const Call& call) {
  expect(call.get<TypeAttributes>().type.shape.size() == 2, "it must give a matrix");
}

}  // namespace

constinit const Primitive kFull = {.name = "full",
                                   .family = Family::kFactory,
                                   .attributes = &kSchema<FullAttributes>,
                                   .infer = infer_factory<FullAttributes>,
                                   .operand_count = 0};
constinit const Primitive kIota = {.name = "iota",
                                   .family = Family::kFactory,
                                   .attributes = &kSchema<TypeAttributes>,
                                   .infer = infer_factory<TypeAttributes>,
                                   .validate = validate_iota,
                                   .operand_count = 0};
constinit const Primitive kEye = {.name = "eye",
                                  .family = Family::kFactory,
                                  .attributes = &kSchema<TypeAttributes>,
                                  .infer = infer_factory<TypeAttributes>,
                                  .validate = validate_eye,
                                  .operand_count = 0};

constinit const Primitive kConstant = {
    .name = "constant",
    .family = Family::kFactory,
    .attributes = &kSchema<ConstantAttributes>,
    .infer = [](const Call& call, int) -> TensorType {
      const auto& constant = call.get<ConstantAttributes>();
      return {constant.values.shape(), constant.values.dtype(), constant.device};
    },
    .operand_count = 0,
};

}  // namespace lamina::internal
