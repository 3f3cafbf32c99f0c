// The attention primitives under the transforms, and in graphs.
#include <filesystem>

#include "lamina/io/io.h"
#include "lamina/nn/attention.h"
#include "lamina/sparse/sparse.h"
#include "test/attention/exported_functions.h"
#include "test/attention/reference.h"

// The linter runs with no build, and so without this header.
#if __has_include("test/attention/exported.h")
#include "test/attention/exported.h"
#else
namespace exported {
bool attention_gradient(const double*, int64_t, int64_t, double*);
}  // namespace exported
#endif

namespace lamina::test {
namespace {

using X = const Tensor&;
constexpr Attend kOp = scaled_dot_product_attention;

// The primitive, with the same dropout in every call.
Tensor forced(const Tensors& x, const Tensor& mask = {}, bool causal = false, double dropout = 0) {
  return internal::tiled_attention({x[0],
                                    x[1],
                                    x[2],
                                    mask,
                                    dropout > 0 ? tensor({5, 1}) : Tensor(),
                                    {causal, mask.defined(), dropout}});
}

// The gradients of a loss that is not linear in the output.
ListFunction gradients(Attend attend, const AttentionOptions& options) {
  return grad([=](const Tensors& x) { return sum(sin(attend(x[0], x[1], x[2], options))); });
}

TEST(Attention, HasDerivativesToSecondOrder) {
  const Tensor sees = tensor({{false, true, true}, {true, false, true}, {true, true, true}});
  const auto f = [&](const Tensors& x) -> Tensors {
    return {forced(x), forced(x, sees, true), forced(x, x[3], false, 0.4)};
  };
  Tensors x = inputs({}, 3, 3, 2, 2);
  x[0] = stack({x[0], -x[0]});
  x.push_back(wave({3}, 4));
  EXPECT_TRUE(derivatives_agree(f, x));
}

TEST(Attention, HasAGradientWithDerivativesToSecondOrder) {
  const auto loss = [](const Tensors& x) { return sum(sin(forced(x, {}, true, 0.3))); };
  EXPECT_TRUE(derivatives_agree(grad(loss), inputs({}, 3, 4, 2, 2)));
  // One cotangent alone, with a mask that only the outer derivative moves.
  const auto of_key = [](const Tensors& x) {
    return Tensors{grad([&](X key) { return sum(sin(forced({x[0], key, x[2]}, x[3]))); })(x[1])};
  };
  Tensors x = inputs({}, 2, 3, 2, 1);
  x.push_back(wave({2, 3}, 4));
  EXPECT_TRUE(derivatives_agree(of_key, x));
  const auto biased = [](const Tensors& in) { return sum(sin(forced(in, in[3]))); };
  for (const Shape& shape : {Shape{2, 3}, {3}, {2, 1}}) {
    x[3] = wave(shape, 4);
    EXPECT_TRUE(derivatives_agree(grad(biased), x)) << shape;
  }
}

TEST(Attention, TransposesItsPullback) {
  const Tensors x = inputs({}, 70, 80);
  const auto of = [&](Attend attend) {
    return [=](const Tensors& in) { return attend(in[0], in[1], in[2], {.is_causal = true}); };
  };
  const Tensors tangents = {cos(x[0]), cos(x[1]), cos(x[2])};
  const auto [y, pullback] = vjp(of(tiled), x);
  EXPECT_TRUE(
      close(std::get<1>(vjp(pullback, y))(tangents), std::get<1>(jvp(of(textbook), x, tangents))));
}

TEST(Attention, KeepsHiddenTangentsOutOfForwardModeAndSecondDerivatives) {
  const Tensor sees = arange(70) < 60;
  const auto derivatives = [&](Attend attend, double junk) {
    Tensors x = inputs({}, 70, 70);
    for (const size_t i : {1, 2}) x[i] = where(sees.unsqueeze(1), x[i], junk);
    const auto f = [&](const Tensors& in) {
      return attend(in[0], in[1], in[2], {.attn_mask = sees});
    };
    Tensors all = std::get<1>(jvp(gradients(attend, {.attn_mask = sees}), x, x));
    all.push_back(std::get<1>(jvp(f, x, x)));
    return all;
  };
  EXPECT_TRUE(all_close(derivatives(tiled, NAN), derivatives(textbook, 0)));
}

TEST(Attention, AndItsGradientHoldNoScores) {
  const auto loss = [](const Tensors& x) {
    return sum(
        sin(kOp(x[0], x[1], x[2], {.attn_mask = x[3], .dropout_p = 0.1, .is_causal = true})));
  };
  Tensors x = inputs({2}, 4096, 4096);
  x.push_back(wave({4096}, 4));
  const auto traced = make_fx(grad(loss), {.mode = TraceMode::kFake})(x);
  for (const Node& node : traced.graph().nodes()) {
    for (const Value output : node.outputs())
      EXPECT_LE(internal::product(traced.graph().type(output).shape), 2 * 4096 * 8) << node.op();
  }
}

TEST(Attention, IsOrdinaryOpsWhenSmall) {
  const auto f = [](X x) { return kOp(x, x, x, {}); };
  EXPECT_EQ(internal::text(make_fx(f)(ones({8, 4})).graph()).find("attention"), std::string::npos);
  const Tensors x = inputs({2}, 5, 6);
  const AttentionOptions options = {
      .attn_mask = arange(6) > 0, .dropout_p = 0.3, .is_causal = true};
  EXPECT_TRUE(all_close(with_cotangents(kOp, x, options), with_cotangents(textbook, x, options)));
}

TEST(Attention, CompilesForAnyLengthWithTheSameDropout) {
  const AttentionOptions options = {.dropout_p = 0.2, .is_causal = true};
  const auto fast =
      compile(gradients(kOp, options), {.fullgraph = true, .dynamic = Dynamic::kAlways});
  for (const int64_t length : {3, 131, 200}) {
    const Tensors x = inputs({2}, length, length + 7);
    manual_seed(1);
    const Tensors expected = gradients(textbook, options)(x);
    manual_seed(1);
    EXPECT_TRUE(all_close(fast(x), expected)) << length;
  }
  EXPECT_EQ(fast.stats().compilations, 1);
  EXPECT_NE(fast.explain().find("attention_pullback"), std::string::npos);
}

TEST(Attention, DrawsForEachExampleOrForAll) {
  const Tensor x = wave({2, 70, 4}, 1).expand({3, 2, 70, 4});
  for (const Randomness randomness : {Randomness::kSame, Randomness::kDifferent}) {
    const auto run = [&](Attend attend) {
      manual_seed(2);
      const auto loss = [=](X y) { return sum(sin(attend(y, y, y, {.dropout_p = 0.5}))); };
      return vmap(grad(loss), {.randomness = randomness})(x);
    };
    const Tensor y = run(tiled);
    EXPECT_TRUE(close(y, run(textbook)));
    EXPECT_EQ(close(y[0], y[1]), randomness == Randomness::kSame);
  }
}

TEST(Attention, WorksUnderEagerAutogradToSecondOrder) {
  const auto twice = [](Attend attend) {
    const Tensor x = wave({70, 4}, 1).requires_grad_();
    const Tensor first = autograd::grad(sum(sin(attend(x, cos(x), x, {.is_causal = true}))), x,
                                        {.create_graph = true});
    return Tensors{first.detach(), autograd::grad(sum(square(first)), x)};
  };
  EXPECT_TRUE(all_close(twice(tiled), twice(textbook)));
}

TEST(Attention, SharesHeadsAndComputes16BitsInFloat32) {
  const Attend repeated = [](X query, X key, X value, const AttentionOptions& options) {
    const auto wide = [](X x) { return repeat_interleave(x.to(DType::kFloat64), 2, 0); };
    return textbook(query, wide(key), wide(value), options);
  };
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat64}) {
    Tensors x = inputs({2}, 170, 200, 8, 5, dtype);
    x[0] = wave({4, 170, 8}, 1, dtype);
    const AttentionOptions options = {.attn_mask = wave({200}, 4, dtype), .enable_gqa = true};
    EXPECT_TRUE(all_close(with_cotangents(kOp, x, options), with_cotangents(repeated, x, options)));
  }
}

