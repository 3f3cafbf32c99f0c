// Attention, one tile of scores at a time.
//
// A tile is transposed: it has a row for each key, and the queries lie along the lanes. So a
// softmax needs no sums across lanes, and the keys and values are read in place, at any strides.
#include <algorithm>
#include <limits>
#include <numbers>

#include "lamina/backends/cpu/loops/attention_loops.h"
#include "lamina/backends/cpu/simd/tables.h"
#include "lamina/backends/cpu/simd/tiles.h"
#include "lamina/backends/cpu/simd/transpose.h"
#include "lamina/backends/cpu/threads/scratch.h"
#include "lamina/backends/portable/philox.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {
namespace {

// exp(x) for x <= 0, and zero in place of a subnormal number. It keeps NaN.
template <class P, class T = Element<P>>
[[gnu::always_inline]] inline P decay(P x) {
  constexpr bool kFloat = sizeof(T) == 4;
  using Words [[gnu::vector_size(sizeof(P))]] = std::conditional_t<kFloat, uint32_t, uint64_t>;
  // x = k log 2 + r. Adding kRounder leaves the biased exponent of 2^k in the lowest bits.
  constexpr double kRounder = kFloat ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;
  const P rounded = eigen::pmadd(x, splat<P>(std::numbers::log2e), splat<P>(kRounder));
  const P k = rounded - splat<P>(kRounder);
  // The error of this product is no larger than that of rounding x, which is a difference.
  const P r = eigen::pmadd(k, splat<P>(-std::numbers::ln2), x);
  constexpr int kDegree = kFloat ? 6 : 13;
  constexpr auto kTaylor = [] {
    std::array<double, kDegree + 1> terms = {1};
    for (int n = 1; n <= kDegree; ++n) terms[n] = terms[n - 1] / n;
    return terms;
  }();
  P series = splat<P>(kTaylor[kDegree]);
#pragma GCC unroll 16
  for (int n = kDegree - 1; n >= 0; --n) series = eigen::pmadd(series, r, splat<P>(kTaylor[n]));
  const P power = (P)((Words)rounded << (kFloat ? 23 : 52));
  return x < T{kFloat ? -87 : -708} ? P{} : series * power;
}

template <class T>
void dropout_factors(const Head<T>& head, int64_t query, int64_t first_key, int64_t count,
                     T* factors) {
  constexpr int64_t kPairs = 32;
  const auto dropout = head.dropout;
  const int64_t first = dropout.first + query * head.keys + first_key;
  for (int64_t word = first / 2 * 2; word < first + count; word += 2 * kPairs) {
    T run[2 * kPairs];
    for (int64_t i = 0; i < kPairs; ++i) {
      const portable::RandomPair pair =
          portable::philox(dropout.seed, word / 2 + i, dropout.counter);
      run[2 * i] = (pair.first & dropout.bits) < dropout.below ? 0 : dropout.gain;
      run[2 * i + 1] = (pair.second & dropout.bits) < dropout.below ? 0 : dropout.gain;
    }
    const int64_t begin = std::max(word, first);
    std::copy_n(run + (begin - word), std::min(word + 2 * kPairs, first + count) - begin,
                factors + (begin - first));
  }
}

// One block of queries, and its tile with one block of keys after another.
template <class T>
class QueryBlock {
 public:
  QueryBlock(const Head<T>& head, int64_t block)
      : head_(head),
        top_(block * kBlock),
        rows_(std::min(kBlock, head.queries - top_)),
        lanes_(round_up(rows_, kWidth)),
        end_(head.causal ? std::min(head.keys, top_ + rows_) : head.keys),
        queries_(head.width * kBlock) {
    pack_columns(queries_.data(), head.query, head.width);
  }

