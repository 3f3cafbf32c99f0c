// The kernels that find one position by comparing values.
#include <algorithm>
#include <bit>
#include <cmath>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/lines.h"
#include "lamina/backends/cpu/arrays/loop_nest.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/kernels/sort_key.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu {
namespace {

Input comparable(const Dense& x) { return {x, wide_dtype(x.dtype()), Input::kContiguous}; }

template <bool kLargest, class T>
void find_extreme_in(const Dense& x, int64_t dim, int64_t* out) {
  const Lines lines(x, dim);
  share(lines.count(), 4 * lines.length, [&](int64_t begin, int64_t end) {
    for (int64_t line = begin; line < end; ++line) {
      const T* in = x.data<T>() + lines.start(line);
      int64_t position = 0;
      T best = in[0];
      for (int64_t i = 1; i < lines.length && !std::isnan(best); ++i) {
        const T value = in[i * lines.inner];
        if (kLargest ? value <= best : value >= best) continue;
        best = value;
        position = i;
      }
      out[line] = position;
    }
  });
}

// Integers are read as they are: a copy in int64 could take eight times their memory.
template <bool kLargest>
void find_extreme(const KernelCall& call) {
  // Bools become 0 and 1, whatever bytes stood for true.
  const DType given = call.input().dtype();
  const DType dtype = given == DType::kBool ? DType::kUInt8 : compute_dtype(given);
  const Input x(call.input(), dtype, Input::kContiguous);
  visit_dtype(x->dtype(), [&]<class T>(T) {
    if constexpr (std::is_arithmetic_v<T>) {
      find_extreme_in<kLargest, T>(*x, call.get<DimAttributes>().dim,
                                   call.output().data<int64_t>());
    }
  });
}

// Bisects for several values at once, and without branches, so that their steps overlap. NaN is the
// largest value. It stays inside `entries` even if they are not sorted.
template <int kCount, bool kRight, class T>
void bisect(const T* entries, int64_t length, const T* values, int64_t step, int64_t* out) {
  int64_t low[kCount] = {};
  int64_t high[kCount];
  std::fill_n(high, kCount, length);
  for (int64_t left = length; left > 0; left /= 2) {
#pragma GCC unroll 8
    for (int i = 0; i < kCount; ++i) {
      // A search that has ended looks at its last entry again, which changes nothing.
      const int64_t middle = std::min((low[i] + high[i]) >> 1, length - 1);
      const T entry = entries[middle];
      const T value = values[i * step];
      const int64_t goes_up = -(kRight ? int64_t{entry <= value} | int64_t{std::isnan(value)}
                                       : int64_t{!(entry >= value)} & int64_t{!std::isnan(entry)});
      low[i] += (middle + 1 - low[i]) & goes_up;
      high[i] = middle + ((high[i] - middle) & goes_up);
    }
  }
  std::copy_n(high, kCount, out);
}

// Every step that `bisect` can take, laid out as a heap: node k leads to 2k or 2k + 1, and a leaf
// holds the answer. A step is then one comparison and one addition.
template <bool kRight, class T>
class SearchTree {
 public:
  SearchTree(const T* entries, int64_t length)
      : depth_(static_cast<int>(std::bit_width<uint64_t>(length))), nodes_(int64_t{2} << depth_) {
    fill(entries, length, 1, 0, length);
  }

  // `count` is a multiple of kTogether.
  static constexpr int kTogether = 8;
  void search(const T* values, int64_t count, int64_t* out) const {
    constexpr int64_t kBlock = 256;
    const KeyOf<T>* const nodes = nodes_.data();
    KeyOf<T> keys[kBlock];
    for (int64_t first = 0; first < count; first += kBlock) {
      const int64_t n = std::min(kBlock, count - first);
      std::transform(values + first, values + first + n, keys, [](T x) { return key_of(x); });
      for (const KeyOf<T>* key = keys; key < keys + n; key += kTogether) {
        uint64_t at[kTogether];
        std::fill_n(at, kTogether, 1);
        for (int level = 0; level < depth_; ++level) {
#pragma GCC unroll 8
          for (int i = 0; i < kTogether; ++i)
            at[i] += at[i] + (kRight ? nodes[at[i]] <= key[i] : nodes[at[i]] < key[i]);
        }
        for (const uint64_t leaf : at) *out++ = static_cast<int64_t>(nodes[leaf]);
      }
    }
  }

 private:
  void fill(const T* entries, int64_t length, int64_t node, int64_t low, int64_t high) {
    if (node >> depth_ != 0) {
      nodes_.data()[node] = static_cast<KeyOf<T>>(high);
      return;
    }
    const int64_t middle = std::min((low + high) >> 1, length - 1);
    nodes_.data()[node] = key_of(entries[middle]);
    fill(entries, length, 2 * node, low, low < high ? middle : high);
    fill(entries, length, 2 * node + 1, std::min(middle + 1, high), high);
  }

  const int depth_;
  const Scratch<KeyOf<T>> nodes_;
};

template <bool kRight, class T>
void search_row(const T* entries, int64_t length, const T* values, int64_t step, int64_t count,
                int64_t* out) {
  constexpr int kTogether = SearchTree<kRight, T>::kTogether;
  int64_t i = 0;
  if (step == 1 && count >= length + 64 && length < int64_t{1} << 24) {
    i = count / kTogether * kTogether;
    SearchTree<kRight, T>(entries, length).search(values, i, out);
  }
  for (; i + kTogether <= count; i += kTogether)
    bisect<kTogether, kRight>(entries, length, values + i * step, step, out + i);
  for (; i < count; ++i) bisect<1, kRight>(entries, length, values + i * step, step, out + i);
}

void searchsorted(const KernelCall& call) {
  const bool right = call.get<SearchAttributes>().right;
  const Input sorted = comparable(call.input(0));
  const Input values = comparable(call.input(1));
  const Dense& out = call.output();
  const int64_t length = sorted->size(out.dim() - 1);
  LoopNest nest;
  for (int64_t back = 0; back < out.dim(); ++back) {
    nest.add_outer({out.size(out.dim() - 1 - back),
                    {broadcast_stride(out, back), back == 0 ? 0 : broadcast_stride(*sorted, back),
                     broadcast_stride(*values, back)}});
  }
  visit_wide(sorted->dtype(), [&]<class T>(T) {
    const auto search = right ? search_row<true, T> : search_row<false, T>;
    nest.share(16, [&](LoopNest& part) {
      const bool shares_entries = part.inner().strides[1] == 0 && part.inner().strides[0] == 1;
      const Axis row = shares_entries ? part.take_inner() : Axis{1, {}};
      part.for_each([&](const Offsets& at) {
        search(sorted->data<T>() + at[1], length, values->data<T>() + at[2], row.strides[2],
               row.size, out.data<int64_t>() + at[0]);
      });
    });
  });
}

LAMINA_REGISTERS_KERNELS void register_ordering() {
  add_kernels({
      {kArgmax, find_extreme<true>},
      {kArgmin, find_extreme<false>},
      {kSearchsorted, searchsorted},
  });
}

}  // namespace
}  // namespace lamina::internal::cpu