TEST(Attention, IsCausalInAModuleWithOrWithoutItsWeights) {
  const Tensor x = wave({200, 2, 8}, 1, DType::kFloat32);
  for (const bool extra : {false, true}) {
    const nn::MultiheadAttention layer(8, 2, {.add_zero_attn = extra});
    EXPECT_TRUE(close(std::get<0>(layer(x, x, x, {.need_weights = false, .is_causal = true})),
                      std::get<0>(layer(x, x, x, {.is_causal = true}))));
  }
}

TEST(Attention, SavesInAGraph) {
  const AttentionOptions options = {
      .attn_mask = arange(80) > 2, .dropout_p = 0.25, .is_causal = true};
  const Tensors x = inputs({2}, 70, 80);
  const auto file = std::filesystem::path(testing::TempDir()) / "attention.graph";
  io::save_graph(file, make_fx(gradients(tiled, options))(x));
  manual_seed(3);
  const Tensors expected = gradients(textbook, options)(x);
  manual_seed(3);
  EXPECT_TRUE(all_close(io::load_graph(file)(x), expected));
}

TEST(Attention, Exports) {
  for (const int64_t length : {70, 9}) {
    const Tensor x = wave({length, 4}, 1);
    const Tensor y = zeros_like(x);
    ASSERT_TRUE(
        exported::attention_gradient(x.data_ptr<double>(), length, 4, y.data_ptr<double>()));
    EXPECT_TRUE(close(y, attention_gradient(x)));
  }
}

