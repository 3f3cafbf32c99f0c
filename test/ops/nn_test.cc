#include <cmath>
#include <limits>
#include <numbers>

#include "test/support/support.h"

namespace lamina::test {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The same convolution from padding, windows and a sum.
Tensor conv_by_windows(const Tensor& x, const Tensor& w, const ConvOptions& options) {
  const Dims& padding = options.padding.amounts();
  Tensor windows = pad(x, {padding.back(), padding.back(), padding.front(), padding.front()});
  for (const int d : {0, 1}) {
    const int64_t dilation = d == 0 ? options.dilation.front() : options.dilation.back();
    const int64_t stride = d == 0 ? options.stride.front() : options.stride.back();
    windows = windows.unfold(2 + d, (w.size(2 + d) - 1) * dilation + 1, stride)
                  .slice(-1, {}, {}, dilation);
  }
  const Tensor inputs = windows.unflatten(1, {options.groups, 1, w.size(1)});
  const Tensor filters = w.unflatten(0, {options.groups, -1}).unsqueeze(3).unsqueeze(3);
  return sum(inputs * filters, {3, 6, 7}).flatten(1, 2);
}

TEST(Conv2d, AgreesWithASumOverWindowsAndSoDoesItsGradient) {
  const struct {
    Shape x;
    Shape w;
    ConvOptions options;
  } cases[] = {
      {{2, 3, 5, 6}, {4, 3, 3, 3}, {.padding = 1}},
      {{2, 4, 7, 6},
       {6, 2, 2, 3},
       {.stride = {2, 1}, .padding = {0, 3}, .dilation = {3, 2}, .groups = 2}},
      {{1, 2, 4, 9}, {2, 1, 3, 2}, {.stride = 3, .padding = 4, .groups = 2}},
      {{2, 3, 4, 5}, {2, 3, 1, 1}, {}},
      {{1, 1, 1, 2}, {9, 1, 5, 5}, {.padding = 2}},
      {{1, 2, 3, 3}, {2, 2, 2, 2}, {.padding = 3}},
      {{1, 16, 21, 19}, {3, 16, 3, 3}, {.padding = 1}},  // Several bands.
      {{1, 16, 31, 29}, {3, 16, 3, 3}, {.stride = 2}},
  };
  for (const auto& c : cases) {
    SCOPED_TRACE(::testing::Message() << c.x << " by " << c.w);
    const auto with_gradients = [&](auto conv) {
      const auto [y, pullback] = vjp(conv, std::tuple(wave(c.x, 1), wave(c.w, 2)));
      const auto [dx, dw] = pullback(wave(y.shape(), 3));
      return Tensors{y, dx, dw};
    };
    const Tensors actual = with_gradients(
        [&](const Tensor& x, const Tensor& w) { return conv2d(x, w, {}, c.options); });
    const Tensors expected = with_gradients(
        [&](const Tensor& x, const Tensor& w) { return conv_by_windows(x, w, c.options); });
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i])) << i;
  }
}

TEST(Conv1d, PutsAnOddSamePaddingAtTheEnd) {
  EXPECT_TRUE(
      close(conv1d(tensor({{1, 2, 3}}), tensor({{{10, 1}}}), tensor({100}), {.padding = "same"}),
            tensor({{112, 123, 130}})));
}

TEST(ConvTranspose, SpreadsEachElementOverAKernel) {
  EXPECT_TRUE(close(conv_transpose1d(f64({{1, 10}}), f64({{{1, 2, 3}}}), f64({0.5}),
                                     {.stride = 2, .padding = 1, .output_padding = 1}),
                    f64({{2.5, 13.5, 20.5, 30.5}})));
  const Tensor x = wave({2, 4, 6, 7}, 1);
  const Tensor w = wave({6, 2, 2, 3}, 2);
  const Tensor y =
      conv_by_windows(x, w, {.stride = 2, .padding = 1, .dilation = {2, 1}, .groups = 2});
  const Tensor back = conv_transpose2d(
      y, w, {},
      {.stride = 2, .padding = 1, .output_padding = {1, 0}, .groups = 2, .dilation = {2, 1}});
  EXPECT_TRUE(close(sum(back * x), sum(y * y)));
}

