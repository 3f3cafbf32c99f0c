// Mixed-radix Fourier transforms by decimation in time, with one line in each lane.
#include <algorithm>
#include <bit>
#include <numbers>
#include <utility>

#include "lamina/backends/cpu/loops/fourier_loops.h"
#include "lamina/backends/cpu/simd/tables.h"
#include "lamina/backends/cpu/simd/transpose.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {
namespace {

template <class P>
struct Complex {
  Complex operator+(const Complex& z) const { return {re + z.re, im + z.im}; }
  Complex operator-(const Complex& z) const { return {re - z.re, im - z.im}; }
  // This plus, and minus, -i z.
  Complex plus_turned(const Complex& z) const { return {re + z.im, im - z.re}; }
  Complex minus_turned(const Complex& z) const { return {re - z.im, im + z.re}; }

  Complex times(const Element<P>* root) const {
    const P cosine = broadcast<P>(root);
    const P sine = broadcast<P>(root + 1);
    return {eigen::pmadd(re, cosine, -(im * sine)), eigen::pmadd(re, sine, im * cosine)};
  }
  void add_multiple(const Complex& z, P factor) {
    re = eigen::pmadd(z.re, factor, re);
    im = eigen::pmadd(z.im, factor, im);
  }

  P re;
  P im;
};

// ---- Butterflies: forward transforms of a few points, in place.

template <class P>
[[gnu::always_inline]] inline void transform4(Complex<P>& a, Complex<P>& b, Complex<P>& c,
                                              Complex<P>& d) {
  const Complex<P> even_sum = a + c, even_gap = a - c, odd_sum = b + d, odd_gap = b - d;
  a = even_sum + odd_sum;
  b = even_gap.plus_turned(odd_gap);
  c = even_sum - odd_sum;
  d = even_gap.minus_turned(odd_gap);
}

template <class P>
[[gnu::always_inline]] inline void transform8(Complex<P>* z) {
  Complex<P> e0 = z[0], e1 = z[2], e2 = z[4], e3 = z[6], o0 = z[1], o1 = z[3], o2 = z[5], o3 = z[7];
  transform4(e0, e1, e2, e3);
  transform4(o0, o1, o2, o3);
  const P root = splat<P>(std::numbers::sqrt2 / 2);
  o1 = {(o1.re + o1.im) * root, (o1.im - o1.re) * root};
  o3 = {(o3.re + o3.im) * root, (o3.im - o3.re) * root};
  z[0] = e0 + o0;
  z[4] = e0 - o0;
  z[1] = e1 + o1;
  z[5] = e1 - o1;
  z[2] = e2.plus_turned(o2);
  z[6] = e2.minus_turned(o2);
  z[3] = e3.plus_turned(o3);
  z[7] = e3.minus_turned(o3);
}

// The k-th root of unity of the radix is at roots + k * step.
template <int64_t kRoom, class P>
[[gnu::always_inline]] inline void transform_odd(Complex<P>* z, int64_t radix,
                                                 const Element<P>* roots, int64_t step) {
  Complex<P> sums[kRoom / 2], gaps[kRoom / 2];
  const Complex<P> first = z[0];
  for (int64_t j = 0; j < radix / 2; ++j) {
    sums[j] = z[j + 1] + z[radix - j - 1];
    gaps[j] = z[j + 1] - z[radix - j - 1];
    z[0] = z[0] + sums[j];
  }
  for (int64_t k = 1; k <= radix / 2; ++k) {
    Complex<P> even = first, odd = {};
    for (int64_t j = 0, turn = k; j < radix / 2; ++j, turn += turn + k < radix ? k : k - radix) {
      even.add_multiple(sums[j], broadcast<P>(roots + turn * step));
      odd.add_multiple(gaps[j], broadcast<P>(roots + turn * step + 1));
    }
    z[k] = even.minus_turned(odd);
    z[radix - k] = even.plus_turned(odd);
  }
}

// ---- Passes over a buffer of pairs of vectors.

// An inverse transform is a forward one with the parts exchanged, on the way in and on the way out.
template <class P>
class Transform {
 public:
  using T = Element<P>;

