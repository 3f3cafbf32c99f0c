#include "lamina/transforms/custom/custom_op.h"

#include "lamina/core/dense.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina {
using namespace internal;

class CustomOp::Call final : public Opaque {
 public:
  explicit Call(CustomOp op)
      : Opaque(kCustomOp), op_(std::move(op)), definition_(*op_.definition_) {}

  void list(AttributeList& out) const override { out.add("name", definition_.name.c_str()); }

  bool is_same(const Opaque& other) const override {
    return &definition_ == &static_cast<const Call&>(other).definition_;
  }

  TypeList infer(Tensors operands) const override {
    std::vector<TensorType> inputs;
    for (const Tensor& x : operands) inputs.push_back(x.type());
    const std::vector<TensorType> outputs = definition_.shape(inputs);
    for (const TensorType& type : outputs) check_sizes(definition_.name.c_str(), type.shape);
    return {outputs.begin(), outputs.end()};
  }

  TensorList run(Tensors operands) const override {
    const Suspend plain(nullptr);
    std::vector<Tensor> inputs;
    std::vector<Tensor> outputs;
    inputs.reserve(operands.size());
    for (const Tensor& x : operands) inputs.push_back(contiguous(x));
    for (const TensorType& type : infer(operands))
      outputs.push_back(zeros(type.shape, {type.dtype, type.device}));
    definition_.kernel(inputs, outputs);
    // A kernel keeps no pointer to its outputs.
    for (const Tensor& y : outputs) as_dense(y)->storage->exposed = false;
    return list_of(outputs);
  }

  BatchedOutputs batch(Tensors operands, const Flags& batched, const Batch& batch) const override {
    if (definition_.batch == nullptr) {
      fail(definition_.name, ": this custom op has no batch rule, so vmap cannot map it");
    }
    TypeList expected;
    const auto see = [&](Tensors examples) {
      expected = infer(examples);
      return list_of(examples);
    };
    const TensorList inputs = vmap_lists(see, operands, batched, batch);
    const TensorList results = list_of(definition_.batch(op_, {inputs.begin(), inputs.end()}));
    if (results.size() != expected.size()) {
      fail(definition_.name, ": the batch rule gave ", results.size(), " tensors in place of ",
           expected.size());
    }
    for (size_t i = 0; i < results.size(); ++i) {
      expected[i].shape = with_dim(expected[i].shape, 0, batch.size);
      if (results[i].type() == expected[i]) continue;
      fail(definition_.name, ": the batch rule gave ", results[i].type(), " in place of ",
           expected[i]);
    }
    return {results};
  }

  Flags reached(const Flags& /*moving*/, Tensors outputs) const override {
    for (const Tensor& output : outputs) {
      if (has_derivative(output.dtype())) refuse_derivative();
    }
    return Flags(outputs.size(), false);
  }
  TensorList jvp(const Point& /*at*/, Tensors /*tangents*/) const override { refuse_derivative(); }
  TensorList vjp(const Point& /*at*/, Tensors /*cotangents*/) const override {
    refuse_derivative();
  }

 private:
  [[noreturn]] void refuse_derivative() const {
    fail(definition_.name, ": a custom op has no derivative.\n",
         "  Call it from the forward of a Function that has a rule, or detach() its inputs.");
  }

  const CustomOp op_;
  const Definition& definition_;
};

CustomOp::CustomOp(Definition definition)
    : definition_(std::make_shared<const Definition>(std::move(definition))) {
  if (definition_->name.empty() || definition_->shape == nullptr ||
      definition_->kernel == nullptr) {
    fail("CustomOp: a definition needs a name, a shape rule and a kernel");
  }
}

std::vector<Tensor> CustomOp::operator()(const std::vector<Tensor>& inputs) const {
  const TensorList outputs = (*std::make_shared<Call>(*this))(inputs);
  return {outputs.begin(), outputs.end()};
}

}  // namespace lamina