TEST(Convolution, HasDerivativesToSecondOrder) {
  const auto f = [](const Tensors& in) -> Tensors {
    const Tensor y = conv2d(in[0], in[1], in[2], {.stride = {2, 1}, .padding = 1, .groups = 2});
    return {sin(y), sin(conv_transpose2d(y, in[1], {}, {.stride = {1, 2}, .groups = 2}))};
  };
  EXPECT_TRUE(derivatives_agree(f, {wave({1, 2, 3, 1}, 1), wave({2, 1, 2, 2}, 2), wave({2}, 3)}));
}

TEST(Convolution, MapsOverEitherOperandOfEachPrimitive) {
  const auto f = [](const Tensor& x, const Tensor& w, const Tensor& cotangent) {
    const auto conv = [](const Tensor& a, const Tensor& b) {
      return conv2d(a, b, {}, {.groups = 2});
    };
    const auto [y, pullback] = vjp(conv, std::tuple(x, w));
    const auto [dx, dw] = pullback(cotangent);
    return cat({y.flatten(), dx.flatten(), dw.flatten()});
  };
  const Tensors all = {wave({3, 2, 4, 3, 3}, 1), wave({3, 6, 2, 2, 2}, 2),
                       wave({3, 2, 6, 2, 2}, 3)};
  for (int mapped = 1; mapped < 8; ++mapped) {
    const auto is_mapped = [&](int i) { return (mapped >> i & 1) != 0; };
    const auto dim = [&](int i) { return is_mapped(i) ? std::optional<int64_t>(0) : std::nullopt; };
    const auto whole = [&](int i) { return is_mapped(i) ? all[i] : all[i][0]; };
    const Tensor actual =
        vmap(f, {.in_dims = {dim(0), dim(1), dim(2)}})(whole(0), whole(1), whole(2));
    for (int b = 0; b < 3; ++b) {
      const auto one = [&](int i) { return all[i][is_mapped(i) ? b : 0]; };
      EXPECT_TRUE(close(actual[b], f(one(0), one(1), one(2)))) << mapped;
    }
  }
  const auto none = [&](int i) { return all[i].slice(0, 0, 0); };
  EXPECT_EQ(vmap(f)(none(0), none(1), none(2)).size(0), 0);
}

TEST(AvgPool, CountsThePaddingOnlyIfAskedAndNeverTheOverhang) {
  const Tensor x = f64({{{2, 4, 6, 8}}});
  AvgPoolOptions options = {.stride = {1, 2}, .padding = {0, 1}, .ceil_mode = true};
  EXPECT_TRUE(close(avg_pool2d(x, {1, 3}, options), f64({{{2, 6, 4}}})));
  options.count_include_pad = false;
  EXPECT_TRUE(close(avg_pool2d(x, {1, 3}, options), f64({{{3, 6, 8}}})));
  EXPECT_TRUE(close(avg_pool2d(x, {1, 4}), f64({{{5}}})));
}

TEST(MaxPool, NeverPicksThePadding) {
  const Tensor x = f64({{{-kInfinity, -kInfinity, -3}, {-kInfinity, -2, -2}}});
  const auto [values, positions] = max_pool2d_with_indices(x, 2, {.padding = 1});
  EXPECT_TRUE(close(values, f64({{{-kInfinity, -3}, {-kInfinity, -2}}})));
  EXPECT_TRUE(close(positions, tensor({{{0, 2}, {3, 4}}})));
  const Tensor row = tensor({{{1, 9, 2, 8, 3, 7}}});
  EXPECT_TRUE(close(max_pool2d(row, {1, 2}, {.stride = 2, .dilation = 2, .ceil_mode = true}),
                    tensor({{{2, 3, 3}}})));
}

TEST(MaxPool, GivesTheSameValuesWithAndWithoutTheirPositions) {
  const Tensor x = wave({2, 3, 11, 14}, 1);
  x[1][2][4][4] = std::nan("");
  for (const MaxPoolOptions& options :
       {MaxPoolOptions{}, {.stride = {2, 1}, .padding = 1, .dilation = 2, .ceil_mode = true}}) {
    for (const Tensor& input : {x, x[1].mT(), x.slice(0, 0, 0), (x[0] * 9).to(DType::kInt8)}) {
      EXPECT_TRUE(close(max_pool2d(input, {3, 2}, options),
                        std::get<0>(max_pool2d_with_indices(input, {3, 2}, options)), 0));
    }
  }
}

