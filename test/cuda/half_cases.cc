// float16 and bfloat16 on a device: fused kernels, `linear` and convolution.
#include <cmath>

#include "lamina/test/cuda/on_device.h"

namespace lamina::test {
namespace {

using HalfFloats = OnDevice;

constexpr DType kHalves[] = {DType::kFloat16, DType::kBFloat16};

// -1, 0 and 1, so that each sum below is exact in 16 bits.
Tensor signs(const Shape& shape, double seed, DType dtype) {
  return round(wave(shape, seed)).to(dtype);
}

TEST_F(HalfFloats, FusedArithmeticRoundsAfterEachOp) {
  const ListFunction f = [](const Tensors& x) {
    const Tensor y = (x[0] + x[1]) * x[1] - 0.1;
    return Tensors{y, sqrt(x[0]) / x[1], x[0] * 0.3, amax(pad(x[0], {1, 1}), 1)};
  };
  for (const DType dtype : kHalves) {
    // Every 61st bit pattern, which takes in subnormals and NaN.
    const Tensor x = zeros({67, 16}, dtype);
    for (int i = 0; i < 67 * 16; ++i) bits_in(x)[i] = 61 * i;
    x[0].slice(0, 1, 3).copy_(f64({INFINITY, -INFINITY}));
    const auto compiled = compile(f, {.fullgraph = true});
    EXPECT_TRUE(agree(compiled, f, {x, wave({16}, 1, dtype) * 3}, 0)) << dtype;
    EXPECT_NE(compiled.explain().find("fused("), std::string::npos);
    EXPECT_EQ(compiled.explain().find("does not compute in its dtype"), std::string::npos);
  }
}

TEST_F(HalfFloats, LinearAddsItsBiasBeforeItRounds) {
  for (const DType dtype : kHalves) {
    // Each product is 2^16 + 2, which bfloat16 would round, and float16 take for infinity.
    const Tensor w = full({3, 257}, 256, dtype);
    w.select(1, 0).fill_(2);
    const Tensor y =
        linear(there(ones({2, 257}, dtype)), there(w), there(full({3}, -65280, dtype)));
    EXPECT_TRUE(close(here(y), full({2, 3}, 258, dtype), 0));
  }
}

TEST_F(HalfFloats, ConvolveWithBothGradients) {
  for (const ConvOptions& options : {ConvOptions{.stride = {2, 1}, .padding = 1, .groups = 2},
                                     ConvOptions{.dilation = {2, 1}, .groups = 2}}) {
    const ListFunction f = [&](const Tensors& x) {
      const auto layer = [&](const Tensors& t) { return conv2d(t[0], t[1], t[2], options); };
      const auto [y, pullback] = vjp(layer, x);
      Tensors results = pullback(sign(y));
      results.push_back(y);
      return results;
    };
    for (const DType dtype : kHalves) {
      // The gradient of few filters is cuDNN's, and that of more is a product.
      for (const int64_t filters : {4, 10}) {
        const Tensors x = {signs({2, 4, 6, 5}, 1, dtype), signs({filters, 2, 2, 3}, 2, dtype),
                           signs({filters}, 3, dtype)};
        EXPECT_TRUE(agrees(f, x, 0)) << dtype << " " << filters;
      }
    }
  }
}

TEST_F(HalfFloats, AWeightsGradientIgnoresAnInfinityThatNoOutputUses) {
  for (const DType dtype : kHalves) {
    const Tensor x = ones({1, 1, 3, 3}, dtype);
    x[{0, 0, 2, 2}] = INFINITY;
    const auto corner = [&](const Tensor& w) { return conv2d(there(x), w)[{0, 0, 0, 0}]; };
    const Tensor w = ones({1, 1, 2, 2}, dtype);
    EXPECT_TRUE(close(here(grad(corner)(there(w))), w, 0));
  }
}

}  // namespace
}  // namespace lamina::test
