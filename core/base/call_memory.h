// Memory from the pool, for the length of a call.
#pragma once

#include <cstdint>
#include <utility>

#include "absl/container/fixed_array.h"
#include "lamina/core/base/memory.h"

namespace lamina::internal {

class Scratch {
 public:
  explicit Scratch(int64_t bytes)
      : bytes_(bytes), data_(bytes > 0 ? static_cast<std::byte*>(allocate_host(bytes)) : nullptr) {}
  Scratch(Scratch&& other) noexcept
      : bytes_(other.bytes_), data_(std::exchange(other.data_, nullptr)) {}
  ~Scratch() {
    if (data_ != nullptr) free_host(data_, bytes_);
  }

  std::byte* data() const { return data_; }

 private:
  int64_t bytes_;
  std::byte* data_;
};

// An array that is on the stack up to `kInline` elements, and pooled beyond.
template <class T, size_t kInline = 8>
using ScratchArray = absl::FixedArray<T, kInline, PoolAllocator<T>>;

}  // namespace lamina::internal
