// The device's attention, in strips, beside the CPU's, in tiles.
#include <cmath>

#include "lamina/test/cuda/on_device.h"

namespace lamina::test {
namespace {

using Attention = OnDevice;

// From {query, key, value, cotangent, mask}, where the mask may be absent, it gives the cotangents
// and the output.
ListFunction with_cotangents(const AttentionOptions& given) {
  return [=](const Tensors& x) {
    AttentionOptions options = given;
    if (x.size() > 4) options.attn_mask = x[4];
    manual_seed(1);
    const auto [y, pullback] = vjp(
        [&](const Tensors& in) {
          return scaled_dot_product_attention(in[0], in[1], in[2], options);
        },
        Tensors(x.begin(), x.begin() + 3));
    Tensors results = pullback(x[3]);
    results.push_back(y);
    return results;
  };
}

TEST_F(Attention, TakesSeveralStrips) {
  const Tensors x = {wave({2, 270}, 1).t(), wave({290, 2}, 2), wave({290, 3}, 3),
                     wave({270, 3}, 4)};
  EXPECT_TRUE(agrees(with_cotangents({.dropout_p = 0.3, .is_causal = true}), x));
}

TEST_F(Attention, TakesMasksAndKeepsTheirZeros) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const Tensor sees = arange(513) < tensor({500, 0}).view({2, 1, 1});
    const Tensor key = where(sees.mT(), wave({2, 513, 3}, 2, dtype), NAN);
    const Tensor mask =
        dtype == DType::kFloat32 ? sees : where(sees, wave({64, 513}, 5, dtype), -HUGE_VAL);
    EXPECT_TRUE(agrees(with_cotangents({}),
                       {wave({64, 3}, 1, dtype), key, key, wave({2, 64, 3}, 4, dtype), mask}));
  }
}

TEST_F(Attention, GivesTheCotangentOfAMask) {
  const auto loss = [](const Tensors& x) {
    return sum(sin(scaled_dot_product_attention(x[0], x[1], x[1], {x[2], 0, /*is_causal=*/true})));
  };
  for (const Shape& shape : {Shape{260, 130}, {130}})
    EXPECT_TRUE(agrees(grad(loss), {wave({260, 1}, 1), wave({130, 1}, 2), wave(shape, 3)}));
}

TEST_F(Attention, CompilesAndDrawsForEachExample) {
  const auto f = [](const Tensors& x) {
    const auto loss = [&](const Tensor& value) {
      return sum(sin(scaled_dot_product_attention(x[1], x[1], value, {.dropout_p = 0.5})));
    };
    return Tensors{vmap(grad(loss), {.randomness = Randomness::kDifferent})(x[0])};
  };
  const auto seeded = [](const ListFunction& g) {
    return [=](const Tensors& x) {
      manual_seed(2);
      return g(x);
    };
  };
  EXPECT_TRUE(agree(seeded(compile(f, {.fullgraph = true})), seeded(f),
                    {wave({2, 190, 2}, 1), wave({190, 2}, 2)}));
}

}  // namespace
}  // namespace lamina::test
