#include "lamina/core/types/default_dtype.h"

#include <utility>

#include "lamina/core/base/error.h"
#include "lamina/core/types/host_state.h"

namespace lamina {
using namespace internal;

namespace {

DType checked(const char* op, DType dtype) {
  if (!is_floating_point(dtype) || element_size(dtype) < 2) {
    fail(op, ": the default dtype must be float16, bfloat16, float32 or float64, and not ", dtype);
  }
  return dtype;
}

}  // namespace

DType default_dtype() { return current_default_dtype(); }

void set_default_dtype(DType dtype) {
  process_dtype.store(checked("set_default_dtype", dtype), std::memory_order_relaxed);
  ++host_state_uses;
}

DefaultDType::DefaultDType(DType dtype)
    : previous_(std::exchange(thread_dtype, checked("DefaultDType", dtype))) {}

DefaultDType::~DefaultDType() { thread_dtype = previous_; }

}  // namespace lamina
