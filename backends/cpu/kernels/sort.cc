// The kernel of argsort. It sorts pairs of a key and a position, whose order makes it stable.
#include <algorithm>
#include <bit>
#include <limits>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/lines.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/kernels/sort_key.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu {
namespace {

template <class Word>
struct Entry {
  friend bool operator<(const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  }
  Word key;
  Word position;
};

// One line of the operand.
template <class T, class Word>
struct Line {
  Word key(int64_t i) const { return key_of(values[i * step]) ^ (KeyOf<T>{0} - descending); }
  Entry<Word> operator[](int64_t i) const { return {key(i), static_cast<Word>(i)}; }

  // False only if none of `count` contiguous values from `first` comes before the one at `other`.
  bool may_precede(int64_t first, int64_t count, int64_t other) const {
    const T bound = values[other];
    const T* const x = values + first;
    KeyOf<T> any = 0;
    if (descending) {
      for (int64_t i = 0; i < count; ++i) any |= x[i] <= bound ? 0 : ~KeyOf<T>{0};
    } else {
      for (int64_t i = 0; i < count; ++i) any |= x[i] >= bound ? 0 : ~KeyOf<T>{0};
    }
    return any != 0;
  }

  // Sets the results from `first`, as far as they are wanted.
  void put(const Entry<Word>* sorted, int64_t first, int64_t count) const {
    count = std::min(count, wanted - first);
    for (int64_t i = 0; i < count; ++i)
      positions[(first + i) * step] = static_cast<int64_t>(sorted[i].position);
  }

  const T* values;
  int64_t length;
  int64_t step;
  bool descending;
  int64_t* positions;
  int64_t wanted;
};

constexpr int kBits = 11;
constexpr int64_t kBuckets = 1 << kBits;

// From the least significant digit up, between two arrays. Returns the one that has the result.
template <class Word>
const Entry<Word>* radix_sort(Entry<Word>* from, Entry<Word>* to, int64_t count) {
  constexpr int kDigits = (8 * sizeof(Word) + kBits - 1) / kBits;
  const auto digit = [](Word key, int d) { return (key >> (d * kBits)) % kBuckets; };
  const Scratch<Word> memory(kDigits * kBuckets);
  std::fill_n(memory.data(), kDigits * kBuckets, 0);
  for (int64_t i = 0; i < count; ++i) {
    const Word key = from[i].key;
    for (int d = 0; d < kDigits; ++d) ++memory.data()[d * kBuckets + digit(key, d)];
  }
  for (int d = 0; d < kDigits; ++d) {
    Word* const next = memory.data() + d * kBuckets;
    if (std::cmp_equal(next[digit(from[0].key, d)], count)) continue;
    Word start = 0;
    for (int64_t b = 0; b < kBuckets; ++b) start += std::exchange(next[b], start);
    for (int64_t i = 0; i < count; ++i) to[next[digit(from[i].key, d)]++] = from[i];
    std::swap(from, to);
  }
  return from;
}

template <class Word>
void sort_entries(Entry<Word>* entries, int64_t first, int64_t count, const auto& line) {
  if (count < int64_t{64 * sizeof(Word)}) {
    std::sort(entries, entries + count);
    return line.put(entries, first, count);
  }
  const Scratch<Entry<Word>> spare(count);
  line.put(radix_sort(entries, spare.data(), count), first, count);
}

// Splits the line by the leading digit of its keys' range, into buckets that the threads can share
// and that mostly fit the cache.
template <class T, class Word>
void sort_in_buckets(const Line<T, Word> line, Entry<Word>* entries) {
  constexpr int64_t kParts = 16;
  const auto for_parts = [&](auto body) {
    parallel_for(kParts, 1, [&](int64_t begin, int64_t end) {
      for (int64_t p = begin; p < end; ++p)
        body(p, line.length * p / kParts, line.length * (p + 1) / kParts);
    });
  };
  // A sample's range is enough, since the outer buckets take whatever lies beyond it.
  Word low = line.key(0);
  Word high = low;
  for (int64_t i = 0; i < line.length; i += line.length / 1024 | 1) {
    low = std::min(low, line.key(i));
    high = std::max(high, line.key(i));
  }
  const int shift = std::max(static_cast<int>(std::bit_width(high - low)) - kBits + 1, 0);
  const auto bucket = [=](Word key) {
    return (std::clamp(key, low, high) >> shift) - (low >> shift);
  };

  const Scratch<int64_t> memory(kParts * kBuckets);
  int64_t* const next = memory.data();
  std::fill_n(next, kParts * kBuckets, 0);
  for_parts([=](int64_t part, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) ++next[part * kBuckets + bucket(line.key(i))];
  });
  for (int64_t b = 0, start = 0; b < kBuckets; ++b) {
    for (int64_t p = 0; p < kParts; ++p) start += std::exchange(next[p * kBuckets + b], start);
  }
  for_parts([=](int64_t part, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Entry<Word> entry = line[i];
      entries[next[part * kBuckets + bucket(entry.key)]++] = entry;
    }
  });
  const int64_t* const ends = next + (kParts - 1) * kBuckets;
  // A task takes the buckets that start in its stretch of the line, which evens out their sizes.
  parallel_for(line.length, kGrain, [&](int64_t begin, int64_t end) {
    for (int64_t b = 0, first = 0; b < kBuckets; first = ends[b++]) {
      if (first >= begin && first < std::min(end, line.wanted))
        sort_entries(entries + first, first, ends[b] - first, line);
    }
  });
}

