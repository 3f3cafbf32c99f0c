// Real numbers of any precision, on MPFR.
#pragma once

#include <mpfr.h>

#include <compare>

namespace lamina::test {

// It has as many bits as `mpfr_set_default_prec` last asked for.
class Precise {
 public:
  Precise(double value = 0) { mpfr_init_set_d(raw_, value, MPFR_RNDN); }
  Precise(const Precise& other) { mpfr_init_set(raw_, other.raw_, MPFR_RNDN); }
  Precise& operator=(Precise other) {
    mpfr_swap(raw_, other.raw_);
    return *this;
  }
  ~Precise() { mpfr_clear(raw_); }

  double rounded() const { return mpfr_get_d(raw_, MPFR_RNDN); }
  bool is_finite() const { return mpfr_number_p(raw_) != 0; }

  // Calls a function of MPFR's, such as mpfr_exp, on these operands.
  template <class Function, class... Operands>
  static Precise of(Function function, const Operands&... operands) {
    Precise result;
    function(result.raw_, operands.raw_..., MPFR_RNDN);
    return result;
  }

  friend Precise operator-(const Precise& a) { return of(mpfr_neg, a); }
  friend Precise operator+(const Precise& a, const Precise& b) { return of(mpfr_add, a, b); }
  friend Precise operator-(const Precise& a, const Precise& b) { return of(mpfr_sub, a, b); }
  friend Precise operator*(const Precise& a, const Precise& b) { return of(mpfr_mul, a, b); }
  friend Precise operator/(const Precise& a, const Precise& b) { return of(mpfr_div, a, b); }
  friend std::partial_ordering operator<=>(const Precise& a, const Precise& b) {
    if (mpfr_unordered_p(a.raw_, b.raw_) != 0) return std::partial_ordering::unordered;
    return mpfr_cmp(a.raw_, b.raw_) <=> 0;
  }

 private:
  mpfr_t raw_;
};

inline Precise exp_of(const Precise& x) { return Precise::of(mpfr_exp, x); }
inline Precise log_of(const Precise& x) { return Precise::of(mpfr_log, x); }
inline Precise root_of(const Precise& x) { return Precise::of(mpfr_sqrt, x); }
inline Precise size_of(const Precise& x) { return x < 0 ? -x : x; }

}  // namespace lamina::test