  // The softmax is online: when a query's largest score grows, its sums so far are scaled down.
  void attend(T* output, T* normalisers) {
    const int64_t width = head_.value_width;
    const Scratch<T> sums(width * kBlock);
    std::fill_n(sums.data(), width * kBlock, T{0});
    alignas(P) T shifts[kBlock];
    alignas(P) T totals[kBlock] = {};
    std::fill_n(shifts, kBlock, std::numeric_limits<T>::lowest());
    for (int64_t left = 0; left < end_; left += kBlock) {
      if (!find_scores(left)) continue;
      for (int64_t i = 0; i < lanes_; i += kWidth) {
        const P before = load<P>(shifts + i);
        const P shift = largest_score(i, before);
        const P fade = decay(before - shift);
        P total = {};
        update(scores_.data() + i, count_, [&](P score) {
          const P weight = decay(score - shift);
          total += weight;
          return weight;
        });
        store(shifts + i, shift);
        store(totals + i, eigen::pmadd(load<P>(totals + i), fade, total));
        if (eigen::predux_max(shift - before) != 0)
          update(sums.data() + i, width, [&](P sum) { return sum * fade; });
      }
      if (find_dropout(left)) apply_dropout(scores_.data());
      product({width, lanes_, count_, transposed(from(head_.value, left, 0)), tile(scores_),
               sums.data(), kBlock, true});
    }
    for (int64_t i = 0; i < lanes_; i += kWidth) {
      const P total = load<P>(totals + i);
      const P factor = total == 0 ? P{} : 1 / total;
      store(totals + i, factor);
      update(sums.data() + i, width, [&](P sum) { return sum * factor; });
    }
    transpose<P>(output + top_ * width, width, sums.data(), kBlock, rows_, width);
    for (int64_t i = 0; i < rows_; ++i) {
      normalisers[2 * (top_ + i)] = shifts[i];
      normalisers[2 * (top_ + i) + 1] = totals[i];
    }
  }

  void pull_back(const HeadPullback<T>& to, int64_t first_key_block, int64_t step) {
    if (first_key_block * kBlock >= end_) return;
    const int64_t width = head_.width;
    const int64_t value_width = head_.value_width;
    const Scratch<T> changes(kBlock * kBlock);
    const Scratch<T> cotangents(value_width * kBlock);
    const Scratch<T> sums(std::max(width, value_width) * kBlock);
    const Scratch<T> query_rows(kBlock * round_up(width, kWidth));
    const Scratch<T> cotangent_rows(kBlock * round_up(value_width, kWidth));
    const MatrixRef<T> query = pack_rows(query_rows.data(), head_.query, width);
    const MatrixRef<T> cotangent = pack_rows(cotangent_rows.data(), to.cotangent, value_width);
    alignas(P) T normalisers[2 * kBlock];
    alignas(P) T means[kBlock];
    pack_columns(normalisers, to.normalisers, 2);
    pack_columns(cotangents.data(), to.cotangent, value_width);
    pack_columns(sums.data(), to.output, value_width);
    column_products(means, sums.data(), cotangents.data());
    std::fill_n(sums.data(), width * kBlock, T{0});

    for (int64_t left = first_key_block * kBlock; left < end_; left += step * kBlock) {
      if (!find_scores(left)) continue;
      for (int64_t i = 0; i < lanes_; i += kWidth) {
        const P shift = load<P>(normalisers + i);
        const P factor = load<P>(normalisers + kBlock + i);
        update(scores_.data() + i, count_, [&](P score) { return decay(score - shift) * factor; });
      }
      const bool drops = find_dropout(left);
      if (to.query != nullptr || to.key != nullptr || to.mask != nullptr) {
        product({count_, lanes_, value_width, from(head_.value, left, 0), tile(cotangents),
                 changes.data(), kBlock, false});
        if (drops) apply_dropout(changes.data());
        combine(changes.data(), scores_.data(), [&](P change, P weight, int64_t i) {
          return (change - load<P>(means + i)) * weight;
        });
      }
      if (to.mask != nullptr)
        add_to_rows(to.mask + top_ * to.mask_row_stride + left, to.mask_row_stride, changes.data(),
                    count_);
      if (to.value != nullptr) {
        if (drops) apply_dropout(scores_.data());
        product({count_, value_width, rows_, tile(scores_), cotangent,
                 to.value + left * value_width, value_width, true});
      }
      if (to.key != nullptr)
        product({count_, width, rows_, tile(changes), query, to.key + left * width, width, true});
      if (to.query != nullptr) {
        product({width, lanes_, count_, transposed(from(head_.key, left, 0)), tile(changes),
                 sums.data(), kBlock, true});
      }
    }
    if (to.query != nullptr) add_to_rows(to.query + top_ * width, width, sums.data(), width);
  }