// Gathers candidates in `kept`, which has room for `room`. Whenever that is full, it is cut back,
// and its last entry then turns most later ones away, a block at a time.
template <class T, class Word>
void select_first(const Line<T, Word> line, Entry<Word>* kept, int64_t room) {
  constexpr int64_t kBlock = 64;
  const int64_t count = line.wanted;
  int64_t filled = 0;
  for (; filled < count; ++filled) kept[filled] = line[filled];
  Entry<Word> bound = *std::max_element(kept, kept + count);
  for (int64_t first = count; first < line.length; first += kBlock) {
    const int64_t end = std::min(first + kBlock, line.length);
    if (line.step == 1 && end - first == kBlock &&
        !line.may_precede(first, kBlock, static_cast<int64_t>(bound.position))) {
      continue;
    }
    for (int64_t i = first; i < end; ++i) {
      if (line.key(i) >= bound.key) continue;
      kept[filled++] = line[i];
      if (filled < room) continue;
      std::nth_element(kept, kept + count - 1, kept + filled);
      bound = kept[count - 1];
      filled = count;
    }
  }
  std::sort(kept, kept + filled);
  line.put(kept, 0, count);
}

template <class T, class Word>
void sort_lines(const Dense& x, const SortAttributes& order, const Dense& out) {
  constexpr int64_t kShortestForBuckets = 1 << 20;
  const Lines lines(x, order.dim);
  const Lines results(out, order.dim);
  const int64_t length = lines.length;
  const bool selects = results.length <= length / 8;
  const int64_t room = selects ? 2 * results.length + 8 : length;
  share(lines.count(), (selects ? 4 : 32) * length, [&](int64_t begin, int64_t end) {
    const Scratch<Entry<Word>> memory(room);
    Entry<Word>* const entries = memory.data();
    for (int64_t l = begin; l < end; ++l) {
      const Line<T, Word> line = {
          x.data<T>() + lines.start(l),           length,        lines.inner, order.descending,
          out.data<int64_t>() + results.start(l), results.length};
      if (selects) {
        select_first(line, entries, room);
      } else if (length >= kShortestForBuckets) {
        sort_in_buckets(line, entries);
      } else {
        for (int64_t i = 0; i < length; ++i) entries[i] = line[i];
        sort_entries(entries, 0, length, line);
      }
    }
  });
}

void argsort(const KernelCall& call) {
  const auto& order = call.get<SortAttributes>();
  const Input x(call.input(), wide_dtype(call.input().dtype()), Input::kContiguous);
  visit_wide(x->dtype(), [&]<class T>(T) {
    if (x->size(order.dim) > std::numeric_limits<uint32_t>::max())
      return sort_lines<T, uint64_t>(*x, order, call.output());
    sort_lines<T, KeyOf<T>>(*x, order, call.output());
  });
}

LAMINA_REGISTERS_KERNELS void register_sorting() { add_kernels({{kArgsort, argsort}}); }

}  // namespace
}  // namespace lamina::internal::cpu
