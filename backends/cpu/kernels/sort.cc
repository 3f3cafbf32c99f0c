// The kernel of argsort. It sorts pairs of a key and a position, whose order makes it stable.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/lines.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu {
namespace {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// A number that orders as the value does, with the zeros equal and NaN last.
template <class T>
KeyOf<T> key_of(T value) {
  using Key = KeyOf<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Key>(value);
  if constexpr (std::is_integral_v<T>) {
    return bits ^ kSign;
  } else {
    const Key size = bits & ~kSign;
    const Key flip = Key{0} - (bits >> (8 * sizeof(T) - 1));
    return std::isnan(value) ? ~Key{0} : kSign + ((size ^ flip) - flip);
  }
}

template <class Word>
struct Entry {
  friend bool operator<(const Entry& a, const Entry& b) {
    return a.key != b.key ? a.key < b.key : a.position < b.position;
  }
  Word key;
  Word position;
};

// From the least significant digit up, between two arrays. Returns the one that has the result.
template <class Word>
const Entry<Word>* radix_sort(Entry<Word>* from, Entry<Word>* to, int64_t count) {
  constexpr int kBits = 11;
  constexpr int kDigits = (8 * sizeof(Word) + kBits - 1) / kBits;
  constexpr int64_t kBuckets = 1 << kBits;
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

// Leaves the first `count` of `length` entries in order in `kept`, which has room for `room`.
// Whenever that is full, it is cut back, and its last key then turns most later ones away.
template <class Word, class Key>
void keep_first(Entry<Word>* kept, int64_t count, int64_t room, int64_t length, Key key_at) {
  int64_t filled = 0;
  for (; filled < count; ++filled) kept[filled] = {key_at(filled), static_cast<Word>(filled)};
  Word bound = std::max_element(kept, kept + count)->key;
  for (int64_t i = count; i < length; ++i) {
    const Word key = key_at(i);
    if (key >= bound) continue;
    kept[filled++] = {key, static_cast<Word>(i)};
    if (filled < room) continue;
    std::nth_element(kept, kept + count - 1, kept + filled);
    bound = kept[count - 1].key;
    filled = count;
  }
  std::sort(kept, kept + filled);
}

template <class T, class Word>
void sort_lines(const Dense& x, const SortAttributes& order, const Dense& out) {
  constexpr int64_t kShortestForRadix = 64 * sizeof(Word);
  const Lines lines(x, order.dim);
  const int64_t length = lines.length;
  const int64_t count = out.size(order.dim);
  const bool selects = count <= length / 8;
  const bool uses_radix = length >= kShortestForRadix;
  const int64_t room = selects ? 2 * count + 8 : (uses_radix ? 2 * length : length);
  const KeyOf<T> flip = order.descending ? ~KeyOf<T>{0} : 0;
  share(lines.count(), (selects ? 4 : 32) * length, [&](int64_t begin, int64_t end) {
    const Scratch<Entry<Word>> memory(room);
    Entry<Word>* const entries = memory.data();
    for (int64_t line = begin; line < end; ++line) {
      const auto key_at = [in = x.data<T>() + lines.start(line), step = lines.inner,
                           flip](int64_t i) -> Word { return key_of(in[i * step]) ^ flip; };
      const Entry<Word>* sorted = entries;
      if (selects) {
        keep_first(entries, count, room, length, key_at);
      } else {
        for (int64_t i = 0; i < length; ++i) entries[i] = {key_at(i), static_cast<Word>(i)};
        if (uses_radix) {
          sorted = radix_sort(entries, entries + length, length);
        } else {
          std::sort(entries, entries + length);
        }
      }
      int64_t* const positions =
          out.data<int64_t>() + line / lines.inner * count * lines.inner + line % lines.inner;
      for (int64_t i = 0; i < count; ++i)
        positions[i * lines.inner] = static_cast<int64_t>(sorted[i].position);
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
