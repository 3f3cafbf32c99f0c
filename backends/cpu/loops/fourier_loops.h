// The inner loops of Fourier transforms. Each lane of a vector has a line of its own, so no value
// moves between lanes, and no line's result depends on the others.
#pragma once

#include <cstdint>

namespace lamina::internal::cpu {

// The loops take lengths that have no larger prime factor.
inline constexpr int64_t kLargestRadix = 61;

// Entry j of line i starts at data[i * line + j * step]. A complex entry is two adjacent numbers.
template <class T>
struct LineSet {
  T* data;
  int64_t line;
  int64_t step;
};

template <class T>
struct FourierJob {
  // The number of complex points. A real line has twice as many numbers, and its spectrum one more
  // point.
  int64_t points;
  bool real_input;
  bool real_output;
  bool inverse;
  T scale;
  // exp(-2πi k / n) for k < n, as pairs, where n is the length of the signal.
  const T* roots;
};

template <class T>
struct TypedFourierLoops {
  int64_t lanes;
  // Transforms at most `lanes` lines, and may do so in place. `buffer` is aligned, and has room for
  // 4 (points + 1) vectors.
  void (*transform)(const FourierJob<T>& job, LineSet<const T> in, LineSet<T> out, int64_t count,
                    T* buffer);
};

struct FourierLoops {
  TypedFourierLoops<float> float32;
  TypedFourierLoops<double> float64;
};

// A real signal is transformed as `points` complex numbers. This turns their transform into the
// signal's half spectrum, in place, or with `to_real` does the reverse and doubles it. `z` has
// points + 1 pairs of numbers or of vectors.
template <class V, class T>
void untangle(V* z, int64_t points, const T* roots, bool to_real, bool inverse) {
  // The steps are those of a forward transform from real, and of an inverse one to real.
  const T sign = inverse == to_real ? 1 : -1;
  const T in_sign = to_real ? sign : 1;
  const T size = to_real ? 1 : 0.5;
  const T out_size = to_real ? size : size * sign;
  V* const end = z + 2 * points;
  const V other = to_real ? end[0] : z[1];
  (to_real ? z[1] : end[0]) = z[0] - other;
  z[0] += other;
  if (!to_real) z[1] = end[1] = V{};
  for (int64_t k = 1; 2 * k <= points; ++k) {
    V* const low = z + 2 * k;
    V* const high = end - 2 * k;
    const V even_re = low[0] + high[0];
    const V even_im = (low[1] - high[1]) * in_sign;
    const V odd_re = low[0] - high[0];
    const V odd_im = (low[1] + high[1]) * in_sign;
    const T cosine = to_real ? -roots[2 * k] : roots[2 * k];
    const T sine = roots[2 * k + 1];
    const V turned_re = odd_re * sine + odd_im * cosine;
    const V turned_im = odd_im * sine - odd_re * cosine;
    high[0] = (even_re - turned_re) * size;
    high[1] = (turned_im - even_im) * out_size;
    low[0] = (even_re + turned_re) * size;
    low[1] = (even_im + turned_im) * out_size;
  }
}

}  // namespace lamina::internal::cpu
