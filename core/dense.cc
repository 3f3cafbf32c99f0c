#include "lamina/core/dense.h"

#include <new>

#include "lamina/core/device_memory.h"
#include "lamina/core/exact_literal.h"
#include "lamina/core/shared_copy.h"
#include "lamina/core/types/pairs.h"

namespace lamina::internal {
namespace {

// A block is [Dense | Storage | the data, if it fits].
constexpr size_t kHeaderBytes =
    (sizeof(Dense) + sizeof(Storage) + kAlignment - 1) / kAlignment * kAlignment;
constexpr size_t kInlineBytes = kLargestPooledBlock - kHeaderBytes;

// Up to this size, a copy on the CPU is cheaper than the lock that copy-on-write takes.
constexpr size_t kCopiedSnapshotBytes = 1024;

void check_count(const TensorType& type, int64_t numel) {
  if (numel > kMaxElements) fail(type, " is too large: the limit is 2^48 elements");
}

struct ReleaseStorage {
  void operator()(Storage* storage) const { storage->release(); }
};

// Owns a new block until `header` hands it to a tensor, so that an exception frees it.
class Block {
 public:
  // A block for memory that is allocated elsewhere.
  Block(Device device, std::byte* data, size_t bytes) {
    start_ = static_cast<std::byte*>(allocate_host(kHeaderBytes));
    storage_.reset(::new (start_ + sizeof(Dense)) Storage(start_, kHeaderBytes, data, bytes));
    storage_->device = device;
  }
  // A block that owns its data.
  Block(Device device, size_t bytes) {
    const bool is_inline = bytes <= kInlineBytes && device == Device::cpu();
    const size_t size = kHeaderBytes + (is_inline ? bytes : 0);
    start_ = static_cast<std::byte*>(allocate_host(size));
    storage_.reset(::new (start_ + sizeof(Dense))
                       Storage(start_, size, start_ + kHeaderBytes, bytes));
    if (is_inline) return;
    storage_->device = device;
    storage_->allocate_data();
  }

  void* start() const { return start_; }
  Storage* storage() const { return storage_.get(); }
  Tensor header(Dense* dense) {
    std::ignore = storage_.release();
    return adopt(dense);
  }

 private:
  std::byte* start_;
  std::unique_ptr<Storage, ReleaseStorage> storage_;
};

}  // namespace

Dense::Dense(const TensorType& type, Storage* storage, int64_t numel)
    : TensorImpl(Kind::kDense, type),
      storage(storage),
      layout{contiguous_strides(type.shape), 0},
      numel(numel),
      contiguous(true),
      shares_block_(true) {}

Dense::Dense(const TensorType& type, Storage* storage, Layout layout, bool shares_block)
    : TensorImpl(Kind::kDense, type),
      storage(storage),
      layout(std::move(layout)),
      numel(product(type.shape)),
      contiguous(is_contiguous(type.shape, this->layout.strides)),
      shares_block_(shares_block) {
  check_count(type, numel);
}

Tensor Dense::allocate(const TensorType& type) {
  const SymInt numel = product(type.shape);
  check_count(type, numel);
  Block block(type.device, numel * element_size(type.dtype));
  return block.header(::new (block.start()) Dense(type, block.storage(), numel));
}

Tensor Dense::borrow(const TensorType& type, const Shape& strides, void* data,
                     std::shared_ptr<void> owner) {
  Block block(type.device, static_cast<std::byte*>(data),
              extent(type.shape, strides) * element_size(type.dtype));
  block.storage()->borrowed = true;
  block.storage()->owner = std::move(owner);
  return block.header(::new (block.start()) Dense(type, block.storage(), {strides, 0}, true));
}

Tensor Dense::view(const TensorType& type, Layout layout) const {
  auto* dense = new Dense(type, storage, std::move(layout), false);
  storage->references.increment();
  Tensor result = adopt(dense);
  if (history != nullptr) dense->history = std::make_unique<History>(history->lineage);
  return result;
}

Tensor Dense::pairs() const { return view(pair_type(type), pair_layout(dtype(), layout)); }

Tensor Dense::snapshot() const {
  const size_t size = extent_bytes();
  const bool small = size <= kCopiedSnapshotBytes && type.device == Device::cpu();
  Block block = small ? Block(type.device, size) : Block(type.device, bytes(), size);
  block.storage()->frozen = true;
  if (small) {
    copy_on(type.device, block.storage()->data, bytes(), size);
  } else if (storage->borrowed || storage->exposed.load(std::memory_order_relaxed)) {
    const std::shared_ptr<void> copy = shared_copy(type.device, bytes(), size);
    const Block holder(type.device, static_cast<std::byte*>(copy.get()), size);
    holder.storage()->owner = copy;
    block.storage()->data = holder.storage()->data;
    block.storage()->share(*holder.storage());
  } else {
    block.storage()->share(*storage);
  }
  Tensor copy =
      block.header(::new (block.start()) Dense(type, block.storage(), {layout.strides, 0}, true));
  if (has_exact_values(*this)) set_exact_values(*as_dense(copy), exact_values(*this));
  return copy;
}

bool Dense::is_sole_owner() const {
  return references.is_one() && storage->references.is_one() && !storage->borrowed &&
         !storage->frozen && contiguous && layout.offset == 0 &&
         storage->bytes == static_cast<size_t>(numel * element_size(dtype()));
}

// NOLINTNEXTLINE(bugprone-exception-escape)
TensorImpl* Dense::move_to(void* memory) noexcept {
  static_assert(sizeof(Dense) <= kLargestImplBytes);
  auto* const moved = ::new (memory) Dense(type, storage, layout, /*shares_block=*/false);
  storage->references.increment();
  moved->history = std::move(history);
  return moved;
}

void Dense::destroy() {
  Storage* held = storage;
  if (shares_block_) {
    this->~Dense();
  } else {
    delete this;
  }
  held->release();
}

}  // namespace lamina::internal