 private:
  using P = Packet<T>;
  static constexpr int64_t kBlock = kAttentionBlock<T>;
  static constexpr int64_t kWidth = kLanes<P>;
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

  static MatrixRef<T> tile(const Scratch<T>& x) { return {x.data(), kBlock, 1}; }

  static void product(const Product<T>& p) {
    if (p.m == 0) return;
    for (int64_t left = 0; left < p.n; left += Tiles<T>::kPanel)
      Tiles<T>::down(window(p, 0, p.m, left, std::min(Tiles<T>::kPanel, p.n - left)));
  }

  // Maps one packet in each of `count` rows of a tile.
  static void update(T* x, int64_t count, auto f) {
#pragma GCC unroll 4
    for (int64_t j = 0; j < count; ++j) store(x + j * kBlock, f(load<P>(x + j * kBlock)));
  }

  // Sets each packet of a tile to f(itself, that of another tile, its first lane).
  void combine(T* x, const T* other, auto f) const {
    const int64_t lanes = lanes_;
    for (int64_t at = 0, end = count_ * kBlock; at < end; at += kBlock) {
      for (int64_t i = 0; i < lanes; i += kWidth)
        store(x + at + i, f(load<P>(x + at + i), load<P>(other + at + i), i));
    }
  }

  // The block's rows of `x`, as columns. The spare lanes are zero.
  void pack_columns(T* to, MatrixRef<T> x, int64_t width) const {
    x = from(x, top_, 0);
    if (rows_ < lanes_) std::fill_n(to, width * kBlock, T{0});
    if (x.column_stride == 1) return transpose<P>(to, kBlock, x.data, x.row_stride, width, rows_);
    for (int64_t c = 0; c < width; ++c) {
      for (int64_t i = 0; i < rows_; ++i) to[c * kBlock + i] = *from(x, i, c).data;
    }
  }

  // The block's rows of `x`, padded to whole packets.
  MatrixRef<T> pack_rows(T* to, MatrixRef<T> x, int64_t width) const {
    const int64_t stride = round_up(width, kWidth);
    for (int64_t i = 0; i < rows_; ++i) {
      const T* const row = from(x, top_ + i, 0).data;
      for (int64_t c = 0; c < width; ++c) to[i * stride + c] = row[c * x.column_stride];
      std::fill(to + i * stride + width, to + (i + 1) * stride, T{0});
    }
    return {to, stride, 1};
  }

  // Adds each query's column of `x` to a row.
  void add_to_rows(T* row, int64_t stride, const T* x, int64_t width) const {
    const Scratch<T> terms(rows_ * width);
    transpose<P>(terms.data(), width, x, kBlock, rows_, width);
    for (int64_t i = 0; i < rows_; ++i, row += stride)
      std::transform(row, row + width, terms.data() + i * width, row, std::plus());
  }

  // The weighted mean of the weights' cotangents is the output times its cotangent. It is summed in
  // the order of a matrix product, so that it cancels exactly where one key has all the weight.
  void column_products(T* means, const T* outputs, const T* cotangents) const {
    for (int64_t i = 0; i < lanes_; i += kWidth) {
      P sum = {};
      for (int64_t at = i; at < head_.value_width * kBlock; at += kBlock)
        sum = eigen::pmadd(load<P>(outputs + at), load<P>(cotangents + at), sum);
      store(means + i, sum);
    }
  }

  P largest_score(int64_t lane, P least) const {
    const T* const scores = scores_.data() + lane;
    P even = least, odd = least;
    for (int64_t j = 0; j < count_; j += 2) {
      even = eigen::pmax(even, load<P>(scores + j * kBlock));
      odd = eigen::pmax(odd, load<P>(scores + std::min(j + 1, count_ - 1) * kBlock));
    }
    return eigen::pmax(even, odd);
  }

