// The kernels that follow indices or find them.
#pragma once

#include "grid.cuh"

namespace lamina::internal::gpu::device {

// Gives -1 for an index that is out of range, and reports its offset.
inline Int index_at(const void* indices, Int offset, Int size, void* fault) {
  const Int index = read<i64>(indices, offset);
  if (index >= 0 && index < size) return index;
  report(fault, offset);
  return -1;
}

template <class Word>
void gather(const LookupArguments& g) {
  for_each_index(g.nest.count, [&](Int i) {
    const Offsets<3> at = locate(g.nest, i);
    const Int index = index_at(g.keys, at[1], g.size, g.fault);
    write(g.out, at[0], index < 0 ? Word{} : read<Word>(g.table, at[2] + index * g.stride));
  });
}

template <class T, bool kRight>
void search(const LookupArguments& s) {
  for_each_index(s.nest.count, [&](Int i) {
    const Offsets<3> at = locate(s.nest, i);
    const u64 key = sort_key(load<T>(s.keys, at[1]));
    Int below = 0;
    for (Int left = s.size; left > 0;) {
      const u64 entry = sort_key(load<T>(s.table, at[2] + (below + left / 2) * s.stride));
      const bool is_below = entry < key || (kRight && entry == key);
      below += is_below ? left / 2 + 1 : 0;
      left = is_below ? (left - 1) / 2 : left / 2;
    }
    write(s.out, at[0], below);
  });
}

inline Int target_of(const ScatterArguments& s, const Offsets<3>& at) {
  if (s.index == nullptr) return at[0];
  const Int index = index_at(s.index, at[2], s.size, s.fault);
  return index < 0 ? s.nowhere : at[0] + index * s.stride;
}

inline void find_targets(const ScatterArguments& s) {
  for_each_index(s.keyed.count, [&](Int i) {
    const Offsets<3> at = locate(s.keyed, i);
    write(s.targets, i, target_of(s, at));
    write(s.sources, i, at[1]);
  });
}

// With the targets sorted, one thread makes all the updates of an element, in row-major order.
template <class T, bool kAdds>
void scatter(const ScatterArguments& s) {
  for_each_index(s.keyed.count * s.free.count, [&](Int i) {
    const Offsets<3> at = locate(s.free, take_coordinate(i, s.free.count));
    const Int target = read<Int>(s.targets, i);
    const auto goes_there = [&](Int j) {
      return j >= 0 && j < s.keyed.count && read<Int>(s.targets, j) == target;
    };
    const auto source = [&](Int j) { return read<Int>(s.sources, j) + at[1]; };
    if (target == s.nowhere || goes_there(kAdds ? i - 1 : i + 1)) return;
    if constexpr (kAdds) {
      Wide<T> total = load<T>(s.out, target + at[0]);
      for (; goes_there(i); ++i) total = add(total, load<T>(s.updates, source(i)));
      store<T>(s.out, target + at[0], total);
    } else {
      write(s.out, target + at[0], read<T>(s.updates, source(i)));
    }
  });
}

// Lists in order which of a block's worth of indices, from `first` on, equal `wanted`. Every thread
// of the block must call it. It gives their number.
inline int list_matches(const ScatterArguments& s, Int first, Int wanted, unsigned short* list) {
  constexpr int kBits = ScatterArguments::kIndicesPerThread;
  constexpr int kGroup = 16;
  __shared__ u32 words[kMostThreads];
  __shared__ int in_group[kMostThreads / kGroup];
  const int own = threadIdx.x;
  const int threads = blockDim.x;
  const int count = static_cast<int>(minimum<Int>(s.keyed.count - first, threads * kBits));
  const Int step = s.keyed.axes[0].strides[2];
  words[own] = 0;
  __syncthreads();
  u32 matches = 0;
#pragma unroll 16
  for (int k = 0; k < kBits; ++k) {
    const int i = k * threads + own;
    matches |= u32{i < count && read<i64>(s.index, (first + i) * step) == wanted} << k;
  }
  for (; matches != 0; matches &= matches - 1) {
    const int i = count_bits(~matches & (matches - 1)) * threads + own;
    set_bits_atomically(&words[i / kBits], 1U << i % kBits);
  }
  __syncthreads();
  int before = 0;
  for (int w = own / kGroup * kGroup; w < own; ++w) before += count_bits(words[w]);
  u32 word = words[own];
  if (own % kGroup == kGroup - 1 || own == threads - 1)
    in_group[own / kGroup] = before + count_bits(word);
  __syncthreads();
  int total = 0;
  for (int group = 0; group * kGroup < threads; ++group) {
    if (group == own / kGroup) before += total;
    total += in_group[group];
  }
  for (; word != 0; word &= word - 1) list[before++] = own * kBits + count_bits(~word & (word - 1));
  __syncthreads();
  return total;
}

// For a single line of indices into few places, with no sort: a block searches the line for one
// place, and each of its threads adds up one element there, in the order of the indices.
template <class T>
void add_by_search(const ScatterArguments& s) {
  constexpr int kBatch = 8;
  __shared__ unsigned short list[kMostThreads * ScatterArguments::kIndicesPerThread];
  const auto& line = s.keyed.axes[0];
  for_each_index(s.keyed.count,
                 [&](Int i) { index_at(s.index, i * line.strides[2], s.size, s.fault); });
  const Int tiles = (s.free.count - 1) / blockDim.x + 1;
  for (Int task = blockIdx.x; task < s.size * tiles; task += gridDim.x) {
    Int place = task;
    const Int element = take_coordinate(place, tiles) * blockDim.x + threadIdx.x;
    const bool adds = element < s.free.count;
    const Offsets<3> at = locate(s.free, adds ? element : 0);
    const Int target = place * s.stride + at[0];
    Wide<T> total = adds ? load<T>(s.out, target) : Wide<T>{};
    for (Int first = 0; first < s.keyed.count;
         first += blockDim.x * ScatterArguments::kIndicesPerThread) {
      const int count = list_matches(s, first, place, list);
      // Several loads are issued before one is used, so that their latencies overlap.
      for (int i = 0; adds && i < count; i += kBatch) {
        T terms[kBatch];
#pragma unroll
        for (int k = 0; k < kBatch; ++k) {
          const Int source = first + list[minimum(i + k, count - 1)];
          terms[k] = read<T>(s.updates, source * line.strides[1] + at[1]);
        }
#pragma unroll
        for (int k = 0; k < kBatch; ++k) {
          if (i + k < count) total = add(total, widen(terms[k]));
        }
      }
    }
    if (adds) store<T>(s.out, target, total);
  }
}

// Sums of integers are the same in any order.
inline void scatter_counts(const ScatterArguments& s) {
  for_each_index(s.keyed.count * s.free.count, [&](Int i) {
    const Offsets<3> at = locate(s.free, take_coordinate(i, s.free.count));
    const Offsets<3> key = locate(s.keyed, i);
    const Int target = target_of(s, key);
    if (target != s.nowhere)
      add_atomically(s.out, target + at[0], read<u64>(s.updates, key[1] + at[1]));
  });
}

// For short lines: each key counts those that come before it.
inline void rank_keys(const RankArguments& r) {
  for_each_index(r.lines * r.length, [&](Int line) {
    const u64 key = read<u64>(r.keys, line);
    const Int position = take_coordinate(line, r.length);
    Int rank = 0;
    for (Int j = 0; j < r.length; ++j) {
      const u64 other = read<u64>(r.keys, line * r.length + j);
      rank += other < key || (other == key && j < position);
    }
    if (rank < r.count) write(r.out, line * r.count + rank, position);
  });
}

}  // namespace lamina::internal::gpu::device
