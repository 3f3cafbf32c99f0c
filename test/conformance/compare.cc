#include "lamina/test/conformance/compare.h"

#include <algorithm>
#include <cmath>
#include <sstream>

#include "absl/strings/str_format.h"

namespace lamina::conformance {
namespace {

// |actual - expected| may be `relative` * |expected| + `cancelled` * scale + `least`.
struct Tolerance {
  double relative;
  double cancelled;
  // The gap between the dtype's smallest values.
  double least;
};

Tolerance tolerance_of(DType dtype) {
  // A 16-bit result is within one step, but PyTorch rounds the terms of a formula to 16 bits too.
  if (dtype == DType::kFloat16) return {0x1p-10, 0x1p-9, 0x1p-24};
  if (dtype == DType::kBFloat16) return {0x1p-7, 0x1p-6, 0x1p-133};
  if (dtype == DType::kFloat32) return {0x1p-21, 0x1p-20, 0x1p-149};
  // The answers have 11 digits.
  return {1e-10, 1e-11, 0x1p-1074};
}

std::string describe(const TensorType& type) {
  std::ostringstream out;
  out << type;
  return out.str();
}

void expect_equal_integers(size_t result, const Tensor& actual, const Tensor& expected) {
  const std::vector<int64_t> got = actual.to_vector<int64_t>();
  const std::vector<int64_t> want = expected.to_vector<int64_t>();
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i]) continue;
    throw Failure(absl::StrFormat("element %d of result %d, a %s, is %d, not %d", i, result,
                                  describe(expected.type()), got[i], want[i]));
  }
}

void expect_close_reals(size_t result, const Tensor& actual, const Tensor& expected, Scale scale,
                        double answer_error) {
  const std::vector<double> got = actual.to_vector<double>();
  const std::vector<double> want = expected.to_vector<double>();
  const Tolerance tolerance = tolerance_of(expected.dtype());
  double largest = 0;
  if (scale == Scale::kTensor) {
    largest = 1;
    for (const double value : want) {
      if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
  }
  const double slack = (tolerance.cancelled + answer_error) * largest + tolerance.least;
  for (size_t i = 0; i < want.size(); ++i) {
    if (got[i] == want[i] || (std::isnan(got[i]) && std::isnan(want[i]))) continue;
    const double allowed = tolerance.relative * std::abs(want[i]) + slack;
    if (std::isfinite(want[i]) && std::abs(got[i] - want[i]) <= allowed) continue;
    throw Failure(absl::StrFormat("element %d of result %d, a %s, is %.12g, not %.12g within %.2g",
                                  i, result, describe(expected.type()), got[i], want[i], allowed));
  }
}

}  // namespace

void expect_same_types(const Values& actual, const Values& expected) {
  if (actual.size() != expected.size()) {
    throw Failure(absl::StrFormat("there are %d results, not %d", actual.size(), expected.size()));
  }
  for (size_t i = 0; i < expected.size(); ++i) {
    if (actual[i].type() == expected[i].type()) continue;
    throw Failure(absl::StrFormat("result %d is a %s, not a %s", i, describe(actual[i].type()),
                                  describe(expected[i].type())));
  }
}

void expect_close(const Values& actual, const Values& expected, Scale scale, double answer_error) {
  expect_same_types(actual, expected);
  for (size_t i = 0; i < expected.size(); ++i) {
    // The CPU widens them, so that a fault in another device's conversions cannot hide one.
    const Tensor got = actual[i].to(Device::cpu());
    const Tensor want = expected[i].to(Device::cpu());
    if (want.is_floating_point()) {
      expect_close_reals(i, got, want, scale, answer_error);
    } else {
      expect_equal_integers(i, got, want);
    }
  }
}

}  // namespace lamina::conformance
