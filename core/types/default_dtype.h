// The floating-point dtype that factories, literals and promotion give where nothing else names
// one.
#pragma once

#include <optional>

#include "lamina/core/types/dtype.h"

namespace lamina {

// That of this thread's innermost DefaultDType, or else the process's, which is float32 at first.
DType default_dtype();

// Sets the process's. It must be float16, bfloat16, float32 or float64.
void set_default_dtype(DType dtype);

// While one lives, it is this thread's default dtype.
class [[nodiscard]] DefaultDType {
 public:
  explicit DefaultDType(DType dtype);
  ~DefaultDType();
  DefaultDType(const DefaultDType&) = delete;
  DefaultDType& operator=(const DefaultDType&) = delete;

 private:
  std::optional<DType> previous_;
};

}  // namespace lamina
