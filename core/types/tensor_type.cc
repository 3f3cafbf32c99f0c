#include "lamina/core/types/tensor_type.h"

#include <ostream>

namespace lamina {

std::ostream& operator<<(std::ostream& out, const TensorType& type) {
  out << type.dtype << type.shape;
  return type.device == Device::cpu() ? out : out << " on " << type.device;
}

}  // namespace lamina
