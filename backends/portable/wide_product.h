// A product of doubles with a wider exponent, for determinants.
#pragma once

#ifndef __CUDACC_RTC__
#include <math.h>
#endif

namespace lamina::internal::portable {

// Its partial products neither overflow nor underflow.
class WideProduct {
 public:
  explicit WideProduct(double first = 1) { *this *= first; }

  WideProduct& operator*=(double factor) {
    fraction_ *= split(factor);
    fraction_ = split(fraction_);
    return *this;
  }
  WideProduct operator*(WideProduct other) const {
    other.exponent_ += exponent_;
    return other *= fraction_;
  }

  double value() const {
    return ldexp(fraction_, static_cast<int>(
                                exponent_ < -4000 ? -4000 : (exponent_ > 4000 ? 4000 : exponent_)));
  }
  double sign() const { return fraction_ > 0 ? 1 : fraction_ < 0 ? -1 : fabs(fraction_); }
  double log_magnitude() const {
    return log(fabs(fraction_)) + static_cast<double>(exponent_) * log(2.0);
  }

 private:
  // Moves the exponent of an extreme `x` into this product's.
  double split(double x) {
    if ((fabs(x) > 1e-150 && fabs(x) < 1e150) || x * 0 != 0) return x;
    int exponent = 0;
    x = frexp(x, &exponent);
    exponent_ += exponent;
    return x;
  }

  double fraction_ = 1;
  long long exponent_ = 0;
};

}  // namespace lamina::internal::portable