TEST(Attention, GivesTheSparsityOfItsParts) {
  const Tensor x = wave({2, 64, 1}, 1);
  const Tensor sees = abs(arange(64).unsqueeze(1) - arange(64)) < 2;
  const auto expect_dense = [&](const Eigen::MatrixXd& matrix, const Tensor& expected) {
    const Tensor actual =
        tensor(std::vector(matrix.data(), matrix.data() + matrix.size()), x.dtype());
    EXPECT_TRUE(close(actual.view({128, 128}).t(), expected.reshape({128, 128})));
  };
  const auto of = [&](Attend attend) {
    return [=](X y) {
      return attend(y, y, ones_like(y) * arange(64).view({64, 1}), {.attn_mask = sees});
    };
  };
  const Eigen::SparseMatrix<double> first = sparse_jacobian(of(tiled))(x);
  expect_dense(first, jacfwd(of(textbook))(x));
  EXPECT_EQ(first.nonZeros(), 2 * (3 * 64 - 2));
  const auto loss = [&](Attend attend) { return [=](X y) { return sum(sin(of(attend)(y))); }; };
  const Eigen::SparseMatrix<double> second = sparse_hessian(loss(tiled))(x);
  expect_dense(second, hessian(loss(textbook))(x));
  EXPECT_EQ(second.nonZeros(), sparse_hessian(loss(textbook))(x).nonZeros());
}

TEST(Attention, RefusesOperandsThatDoNotFitThePrimitive) {
  const Tensor x = ones({2, 3, 4});
  const auto refuses = [](std::initializer_list<Operand> operands,
                          const internal::AttentionAttributes& attributes, std::string_view why) {
    return throws([&] { internal::dispatch_all(internal::kAttention, operands, attributes); }, why);
  };
  EXPECT_TRUE(refuses({x, x, x}, {.masked = true}, "needs 4 operands, and got 3"));
  EXPECT_TRUE(refuses({x, x, ones({2, 5, 4})}, {}, "float32[2, 5, 4] does not fit the query"));
  EXPECT_TRUE(refuses({x, x, x, x}, {.masked = true}, "does not fit the query"));
  EXPECT_TRUE(refuses({x, x, x, tensor({1, 2, 3})}, {.dropout = 0.5}, "int64[3] does not fit"));
  EXPECT_TRUE(refuses({x, x, x, tensor({1, 2})}, {.dropout = 1.5}, "probability of dropout"));
}

}  // namespace
}  // namespace lamina::test
