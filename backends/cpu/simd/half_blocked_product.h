// A product of 16-bit floats by tiles. Blocks of both factors are turned into words as they are
// packed, and sums are rounded as soon as they are complete, so nothing is ever widened whole.
#pragma once

#include <atomic>

#include "lamina/backends/cpu/simd/halves.h"
#include "lamina/backends/cpu/simd/tiles.h"
#include "lamina/backends/cpu/simd/transpose.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

template <class Half, class Format>
class HalfBlockedProduct {
 public:
  explicit HalfBlockedProduct(const LineProduct<Half>& p) : p_(p), block_terms_(block_terms(p)) {}

  // Returns false if the format could have lost a subnormal number, and the result must then be
  // discarded. That depends on the factors alone, as do the bits of each element.
  bool run() {
    const int64_t m = p_.a.lines;
    const int64_t n = p_.b.lines;
    int64_t height = ceil_div(m, ceil_div(m, kMostRows));
    int64_t width = round_up(ceil_div(n, ceil_div(n, kMostColumns)), kPanel);
    const auto chunks = [&] { return ceil_div(m, height) * ceil_div(n, width); };
    const auto cost = [&] { return product_cost(height, width, p_.terms); };
    while (!shares_whole(chunks(), cost()) && chunks() < int64_t{4} * thread_count()) {
      if (width > std::max(height, kPanel)) {
        width = round_up(width / 2, kPanel);
      } else if (height > 2 * kRows) {
        height = ceil_div(height, 2);
      } else {
        break;
      }
    }
    const int64_t down = ceil_div(m, height);
    share(chunks(), cost(), [&](int64_t begin, int64_t end) {
      for (int64_t chunk = begin; chunk < end; ++chunk) {
        const int64_t top = chunk % down * height;
        const int64_t left = chunk / down * width;
        run_chunk(top, std::min(height, m - top), left, std::min(width, n - left));
      }
    });
    return is_exact();
  }

 private:
  using Tile = Tiles<float>;
  using Lines = MatrixRef<uint16_t>;

  static constexpr int64_t kTerms = Format::kTerms;
  // The terms in a packet of words.
  static constexpr int64_t kRun = kTerms * kFloats;
  static constexpr int64_t kPanel = Tile::kPanel;
  static constexpr int64_t kRows = Tile::kRows;
  // A block of `b`, of so many words and columns, stays in the second-level cache. The processors
  // that multiply pairs have twice as much of that.
  static constexpr int64_t kDepth = 256 * kTerms;
  static constexpr int64_t kMostColumns = 256;
  // This bounds the sums that wait for the next block of terms.
  static constexpr int64_t kMostRows = 1024;
  // The rows of a column-major `a` that are packed together.
  static constexpr int64_t kBand = 16 * kRows;

  static bool is_across(const Lines& x) { return x.row_stride == 1 && x.column_stride != 1; }

  // How many terms are summed before they are added to the rest.
  static int64_t block_terms(const LineProduct<Half>& p) {
    return round_up(ceil_div(p.terms, ceil_div(p.terms, kDepth * kTerms)), kRun);
  }

  // out[line * stride + word], padded to whole packets. It suits contiguous terms, and
  // prefetches those that are `ahead` lines further on. A copy of the format stays in registers.
  static void read_along(Format& shared, float* out, int64_t stride, const Lines& x, int64_t lines,
                         int64_t terms, int64_t ahead) {
    Format format = shared;
    const int64_t whole = x.column_stride == 1 ? terms / kRun * kRun : 0;
    for (int64_t i = 0; i < lines; ++i, out += stride) {
      const uint16_t* const line = from(x, i, 0).data;
      int64_t l = 0;
      for (; l < whole; l += kRun) {
        fetch_at(line + l, 2 * ahead * x.row_stride);
        store(out + l / kTerms, format.along(line + l));
      }
      for (; l < terms; l += kRun) {
        const Padded<kRun> rest(line + l * x.column_stride, std::min(kRun, terms - l),
                                x.column_stride);
        store(out + l / kTerms, format.along(rest.elements));
      }
    }
    shared = format;
  }

