#include "lamina/fake/fake_mode.h"

#include <variant>

#include "lamina/dispatch/dispatch.h"
#include "lamina/ops/aliasing/capture.h"

namespace lamina {
namespace internal {
namespace {

class FakeLevel final : public Capture {
 public:
  FakeLevel() : Capture("fake", "FakeMode", level_stack.top) {}

  TensorList process(const Call& call) override {
    TensorList outputs;
    for (const TensorType& type : infer_all(call)) outputs.push_back(fake(type));
    return outputs;
  }

  Tensor read(const Tensor& x, const char* op, const char* remedy) override {
    fail(op, ": cannot read a value inside FakeMode, where this ", x.type(),
         " tensor has none.\n  ", remedy);
  }

  Tensor inner_value(const Tensor& /*x*/) const override { return {}; }
  bool withholds_ops() const override { return true; }

 private:
  Tensor lift(const Tensor& x) override { return fake(x.type()); }
  Tensor fake(const TensorType& type) const { return make_wrapper(type, std::monostate()); }
};

}  // namespace
}  // namespace internal

FakeMode::FakeMode() : level_(std::make_unique<internal::FakeLevel>()) {}
FakeMode::~FakeMode() = default;

}  // namespace lamina
