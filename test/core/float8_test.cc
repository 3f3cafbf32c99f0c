// The float8 dtypes against the OFP8 specification's formula, on every code.
#include <cmath>
#include <limits>

#include "test/support/support.h"

namespace lamina::test {
namespace {

constexpr double kInf = std::numeric_limits<double>::infinity();

// The value of a code with no sign bit, were it finite.
double by_formula(int code, int fraction_bits, int bias) {
  const int exponent = code >> fraction_bits;
  const double fraction = std::ldexp(code & ((1 << fraction_bits) - 1), -fraction_bits);
  return exponent == 0 ? std::ldexp(fraction, 1 - bias) : std::ldexp(1 + fraction, exponent - bias);
}

template <class T>
int code_of(double value, DType from) {
  return tensor(value, from).to(dtype_of<T>()).template data_ptr<const T>()->bits;
}

template <class T>
double value_of(int code) {
  T element;
  element.bits = static_cast<uint8_t>(code);
  return from_blob(&element, {}).to(DType::kFloat64).template item<double>();
}

template <class T>
void check_finite_codes(int fraction_bits, int bias, int last) {
  for (int code = 0; code <= last; ++code) {
    for (const int sign : {0, 0x80}) {
      SCOPED_TRACE(code | sign);
      const double side = sign == 0 ? 1 : -1;
      const double value = side * by_formula(code, fraction_bits, bias);
      EXPECT_EQ(std::bit_cast<uint64_t>(value_of<T>(code | sign)), std::bit_cast<uint64_t>(value));
      EXPECT_EQ(code_of<T>(value, DType::kFloat16), code | sign);
      if (code == last) continue;
      const double middle = (value + side * by_formula(code + 1, fraction_bits, bias)) / 2;
      EXPECT_EQ(code_of<T>(middle, DType::kFloat32), (code + code % 2) | sign);
      // One step of a float64 away, which a detour through float32 would lose.
      EXPECT_EQ(code_of<T>(std::nextafter(middle, 0.0), DType::kFloat64), code | sign);
      EXPECT_EQ(code_of<T>(std::nextafter(middle, side * kInf), DType::kFloat64),
                (code + 1) | sign);
    }
  }
}

TEST(Float8, E4M3FollowsItsFormulaAndSaturates) {
  check_finite_codes<Float8E4M3FN>(3, 7, 0x7e);
  EXPECT_EQ(value_of<Float8E4M3FN>(0x7e), 448);
  EXPECT_TRUE(std::isnan(value_of<Float8E4M3FN>(0x7f)) && std::isnan(value_of<Float8E4M3FN>(0xff)));
  EXPECT_EQ(code_of<Float8E4M3FN>(465, DType::kFloat32), 0x7e);
  EXPECT_EQ(code_of<Float8E4M3FN>(-kInf, DType::kFloat32), 0xfe);
  EXPECT_EQ(code_of<Float8E4M3FN>(NAN, DType::kFloat32), 0x7f);
}

TEST(Float8, E5M2FollowsItsFormulaAndOverflows) {
  check_finite_codes<Float8E5M2>(2, 15, 0x7b);
  EXPECT_EQ(value_of<Float8E5M2>(0x7b), 57344);
  EXPECT_EQ(value_of<Float8E5M2>(0xfc), -kInf);
  for (const int code : {0x7d, 0x7e, 0x7f}) EXPECT_TRUE(std::isnan(value_of<Float8E5M2>(code)));
  EXPECT_EQ(code_of<Float8E5M2>(61439, DType::kFloat32), 0x7b);
  EXPECT_EQ(code_of<Float8E5M2>(61440, DType::kFloat32), 0x7c);
  EXPECT_EQ(code_of<Float8E5M2>(NAN, DType::kFloat32), 0x7f);
}

TEST(Float8, OpsComputeInFloat32AndRoundOnce) {
  for (const DType dtype : {DType::kFloat8E4M3FN, DType::kFloat8E5M2}) {
    const Tensor x = (wave({4, 4}, 1) * 3).to(dtype);
    const std::vector<Function> ops = {[](const Tensor& y) { return matmul(y, y.t()); },
                                       [](const Tensor& y) { return sum(y, 0); },
                                       [](const Tensor& y) { return exp(y); },
                                       [](const Tensor& y) { return softmax(y, 1); },
                                       [](const Tensor& y) { return std::get<0>(sort(y)); },
                                       [](const Tensor& y) { return where(y > 0, y, y.flip(0)); }};
    for (const Function& op : ops)
      EXPECT_TRUE(close(op(x), op(x.to(DType::kFloat32)).to(dtype), 0));
  }
  const Tensor largest = tensor({448.0}, DType::kFloat8E4M3FN);
  EXPECT_TRUE(close(isinf(largest), tensor({false})));
  EXPECT_EQ((largest + tensor({1.0}, DType::kFloat8E5M2)).dtype(), DType::kFloat16);
}

}  // namespace
}  // namespace lamina::test
