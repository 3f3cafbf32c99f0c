// The derivatives of lgamma, which the C library lacks.
#pragma once

#include <cstdint>

namespace lamina::internal::cpu {

// The derivative of order `order` + 1.
double polygamma(int64_t order, double x);

}  // namespace lamina::internal::cpu