  explicit Transform(const FourierJob<T>& job)
      : job_(job),
        re_(job.inverse ? 1 : 0),
        im_(1 - re_),
        turn_(job.points * (job.real_input || job.real_output ? 4 : 2)) {
    // The last radix has no twiddles, so it is the largest power of two.
    int64_t rest = job.points;
    for (int64_t radix = 3; radix <= kLargestRadix && (rest & (rest - 1)) != 0; radix += 2) {
      for (; rest % radix == 0; rest /= radix) radices_[count_++] = radix;
    }
    while (rest > 1 || count_ == 0) {
      const int64_t radix = std::countr_zero<uint64_t>(rest) % 3 == 0 ? std::min<int64_t>(rest, 8)
                                                                      : std::min<int64_t>(rest, 4);
      rest /= radices_[count_++] = radix;
    }
  }

  // The transform of in[0], in[stride], ... goes to `out`. Strides count pairs.
  void run(P* out, const P* in, int64_t points, int64_t stride = 1, int level = 0) const {
    const int64_t radix = radices_[level];
    const int64_t rest = points / radix;
    if (level + 1 == count_)
      return visit(radix, [&]<int64_t kRadix>() { first_pass<kRadix>(out, in, radix, 1, stride); });
    if (level + 2 == count_) {
      visit(rest, [&]<int64_t kRadix>() { first_pass<kRadix>(out, in, rest, radix, stride); });
    } else {
      for (int64_t j = 0; j < radix; ++j)
        run(out + 2 * j * rest, in + 2 * j * stride, rest, stride * radix, level + 1);
    }
    visit(radix, [&]<int64_t kRadix>() { later_pass<kRadix>(out, radix, rest); });
  }

 private:
  // kLargestRadix stands for any that has no code of its own.
  template <class Visitor>
  static void visit(int64_t radix, Visitor visitor) {
    // clang-format off
    switch (radix) {
      case 2: return visitor.template operator()<2>();
      case 3: return visitor.template operator()<3>();
      case 4: return visitor.template operator()<4>();
      case 5: return visitor.template operator()<5>();
      case 8: return visitor.template operator()<8>();
      default: return visitor.template operator()<kLargestRadix>();
    }
    // clang-format on
  }

  template <int64_t kRadix>
  [[gnu::always_inline]] static void butterfly(Complex<P>* z, int64_t radix, const T* roots,
                                               int64_t step) {
    if constexpr (kRadix == 2) {
      z[1] = std::exchange(z[0], z[0] + z[1]) - z[1];
    } else if constexpr (kRadix == 4) {
      transform4(z[0], z[1], z[2], z[3]);
    } else if constexpr (kRadix == 8) {
      transform8(z);
    } else {
      transform_odd<kRadix>(z, radix, roots, step);
    }
  }

  // `count` transforms of `given` points, whose inputs alternate.
  template <int64_t kRadix>
  [[gnu::noinline]] void first_pass(P* out, const P* in, int64_t given, int64_t count,
                                    int64_t stride) const {
    const int64_t radix = kRadix == kLargestRadix ? given : kRadix;
    const int64_t re = re_, im = im_, apart = 2 * stride * count, step = turn_ / radix;
    const T* const roots = job_.roots;
    const P scale = broadcast<P>(&job_.scale);
    for (int64_t k = 0; k < count; ++k, in += 2 * stride, out += 2 * radix) {
      Complex<P> z[kRadix];
      for (int64_t j = 0; j < radix; ++j)
        z[j] = {in[j * apart + re] * scale, in[j * apart + im] * scale};
      butterfly<kRadix>(z, radix, roots, step);
      for (int64_t j = 0; j < radix; ++j) {
        out[2 * j + re] = z[j].re;
        out[2 * j + im] = z[j].im;
      }
    }
  }

  // Joins `given` adjacent transforms of `length` points.
  template <int64_t kRadix>
  [[gnu::noinline]] void later_pass(P* data, int64_t given, int64_t length) const {
    const int64_t radix = kRadix == kLargestRadix ? given : kRadix;
    const int64_t apart = 2 * length, step = turn_ / radix, fine = step / length;
    const T* const roots = job_.roots;
    P* re = data + re_;
    P* im = data + im_;
    for (int64_t k = 0; k < length; ++k, re += 2, im += 2) {
      Complex<P> z[kRadix];
      for (int64_t j = 0; j < radix; ++j) z[j] = {re[j * apart], im[j * apart]};
      for (int64_t j = 1; j < radix && k > 0; ++j) z[j] = z[j].times(roots + j * k * fine);
      butterfly<kRadix>(z, radix, roots, step);
      for (int64_t j = 0; j < radix; ++j) {
        re[j * apart] = z[j].re;
        im[j * apart] = z[j].im;
      }
    }
  }

