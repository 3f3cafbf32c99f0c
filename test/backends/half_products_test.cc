// Products of float16 and bfloat16 matrices, on each instruction set.
#include <cmath>

#include "lamina/backends/cpu/loops/instruction_set.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

namespace cpu = internal::cpu;
using X = const Tensor&;

constexpr DType kHalves[] = {DType::kFloat16, DType::kBFloat16};

struct Sizes {
  int64_t m, n, k;
};

// Around the limits of each method: few vectors on either side, tiles with ragged edges, an odd
// number of terms, and several blocks of terms, of columns and of rows.
constexpr Sizes kSizes[] = {{1, 1, 9001}, {1, 77, 131},   {2, 2100, 33},  {3, 45, 4133},
                            {4, 300, 7},  {203, 1, 67},   {70, 3, 90},    {5, 5, 1200},
                            {37, 16, 64}, {13, 81, 1061}, {101, 300, 34}, {1030, 20, 9},
                            {90, 70, 1}};

class HalfProducts : public testing::TestWithParam<cpu::InstructionSet> {
 protected:
  void SetUp() override {
    if (GetParam() > cpu::best_instruction_set()) GTEST_SKIP() << "this CPU lacks the instructions";
    cpu::use_instruction_set(GetParam());
  }
  void TearDown() override {
    cpu::use_instruction_set(set_);
    set_num_threads(threads_);
  }

 private:
  const cpu::InstructionSet set_ = cpu::instruction_set();
  const int threads_ = get_num_threads();
};

INSTANTIATE_TEST_SUITE_P(On, HalfProducts,
                         testing::Values(cpu::InstructionSet::kBaseline, cpu::InstructionSet::kAvx2,
                                         cpu::InstructionSet::kAvx512),
                         [](const auto& test) { return cpu::name_of(test.param); });

// Integers from -4 to 4, whose sums of products float32 holds exactly.
Tensor integers(const Shape& shape, double seed) { return round(wave(shape, seed) * 4); }

// The matrix in each layout. What lies between and around its elements is NaN.
Tensors layouts_of(X x, DType dtype) {
  const int64_t rows = x.size(0), columns = x.size(1);
  const auto blank = [&](const Shape& shape) { return full(shape, NAN, dtype); };
  Tensors layouts = {blank({rows, columns}), blank({columns, rows}).t(),
                     blank({rows + 1, columns + 3}).narrow(0, 0, rows).narrow(1, 1, columns),
                     blank({columns + 1, rows + 2}).narrow(0, 0, columns).narrow(1, 1, rows).t(),
                     blank({rows, columns, 2}).select(2, 0)};
  for (X layout : layouts) layout.copy_(x);
  return layouts;
}

TEST_P(HalfProducts, RoundEachExactSumOnceInEveryLayout) {
  for (const auto [m, n, k] : kSizes) {
    const Tensor a = integers({m, k}, 1), b = integers({k, n}, 2);
    const Tensor exact = matmul(a.to(DType::kInt64), b.to(DType::kInt64));
    for (const DType dtype : kHalves) {
      const Tensor expected = exact.to(dtype);
      const Tensors rights = layouts_of(b, dtype);
      for (X left : layouts_of(a, dtype)) {
        for (X right : rights) {
          ASSERT_TRUE(equal(matmul(left, right), expected))
              << dtype << " " << m << " " << n << " " << k << ", with the strides "
              << left.strides() << " and " << right.strides();
        }
      }
    }
  }
}

TEST_P(HalfProducts, TakeStacksAndRepeatedElements) {
  const Tensor a = integers({3, 1, 30, 50}, 1), b = integers({2, 50, 40}, 2);
  for (const DType dtype : kHalves) {
    const Tensor x = a.to(dtype), y = b.to(dtype);
    EXPECT_TRUE(close(matmul(x, y), matmul(a, b).to(dtype), 0));
    const auto repeated = [](X left, X right) {
      return matmul(left[0][0][0].expand({30, 50}), right[0].narrow(1, 0, 1).expand({50, 40}));
    };
    EXPECT_TRUE(close(repeated(x, y), repeated(a, b).to(dtype), 0));
  }
}

TEST_P(HalfProducts, ReadEveryElementAsItIs) {
  for (const DType dtype : kHalves) {
    const Tensor all = zeros({65536, 1}, dtype);
    for (int i = 0; i < 65536; ++i) bits_in(all)[i] = i;
    for (const int64_t n : {1, 5})
      EXPECT_TRUE(close(matmul(all, ones({1, n}, dtype)), all.expand({65536, n}), 0)) << dtype;
  }
}

