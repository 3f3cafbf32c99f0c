#include "lamina/transforms/debug/print.h"

#include <cstring>
#include <iostream>

#include "lamina/core/dense.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina {
namespace internal {
namespace {

struct PrintAttributes {
  // Its characters, as contiguous bytes on the CPU.
  Tensor label;
  static void fields(auto& field, auto&... a) { field(hidden("label"), a.label...); }
};

TensorType receipt_of(const Call& call) { return {{}, DType::kInt64, call.x().device()}; }

TensorList print(const Call& call) {
  const Dense& label = *as_dense(call.get<PrintAttributes>().label);
  std::cout << text(std::string_view(label.data<char>(), label.numel), " ", call.x(), "\n")
            << std::flush;
  const FullAttributes zero = {receipt_of(call), 0};
  return results(execute({kFull, {}, zero}, zero.type));
}

}  // namespace

constinit const Primitive kPrint = {
    .name = "debug_print",
    .family = Family::kOpaque,
    .attributes = &kSchema<PrintAttributes>,
    .jvp = zero_jvp,
    .batch =
        [](const BatchCall& call) {
          return results(expanded(again(call, {call.x()})[0], {call.size}));
        },
    .infer_opaque = [](const Call& call) { return TypeList{receipt_of(call)}; },
    .run = print,
    .prints = [](AttributesRef /*attributes*/) { return true; },
};

}  // namespace internal

void debug_print(std::string_view label, const Tensor& x) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  const Tensor characters = Dense::allocate({{std::ssize(label)}, DType::kUInt8});
  if (!label.empty()) std::memcpy(as_dense(characters)->bytes(), label.data(), label.size());
  dispatch_all(kPrint, {x}, PrintAttributes{characters});
}

}  // namespace lamina
