// Where a tensor's memory lives.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iosfwd>

namespace lamina {

// The kinds of device.
enum class DeviceType : uint8_t { kCpu, kCuda };

// A kind of device, and which one of that kind. The default is the CPU.
class Device {
 public:
  constexpr Device() = default;
  // The host, and the GPU with this index. Tensors on a GPU need the CUDA backend.
  static constexpr Device cpu() { return {}; }
  static Device cuda(int index = 0);

  // Its kind, and its index, which is 0 for the CPU.
  constexpr DeviceType type() const { return type_; }
  constexpr int index() const { return index_; }
  friend constexpr bool operator==(Device, Device) = default;

 private:
  DeviceType type_ = DeviceType::kCpu;
  uint8_t index_ = 0;
};

// Prints "cpu" or "cuda:0".
std::ostream& operator<<(std::ostream& out, Device device);

namespace internal {

inline constexpr int kDeviceTypeCount = 2;

// What the backend of a type of device supplies of the interface T, or null. A backend sets it
// before any static initialiser runs, to something that lives for ever.
template <class T>
T*& supplied(DeviceType type) {
  static constinit T* by_type[kDeviceTypeCount] = {};
  return by_type[static_cast<size_t>(type)];
}

}  // namespace internal
}  // namespace lamina
