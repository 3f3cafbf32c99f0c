#include "lamina/backends/transport/transport.h"

#include "lamina/core/base/error.h"

namespace lamina::internal {
namespace {

constinit std::array<const Transport*, kDeviceTypeCount> transports = {};

}  // namespace

void register_transport(DeviceType type, const Transport* transport) {
  transports[static_cast<size_t>(type)] = transport;
}

const Transport& transport_of(Device device) {
  const Transport* const transport = transports[static_cast<size_t>(device.type())];
  if (transport == nullptr) {
    fail("tensors on ", device, " cannot be sent, since Lamina was built without NCCL's header.\n",
         "  Install it and build again, or move them to the CPU with to().");
  }
  return *transport;
}

}  // namespace lamina::internal
