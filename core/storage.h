// Storage: the memory behind a dense tensor and its views.
//
// A storage shares one pooled block with the header of the tensor that it was made for and, if the
// data is small, with the data. The block is freed with the last view.
#pragma once

#include <atomic>
#include <cstddef>
#include <memory>

#include "lamina/core/base/scope.h"
#include "lamina/core/history.h"
#include "lamina/core/tensor_impl.h"

namespace lamina::internal {

class Cell;

class Storage {
 public:
  Storage(void* block, size_t block_bytes, std::byte* data, size_t bytes)
      : data(data), bytes(bytes), block_(block), block_bytes_(block_bytes) {}
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;

  void release() {
    if (references.decrement()) destroy();
  }

  // Gives the storage a buffer of its own, outside the block.
  void allocate_data();

  // Makes this a copy-on-write snapshot of the part of `source` that `data` and `bytes` cover. When
  // either is written, the snapshot moves to new memory and the source keeps its address.
  void share(Storage& source);

  // To be called before the `count` bytes at `first` change.
  void prepare_write(const std::byte* first, size_t count) {
    is_literal.store(false, std::memory_order_relaxed);
    if (snapshots_.load(std::memory_order_acquire) != nullptr || source_ != nullptr) {
      unshare(first, count);
    }
  }

  RefCount references;
  // The memory is someone else's.
  bool borrowed = false;
  // The user has been given a pointer through which to write to it.
  std::atomic<bool> exposed = false;
  // The memory is an unmodified literal, whose doubles `owner` holds. See core/exact_literal.h.
  std::atomic<bool> is_literal = false;
  // Its owner allows no write.
  bool read_only = false;
  // Only levels hold it, so nothing writes to it.
  bool frozen = false;
  // Where `data` is. The block is always on the host.
  Device device;
  std::byte* data;
  const size_t bytes;
  const LevelId birth = newest_level();
  // Set once a value that belongs to a level has been written here. It then overrides `data`.
  std::shared_ptr<Cell> cell;
  // Set once a value that requires grad has been written here.
  std::shared_ptr<Lineage> lineage;
  // What keeps borrowed memory alive, if anything does.
  std::shared_ptr<void> owner;

 private:
  void destroy();
  void unshare(const std::byte* first, size_t count);
  void link(Storage& source);
  Storage* unlink();
  Storage* take_copy();

  void* block_;
  size_t block_bytes_;
  bool owns_data_ = false;
  std::atomic<bool> was_shared_ = false;
  // A snapshot owns a reference to its source, which lists its snapshots. One mutex guards all.
  std::atomic<Storage*> source_ = nullptr;
  std::atomic<Storage*> snapshots_ = nullptr;
  Storage* next_ = nullptr;
  Storage* previous_ = nullptr;
};

}  // namespace lamina::internal
