// What is known of a tensor without its values.
#pragma once

#include <iosfwd>
#include <optional>

#include "lamina/core/types/device.h"
#include "lamina/core/types/dtype.h"
#include "lamina/core/types/shape.h"

namespace lamina {

// A tensor's shape, dtype and device.
struct TensorType {
  Shape shape;
  DType dtype = DType::kFloat32;
  Device device;

  friend bool operator==(const TensorType&, const TensorType&) = default;
};

// Prints "float32[3, 4]", and the device unless it is the CPU.
std::ostream& operator<<(std::ostream& out, const TensorType& type);

// The dtype and device of a tensor to be made. Each factory says what it does for an unset one.
struct TensorOptions {
  TensorOptions() = default;
  TensorOptions(DType dtype) : dtype(dtype) {}
  TensorOptions(Device device) : device(device) {}
  TensorOptions(DType dtype, Device device) : dtype(dtype), device(device) {}

  // Each is unset unless it was given.
  std::optional<DType> dtype;
  std::optional<Device> device;
};

}  // namespace lamina
