// Fourier transforms against their definition in long double.
#include <complex>
#include <numbers>

#include "test/support/ways.h"

namespace lamina::test {
namespace {

using In = const Tensor&;
using Complex = std::complex<double>;

// Entry k of the transform of a vector.
Complex exact_entry(const std::vector<Complex>& x, int64_t k) {
  const auto n = std::ssize(x);
  std::complex<long double> total;
  for (int64_t j = 0; j < n; ++j) {
    total += std::complex<long double>(x[j]) *
             std::polar(1.0L, -2 * std::numbers::pi_v<long double> * (j * k % n) / n);
  }
  return Complex(total);
}

// Checks some entries of the last line, in units of the dtype's rounding of a typical entry.
void expect_transform(In spectrum, In x, double units) {
  const std::vector<Complex> signal = x[-1].to_vector<Complex>();
  const std::vector<Complex> found = spectrum[-1].to_vector<Complex>();
  const double unit = internal::epsilon(x.dtype()) * vector_norm(x[-1]).item<double>();
  const auto size = std::ssize(found);
  for (const int64_t k : {int64_t{0}, 1 % size, size / 3, size / 2, size - 1}) {
    const Complex exact = exact_entry(signal, k);
    EXPECT_LE(std::abs(found[k] - exact),
              units * (unit + internal::epsilon(x.dtype()) * std::abs(exact)))
        << x.type() << " at " << k;
  }
}

TEST(Fft, EveryLengthMatchesTheDefinition) {
  std::vector<int64_t> lengths = {243,  254,  256,  343,  1000,  1009,
                                  2018, 3721, 4096, 4489, 10007, 65536};
  for (int64_t n = 1; n <= 70; ++n) lengths.push_back(n);
  for (const int64_t n : lengths) {
    for (const int64_t lines : {1, n < 5000 ? 19 : 3}) {
      for (const DType dtype : {DType::kComplex64, DType::kComplex128}) {
        const Tensor z = complex_wave({lines, n}, 1).to(dtype);
        const Tensor x = real(z).clone();
        const double tolerance = 40 * internal::epsilon(dtype);
        expect_transform(fft(z), z, 8);
        expect_transform(rfft(x), x, 8);
        EXPECT_TRUE(close(ifft(fft(z)), z, tolerance)) << n;
        EXPECT_TRUE(close(irfft(rfft(x), n), x, tolerance)) << n;
        EXPECT_TRUE(close(ihfft(x), conj(rfft(x, {}, -1, "forward")), tolerance)) << n;
        EXPECT_TRUE(close(hfft(ihfft(x), n), x, tolerance)) << n;
      }
    }
  }
}

TEST(Fft, AnyDimAndAnyStridesGiveWhatContiguousRowsDo) {
  for (const int64_t n : {12, 15, 67, 300}) {
    const Tensor z = complex_wave({3, n, 37}, 2);
    const Tensor rows = z.mT().contiguous();
    EXPECT_TRUE(close(fft(z, {}, 1), fft(rows).mT(), 1e-13));
    EXPECT_TRUE(close(rfft(real(z), {}, 1), rfft(real(rows).clone()).mT(), 1e-13));
    EXPECT_TRUE(close(irfft(z, n + 1, 1), irfft(rows, n + 1).mT(), 1e-13));
    EXPECT_TRUE(close(fftn(z), fft(fft(fft(z, {}, 0), {}, 1)), 1e-12));
    EXPECT_TRUE(close(irfftn(z, {n, 3}, {1, 0}), irfft(ifft(z, {}, 1), 3, 0), 1e-13));
    const Tensor repeated = z.slice(1, 0, 1).expand({3, n, 37});
    EXPECT_TRUE(close(fft2(repeated), fft2(repeated.clone()), 0));
  }
}

TEST(Fft, ALineIsUnharmedByItsNeighbours) {
  const Tensor x = wave({9, 64}, 3);
  const Tensor clean = rfft(x);
  x[2] *= 1e300;
  x[4][7] = NAN;
  EXPECT_TRUE(close(rfft(x)[3], clean[3], 0));
}

TEST(Fft, TheBitsDoNotDependOnTheThreads) {
  const int before = get_num_threads();
  const auto run = [](int threads) {
    set_num_threads(threads);
    return cat({rfft2(wave({300, 402}, 1)).flatten(), fft(wave({100003}, 2))});
  };
  EXPECT_TRUE(equal(run(1), run(3)));
  set_num_threads(before);
}

TEST(Fft, DerivativesAgreeWithFiniteDifferences) {
  for (const int64_t n : {1, 4, 5}) {
    const auto f = [&](const Tensors& t) {
      const Tensor z = complex(t[0], t[0] * t[0]);
      return Tensors{view_as_real(rfft2(t[0], {3, n}, {0, 1}, "ortho")), square(irfft2(z, {2, n})),
                     square(hfft(z, n, 0)), abs(ihfft(t[0], n) + 3), abs(ifftn(z, {n}))};
    };
    EXPECT_TRUE(derivatives_agree(f, {wave({2, 3}, 1)})) << n;
  }
}

LAMINA_IN_EVERY_WAY(Spectra);

TEST_P(Spectra, DifferentiateAPeriodicFunction) {
  const auto slope = [](In u) {
    const SymInt n = u.size(0);
    return irfft(rfft(u) * Complex(0, 1) * (rfftfreq(n, 1, u.options()) * n), n);
  };
  const Tensor x = arange(50, DType::kFloat64) * (2 * std::numbers::pi / 50);
  EXPECT_TRUE(close(run(slope, exp(sin(x))), cos(x) * exp(sin(x)), 1e-13));
}

TEST(Fft, FrequenciesAndShifts) {
  EXPECT_TRUE(close(fftfreq(5, 0.1), tensor({0.0, 2.0, 4.0, -4.0, -2.0})));
  EXPECT_TRUE(close(fftshift(fftfreq(4)), tensor({-0.5, -0.25, 0.0, 0.25})));
  EXPECT_TRUE(close(ifftshift(fftshift(arange(5))), arange(5)));
  EXPECT_EQ(rfft(arange(4)).dtype(), DType::kComplex64);
  EXPECT_EQ(fft(ones({0, 3})).shape(), Shape({0, 3}));
}

TEST(Fft, BadArgumentsAreRefused) {
  EXPECT_TRUE(refuses_everywhere([](In x) { return rfft(fft(x)); }, {4}, "needs a real tensor"));
  EXPECT_TRUE(refuses_everywhere([](In x) { return irfft(x); }, {1}, "at least one point"));
  EXPECT_TRUE(refuses_everywhere([](In x) { return fft(x, -3); }, {4}, "at least one point"));
  EXPECT_TRUE(refuses_everywhere([](In x) { return fft2(x, {}, {0, -2}); }, {4, 4}, "twice"));
  EXPECT_TRUE(refuses_everywhere([](In x) { return fft2(x, {4}); }, {4, 4}, "one length for each"));
  EXPECT_TRUE(refuses_everywhere([](In x) { return fft(x, {}, 0, "unit"); }, {4}, "norm must be"));
  EXPECT_TRUE(refuses_everywhere([](In x) { return fft(x); }, {}, "rank 1 or more"));
}

}  // namespace
}  // namespace lamina::test
