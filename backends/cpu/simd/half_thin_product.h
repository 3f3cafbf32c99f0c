// A few vectors of 16-bit floats times a matrix of them. Memory bounds such a product, so the
// matrix is read once, in place, and widened in registers.
#pragma once

#include "lamina/backends/cpu/simd/halves.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

template <class Half>
class HalfThinProduct {
 public:
  // The vectors are `a`, and the matrix is `b`.
  static bool suits(const LineProduct<Half>& p) {
    return p.a.lines <= kMostVectors &&
           (has_dots(p) || (p.b.row_stride == 1 && p.b.lines >= kHalvesPerLine));
  }

  static void run(const LineProduct<Half>& p) {
    const int64_t lines = p.b.lines;
    const int64_t threads =
        is_large(1, product_cost(p.a.lines, lines, p.terms)) ? thread_count() : 1;
    const int64_t band =
        std::min(kBand, round_up(ceil_div(lines, threads), has_dots(p) ? kGroup : kHalvesPerLine));
    share(ceil_div(lines, band), product_cost(p.a.lines, band, p.terms),
          [&](int64_t begin, int64_t end) {
            for (int64_t first = begin * band; first < end * band; first += band)
              run_band(p, first, std::min(band, lines - first));
          });
  }

 private:
  static constexpr int64_t kMostVectors = 4;
  // The matrix's lines, or its terms, that are read side by side, while the next are prefetched.
  static constexpr int64_t kGroup = 4;
  // Runs of so many terms are summed apart, which keeps a long sum accurate.
  static constexpr int64_t kLongestRun = 4096;
  // So many lines are summed together. Their sums stay in the cache.
  static constexpr int64_t kBand = 2048;

  // The work of adding to sums [vectors, padded(lines)] the products of the widened vectors
  // [vectors, padded(terms)] with some lines. The bits of a sum depend on no other line.
  struct Part {
    float* sums;
    const float* vectors;
    MatrixRef<uint16_t> matrix;
    int64_t lines;
    int64_t terms;
  };
  using Loop = void (*)(const Part&);

  static int64_t padded(int64_t count) { return round_up(count, kHalvesPerLine); }
  static bool has_dots(const LineProduct<Half>& p) {
    return p.b.column_stride == 1 && p.terms >= kHalvesPerLine;
  }

  static void run_band(const LineProduct<Half>& p, int64_t first, int64_t lines) {
    static constexpr Loop kByDots[] = {by_dots<1>, by_dots<2>, by_dots<3>, by_dots<4>};
    static constexpr Loop kByTerms[] = {by_terms<1>, by_terms<2>, by_terms<3>, by_terms<4>};
    const int64_t count = p.a.lines;
    const Loop loop = (has_dots(p) ? kByDots : kByTerms)[count - 1];
    const Scratch<float> sums(count * padded(lines));
    std::fill_n(sums.data(), count * padded(lines), 0.0F);
    const Scratch<float> vectors(count * padded(std::min(kLongestRun, p.terms)));
    for (int64_t l = 0; l < p.terms; l += kLongestRun) {
      const int64_t terms = std::min(kLongestRun, p.terms - l);
      for (int64_t v = 0; v < count; ++v)
        widen(vectors.data() + v * padded(terms), from(p.a, v, l), terms);
      loop({sums.data(), vectors.data(), from(p.b, first, l), lines, terms});
    }
    for (int64_t v = 0; v < count; ++v)
      p.store_sums(v, first, sums.data() + v * padded(lines), lines);
  }

  static void widen(float* out, const MatrixRef<uint16_t>& vector, int64_t terms) {
    int64_t l = 0;
    for (; vector.column_stride == 1 && l + kFloats <= terms; l += kFloats)
      store(out + l, load_widened<Half>(vector.data + l));
    for (; l < padded(terms); l += kFloats) {
      const int64_t count = std::clamp<int64_t>(terms - l, 0, kFloats);
      const Padded<kFloats> rest(from(vector, 0, std::min(l, terms - 1)).data, count,
                                 vector.column_stride);
      store(out + l, load_widened<Half>(rest.elements));
    }
  }