TEST(MaxPool, GivesTheWholeDerivativeToTheFirstMaximumOrNan) {
  Tensor x = round(wave({2, 5, 6, 40}, 1) * 1.5);  // Most windows have ties.
  x[0][1].fill_(-kInfinity);
  x[1][2][3].slice(0, 4, 7).fill_(std::nan(""));
  x[1][2][4][3] = std::nan("");
  for (const Dims& kernel : {Dims{2, 3, 3}, Dims{2, 2, 33}}) {
    const MaxPoolOptions options = {.stride = {1, 2, 2}, .padding = 1, .ceil_mode = true};
    const auto [values, positions] = max_pool3d_with_indices(x, kernel, options);
    const auto pool = [&](const Tensor& x) { return max_pool3d(x, kernel, options); };
    const Tensor places = arange(5 * 6 * 40).to(x.dtype()).reshape({5, 6, 40}).expand_as(x);
    const auto slopes = [&](const Tensor& x) { return std::get<1>(jvp(pool, x, places)); };
    EXPECT_TRUE(close(slopes(x), positions.to(x.dtype()), 0));
    EXPECT_TRUE(close(compile(slopes)(x), positions.to(x.dtype()), 0));
    EXPECT_TRUE(close(compile(pool)(x), values, 0));
  }
  const Tensor flags = x > 0;
  const auto any = [](const Tensor& x) { return max_pool2d(x, 2); };
  EXPECT_TRUE(close(vmap(any)(flags), any(flags)));
}

TEST(Activations, FollowTheirFormulasAndCanWriteInPlace) {
  const Tensor x = wave({7}, 1) * 3;
  const double slope = std::sqrt(2 / std::numbers::pi);
  EXPECT_TRUE(close(gelu(x, "tanh"), x / 2 * (1 + tanh(slope * (x + 0.044715 * pow(x, 3))))));
  const Tensor y = f64({-2, 3});
  leaky_relu(y, 0.25, /*inplace=*/true);
  EXPECT_TRUE(close(y, f64({-0.5, 3})));
}

TEST(Activations, HaveFiniteDerivativesFarFromZero) {
  const auto f = [](const Tensor& x) { return sum(softplus(x) + elu(x) + silu(x) + gelu(x)); };
  EXPECT_TRUE(close(grad(f)(f64({-1000, 1000})), f64({0, 4})));
  EXPECT_TRUE(close(hessian(f)(f64({-1000, 1000})), zeros({2, 2}, DType::kFloat64)));
}

TEST(BatchNorm, MovesItsRunningStatisticsOnceUnderEachTransform) {
  const Tensor x = f64({{1, 10}, {3, 30}});
  Tensor running_mean;
  Tensor running_var;
  const auto f = [&](const Tensor& v) {
    return sum(
        sin(batch_norm(v, running_mean, running_var, {}, {}, {.training = true, .momentum = 0.5})));
  };
  const auto check = [&](const auto& run) {
    running_mean = zeros({2}, x.options());
    running_var = ones({2}, x.options());
    run(x);
    EXPECT_TRUE(close(running_mean, f64({1, 10})));
    EXPECT_TRUE(close(running_var, f64({1.5, 100.5})));
  };
  check(f);
  check(grad(f));
  check(hessian(f));
  check(compile(grad(f)));
  EXPECT_TRUE(
      close(batch_norm(x, running_mean, running_var, f64({2, 2}), f64({1, 1}), {.eps = 2.5}),
            f64({{1, 1}, {3, 1 + 40 / std::sqrt(103.0)}})));
}

TEST(BatchNorm, NeedsStatisticsForEachExampleUnderVmap) {
  const auto f = [](const Tensor& x, const Tensor& running_mean, const Tensor& running_var) {
    return batch_norm(x, running_mean, running_var, {}, {}, {.training = true, .momentum = 1});
  };
  const Tensor xs = wave({3, 4, 2}, 1);
  const Tensor means = zeros({3, 2}, xs.options());
  const Tensor variances = ones({3, 2}, xs.options());
  EXPECT_TRUE(throws(
      [&] {
        vmap(f, {.in_dims = {0, 0, std::nullopt}})(xs, means, variances[0]);
      },
      "batch_norm: cannot write"));
  EXPECT_TRUE(close(means, zeros_like(means)));
  vmap(f)(xs, means, variances);
  EXPECT_TRUE(close(means, mean(xs, 1)));
  EXPECT_TRUE(close(variances, var(xs, 1)));
}

