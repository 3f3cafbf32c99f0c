// Eager autograd through random programs under random transforms, to second order. The reference is
// `grad`, which property_test.cc holds to finite differences.
#include <gtest/gtest.h>

#include "lamina/lamina.h"
#include "lamina/test/property/search.h"
#include "test/support/support.h"
#include "test/support/sweep.h"

namespace lamina::property {
namespace {

const uint64_t kPrograms = test::sweep(2000);
constexpr int64_t kMostResults = 100;

Tensor weighted_sum(const Values& values) {
  Tensor total = tensor(0.0, DType::kFloat64);
  for (size_t i = 0; i < values.size(); ++i) total += sum(values[i] * sample(values[i].shape(), i));
  return total;
}

// The experiment's program under its first transforms, of which there may be none.
Subject subject_for(const Experiment& experiment) {
  Subject subject = subject_of(experiment.program).value();
  for (size_t i = 1; i < std::min<size_t>(experiment.stack.size(), 3); ++i) {
    Subject outer = transformed(experiment.stack[i], subject);
    int64_t results = 0;
    for (const Shape& shape : outer.outputs) results += count_of(shape);
    if (results > kMostResults) break;
    subject = std::move(outer);
  }
  return subject;
}

Values gradients_by_backward(const Tensor& loss, const Values& leaves, bool create_graph) {
  if (loss.requires_grad()) loss.backward({.create_graph = create_graph});
  Values gradients;
  for (const Tensor& leaf : leaves) {
    gradients.push_back(leaf.grad().defined() ? leaf.grad() : zeros_like(leaf));
    leaf.set_grad({});
  }
  return gradients;
}

TEST(Backward, AgreesWithGradOnRandomPrograms) {
  uint64_t compared = 0;
  for (uint64_t seed = 0; seed < kPrograms; ++seed) {
    const Experiment experiment = random_experiment(seed);
    SCOPED_TRACE(source_of(experiment));
    const Subject subject = subject_for(experiment);
    const auto loss = [&](Values inputs) {
      for (size_t i = 0; subject.writes_inputs && i < inputs.size(); ++i)
        inputs[i] = inputs[i].clone();
      const Tensor of_outputs = weighted_sum(subject.function(inputs));
      return of_outputs + weighted_sum(inputs);
    };
    const Values inputs = strided_samples(subject.inputs, seed, {});
    const Values first = grad(loss)(inputs);
    const Values second =
        grad([&](const Values& x) { return weighted_sum(grad(loss)(x)); })(inputs);
    // Where a derivative is not finite, the order of the sums decides what it is.
    if (!isfinite(weighted_sum(first) + weighted_sum(second)).item<bool>()) continue;
    ++compared;

    for (const Tensor& x : inputs) x.requires_grad_();
    const Values plain = gradients_by_backward(loss(inputs), inputs, false);
    const Values tracked = gradients_by_backward(loss(inputs), inputs, true);
    const Values twice = gradients_by_backward(weighted_sum(tracked), inputs, false);
    for (size_t i = 0; i < inputs.size(); ++i) {
      ASSERT_TRUE(test::close(plain[i], first[i]));
      ASSERT_TRUE(test::close(tracked[i], first[i]));
      ASSERT_TRUE(test::close(twice[i], second[i]));
    }
  }
  EXPECT_GT(compared, kPrograms * 95 / 100);
}

}  // namespace
}  // namespace lamina::property