  // Panels of [words, kPanel], padded to whole packets. The lines are contiguous.
  static void read_across(Format& shared, float* out, const Lines& x, int64_t lines,
                          int64_t terms) {
    constexpr int64_t kAhead = 8;
    Format format = shared;
    const int64_t words = ceil_div(terms, kTerms);
    for (int64_t w = 0; w < words; ++w, out += kPanel) {
      const uint16_t* const first = from(x, 0, w * kTerms).data;
      const bool has_second = kTerms == 2 && w * kTerms + 1 < terms;
      const uint16_t* const second = has_second ? first + x.column_stride : first;
      const auto place = [&](int64_t i) { return out + i / kPanel * kPanel * words + i % kPanel; };
      int64_t i = 0;
      for (; i + kFloats <= lines && (has_second || kTerms == 1); i += kFloats) {
        fetch_at(first + i, 2 * kAhead * x.column_stride);
        if (kTerms == 2) fetch_at(second + i, 2 * kAhead * x.column_stride);
        store(place(i), format.across(first + i, second + i));
      }
      for (; i < lines; i += kFloats) {
        const int64_t count = std::min(kFloats, lines - i);
        store(place(i),
              format.across(Padded<kFloats>(first + i, count).elements,
                            Padded<kFloats>(second + i, has_second ? count : 0).elements));
      }
    }
    shared = format;
  }

  // The words between lines that `read_along` packs. They are not a power of two, at which the
  // lines would compete for the same sets of the cache.
  int64_t line_stride() const { return block_terms_ / kTerms + 16; }

  void pack_b(Format& format, float* panels, const Lines& b, int64_t columns, int64_t terms) const {
    if (is_across(b)) return read_across(format, panels, b, columns, terms);
    const int64_t words = ceil_div(terms, kTerms);
    const Scratch<float> lines(kFloats * line_stride());
    for (int64_t j = 0; j < columns; j += kFloats) {
      const int64_t count = std::min(kFloats, columns - j);
      read_along(format, lines.data(), line_stride(), from(b, j, 0), count, terms, kFloats);
      std::fill(lines.data() + count * line_stride(), lines.data() + kFloats * line_stride(), 0.0F);
      transpose<Floats>(panels + j / kPanel * kPanel * words + j % kPanel, kPanel, lines.data(),
                        line_stride(), words, kFloats);
    }
  }

  void pack_a(Format& format, float* out, const Lines& a, int64_t rows, int64_t terms) const {
    if (!is_across(a)) return read_along(format, out, line_stride(), a, rows, terms, 0);
    const int64_t words = ceil_div(terms, kTerms);
    const Scratch<float> panels(round_up(rows, kPanel) * words);
    read_across(format, panels.data(), a, rows, terms);
    for (int64_t i = 0; i < rows; i += kPanel) {
      transpose<Floats>(out + i * line_stride(), line_stride(), panels.data() + i * words, kPanel,
                        std::min(kPanel, rows - i), words);
    }
  }

  // Whether the memory of `a` holds whole words already.
  static bool is_in_words(const Lines& a, int64_t terms) {
    return kTerms == 2 && a.column_stride == 1 && a.row_stride % 2 == 0 && terms % 2 == 0 &&
           reinterpret_cast<uintptr_t>(a.data) % sizeof(float) == 0;
  }

  // One tile's rows of `a`, as words, and the rows of sums that they give.
  struct Strip {
    const float* rows[Tile::kNarrowRows];
    int64_t words;
    // The memory that the next strip is read from, which is prefetched meanwhile.
    const uint16_t* next;
    int64_t next_stride;
    int64_t sums_stride;
    bool accumulates;
  };

  template <int kCount, int kHeight = kRows>
  static void multiply_tile(const Strip& strip, const float* panel, float* out) {
    Floats sums[kHeight][kCount] = {};
    const float* rows[kHeight];
    std::copy_n(strip.rows, kHeight, rows);
    for (int64_t w = 0; w < strip.words;) {
#pragma GCC unroll 8
      for (int r = 0; r < kHeight; ++r)
        fetch_at(strip.next, 2 * (r * strip.next_stride + w * kTerms));
#pragma GCC unroll 2
      for (const int64_t stop = std::min(w + kHalvesPerLine / kTerms, strip.words); w < stop; ++w) {
        Floats of_b[kCount];
#pragma GCC unroll 4
        for (int v = 0; v < kCount; ++v) of_b[v] = load<Floats>(panel + w * kPanel + v * kFloats);
#pragma GCC unroll 8
        for (int r = 0; r < kHeight; ++r) {
          const auto of_a = broadcast<Floats>(rows[r] + w);
#pragma GCC unroll 4
          for (int v = 0; v < kCount; ++v)
            sums[r][v] = Format::multiply_add(of_a, of_b[v], sums[r][v]);
        }
      }
    }
#pragma GCC unroll 8
    for (int r = 0; r < kHeight; ++r) {
#pragma GCC unroll 4
      for (int v = 0; v < kCount; ++v) {
        float* const place = out + r * strip.sums_stride + v * kFloats;
        store(place, strip.accumulates ? load<Floats>(place) + sums[r][v] : sums[r][v]);
      }
    }
  }

