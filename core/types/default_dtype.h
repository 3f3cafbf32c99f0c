// The floating-point dtype that factories, literals and promotion give where nothing else names
// one.
#pragma once

#include <optional>

#include "lamina/core/types/dtype.h"

namespace lamina {

// The dtype of this thread's innermost DefaultDType, or else the process's, at first float32.
DType default_dtype();

// Sets the process's default dtype, which must be float16, bfloat16, float32 or float64.
void set_default_dtype(DType dtype);

// Sets this thread's default dtype for as long as the object lives.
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
