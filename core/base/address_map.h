// A map from addresses to positions, for tables that last one call. Its memory comes from the
// thread's pool, and an empty map allocates nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "lamina/core/base/memory.h"

namespace lamina::internal {

class AddressMap {
 public:
  std::optional<size_t> find(const void* address) const {
    if (count_ == 0) return std::nullopt;
    const Slot& slot = slots_[place_of(address)];
    return slot.address != nullptr ? std::optional(slot.position) : std::nullopt;
  }

  // The address is not null, and not in the map.
  void add(const void* address, size_t position) {
    if (2 * count_ >= slots_.size()) grow();
    slots_[place_of(address)] = {address, position};
    ++count_;
  }

 private:
  struct Slot {
    const void* address = nullptr;
    size_t position = 0;
  };
  using Slots = std::vector<Slot, PoolAllocator<Slot>>;

  // The slot that holds `address`, or else the free slot where it belongs.
  size_t place_of(const void* address) const {
    constexpr uint64_t kGoldenRatio = 0x9e3779b97f4a7c15;
    const size_t mask = slots_.size() - 1;
    size_t place = (reinterpret_cast<uintptr_t>(address) * kGoldenRatio >> 32) & mask;
    while (slots_[place].address != nullptr && slots_[place].address != address) {
      place = (place + 1) & mask;
    }
    return place;
  }

  void grow() {
    Slots old(slots_.empty() ? 8 : 4 * slots_.size());
    old.swap(slots_);
    for (const Slot& slot : old) {
      if (slot.address != nullptr) slots_[place_of(slot.address)] = slot;
    }
  }

  Slots slots_;
  size_t count_ = 0;
};

}  // namespace lamina::internal