  template <size_t... kIndex>
  static constexpr auto table(std::index_sequence<kIndex...> /*counts*/) {
    return std::array{&multiply_tile<kIndex + 1>...};
  }

  static void multiply_strip(const Strip& strip, const float* panels, float* out) {
    static constexpr auto kTiles = table(std::make_index_sequence<Tile::kPackets>());
    const int64_t lanes = strip.sums_stride;
    if (lanes == kFloats) return multiply_tile<1, Tile::kNarrowRows>(strip, panels, out);
    for (int64_t j = 0; j < lanes; j += kPanel)
      kTiles[std::min(kPanel, lanes - j) / kFloats - 1](strip, panels + j * strip.words, out + j);
  }

  void run_chunk(int64_t top, int64_t height, int64_t left, int64_t width) {
    const int64_t lanes = round_up(width, kFloats);
    const int64_t tallest = Tile::tallest(width);
    const int64_t band = is_across(p_.a) ? kBand : tallest;
    const bool keeps_sums = p_.terms > block_terms_;
    const Scratch<float> panels(round_up(width, kPanel) * block_terms_ / kTerms);
    const Scratch<float> packed(std::min(band, height) * line_stride());
    const Scratch<float> sums((keeps_sums ? round_up(height, tallest) : tallest) * lanes);
    Format of_a;
    Format of_b;
    for (int64_t l = 0; l < p_.terms && is_exact(); l += block_terms_) {
      const int64_t terms = std::min(block_terms_, p_.terms - l);
      const bool completes = l + terms == p_.terms;
      const bool in_place = is_in_words(p_.a, terms);
      pack_b(of_b, panels.data(), from(p_.b, left, l), width, terms);
      for (int64_t i = 0; i < height; i += tallest) {
        const int64_t rows = std::min(tallest, height - i);
        const Lines a = from(p_.a, top + i, l);
        if (!in_place && i % band == 0)
          pack_a(of_a, packed.data(), a, std::min(band, height - i), terms);
        const bool fetches = a.column_stride == 1 && i + rows < height;
        Strip strip = {{},
                       ceil_div(terms, kTerms),
                       from(a, fetches ? rows : 0, 0).data,
                       fetches ? a.row_stride : 0,
                       lanes,
                       l > 0};
        // The last strip repeats its last row.
        for (int64_t r = 0; r < tallest; ++r) {
          const int64_t row = std::min(r, rows - 1);
          strip.rows[r] = in_place ? reinterpret_cast<const float*>(from(a, row, 0).data)
                                   : packed.data() + (i % band + row) * line_stride();
        }
        float* const out = sums.data() + (keeps_sums ? i * lanes : 0);
        for (int64_t r = 0; r < rows && completes; ++r) p_.fetch_result(top + i + r, left, width);
        multiply_strip(strip, panels.data(), out);
        // The format has to see each element once, and these are now in the cache.
        if (in_place && left == 0) pack_a(of_a, packed.data(), a, rows, terms);
        for (int64_t r = 0; r < rows && completes; ++r)
          p_.store_sums(top + i + r, left, out + r * lanes, width);
      }
      note(least_of_a_, of_a);
      note(least_of_b_, of_b);
    }
  }

  static void note(std::atomic<int>& least, const Format& format) {
    if constexpr (kTerms == 2) {
      const int own = format.least_exponent();
      for (int known = least; own < known && !least.compare_exchange_weak(known, own);) {
      }
    }
  }

  bool is_exact() const {
    if constexpr (kTerms == 2) return Format::is_exact(least_of_a_, least_of_b_);
    return true;
  }

  const LineProduct<Half>& p_;
  const int64_t block_terms_;
  // The least exponents that the threads have read so far.
  std::atomic<int> least_of_a_ = 256;
  std::atomic<int> least_of_b_ = 256;
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
