// Sharing work among the threads of a grid.
#pragma once

#include "numbers.cuh"

namespace lamina::internal::gpu::device {

inline Int thread_index() { return Int{blockIdx.x} * blockDim.x + threadIdx.x; }
inline Int thread_count() { return Int{gridDim.x} * blockDim.x; }

template <class F>
void for_each_index(Int count, F f) {
  for (Int i = thread_index(); i < count; i += thread_count()) f(i);
}

// Takes the innermost coordinate off `index`. A 64-bit division costs several times a 32-bit one.
inline Int take_coordinate(Int& index, Int size) {
  const Int whole = index;
  index =
      (whole | size) >> 32 == 0 ? static_cast<u32>(whole) / static_cast<u32>(size) : whole / size;
  return whole - index * size;
}

template <int kArrays>
struct Offsets {
  Int operator[](int array) const { return of[array]; }
  Int of[kArrays];
};

template <int kArrays>
Offsets<kArrays> locate(const LoopNest<kArrays>& nest, Int index) {
  Offsets<kArrays> offsets = {};
#pragma unroll 1
  for (int axis = 0; axis < nest.rank; ++axis) {
    const Int at = axis + 1 == nest.rank ? index : take_coordinate(index, nest.axes[axis].size);
#pragma unroll
    for (int k = 0; k < kArrays; ++k) offsets.of[k] += at * nest.axes[axis].strides[k];
  }
  return offsets;
}

// See runtime/fault.h.
inline void report(void* fault, Int position) { lower_atomically(fault, position); }

template <class T>
T* shared_slots() {
  __shared__ T slots[kMostThreads];
  return slots;
}

// The threads of a block that work on one result: `count` of them, a power of two, `step` apart.
struct Lanes {
  int count;
  int step;
  int own;
};

// Joins the values of the first `active` lanes, in a fixed order, and gives each lane the result.
// Every thread of the block must call it.
template <class T, class Join>
T across(Lanes lanes, Int active, T value, Join join) {
  if (lanes.count == 1) return value;
  T* const slots = shared_slots<T>();
  slots[threadIdx.x] = value;
  __syncthreads();
  for (int half = lanes.count / 2; half > 0; half /= 2) {
    if (lanes.own < half && lanes.own + half < active) {
      slots[threadIdx.x] = join(slots[threadIdx.x], slots[threadIdx.x + half * lanes.step]);
    }
    __syncthreads();
  }
  const T result = slots[threadIdx.x - lanes.own * lanes.step];
  __syncthreads();
  return result;
}

}  // namespace lamina::internal::gpu::device