TEST(CrossEntropy, SmoothsLabelsAsIfTheyWereProbabilities) {
  const Tensor logits = wave({3, 4}, 1);
  const Tensor classes = tensor({2, 0, 3});
  const Tensor weight = f64({1, 2, 3, 4});
  const Tensor shares = one_hot(classes, 4).to(DType::kFloat64) * 0.8 + 0.05;
  const Tensor losses = -sum(log_softmax(logits, 1) * shares * weight, 1);
  CrossEntropyOptions options = {.weight = weight, .label_smoothing = 0.2};
  EXPECT_TRUE(
      close(cross_entropy(logits, one_hot(classes).to(DType::kFloat64), options), mean(losses)));
  options.ignore_index = 0;
  EXPECT_TRUE(close(cross_entropy(logits, classes, options), (losses[0] + losses[2]) / 7));
}

TEST(CrossEntropy, IsUnharmedByImpossibleClasses) {
  const auto f = [](const Tensor& logits) { return cross_entropy(logits, tensor({1, -100})); };
  const Tensor logits = f64({{-kInfinity, 0, 0}, {-kInfinity, 1, 2}});
  EXPECT_TRUE(close(f(logits), f64(std::log(2.0))));
  EXPECT_TRUE(close(grad(f)(logits), f64({{0, -0.5, 0.5}, {0, 0, 0}})));
}

TEST(Losses, DivideAWeightedMeanAsPyTorchDoes) {
  const Tensor x = f64({1, -3});
  const Tensor target = zeros_like(x);
  const Tensor weight = f64({3, 1});
  EXPECT_TRUE(close(mse_loss(x, target, "mean", weight), f64(3)));
  EXPECT_TRUE(close(l1_loss(x, target, "mean", weight), f64(1.5)));
  EXPECT_TRUE(close(huber_loss(x, target, "mean", 2, weight), f64(2.75)));
  EXPECT_TRUE(close(nll_loss(x, tensor(1), {.weight = weight}), f64(3)));
}

TEST(Embedding, ShapesItsDerivativeAsAsked) {
  const auto f = [](const Tensor& weight) {
    return sum(
        embedding(tensor({0, 0, 1, 2}), weight, {.padding_idx = -1, .scale_grad_by_freq = true}));
  };
  const Tensor weight = f64({{1}, {2}, {4}});
  EXPECT_TRUE(close(f(weight), f64(8)));
  EXPECT_TRUE(close(grad(f)(weight), f64({{1}, {1}, {0}})));
  EXPECT_TRUE(close(jacfwd(f)(weight), f64({{1}, {1}, {0}})));
}

TEST(Embedding, ShortensOnlyTheLongRowsThatItLooksUp) {
  const Tensor weight = f64({{3, 4}, {0.3, 0.4}, {6, 8}});
  const auto f = [](const Tensor& w) {
    return sum(embedding(tensor({0, 0, 1}), w, {.max_norm = 1}));
  };
  EXPECT_TRUE(close(grad(f)(weight), f64({{2, 2}, {1, 1}, {0, 0}})));
  const double factor = 1 / (5 + 1e-7);
  EXPECT_TRUE(close(weight, f64({{3 * factor, 4 * factor}, {0.3, 0.4}, {6, 8}})));
}

TEST(Attention, GivesZerosToAQueryThatSeesNoKey) {
  const Tensor key = zeros({3, 1}, DType::kFloat64);
  const Tensor value = f64({{1}, {2}, {6}});
  const Tensor sees = tensor({{false, true, true}, {true, true, true}, {true, false, true}});
  for (const Tensor& mask : {sees, log(sees.to(DType::kFloat64))}) {
    const auto f = [&](const Tensor& query) {
      return scaled_dot_product_attention(query, key, value,
                                          {.attn_mask = mask, .is_causal = true});
    };
    EXPECT_TRUE(close(f(value), f64({{0}, {1.5}, {3.5}})));
    EXPECT_TRUE(all(jacrev(f)(value) == 0).item<bool>());
  }
}

