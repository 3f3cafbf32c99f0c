// The tests of a device compare it with the CPU. They run on a GPU as gpu_test, and on the stand-in
// as part of stand_in_test.
#pragma once

#include "lamina/backends/cuda/cuda.h"
#include "lamina/test/support/support.h"

namespace lamina::test {

class OnDevice : public testing::Test {
 protected:
  void SetUp() override {
    if (!cuda::is_available()) GTEST_SKIP() << "there is no GPU";
  }

  static Tensor there(const Tensor& x) { return x.to(Device::cuda()); }
  static Tensor here(const Tensor& x) { return x.to(Device::cpu()); }

  static Tensors there(Tensors tensors) {
    for (Tensor& x : tensors) x = there(x);
    return tensors;
  }

  // Whether `on_device` leaves on the device what `on_cpu` gives on the CPU.
  static testing::AssertionResult agree(const ListFunction& on_device, const ListFunction& on_cpu,
                                        const Tensors& inputs,
                                        std::optional<double> tolerance = {}) {
    const Tensors actual = on_device(there(inputs));
    const Tensors expected = on_cpu(inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      if (actual.at(i).device() != Device::cuda()) {
        return testing::AssertionFailure() << "result " << i << " is a " << actual[i].type();
      }
      testing::AssertionResult same = close(here(actual[i]), expected[i], tolerance);
      if (!same) return same << "\nas result " << i;
    }
    return testing::AssertionSuccess();
  }

  static testing::AssertionResult agrees(const ListFunction& f, const Tensors& inputs,
                                         std::optional<double> tolerance = {}) {
    return agree(f, f, inputs, tolerance);
  }

  static testing::AssertionResult agrees_compiled(const ListFunction& f, const Tensors& inputs) {
    const auto compiled = compile(f, {.fullgraph = true});
    testing::AssertionResult same = agree(compiled, f, inputs);
    if (!same || compiled.explain().find("fused(") != std::string::npos) return same;
    return testing::AssertionFailure() << "nothing was fused:\n" << compiled.explain();
  }
};

}  // namespace lamina::test
