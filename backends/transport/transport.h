// Transport: what a backend other than the CPU's gives the collectives, so that its tensors go from
// device to device. It needs no MPI, which only introduces the ranks to each other.
#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include "lamina/core/dense.h"

namespace lamina::internal {

// One rank's part in a collective op.
struct Transfer {
  enum Kind : uint8_t { kAllReduce, kAllGather, kReduceScatter, kBroadcast, kReduce, kExchange };
  static constexpr const char* kNames[] = {"all_reduce", "all_gather",     "reduce_scatter",
                                           "broadcast",  "reduce_to_root", "exchange"};
  static constexpr int kNobody = -1;

  bool sums() const { return kind == kAllReduce || kind == kReduceScatter || kind == kReduce; }

  Kind kind;
  // For an op with a root, both are that.
  int to = kNobody;
  int from = kNobody;
  // For an exchange, the size of dim 0 of what arrives.
  SymInt rows = 0;
};

// One rank's device, joined to those of the other ranks. Destroying it waits for its own transfers,
// and briefly for those ranks. In a process, one thread at a time uses any link, and transfers on a
// device run in the order in which they were queued.
class DeviceLink {
 public:
  virtual ~DeviceLink() = default;

  // Queues the transfer, and fills all of `y`. Both are contiguous. A sum's elements have four
  // or eight bytes.
  virtual void move(const Transfer& transfer, const Dense& x, const Dense& y) = 0;

  // Drops what is under way, so that destruction waits for nobody.
  virtual void abandon() noexcept = 0;
};

struct Transport {
  // What one rank gives the others, for them to find it.
  using Invitation = std::array<std::byte, 128>;

  // Throws if this rank could not join.
  void (*prepare)();
  Invitation (*invite)(Device device);
  // It returns once every rank has called it, and throws if that takes too long.
  std::unique_ptr<DeviceLink> (*join)(Device device, const Invitation& invitation, int rank,
                                      int size, double timeout_seconds);
};

inline const Transport& transport_of(Device device) {
  if (const Transport* transport = supplied<const Transport>(device.type())) return *transport;
  fail("tensors on ", device, " cannot be sent, since Lamina was built without NCCL's header.\n",
       "  Install it and build again, or move them to the CPU with to().");
}

}  // namespace lamina::internal
