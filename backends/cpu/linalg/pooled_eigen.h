// Eigen, with the storage of its matrices taken from Lamina's pool, so that a warm call needs no
// memory from the system. This package has Eigen in a namespace of its own, so no other code sees
// these specialisations.
#pragma once

#include <algorithm>
#include <cstring>

#include <Eigen/Core>

#include "lamina/core/base/memory.h"

namespace Eigen::internal {

// The pool needs a block's size back, which is kept in front of the elements.
template <>
inline void* conditional_aligned_malloc<true>(size_t size) {
  using lamina::internal::kAlignment;
  auto* const block = static_cast<size_t*>(lamina::internal::allocate_host(size + kAlignment));
  size_t* const elements = block + kAlignment / sizeof(size_t);
  elements[-1] = size;
  return elements;
}

template <>
inline void conditional_aligned_free<true>(void* ptr) {
  using lamina::internal::kAlignment;
  if (ptr == nullptr) return;
  auto* const elements = static_cast<size_t*>(ptr);
  lamina::internal::free_host(elements - kAlignment / sizeof(size_t), elements[-1] + kAlignment);
}

template <>
inline void* conditional_aligned_realloc<true>(void* ptr, size_t new_size, size_t old_size) {
  void* const moved = conditional_aligned_malloc<true>(new_size);
  if (ptr != nullptr) std::memcpy(moved, ptr, std::min(new_size, old_size));
  conditional_aligned_free<true>(ptr);
  return moved;
}

}  // namespace Eigen::internal