  const FourierJob<T>& job_;
  const int64_t re_;
  const int64_t im_;
  // How many numbers of the table of roots make a whole turn.
  const int64_t turn_;
  int64_t radices_[32];
  int count_ = 0;
};

// ---- Between lines in memory and the buffer, which has a vector for each number of a line.

template <int kPart, class P, size_t... kLane>
P every_second(P a, P b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(a, b, 2 * kLane + kPart...);
}

template <int kHalf, class P, size_t... kLane>
P alternating(P a, P b, std::index_sequence<kLane...> /*lanes*/) {
  return __builtin_shufflevector(
      a, b, (kHalf * sizeof...(kLane) + kLane) / 2 + kLane % 2 * sizeof...(kLane)...);
}

// A line has `entries` entries of `parts` numbers.
template <class P, class T>
void read_lines(P* buffer, LineSet<const T> lines, int64_t count, int64_t entries, int64_t parts) {
  constexpr int64_t kWidth = kLanes<P>;
  T* const numbers = reinterpret_cast<T*>(buffer);
  if (count < kWidth) std::fill_n(buffer, entries * parts, P{});
  if (lines.step == parts)
    return transpose<P>(numbers, kWidth, lines.data, lines.line, entries * parts, count);
  for (int64_t j = 0; j < entries; ++j) {
    const T* const entry = lines.data + j * lines.step;
    if constexpr (kWidth > 1) {
      if (count == kWidth && lines.line == 2 && parts == 2) {
        const P a = load<P>(entry), b = load<P>(entry + kWidth);
        buffer[2 * j] = every_second<0>(a, b, std::make_index_sequence<kWidth>());
        buffer[2 * j + 1] = every_second<1>(a, b, std::make_index_sequence<kWidth>());
        continue;
      }
    }
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t i = 0; i < count; ++i)
        numbers[(j * parts + part) * kWidth + i] = entry[i * lines.line + part];
    }
  }
}

template <class P, class T>
void write_lines(const P* buffer, LineSet<T> lines, int64_t count, int64_t entries, int64_t parts) {
  constexpr int64_t kWidth = kLanes<P>;
  const T* const numbers = reinterpret_cast<const T*>(buffer);
  if (lines.step == parts)
    return transpose<P>(lines.data, lines.line, numbers, kWidth, count, entries * parts);
  for (int64_t j = 0; j < entries; ++j) {
    T* const entry = lines.data + j * lines.step;
    if constexpr (kWidth > 1) {
      if (count == kWidth && lines.line == 2 && parts == 2) {
        const P re = buffer[2 * j], im = buffer[2 * j + 1];
        store(entry, alternating<0>(re, im, std::make_index_sequence<kWidth>()));
        store(entry + kWidth, alternating<1>(re, im, std::make_index_sequence<kWidth>()));
        continue;
      }
    }
    for (int64_t part = 0; part < parts; ++part) {
      for (int64_t i = 0; i < count; ++i)
        entry[i * lines.line + part] = numbers[(j * parts + part) * kWidth + i];
    }
  }
}

template <class T, class P = Packet<T>>
void transform_lines(const FourierJob<T>& job, LineSet<const T> in, LineSet<T> out, int64_t count,
                     T* buffer) {
  const int64_t n = job.points;
  P* const before = reinterpret_cast<P*>(buffer);
  P* const after = before + 2 * (n + 1);
  read_lines(before, in, count, job.real_input ? 2 * n : n + job.real_output,
             job.real_input ? 1 : 2);
  if (job.real_output) untangle(before, n, job.roots, /*to_real=*/true, job.inverse);
  FourierJob<T> inner = job;
  if (job.real_input || job.real_output) inner.inverse = job.real_output;
  Transform<P>(inner).run(after, before, n);
  if (job.real_input) untangle(after, n, job.roots, /*to_real=*/false, job.inverse);
  write_lines(after, out, count, job.real_output ? 2 * n : n + job.real_input,
              job.real_output ? 1 : 2);
}

}  // namespace

constinit const FourierLoops kFourierLoops = {{kLanes<Packet<float>>, transform_lines<float>},
                                              {kLanes<Packet<double>>, transform_lines<double>}};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
