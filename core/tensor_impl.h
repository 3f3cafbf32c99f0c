// What a Tensor handle points at. There are three kinds, and only the first has memory:
//   Dense    (core/dense.h)      strides over a storage
//   Wrapper  (dispatch/level.h)  an immutable value that belongs to one level
//   Alias    (core/cell.h)       a view taken under a level: strides over a cell
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "lamina/core/base/limits.h"
#include "lamina/core/base/memory.h"
#include "lamina/core/types/tensor_type.h"

namespace lamina {
class Tensor;
}  // namespace lamina

namespace lamina::internal {

// Room for a dense view or an alias.
inline constexpr size_t kLargestImplBytes = 256;

// Starts at one.
class RefCount {
 public:
  void increment() { count_.fetch_add(1, std::memory_order_relaxed); }
  uint32_t count() const { return count_.load(std::memory_order_acquire); }
  void set(uint32_t count) { count_.store(count, std::memory_order_relaxed); }
  bool is_one() const { return count() == 1; }
  // True if that was the last reference. A sole owner makes no atomic write.
  bool decrement() { return is_one() || count_.fetch_sub(1, std::memory_order_acq_rel) == 1; }

 private:
  std::atomic<uint32_t> count_ = 1;
};

// A dim that mark_dynamic has named, and the sizes that it may take.
struct DynamicDim {
  int64_t dim;
  int64_t min;
  int64_t max;
};

class TensorImpl : public Pooled {
 public:
  enum class Kind : uint8_t { kDense, kWrapper, kAlias };

  TensorImpl& operator=(const TensorImpl&) = delete;

  void release() {
    if (references.decrement()) destroy();
  }

  // Turns this object in place into `view`, a new dense view or alias with no other reference, so
  // that every handle to this object sees the view. It needs kLargestImplBytes of memory.
  void become(const Tensor& view);

  RefCount references;
  const Kind kind;
  bool used = false;  // See `probed`.
  const TensorType type;
  std::unique_ptr<std::vector<DynamicDim>> dynamic_dims;

 protected:
  TensorImpl(Kind kind, const TensorType& type) : kind(kind), type(type) {
    if (rank(type.shape) > kMaxRank) fail_rank(type);
  }
  TensorImpl(const TensorImpl& other) : Pooled(other), kind(other.kind), type(other.type) {}
  virtual ~TensorImpl() = default;
  virtual void destroy() { delete this; }

  // For `become`: move-constructs this object in `memory`. It is noexcept because a failure would
  // leave no object to unwind. Only a shape of more than six dims allocates.
  virtual TensorImpl* move_to(void* /*memory*/) noexcept { return nullptr; }

 private:
  [[noreturn, gnu::cold]] static void fail_rank(const TensorType& type);
};

}  // namespace lamina::internal
