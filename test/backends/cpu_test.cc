// The CPU kernels against plain loops and the C library, on each instruction set that this CPU has.
#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <numbers>
#include <string>
#include <vector>

#include "lamina/backends/cpu/loops/gemm.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/lamina.h"
#include "lamina/ops/support/rules.h"

namespace lamina::test {
namespace {

using internal::cpu::best_instruction_set;
using internal::cpu::InstructionSet;
using Values = std::vector<double>;

constexpr double kInf = std::numeric_limits<double>::infinity();
constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr DType kReals[] = {DType::kFloat32, DType::kFloat64};
constexpr DType kNumbers[] = {DType::kUInt8,    DType::kInt8,    DType::kInt16,
                              DType::kInt32,    DType::kInt64,   DType::kFloat16,
                              DType::kBFloat16, DType::kFloat32, DType::kFloat64};

Tensor make(Values values, DType dtype) {
  return from_blob(values.data(), {values.size()}).clone().to(dtype);
}

// Whole numbers from 0 to 4, so that sums and products in any order are exact.
Tensor digits(const Shape& shape, DType dtype, uint32_t seed = 1) {
  Values values(internal::product(shape));
  for (double& value : values) {
    seed = seed * 1664525 + 1013904223;
    value = (seed >> 16) % 5;
  }
  return make(values, dtype).reshape(shape);
}

// The elements in row-major order, read one by one through the strides.
Values elements(const Tensor& x) {
  const Shape strides = x.strides();
  Values values(x.numel());
  internal::visit_dtype(x.dtype(), [&]<class T>(T) {
    const T* data = x.data_ptr<const T>();
    const std::vector<int64_t> sizes(x.shape().begin(), x.shape().end());
    const std::vector<int64_t> steps(strides.begin(), strides.end());
    for (size_t i = 0; i < values.size(); ++i) {
      int64_t offset = 0;
      auto rest = static_cast<int64_t>(i);
      for (size_t dim = sizes.size(); dim-- > 0; rest /= sizes[dim]) {
        offset += rest % sizes[dim] * steps[dim];
      }
      values[i] = static_cast<double>(data[offset]);
    }
  });
  return values;
}

// Matrices of one shape: contiguous, transposed, stepped, padded, and broadcast each way.
std::vector<Tensor> layouts(int64_t rows, int64_t columns, DType dtype) {
  return {digits({rows, columns}, dtype, 1),
          digits({columns, rows}, dtype, 2).mT(),
          digits({rows, 2 * columns}, dtype, 3).slice(1, 1, {}, 2),
          digits({rows, columns + 3}, dtype, 4).slice(1, 1, columns + 1),
          digits({rows, 1}, dtype, 5).expand({rows, columns}),
          digits({1, columns}, dtype, 6).expand({rows, columns})};
}

// Within `ulps` units in the last place, with NaN, infinities and the signs of zeros exact.
template <class T>
bool is_within(double actual, long double exact, double ulps) {
  const auto rounded = static_cast<T>(exact);
  if (std::isnan(rounded)) return std::isnan(actual);
  if (std::isinf(rounded) || exact == 0) {
    return actual == rounded && std::signbit(actual) == std::signbit(rounded);
  }
  const long double unit =
      std::max<long double>(std::ldexp(1.0L, std::ilogb(exact)) * std::numeric_limits<T>::epsilon(),
                            std::numeric_limits<T>::denorm_min());
  return std::abs(actual - exact) <= ulps * unit;
}

bool is_within(DType dtype, double actual, long double exact, double ulps) {
  return dtype == DType::kFloat32 ? is_within<float>(actual, exact, ulps)
                                  : is_within<double>(actual, exact, ulps);
}

Values special_values() {
  Values values = {kNan};
  for (const double x :
       {0.0, 5e-324, 1e-310, 1e-44, 1e-39, 1e-20, 0.5,   1.0,  1.5,  2.0,   2.5,
        3.0, 88.5,   89.0,   104.0, 709.5, 710.0, 746.0, 1e10, 3e38, 1e308, kInf}) {
    values.insert(values.end(), {x, -x});
  }
  return values;
}

class Cpu : public testing::TestWithParam<InstructionSet> {
 protected:
  void SetUp() override { internal::cpu::use_instruction_set(GetParam()); }
  void TearDown() override { internal::cpu::use_instruction_set(before_); }

