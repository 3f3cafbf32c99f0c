// Memory from the pool, for the length of a call.
#pragma once

#include <cstdint>
#include <memory>
#include <utility>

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

// An array of default-initialised elements: on the stack up to `kInline`, and pooled beyond.
template <class T, size_t kInline = 8>
class ScratchArray {
 public:
  explicit ScratchArray(size_t size)
      : size_(size),
        pooled_(size > kInline ? static_cast<int64_t>(size * sizeof(T[1])) : 0),
        data_(reinterpret_cast<T*>(size > kInline ? pooled_.data() : inline_)) {
    std::uninitialized_default_construct_n(data_, size_);
  }
  ScratchArray(const ScratchArray&) = delete;
  ScratchArray& operator=(const ScratchArray&) = delete;
  ~ScratchArray() { std::destroy_n(data_, size_); }

  size_t size() const { return size_; }
  T* data() const { return data_; }
  T& operator[](size_t i) const { return data_[i]; }

 private:
  size_t size_;
  alignas(T) std::byte inline_[sizeof(T[kInline])];
  Scratch pooled_;
  T* data_;
};

}  // namespace lamina::internal