TEST(Attention, SharesEachKeyHeadAmongARunOfQueryHeads) {
  const Tensor query = wave({4, 2, 3}, 1);
  const Tensor key = wave({2, 5, 3}, 2);
  const Tensor value = wave({2, 5, 2}, 3);
  const Tensor y =
      scaled_dot_product_attention(query, key, value, {.scale = 2, .enable_gqa = true});
  for (int h = 0; h < 4; ++h) {
    EXPECT_TRUE(
        close(y[h], matmul(softmax(2 * matmul(query[h], key[h / 2].t()), 1), value[h / 2])));
  }
}

TEST(Layers, HaveDerivativesToSecondOrder) {
  const auto f = [](const Tensors& in) -> Tensors {
    const Tensor& x = in[0];
    return {square(max_pool2d(x, 2, {.stride = 1, .padding = 1})),
            square(avg_pool2d(x, 2, {.ceil_mode = true})),
            batch_norm(x, {}, {}, in[1], in[1], {.training = true}),
            group_norm(x, 1, in[1]),
            cross_entropy(x, tensor({{0, 1, 1}, {1, 0, -100}}), {.label_smoothing = 0.1}),
            binary_cross_entropy_with_logits(x, sigmoid(x), {.pos_weight = in[1][0]}),
            scaled_dot_product_attention(x, x, x, {.attn_mask = in[1]})};
  };
  EXPECT_TRUE(derivatives_agree(f, {wave({2, 2, 3}, 1) * 2, wave({2}, 2)}));
}

TEST(Layers, ReportBadArgumentsInTheShapesThatTheUserSees) {
  const std::pair<Function, const char*> cases[] = {
      {[](const Tensor& x) {
         return conv2d(x, ones({1, 3, 1, 1}));
       },
       "conv2d: cannot apply the weight float32[1, 3, 1, 1] to float32[2, 3, 4]: the input must "
       "have 3 channels"},
      {[](const Tensor& x) {
         return conv1d(x, ones({1, 3, 3}), {}, {.dilation = 2});
       },
       "the kernel spans 5 elements, and the padded input only 4"},
      {[](const Tensor& x) {
         return conv1d(x, ones({1, 3, 1}), {}, {.stride = 0});
       },
       "conv1d: stride must be at least 1"},
      {[](const Tensor& x) {
         return conv_transpose2d(x, ones({2, 1, 1, 1}), {}, {.output_padding = 1});
       },
       "output_padding must be less than"},
      {[](const Tensor& x) { return max_pool2d(x, 4); },
       "max_pool2d: no window of the size [4] fits in float32[2, 3, 4]"},
      {[](const Tensor& x) {
         return linear(x, ones({4, 3}));
       },
       "linear: cannot apply the weight float32[4, 3] to float32[2, 3, 4]"},
      {[](const Tensor& x) { return layer_norm(x, {4}, ones({3})); },
       "for the input float32[2, 3, 4], weight must have the shape [4]"},
      {[](const Tensor& x) { return batch_norm(x, {}, {}); }, "needs running_mean"},
      {[](const Tensor& x) {
         return cross_entropy(x, tensor({0, 1}));
       },
       "class indices must have the shape [2, 4]"},
      {[](const Tensor& x) { return scaled_dot_product_attention(x, x, x.mT()); },
       "there must be one value per key"},
      {[](const Tensor& x) { return gelu(x.to(DType::kInt64)); }, "int64[2, 3, 4]"},
  };
  for (const auto& [op, message] : cases) EXPECT_TRUE(refuses_everywhere(op, {2, 3, 4}, message));
  EXPECT_TRUE(throws(
      [] {
        cross_entropy(ones({1, 3}), tensor({3}));
      },
      "cross_entropy: index 3 is out of range for dim 1 of size 3"));
}

TEST(Im2col, TurnsAConvolutionIntoAProductAndFoldIsItsTranspose) {
  const Tensor x = wave({2, 3, 6, 7}, 1);
  const Tensor w = wave({4, 3, 2, 3}, 2);
  const FoldOptions at = {.dilation = {2, 1}, .padding = {1, 2}, .stride = {1, 3}};
  const Tensor y = conv2d(x, w, {}, {at.stride, at.padding, at.dilation});
  const Tensor columns = im2col(x, {2, 3}, at);
  EXPECT_TRUE(close(matmul(w.flatten(1), columns), y.flatten(2)));
  EXPECT_TRUE(close(im2col(x[1], {2, 3}, at), columns[1]));

  const Tensor parts = matmul(w.flatten(1).t(), y.flatten(2));
  const Tensor spread = conv_transpose2d(y, w, {},
                                         {.stride = at.stride,
                                          .padding = at.padding,
                                          .output_padding = {0, 2},
                                          .dilation = at.dilation});
  const auto folded = [&](const Tensor& c) { return fold(c, {6, 7}, {2, 3}, at); };
  EXPECT_TRUE(close(folded(parts), spread));
  EXPECT_TRUE(close(compile(vmap(folded))(parts), spread));
  const auto both = [](const Tensors& v) { return Tensors{fold(square(im2col(v[0], 2)), {3}, 2)}; };
  EXPECT_TRUE(derivatives_agree(both, {wave({1, 3, 3}, 1)}));
}