 private:
  InstructionSet before_ = internal::cpu::instruction_set();
};

std::vector<InstructionSet> available_sets() {
  std::vector<InstructionSet> sets = {InstructionSet::kBaseline, InstructionSet::kAvx2,
                                      InstructionSet::kAvx512};
  std::erase_if(sets, [](InstructionSet set) { return set > best_instruction_set(); });
  return sets;
}

INSTANTIATE_TEST_SUITE_P(On, Cpu, testing::ValuesIn(available_sets()),
                         [](const auto& test) { return internal::cpu::name_of(test.param); });

struct Unary {
  const char* name;
  Tensor (*op)(const Tensor&);
  long double (*exact)(long double);
  double ulps = 4;
};

const Unary kUnary[] = {
    {"exp", exp, expl},
    {"expm1", expm1, expm1l},
    {"log", log, logl},
    {"log1p", log1p, log1pl},
    {"log2", log2, log2l},
    {"log10", log10, log10l},
    {"sin", sin, sinl},
    {"cos", cos, cosl},
    {"tan", tan, tanl},
    {"asin", asin, asinl},
    {"acos", acos, acosl},
    {"atan", atan, atanl},
    {"sinh", sinh, sinhl},
    {"cosh", cosh, coshl},
    {"tanh", tanh, tanhl},
    {"asinh", asinh, asinhl},
    {"acosh", acosh, acoshl},
    {"atanh", atanh, atanhl},
    {"erf", erf, erfl},
    {"erfc", erfc, erfcl},
    {"sigmoid", sigmoid, [](long double x) { return 1 / (1 + expl(-x)); }},
    {"sqrt", sqrt, sqrtl, 0.501},
    {"floor", floor, floorl, 0},
    {"ceil", ceil, ceill, 0},
    {"round", round, rintl, 0},
    {"abs", abs, fabsl, 0},
    {"neg", neg, [](long double x) { return -x; }, 0},
};

TEST_P(Cpu, MathsFunctionsAreAccurateOverTheWholeRange) {
  Values points = special_values();
  for (int i = -700; i <= 700; ++i) {
    const double far = std::pow(1.0471, i);
    points.insert(points.end(), {i * 0.01713, far, -far, 1 + far, i * std::numbers::pi / 2});
  }
  for (const DType dtype : kReals) {
    const Tensor x = make(points, dtype);
    const Values in = elements(x);
    for (const Unary& f : kUnary) {
      const Values out = elements(f.op(x));
      for (size_t i = 0; i < in.size(); ++i) {
        if (is_within(dtype, out[i], f.exact(in[i]), f.ulps)) continue;
        ADD_FAILURE() << f.name << "(" << in[i] << ") in " << dtype << " gives " << out[i];
        break;
      }
    }
  }
}

TEST_P(Cpu, BinaryFunctionsFollowCOnEveryPairOfSpecialValues) {
  using Real = long double;
  const struct {
    const char* name;
    Tensor (*op)(const Operand&, const Operand&);
    Real (*exact)(Real, Real);
  } functions[] = {
      {"pow", pow, powl},
      {"atan2", atan2, atan2l},
      {"hypot", hypot, hypotl},
      {"fmod", fmod, fmodl},
      {"copysign", copysign, copysignl},
      {"div", div, [](Real a, Real b) { return a / b; }},
      {"maximum", maximum, [](Real a, Real b) { return std::isnan(a) || a > b ? a : b; }},
      {"minimum", minimum, [](Real a, Real b) { return std::isnan(a) || a < b ? a : b; }},
      {"scale", [](const Operand& a, const Operand& b) { return internal::scale(a.tensor(), b); },
       [](Real a, Real b) { return a == 0 || b == 0 ? 0 : a * b; }},
  };
  for (const DType dtype : kReals) {
    const Tensor x = make(special_values(), dtype);
    const Values in = elements(x);
    for (const auto& f : functions) {
      const Values out = elements(f.op(x.unsqueeze(1), x));
      for (size_t i = 0; i < out.size(); ++i) {
        const double a = in[i / in.size()];
        const double b = in[i % in.size()];
        if (is_within(dtype, out[i], f.exact(a, b), 4)) continue;
        ADD_FAILURE() << f.name << "(" << a << ", " << b << ") in " << dtype << " gives " << out[i];
        break;
      }
    }
  }
}

TEST_P(Cpu, AnElementsBitsDoNotDependOnItsPositionOrLayout) {
  for (const DType dtype : kReals) {
    const Tensor x = linspace(0.01, 0.99, 70, dtype);
    for (const Unary& f : kUnary) {
      const Tensor all = nan_to_num(f.op(x));
      for (const int length : {1, 2, 3, 7, 15, 17, 33}) {
        EXPECT_EQ(elements(nan_to_num(f.op(x.slice(0, 3, 3 + length)))),
                  elements(all.slice(0, 3, 3 + length)))
            << f.name;
      }
      EXPECT_EQ(elements(nan_to_num(f.op(x.view({7, 10}).slice(1, 0, 3)))),
                elements(all.view({7, 10}).slice(1, 0, 3)))
          << f.name;
    }
  }
}

TEST_P(Cpu, ElementwiseOpsTakeEveryPairOfLayouts) {
  for (const DType dtype : {DType::kInt8, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    for (const auto& [rows, columns] : {std::pair(1, 1), {5, 2}, {21, 3}, {3, 19}, {17, 131}}) {
      const std::vector<Tensor> operands = layouts(rows, columns, dtype);
      for (const Tensor& a : operands) {
        const Values left = elements(a);
        ASSERT_EQ(elements(a.clone()), left);
        for (const Tensor& b : operands) {
          Values difference = elements(b);
          Values smaller = difference;
          for (size_t i = 0; i < left.size(); ++i) {
            difference[i] = left[i] - difference[i];
            smaller[i] = std::min(left[i], smaller[i]);
          }
          ASSERT_EQ(elements(a - b), difference) << a.type();
          ASSERT_EQ(elements(a.clone().sub_(b)), difference) << a.type();
          ASSERT_EQ(elements(where(a < b, a, b)), smaller) << a.type();
        }
      }
    }
  }
}

TEST_P(Cpu, BroadcastsOverManyDims) {
  for (const DType dtype : kReals) {
    for (const int last : {1, 2, 3, 5, 8, 20}) {
      const Shape full = {2, 37, 12, last};
      // Bit i of a mask says whether dim i is broadcast.
      const auto operand = [&](int mask) {
        Shape shape = full;
        for (int i = 0; i < 4; ++i) shape[i] = (mask >> i & 1) != 0 ? SymInt(1) : shape[i];
        return digits(shape, dtype, mask).expand(full);
      };
      for (int mask = 0; mask < 16; ++mask) {
        for (const int other : {0, 4, 10}) {
          Values expected = elements(operand(mask));
          const Values right = elements(operand(other));
          for (size_t i = 0; i < right.size(); ++i) expected[i] -= right[i];
          ASSERT_EQ(elements(operand(mask) - operand(other)), expected) << mask << " " << other;
        }
      }
    }
  }
}

TEST_P(Cpu, ReducesEverySetOfDims) {
  for (const DType dtype : {DType::kInt64, DType::kFloat32, DType::kFloat64}) {
    for (const Tensor& x :
         {digits({3, 70, 37}, dtype), digits({130, 5, 3}, dtype), digits({1111, 3, 21}, dtype),
          digits({4, 9, 66}, dtype).permute({2, 0, 1}),
          digits({6, 1, 8}, dtype).slice(2, 0, 8, 2).expand({6, 2, 4})}) {
      const Values in = elements(x);
      for (int mask = 1; mask < 8; ++mask) {
        Dims dims;
        Shape kept = x.shape();
        for (int i = 0; i < 3; ++i) {
          if ((mask >> i & 1) == 0) continue;
          dims.push_back(i);
          kept[i] = 1;
        }
        Values sums(internal::product(kept));
        Values largest = sums;
        const Values slots = elements(arange(sums.size()).view(kept).expand(x.shape()));
        for (size_t i = 0; i < in.size(); ++i) {
          const auto slot = static_cast<size_t>(slots[i]);
          sums[slot] += in[i];
          largest[slot] = std::max(largest[slot], in[i]);
        }
        ASSERT_EQ(elements(x.sum(dims)), sums) << x.type() << " " << dims;
        ASSERT_EQ(elements(x.amax(dims)), largest) << x.type() << " " << dims;
      }
    }
  }
}

TEST_P(Cpu, NanWinsAnExtremeFromAnyPosition) {
  for (int position = 0; position < 75; ++position) {
    const Tensor x = digits({75}, DType::kFloat32);
    x[position] = kNan;
    EXPECT_TRUE(std::isnan(x.amax().item<double>()));
    EXPECT_TRUE(std::isnan(x.amin().item<double>()));
    EXPECT_EQ(x.argmin().item<int>(), position);
  }
}

TEST_P(Cpu, LongSumsDoNotDrift) {
  constexpr int kCount = 1 << 21;
  const Tensor x = full({kCount, 2}, 0.1F);
  EXPECT_NEAR(x.sum().item<double>() / (2 * kCount), 0.1, 1e-7);
  EXPECT_NEAR(x.sum(0)[1].item<double>() / kCount, 0.1, 1e-7);
  EXPECT_NEAR(x.cumsum(0)[-1][0].item<double>() / kCount, 0.1, 1e-7);
}

Values plain_product(const Tensor& a, const Tensor& b) {
  const int64_t k = a.size(1);
  const int64_t n = b.size(1);
  const Values left = elements(a);
  const Values right = elements(b);
  Values product(a.size(0) * n);
  for (size_t i = 0; i < product.size(); ++i) {
    const double* row = left.data() + i / n * k;
    const double* column = right.data() + i % n;
    double total = 0;
    for (int64_t l = 0; l < k; ++l) total += row[l] * column[l * n];
    product[i] = total;
  }
  return product;
}

TEST_P(Cpu, MultipliesMatricesOfEveryShapeAndLayout) {
  const int sizes[][3] = {{1, 1, 1},      {3, 3, 3},   {2, 4, 2},    {5, 0, 4},     {1, 70, 1},
                          {1, 37, 45},    {45, 37, 1}, {9, 2100, 3}, {3, 130, 21},  {23, 1, 40},
                          {50, 32, 8},    {13, 9, 10}, {8, 300, 32}, {53, 20, 131}, {2, 70, 300},
                          {9, 2, 21},     {60, 3, 3},  {7, 4100, 9}, {32, 70, 3},   {8, 65, 70},
                          {57, 140, 101}, {31, 31, 15}};
  for (const DType dtype : kReals) {
    for (const auto& [m, k, n] : sizes) {
      const std::vector<Tensor> lefts = layouts(m, k, dtype);
      const std::vector<Tensor> rights = layouts(k, n, dtype);
      for (size_t i = 0; i < lefts.size(); ++i) {
        for (const size_t j : {size_t{0}, size_t{1}, std::max<size_t>(i, 2)}) {
          ASSERT_EQ(elements(matmul(lefts[i], rights[j])), plain_product(lefts[i], rights[j]))
              << lefts[i].type() << " " << rights[j].type() << ", layouts " << i << " and " << j;
        }
      }
    }
  }
}

TEST_P(Cpu, MultipliesMatricesOfSeveralBlocks) {
  for (const DType dtype : kReals) {
    for (const size_t layout : {0, 1}) {
      const Tensor a = layouts(101, 531, dtype)[layout];
      const Tensor b = layouts(531, 533, dtype)[layout];
      // Freivalds's check, which spares the plain loop the whole product.
      const Tensor probe = digits({533, 1}, DType::kFloat64) + 1;
      ASSERT_EQ(plain_product(matmul(a, b), probe),
                plain_product(a, make(plain_product(b, probe), DType::kFloat64).unsqueeze(1)));
    }
  }
}

TEST_P(Cpu, MultipliesAFewRowsByALargeTranspose) {
  for (const DType dtype : kReals) {
    for (const auto& [m, k, n] : {std::tuple(5, 300, 197), {43, 1100, 173}}) {
      const Tensor b = digits({n, k + 3}, dtype).slice(1, 0, k).mT();
      const Tensor a = layouts(m, k, dtype)[m == 5 ? 1 : 3];
      ASSERT_EQ(elements(matmul(a, b)), plain_product(a, b)) << a.type();
    }
  }
}

TEST_P(Cpu, MultipliesStacksThatBroadcast) {
  for (const DType dtype : kNumbers) {
    for (const auto& [m, k, n] :
         {std::tuple(3, 3, 3), {2, 4, 1}, {7, 1, 19}, {1, 5, 2}, {9, 6, 5}}) {
      const Tensor a = digits({2, 1, m, k}, dtype);
      const Tensor b = digits({1, 19, n, k}, dtype, 2).mT();
      const Tensor c = matmul(a, b);
      for (int i = 0; i < 2 * 19; ++i) {
        ASSERT_EQ(elements(c[i / 19][i % 19]), plain_product(a[i / 19][0], b[0][i % 19])) << dtype;
      }
    }
  }
}

TEST_P(Cpu, GemmAddsToAWindowAndLeavesTheRest) {
  for (const auto& [m, k, n] : {std::tuple(2, 2, 2),
                                {9, 70, 1},
                                {2, 70, 9},
                                {15, 9, 21},
                                {3, 1, 21},
                                {16, 70, 130},
                                {7, 4100, 21}}) {
    const Tensor a = digits({m, k}, DType::kFloat32);
    const Tensor b = digits({n, k}, DType::kFloat32, 2);
    const Tensor c = ones({m, n + 2});
    internal::cpu::gemm(m, n, k, {a.data_ptr<float>(), k, 1}, {b.data_ptr<float>(), 1, k},
                        c.data_ptr<float>(), n + 2, /*accumulate=*/true);
    EXPECT_EQ(elements(c.slice(1, 0, n) - 1), plain_product(a, b.mT()));
    EXPECT_EQ(elements(c.slice(1, n)), Values(size_t{2} * m, 1));
  }
}

TEST_P(Cpu, ConvolutionsAndTheirGradientsMatchPlainLoops) {
  struct Case {
    int examples, groups, inputs, outputs, height, width, rows, columns, stride, padding, dilation;
  };
  const Case cases[] = {
      {2, 1, 3, 7, 9, 11, 3, 3, 1, 1, 1},
      {1, 2, 2, 9, 14, 9, 5, 2, 2, 3, 1},
      {2, 1, 2, 5, 17, 6, 4, 3, 2, 2, 2},
      {1, 1, 1, 6, 25, 8, 5, 1, 3, 0, 2},
      {2, 3, 1, 1, 8, 8, 3, 3, 1, 1, 1},
      {1, 1, 40, 5, 3, 3, 3, 3, 1, 0, 1},
      {2, 1, 5, 6, 7, 5, 1, 1, 1, 0, 1},
      {1, 1, 2, 5, 4, 4, 3, 3, 1, 9, 9},
      {2, 1, 37, 5, 21, 30, 3, 3, 1, 1, 1},
      {1, 1, 1, 200, 6, 6, 2, 2, 1, 4, 1},
      {1, 1, 5, 53, 40, 37, 5, 3, 2, 2, 1},
      // Those that take Winograd's form in float32.
      {3, 2, 17, 19, 5, 4, 3, 3, 1, 1, 1},
      {1, 1, 130, 16, 9, 7, 3, 3, 1, 0, 1},
      {1, 1, 16, 16, 5, 63, 3, 3, 1, 3, 1},
      {9, 1, 16, 17, 7, 7, 3, 3, 1, 1, 1},
      {1, 1, 70, 139, 7, 7, 3, 3, 1, 1, 1},
  };
  for (const Case& c : cases) {
    for (const DType dtype : kReals) {
      const Tensor x = digits({c.examples, c.groups * c.inputs, c.height, c.width}, dtype);
      const Tensor w = digits({c.groups * c.outputs, c.inputs, c.rows, c.columns}, dtype, 2);
      const auto [y, pullback] = vjp(
          [&](const Tensor& x, const Tensor& w) {
            return conv2d(x, w, {}, {c.stride, c.padding, c.dilation, c.groups});
          },
          x, w);
      const Tensor dy = digits(y.shape(), dtype, 3);
      const auto [dx, dw] = pullback(dy);

      const Values xs = elements(x), ws = elements(w), dys = elements(dy);
      Values ys(dys.size()), dxs(xs.size()), dws(ws.size());
      const int64_t height = y.size(2), width = y.size(3), channels = y.size(1);
      const int64_t taps = int64_t{c.rows} * c.columns;
      for (int64_t out = 0; out < std::ssize(ys); ++out) {
        const int64_t filter = out / (height * width);
        for (int64_t term = 0; term < c.inputs * taps; ++term) {
          const int64_t i =
              out / width % height * c.stride + term % taps / c.columns * c.dilation - c.padding;
          const int64_t j = out % width * c.stride + term % c.columns * c.dilation - c.padding;
          if (i < 0 || i >= c.height || j < 0 || j >= c.width) continue;
          const int64_t plane = filter / c.outputs * c.inputs + term / taps;
          const int64_t in = (plane * c.height + i) * c.width + j;
          const int64_t weight = filter % channels * c.inputs * taps + term;
          ys[out] += xs[in] * ws[weight];
          dxs[in] += dys[out] * ws[weight];
          dws[weight] += dys[out] * xs[in];
        }
      }
      ASSERT_EQ(elements(y), ys) << x.type() << " " << w.type();
      ASSERT_EQ(elements(dx), dxs) << x.type() << " " << w.type();
      ASSERT_EQ(elements(dw), dws) << x.type() << " " << w.type();
    }
  }
}

TEST_P(Cpu, AConvolutionKeepsAnInfinityOrNanToTheWindowsThatHoldIt) {
  for (const double special : {kInf, kNan, 3e38}) {
    const Tensor x = zeros({1, 16, 10, 10});
    x[0][5][3].slice(0, 4, 6) = special;
    const Tensor w = full({16, 16, 3, 3}, 0.25);
    const Values actual = elements(conv2d(x, w));
    const Values expected =
        elements(conv2d(x.to(DType::kFloat64), w.to(DType::kFloat64)).to(DType::kFloat32));
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_TRUE(is_within<float>(actual[i], expected[i], 1)) << special << " at " << i;
    }
  }
}

TEST_P(Cpu, ConvertsBetweenAllDtypes) {
  for (const DType from : kNumbers) {
    const Tensor x = digits({9, 5}, from).mT();
    for (const DType to : kNumbers) EXPECT_EQ(elements(x.to(to)), elements(x)) << from << to;
    EXPECT_EQ(elements(x.to(DType::kBool).to(from)), elements(minimum(x, 1))) << from;
  }
  const Tensor wild = make({kNan, kInf, -kInf, -1.9, 300.5}, DType::kFloat32);
  EXPECT_EQ(elements(wild.to(DType::kInt64)), (Values{0, 0x1p63, -0x1p63, -1, 300}));
  EXPECT_EQ(elements(wild.to(DType::kUInt8)), (Values{0, 255, 0, 255, 44}));
}

TEST_P(Cpu, EveryHalfSurvivesATripThroughFloat) {
  std::vector<Float16> all(0x7c01);  // Up to infinity.
  Values expected;
  for (size_t bits = 0; bits < all.size(); ++bits) {
    all[bits].bits = bits;
    const auto exponent = static_cast<int>(bits >> 10);
    expected.push_back(exponent == 0 ? std::ldexp(bits, -24)
                                     : std::ldexp(1024 + bits % 1024, exponent - 25));
  }
  expected.back() = kInf;
  const Tensor wide = from_blob(all.data(), {all.size()}).to(DType::kFloat32);
  EXPECT_EQ(elements(wide), expected);
  EXPECT_EQ(elements(wide.to(DType::kFloat16)), expected);
}

TEST(CpuIntegers, WrapAndNeverTrap) {
  constexpr int64_t kLowest = std::numeric_limits<int64_t>::min();
  const Tensor lowest = full({1}, kLowest);
  EXPECT_EQ(div(lowest, -1, "trunc").item<int64_t>(), kLowest);
  EXPECT_EQ(fmod(lowest, -1).item<int64_t>(), 0);
  EXPECT_EQ(abs(lowest).item<int64_t>(), kLowest);
  EXPECT_EQ((lowest - 1).item<int64_t>(), std::numeric_limits<int64_t>::max());
  EXPECT_EQ(pow(full({1}, 3, DType::kInt8), 5).item<int>(), 243 - 256);
  EXPECT_EQ(elements(pow(tensor({-2, -1, 0, 1, 2}), tensor(-3))), (Values{0, -1, 0, 1, 0}));
  EXPECT_THROW(div(lowest, 0, "trunc"), Error);
  EXPECT_THROW(fmod(lowest, tensor({0})), Error);
}

TEST(CpuPolygamma, MatchesClosedForms) {
  using std::numbers::pi;
  constexpr double kZeta3 = 1.2020569031595942854;
  const auto at = [](int order, double x) {
    return polygamma(order, full({}, x, DType::kFloat64)).item<double>();
  };
  EXPECT_NEAR(at(0, 1), -std::numbers::egamma, 1e-15);
  EXPECT_NEAR(at(0, -0.5), 2 - std::numbers::egamma - 2 * std::numbers::ln2, 1e-15);
  EXPECT_NEAR(at(1, 1), pi * pi / 6, 1e-15);
  EXPECT_NEAR(at(1, -0.5), pi * pi / 2 + 4, 1e-14);
  EXPECT_NEAR(at(1, -1e12 - 0.25), 2 * pi * pi, 1e-11);
  EXPECT_NEAR(at(2, 1), -2 * kZeta3, 1e-15);
  EXPECT_NEAR(at(2, -0.5), 16 - 14 * kZeta3, 1e-14);
  EXPECT_NEAR(at(3, 0.5), pi * pi * pi * pi, 1e-13);
  EXPECT_NEAR((at(30, 41) - at(30, 40)) / (std::tgamma(31) / std::pow(40, 31)), 1, 1e-12);
  EXPECT_EQ(at(0, 0), -kInf);
  EXPECT_TRUE(std::isnan(at(0, -3)));
  EXPECT_EQ(at(1, 0), kInf);
  for (const double pole : {-1.0, -2.0, -1000.0, -1e20}) EXPECT_EQ(at(1, pole), kInf);
  EXPECT_EQ(at(2, -1), -kInf);
  EXPECT_EQ(at(2, kInf), 0);
}

// Runs tests of this program in another process, after a prefix to its command.
bool passes_with(const std::string& prefix, const std::string& filter) {
  const std::string command =
      "env -u XML_OUTPUT_FILE -u TEST_PREMATURE_EXIT_FILE -u GTEST_OUTPUT " + prefix + " '" +
      std::filesystem::read_symlink("/proc/self/exe").string() +
      "' --gtest_brief=1 --gtest_filter='" + filter + "'";
  return std::system(command.c_str()) == 0;
}

TEST(InstructionSet, IsTheBestUnlessTheEnvironmentNamesALowerOne) {
  using internal::cpu::parse_instruction_set;
  EXPECT_EQ(internal::cpu::instruction_set(), parse_instruction_set(std::getenv("LAMINA_CPU")));
  EXPECT_EQ(parse_instruction_set(nullptr), best_instruction_set());
  EXPECT_EQ(parse_instruction_set("avx512"), best_instruction_set());
  EXPECT_EQ(parse_instruction_set("baseline"), InstructionSet::kBaseline);
  EXPECT_THROW(parse_instruction_set("sse9"), Error);
}

TEST(InstructionSet, FollowsTheEnvironmentOfANewProcess) {
  EXPECT_TRUE(passes_with("LAMINA_CPU=baseline", "InstructionSet.IsTheBest*"));
}

#ifdef __x86_64__
// An instruction that leaked from a wider build would kill the emulated process.
TEST(InstructionSet, OlderProcessorsRunTheSameProgram) {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
  GTEST_SKIP() << "qemu-user cannot map this sanitizer's terabytes of shadow memory";
#endif
  if (std::system("command -v qemu-x86_64 >/dev/null") != 0) GTEST_SKIP() << "qemu-user is absent";
  const std::string filter = "*Bits*:*NanWins*:*Stacks*:*Gemm*:*Converts*:*IsTheBest*";
  EXPECT_TRUE(passes_with("qemu-x86_64 -cpu Nehalem", filter));
  EXPECT_TRUE(passes_with("qemu-x86_64 -cpu Haswell,check=off", filter));
}
#endif

}  // namespace
}  // namespace lamina::test
