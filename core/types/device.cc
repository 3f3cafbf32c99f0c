#include "lamina/core/types/device.h"

#include "lamina/core/base/error.h"

namespace lamina {

Device Device::cuda(int index) {
  if (index < 0 || index > UINT8_MAX) {
    internal::fail("Device::cuda: the index ", index, " is not between 0 and 255");
  }
  Device device;
  device.type_ = DeviceType::kCuda;
  device.index_ = static_cast<uint8_t>(index);
  return device;
}

std::ostream& operator<<(std::ostream& out, Device device) {
  return device.type() == DeviceType::kCpu ? out << "cpu" : out << "cuda:" << device.index();
}

}  // namespace lamina