TEST(Fold, RefusesColumnsThatDoNotFitTheWindows) {
  const Function f = [](const Tensor& x) { return fold(x, {3, 3}, 2); };
  EXPECT_TRUE(refuses_everywhere(f, {4, 5}, "each of the 4 windows"));
  EXPECT_TRUE(refuses_everywhere(f, {6, 4}, "a multiple of 4 rows"));
  EXPECT_TRUE(
      refuses_everywhere([](const Tensor& x) { return im2col(x, 4); }, {1, 3, 3}, "spans 4"));
}

TEST(EmbeddingBag, PoolsEachBagAndGivesZerosForAnEmptyOne) {
  const Tensor weight = f64({{1, -2}, {3, -4}, {-5, -6}});
  const Tensor indices = tensor({0, 2, 1, 1, 2});
  const Tensor offsets = tensor({0, 2, 2, 4});
  const auto bags = [&](const EmbeddingBagOptions& options) {
    return embedding_bag(indices, weight, offsets, options);
  };
  EXPECT_TRUE(close(bags({}), f64({{-2, -4}, {0, 0}, {3, -4}, {-5, -6}})));
  EXPECT_TRUE(close(bags({.mode = "max"}), f64({{1, -2}, {0, 0}, {3, -4}, {-5, -6}})));
  EXPECT_TRUE(close(bags({.padding_idx = -1}), f64({{1, -2}, {0, 0}, {3, -4}, {0, 0}})));
  EXPECT_TRUE(close(
      bags(
          {.mode = "sum", .per_sample_weights = f64({2, 1, 1, 3, 9}), .include_last_offset = true}),
      f64({{-3, -10}, {0, 0}, {12, -16}})));
  const Tensor matrix = tensor({{0, 1}, {2, 2}});
  EXPECT_TRUE(close(embedding_bag(matrix, weight), mean(embedding(matrix, weight), 1)));
  const auto fast = compile(
      [](const Tensor& i, const Tensor& w, const Tensor& o) { return embedding_bag(i, w, o); },
      {.fullgraph = true});
  EXPECT_TRUE(close(fast(indices, weight, offsets), bags({})));
  EXPECT_TRUE(throws([&] { fast(indices, weight, tensor({0, 3, 2, 4})); }, "never fall"));

  const auto all_modes = [&](const Tensors& x) {
    return Tensors{embedding_bag(indices, x[0], offsets),
                   embedding_bag(indices, x[0], offsets, {.mode = "max"}),
                   embedding_bag(indices, x[0], offsets, {"sum", x[1]})};
  };
  EXPECT_TRUE(derivatives_agree(all_modes, {weight, wave({5}, 1)}));
}

TEST(EmbeddingBag, RefusesBadOffsetsIndicesAndModes) {
  const Tensor weight = ones({3, 2});
  const Tensor indices = tensor({0, 1, 2});
  for (const Tensor& offsets : {tensor({1, 2}), tensor({0, 4})})
    EXPECT_TRUE(throws([&] { embedding_bag(indices, weight, offsets); }, "must start at 0"));
  EXPECT_TRUE(throws([&] { embedding_bag(indices, weight); }, "a vector of each"));
  EXPECT_TRUE(throws([&] { embedding_bag(indices + 1, weight, tensor({0})); }, "bag: index 3"));
  EXPECT_TRUE(throws([&] { embedding_bag(indices, weight, tensor({0}), {"min"}); }, "mode must"));
  EXPECT_TRUE(throws(
      [&] {
        embedding_bag(indices, weight, tensor({0}), {"max", ones({3})});
      },
      "needs the mode"));
}

}  // namespace
}  // namespace lamina::test