  // For contiguous terms.
  template <int kCount>
  static void by_dots(const Part& part) {
    const int64_t step = padded(part.terms);
    const int64_t stride = padded(part.lines);
    const int64_t whole = part.terms / kHalvesPerLine * kHalvesPerLine;
    for (int64_t i = 0; i < part.lines; i += kGroup) {
      Floats sums[kGroup][kCount] = {};
      const auto add = [&](int r, const uint16_t* elements, int64_t l) {
#pragma GCC unroll 8
        for (int u = 0; u < kHalvesPerLine; u += kFloats) {
          const Floats factor = load_widened<Half>(elements + u);
#pragma GCC unroll 4
          for (int v = 0; v < kCount; ++v) {
            sums[r][v] =
                eigen::pmadd(factor, load<Floats>(part.vectors + v * step + l + u), sums[r][v]);
          }
        }
      };
      const uint16_t* lines[kGroup];
      for (int r = 0; r < kGroup; ++r)
        lines[r] = from(part.matrix, std::min(i + r, part.lines - 1), 0).data;
      for (int64_t l = 0; l < whole; l += kHalvesPerLine) {
#pragma GCC unroll 8
        for (int r = 0; r < kGroup; ++r) {
          fetch_at(lines[r] + l, 2 * kGroup * part.matrix.row_stride);
          add(r, lines[r] + l, l);
        }
      }
#pragma GCC unroll 8
      for (int r = 0; r < kGroup; ++r) {
        if (whole < part.terms)
          add(r, Padded<kHalvesPerLine>(lines[r] + whole, part.terms - whole).elements, whole);
#pragma GCC unroll 4
        for (int v = 0; v < kCount; ++v) part.sums[v * stride + i + r] += eigen::predux(sums[r][v]);
      }
    }
  }

  // For contiguous lines.
  template <int kCount>
  static void by_terms(const Part& part) {
    const int64_t step = padded(part.terms);
    const int64_t stride = padded(part.lines);
    const Scratch<float> run(kCount * stride);
    std::fill_n(run.data(), kCount * stride, 0.0F);
    for (int64_t l = 0; l < part.terms; l += kGroup) {
      // A term beyond the last reads zeros, and not an infinity that its zero factor would meet.
      static constexpr uint16_t kZeros[kBand] = {};
      const uint16_t* terms[kGroup];
      Floats factors[kGroup][kCount];
      for (int r = 0; r < kGroup; ++r) {
        terms[r] = l + r < part.terms ? from(part.matrix, 0, l + r).data : kZeros;
        for (int v = 0; v < kCount; ++v)
          factors[r][v] = broadcast<Floats>(part.vectors + v * step + l + r);
      }
      const auto add = [&](int64_t i, auto elements_of) {
        Floats sums[kCount];
        for (int v = 0; v < kCount; ++v) sums[v] = load<Floats>(run.data() + v * stride + i);
#pragma GCC unroll 8
        for (int r = 0; r < kGroup; ++r) {
          const Floats elements = elements_of(terms[r] + i);
          for (int v = 0; v < kCount; ++v) sums[v] = eigen::pmadd(factors[r][v], elements, sums[v]);
        }
        for (int v = 0; v < kCount; ++v) store(run.data() + v * stride + i, sums[v]);
      };
      int64_t i = 0;
      for (; i + kFloats <= part.lines; i += kFloats) {
        add(i, [&](const uint16_t* elements) {
          fetch_at(elements, 2 * kGroup * part.matrix.column_stride);
          return load_widened<Half>(elements);
        });
      }
      if (i == part.lines) continue;
      add(i, [&](const uint16_t* elements) {
        return load_widened<Half>(Padded<kFloats>(elements, part.lines - i).elements);
      });
    }
    for (int64_t i = 0; i < kCount * stride; ++i) part.sums[i] += run.data()[i];
  }
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
