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
  for_each_index(g.walk.count, [&](Int i) {
    const Offsets<3> at = locate(g.walk, i);
    const Int index = index_at(g.keys, at[1], g.size, g.fault);
    write(g.out, at[0], index < 0 ? Word{} : read<Word>(g.table, at[2] + index * g.stride));
  });
}

template <class T, bool kRight>
void search(const LookupArguments& s) {
  for_each_index(s.walk.count, [&](Int i) {
    const Offsets<3> at = locate(s.walk, i);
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