TEST_P(HalfProducts, KeepSubnormalFactorsProductsAndSums) {
  struct Terms {
    double a0, b0, a1, b1;
  };
  // A subnormal on either side, a subnormal product, and normal products that cancel to one.
  constexpr Terms kCases[] = {{0x1p-130, 0x1p100, 0, 0},
                              {0x1p100, 0x3p-133, 0, 0},
                              {0x1p-65, 0x1p-65, 0, 0},
                              {0x81p-64, 0x81p-63, -0x82p-64, 0x80p-63}};
  for (const auto [m, n, k] : {Sizes{1, 200, 64}, Sizes{50, 300, 64}, Sizes{20, 20, 1101}}) {
    for (const auto [a0, b0, a1, b1] : kCases) {
      const Tensor a = zeros({m, k}, DType::kFloat64), b = zeros({k, n}, DType::kFloat64);
      a[{m - 1, k - 1}] = a0, b[{k - 1, n - 1}] = b0, a[{m - 1, k - 3}] = a1,
                    b[{k - 3, n - 1}] = b1;
      const Tensors rights = layouts_of(b, DType::kBFloat16);
      for (X left : layouts_of(a, DType::kBFloat16)) {
        for (X right : rights)
          ASSERT_EQ((matmul(left, right)[{m - 1, n - 1}].item<double>()), a0 * b0 + a1 * b1) << m;
      }
    }
  }
}

TEST_P(HalfProducts, SpreadAnInfinityOnlyAlongItsRowOrColumn) {
  for (const auto [m, n, k] : {Sizes{2, 75, 67}, Sizes{29, 75, 67}}) {
    const Tensor a = integers({m, k}, 1), b = integers({k, n}, 2);
    a[{m - 1, k - 1}] = INFINITY;
    b[{k - 1, n - 1}] = -INFINITY;
    const Tensor expected = sum(a.unsqueeze(2) * b, 1);
    for (const DType dtype : kHalves) {
      for (X right : layouts_of(b, dtype))
        EXPECT_TRUE(close(matmul(a.to(dtype), right), expected.to(dtype), 0)) << dtype;
    }
  }
}

TEST_P(HalfProducts, GiveTheSameBitsOnAnyNumberOfThreads) {
  for (const auto [m, n, k] : {Sizes{1, 701, 999}, Sizes{150, 170, 1100}, Sizes{7, 500, 300}}) {
    for (const DType dtype : kHalves) {
      for (const double scale : {1.0, 0x1p-120}) {
        const Tensor a = wave({m, k}, 1, dtype), b = wave({k, n}, 2, dtype);
        b[{5, n - 1}] *= scale;
        for (X right : {b, b.t().contiguous().t()}) {
          // The bias cancels the leading digits of the float32 sums, which shows their last ones.
          set_num_threads(1);
          const Tensor bias = -matmul(a, right);
          const Tensor alone = linear(a, right.t(), bias);
          for (const int threads : {2, 3, 7}) {
            set_num_threads(threads);
            EXPECT_TRUE(equal(linear(a, right.t(), bias), alone)) << dtype << " " << m;
          }
        }
      }
    }
  }
}

TEST_P(HalfProducts, LetADerivativesZeroWinOverInfinity) {
  for (const DType dtype : kHalves) {
    const Tensor w = integers({40, 50}, 1).to(dtype);
    w[{3, 7}] = INFINITY;
    const auto first_column = [&](X x) { return sum(matmul(x, w).select(1, 0)); };
    EXPECT_TRUE(
        close(grad(first_column)(ones({30, 40}, dtype)), w.select(1, 0).expand({30, 40}), 0));
  }
}

TEST_P(HalfProducts, LinearAddsItsBiasBeforeItRounds) {
  for (const DType dtype : kHalves) {
    for (const int64_t rows : {1, 40}) {
      // Each product is 2^16 + 2, which bfloat16 would round, and float16 take for infinity.
      const Tensor x = ones({rows, 257}, dtype), w = full({30, 257}, 256, dtype);
      w.select(1, 0).fill_(2);
      EXPECT_TRUE(close(linear(x, w, full({30}, -65280, dtype)), full({rows, 30}, 258, dtype), 0));
    }
  }
}

TEST_P(HalfProducts, LinearWidensNeitherFactorUnderAnyTransform) {
  const Tensors exact = {integers({2, 20, 48}, 1), integers({2, 30, 48}, 2), integers({2, 30}, 3)};
  const Tensor weights = sign(integers({20, 30}, 4));
  const auto layer = [](const Tensors& t) { return linear(t[0], t[1], t[2]); };
  const auto loss = [&](const Tensors& t) { return sum(layer(t) * weights.to(t[0].dtype())); };
  const auto all = [&](const Tensors& t) {
    Tensors results = vmap(grad(loss))(t);
    results.push_back(vmap(layer)(t));
    const Tensors first = {t[0][0], t[1][0], t[2][0]};
    const Tensors along = {sign(t[0][1]), zeros_like(t[1][1]), t[2][1]};
    results.push_back(std::get<1>(jvp(layer, first, along)));
    return results;
  };
  const Tensors expected = all(exact);
  for (const DType dtype : kHalves) {
    const Tensors t = {exact[0].to(dtype), exact[1].to(dtype), exact[2].to(dtype)};
    for (const Tensors& actual : {all(t), compile(all)(t)}) {
      for (size_t i = 0; i < expected.size(); ++i)
        EXPECT_TRUE(close(actual[i], expected[i].to(dtype), 0)) << dtype << " " << i;
    }
    const auto traced = make_fx(all)(t);
    for (const Node& node : traced.graph().nodes()) {
      if (!node.op().ends_with("matmul")) continue;
      for (const Node::Input& input : node.inputs())
        EXPECT_EQ(traced.graph().type(std::get<Value>(input)).dtype, dtype);
    }
  }
}

}  // namespace
}  // namespace lamina::test