  // Fills the tile of scores for the keys from `left`. Returns false if they are all hidden.
  bool find_scores(int64_t left) {
    count_ = std::min(kBlock, end_ - left);
    Effect mask = Effect::kNone;
    if (head_.sees.data != nullptr) mask = read_mask(head_.sees, left);
    if (head_.bias.data != nullptr) mask = read_mask(head_.bias, left);
    if (mask == Effect::kHidesAll) return false;
    product({count_, lanes_, head_.width, from(head_.key, left, 0), tile(queries_), scores_.data(),
             kBlock, mask == Effect::kAdds});
    if (head_.causal && left == top_) {
      for (int64_t j = 1; j < count_; ++j) std::fill_n(scores_.data() + j * kBlock, j, kHidden);
    }
    return true;
  }

  enum class Effect : uint8_t { kNone, kAdds, kHidesAll };

  // For kAdds, it leaves in the tile of scores what the mask adds.
  template <class M>
  Effect read_mask(MatrixRef<M> mask, int64_t left) {
    mask = from(mask, top_, left);
    const int64_t distinct = mask.row_stride == 0 ? 1 : rows_;
    const int64_t count = count_;
    const auto for_each_entry = [=](auto visit) {
      for (int64_t i = 0; i < distinct; ++i) {
        const M* const row = mask.data + i * mask.row_stride;
        if (mask.column_stride == 1 && count == kBlock) {
          for (int64_t j = 0; j < kBlock; ++j) visit(i * kBlock + j, row[j]);
        } else {
          for (int64_t j = 0; j < count; ++j) visit(i * kBlock + j, row[j * mask.column_stride]);
        }
      }
    };
    constexpr bool kBool = std::is_same_v<M, uint8_t>;
    std::conditional_t<kBool, uint8_t, int> shows = 0, changes = 0;
    for_each_entry([&](int64_t, M x) {
      shows |= kBool ? x != 0 : x != kHidden;
      changes |= kBool ? x == 0 : x != 0;
    });
    if (!shows || !changes) return shows ? Effect::kNone : Effect::kHidesAll;
    T* __restrict const rows = rows_of_tile_.data();
    for_each_entry([=](int64_t at, M x) { rows[at] = kBool ? (x != 0 ? 0 : kHidden) : x; });
    if (distinct > 1) {
      pack_tile(scores_.data());
    } else {
      for (int64_t j = 0; j < count; ++j) std::fill_n(scores_.data() + j * kBlock, kBlock, rows[j]);
    }
    return Effect::kAdds;
  }

  // Fills the tile of dropout's factors, and returns true, if there is dropout.
  bool find_dropout(int64_t left) {
    if (head_.dropout.below == 0) return false;
    for (int64_t i = 0; i < rows_; ++i)
      dropout_factors(head_, top_ + i, left, count_, rows_of_tile_.data() + i * kBlock);
    pack_tile(kept_.data());
    return true;
  }

  void apply_dropout(T* x) const {
    combine(x, kept_.data(), [](P value, P factor, int64_t) { return value * factor; });
  }

  void pack_tile(T* to) const {
    std::fill(rows_of_tile_.data() + rows_ * kBlock, rows_of_tile_.data() + lanes_ * kBlock, T{0});
    transpose<P>(to, kBlock, rows_of_tile_.data(), kBlock, count_, lanes_);
  }

  const Head<T>& head_;
  // The first query, the number of queries, and that number rounded up to whole packets.
  const int64_t top_, rows_, lanes_;
  // No query of the block sees a key from here on.
  const int64_t end_;
  // The number of keys in the current tile.
  int64_t count_ = 0;
  const Scratch<T> queries_;
  const Scratch<T> scores_{kBlock * kBlock};
  const Scratch<T> kept_{kBlock * kBlock};
  // A tile with a row for each query, as masks and random bits come.
  const Scratch<T> rows_of_tile_{kBlock * kBlock};
};

template <class T>
constexpr AttentionLoops<T> kLoops = {
    [](const Head<T>& head, int64_t block, T* output, T* normalisers) {
      QueryBlock<T>(head, block).attend(output, normalisers);
    },
    [](const Head<T>& head, const HeadPullback<T>& pullback, int64_t block, int64_t first_key_block,
       int64_t step) { QueryBlock<T>(head, block).pull_back(pullback, first_key_block, step); },
    dropout_factors<T>};

}  // namespace

constinit const AttentionLoops<float> kAttentionLoops32 = kLoops<float>;
constinit const AttentionLoops<double> kAttentionLoops64 = kLoops<double>;

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
