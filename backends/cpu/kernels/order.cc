// The kernels that find positions by comparing values.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <vector>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/lines.h"
#include "lamina/backends/cpu/arrays/loop_nest.h"
#include "lamina/backends/cpu/kernels/registry.h"

namespace lamina::internal::cpu {
namespace {

// An integer that orders as the value does, with the zeros equal and NaN last.
template <class T>
int64_t sort_key(T value) {
  if constexpr (std::is_integral_v<T>) {
    return value;
  } else {
    if (std::isnan(value)) return std::numeric_limits<int64_t>::max();
    const auto magnitude = std::bit_cast<int64_t>(std::abs(static_cast<double>(value)));
    return value < 0 ? -magnitude : magnitude;
  }
}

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

void argsort(const KernelCall& call) {
  const auto& attributes = call.get<SortAttributes>();
  const Input x = comparable(call.input());
  const Lines lines(*x, attributes.dim);
  auto* const out = call.output().data<int64_t>();
  // Positions break the ties, which makes the sort stable.
  using Entries =
      std::vector<std::pair<int64_t, int64_t>, PoolAllocator<std::pair<int64_t, int64_t>>>;
  const int64_t count = call.output().size(attributes.dim);
  const auto sort_line = [&](int64_t line, Entries& entries) {
    visit_wide(x->dtype(), [&]<class T>(T) {
      const T* in = x->data<T>() + lines.start(line);
      for (int64_t i = 0; i < lines.length; ++i) {
        const int64_t key = sort_key(in[i * lines.inner]);
        entries[i] = {attributes.descending ? ~key : key, i};
      }
    });
    if (count <= lines.length / 8) {
      std::partial_sort(entries.begin(), entries.begin() + count, entries.end());
    } else {
      std::sort(entries.begin(), entries.end());
    }
    int64_t* positions = out + line / lines.inner * count * lines.inner + line % lines.inner;
    for (int64_t i = 0; i < count; ++i) positions[i * lines.inner] = entries[i].second;
  };
  share(lines.count(), 32 * lines.length, [&](int64_t begin, int64_t end) {
    Entries entries(lines.length);
    for (int64_t line = begin; line < end; ++line) sort_line(line, entries);
  });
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
    const auto search = [&](const Offsets& at) {
      const T* entries = sorted->data<T>() + at[1];
      const int64_t key = sort_key(values->data<T>()[at[2]]);
      // Written out, since std::partition_point is undefined on entries that are not sorted.
      int64_t low = 0;
      for (int64_t high = length; low < high;) {
        const int64_t middle = low + (high - low) / 2;
        const int64_t entry = sort_key(entries[middle]);
        if (right ? entry <= key : entry < key) {
          low = middle + 1;
        } else {
          high = middle;
        }
      }
      out.data<int64_t>()[at[0]] = low;
    };
    nest.share(32, [&](LoopNest& part) { part.for_each(search); });
  });
}

LAMINA_REGISTERS_KERNELS void register_ordering() {
  add_kernels({
      {kArgmax, find_extreme<true>},
      {kArgmin, find_extreme<false>},
      {kArgsort, argsort},
      {kSearchsorted, searchsorted},
  });
}

}  // namespace
}  // namespace lamina::internal::cpu
