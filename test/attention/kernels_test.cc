// The tiled kernels of attention and its pullback, with each instruction set.
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "test/attention/reference.h"

namespace lamina::test {
namespace {

using internal::cpu::InstructionSet;
constexpr DType kFloat = DType::kFloat32;

class Tiles : public testing::TestWithParam<InstructionSet> {
 protected:
  Tiles() { internal::cpu::use_instruction_set(GetParam()); }
  ~Tiles() override { internal::cpu::use_instruction_set(before_); }

  const InstructionSet before_ = internal::cpu::instruction_set();
};
INSTANTIATE_TEST_SUITE_P(EachSet, Tiles,
                         testing::Values(InstructionSet::kBaseline, InstructionSet::kAvx2,
                                         InstructionSet::kAvx512));

testing::AssertionResult is_textbook(const Tensors& x, const AttentionOptions& options = {}) {
  return all_close(with_cotangents(tiled, x, options), with_cotangents(textbook, x, options));
}

TEST_P(Tiles, CoverAnySizes) {
  const std::array<int64_t, 4> sizes[] = {{64, 64, 64, 64}, {65, 129, 1, 3},   {131, 67, 17, 70},
                                          {80, 200, 33, 1}, {130, 1100, 8, 8}, {64, 70, 3, 0},
                                          {1, 300, 9, 4},   {2, 5, 3, 3},      {5, 1, 2, 2},
                                          {0, 4, 2, 2},     {4, 0, 2, 2},      {1, 0, 2, 2}};
  for (const auto [queries, keys, width, value_width] : sizes) {
    for (const DType dtype : {kFloat, DType::kFloat64}) {
      const Tensors x = inputs({2}, queries, keys, width, value_width, dtype);
      EXPECT_TRUE(is_textbook(x)) << queries << " " << keys;
      EXPECT_TRUE(is_textbook(x, {.is_causal = true, .scale = 0.3})) << queries << " " << keys;
    }
  }
  EXPECT_TRUE(is_textbook(inputs({0}, 70, 70)));
  EXPECT_TRUE(is_textbook(inputs({}, 70, 70, 0), {.scale = 1}));
}

TEST_P(Tiles, ApplyMasksThatBroadcast) {
  const Tensor rows = arange(75).unsqueeze(1);
  const Tensor columns = arange(140);
  const Tensor masks[] = {wave({75, 140}, 4) > 0,
                          wave({2, 1, 140, 75}, 4).mT() > 0.8,
                          columns < tensor({100, 3, 0}).view({3, 1, 1}),
                          rows % 3 != 0,
                          abs(rows - columns + 20) < 6,
                          tensor(true)};
  for (const DType dtype : {kFloat, DType::kFloat64}) {
    const Tensors x = inputs({2, 3}, 75, 140, 8, 5, dtype);
    for (const Tensor& sees : masks) {
      for (const bool causal : {false, true}) {
        const Tensor bias = where(sees, 3 * wave(sees.shape(), 5, kFloat), -HUGE_VAL);
        EXPECT_TRUE(is_textbook(x, {.attn_mask = sees, .is_causal = causal})) << sees.type();
        EXPECT_TRUE(is_textbook(x, {.attn_mask = bias, .is_causal = causal})) << sees.type();
      }
    }
  }
}

TEST_P(Tiles, DropTheWeightsThatDropoutDoes) {
  for (const DType dtype : {kFloat, DType::kFloat64}) {
    const Tensors x = inputs({3}, 67, 131, 8, 5, dtype);
    EXPECT_TRUE(is_textbook(x, {.dropout_p = 0.3}));
    EXPECT_TRUE(is_textbook(x, {.dropout_p = 1}));
    EXPECT_TRUE(is_textbook(inputs({3}, 2, 131, 8, 5, dtype),
                            {.attn_mask = wave({131}, 1, dtype), .dropout_p = 0.3}));
    EXPECT_TRUE(
        is_textbook(x, {.attn_mask = wave({131}, 1) > 0, .dropout_p = 0.5, .is_causal = true}));
  }
}

TEST_P(Tiles, ReadAnyStridesAndBroadcastTheBatch) {
  EXPECT_TRUE(
      is_textbook({wave({9, 70, 2, 1}, 1).permute({2, 3, 1, 0}),
                   wave({90, 3, 18}, 2).slice(2, 0, 18, 2).transpose(0, 1), wave({4, 90}, 3).t()}));
  const Tensors x = inputs({}, 70, 90);
  const Tensor same = ones({}, DType::kFloat64).expand({70, 5});
  EXPECT_TRUE(
      all_close(with_cotangents(tiled, x, {}, same), with_cotangents(textbook, x, {}, same)));
}

TEST_P(Tiles, GiveEachCotangentAlone) {
  const Tensors x = inputs({2}, 70, 90);
  const AttentionOptions options = {.dropout_p = 0.2, .is_causal = true};
  const Tensors expected = with_cotangents(textbook, x, options);
  for (size_t i = 0; i < 3; ++i) {
    const auto loss = [&](const Tensor& one) {
      Tensors in = x;
      in[i] = one;
      return sum(tiled(in[0], in[1], in[2], options) * wave({2, 70, 5}, 9));
    };
    manual_seed(11);
    EXPECT_TRUE(close(grad(loss)(x[i]), expected[i])) << i;
  }
}

TEST_P(Tiles, GiveTheCotangentOfAMask) {
  const Tensors clean = inputs({2}, 70, 530);
  const Tensor sees = arange(530) != 3;
  const Tensors dirty = {clean[0], where(sees.unsqueeze(1), clean[1], NAN), clean[2]};
  for (const Shape& shape : {Shape{2, 70, 530}, {70, 530}, {2, 1, 530}, {530}}) {
    const auto slope = [&](Attend attend, const Tensors& x, bool causal) {
      manual_seed(1);
      return grad([&](const Tensor& bias) {
        return sum(sin(attend(x[0], x[1], x[2], {where(sees, bias, -HUGE_VAL), 0.2, causal})));
      })(wave(shape, 4));
    };
    EXPECT_TRUE(close(slope(tiled, clean, false), slope(textbook, clean, false))) << shape;
    EXPECT_TRUE(close(slope(tiled, clean, true), slope(textbook, clean, true))) << shape;
    EXPECT_TRUE(close(slope(tiled, dirty, true), slope(textbook, clean, true))) << shape;
  }
}

TEST_P(Tiles, WeighScoresOfAnySizeToTheLastDigits) {
  // With these values, the output is the weights.
  for (const DType dtype : {kFloat, DType::kFloat64}) {
    const Tensor scores = (wave({64, 64}, 1) * 8).to(dtype);
    const Tensor one = eye(64, dtype);
    const Tensor ratio =
        tiled(scores, one, one, {.scale = 1}) / softmax(scores.to(DType::kFloat64), -1);
    EXPECT_TRUE(close(ratio, ones_like(ratio), dtype == kFloat ? 1e-6 : 2e-15));
  }
  EXPECT_TRUE(is_textbook(inputs({}, 70, 200), {.scale = 300}));
}

TEST_P(Tiles, ShareTheWeightEvenlyUnderAHugeMask) {
  const Tensors x = inputs({}, 70, 80, 8, 5, kFloat);
  const Tensor lowest = full({80}, std::numeric_limits<float>::lowest());
  const Tensors y = with_cotangents(tiled, x, {.attn_mask = lowest}, ones({70, 5}));
  EXPECT_TRUE(close(y[3], mean(x[2], 0).expand({70, 5})));
  EXPECT_TRUE(close(y[2], full({80, 5}, 70.0 / 80)));
}

TEST_P(Tiles, GiveAQueryThatSeesOneKeyNoGradientAtAll) {
  const Tensors x = inputs({}, 70, 70, 16, 40, kFloat);
  EXPECT_TRUE(close(with_cotangents(tiled, x, {.is_causal = true})[0][0], zeros({16}), 0));
}

// ---- Values that are not finite.

TEST_P(Tiles, IgnoreWhatHiddenKeysAndUnreadQueriesHold) {
  // When small, the op takes ordinary ops.
  for (const auto& [attend, n] :
       {std::pair<Attend, int64_t>(scaled_dot_product_attention, 6), {tiled, 100}}) {
    const Tensors clean = inputs({2}, n, n);
    const Tensor early = arange(n) < n - 3;
    const Tensor cotangent = where(early.unsqueeze(1), wave({2, n, 5}, 9), 0);
    for (const AttentionOptions& options : {AttentionOptions{.attn_mask = early, .dropout_p = 0.2},
                                            AttentionOptions{.attn_mask = log(early.to(kFloat))},
                                            AttentionOptions{.is_causal = true}}) {
      Tensors expected = with_cotangents(textbook, clean, options, cotangent);
      expected[3] = expected[3].slice(1, 0, n - 3);
      for (const double junk : {HUGE_VAL, double{NAN}}) {
        Tensors dirty;
        for (const Tensor& x : clean) dirty.push_back(where(early.unsqueeze(1), x, junk));
        Tensors actual = with_cotangents(attend, dirty, options, cotangent);
        actual[3] = actual[3].slice(1, 0, n - 3);
        EXPECT_TRUE(all_close(actual, expected)) << n << " " << junk;
      }
    }
  }
}

TEST_P(Tiles, KeepAnInfiniteCotangentFromHiddenKeys) {
  const Tensor cotangent = wave({100, 5}, 9);
  const Tensors x = inputs({}, 100, 100);
  const Tensors expected = with_cotangents(textbook, x, {.is_causal = true}, cotangent);
  cotangent[70] = HUGE_VAL;
  const Tensors actual = with_cotangents(tiled, x, {.is_causal = true}, cotangent);
  for (size_t i = 0; i < 3; ++i) {
    EXPECT_TRUE(close(actual[i].slice(0, 71), expected[i].slice(0, 71))) << i;
    EXPECT_FALSE(any(isfinite(actual[i][70])).item<bool>()) << i;
  }
}

TEST_P(Tiles, TreatInfiniteScoresAsSoftmaxDoes) {
  const Tensor query = wave({70, 1}, 1);
  query[0] = HUGE_VAL;
  query[1] = -HUGE_VAL;
  query[2] = NAN;
  const Tensor key = wave({90, 1}, 2) + 2;
  const Tensor value = wave({90, 3}, 3);
  const Tensor y = tiled(query, key, value, {});
  EXPECT_TRUE(close(y, matmul(softmax(matmul(query, key.t()), -1), value)));
  EXPECT_TRUE(close(y[0], mean(value, 0)));
  EXPECT_TRUE(all(isnan(y.slice(0, 1, 3))).item<bool>());
}

TEST_P(Tiles, AverageValuesWhoseSumOverflows) {
  const Tensor large = full({100, 2}, 1e38);
  EXPECT_TRUE(close(tiled(zeros({100, 2}), zeros({100, 2}), large, {}), large));
}

TEST_P(Tiles, GiveTheSameBitsOnAnyNumberOfThreads) {
  const int before = get_num_threads();
  const Tensors x = inputs({2}, 300, 1700, 8, 5, kFloat);
  for (const AttentionOptions& options :
       {AttentionOptions(), {.dropout_p = 0.1, .is_causal = true}}) {
    set_num_threads(1);
    const Tensors expected = with_cotangents(tiled, x, options);
    for (const int threads : {2, 3, 8}) {
      set_num_threads(threads);
      EXPECT_TRUE(all_close(with_cotangents(tiled, x, options), expected, 0)) << threads;
    }
  }
  set_num_threads(before);
}

}  // namespace
}  // namespace lamina::test
