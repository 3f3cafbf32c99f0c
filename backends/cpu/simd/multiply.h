// Matrix products: see TypedLoops. Defined for float and double.
#pragma once

#include "lamina/backends/cpu/loops/loops.h"
#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

template <class T>
void multiply(const Product<T>& first, const Stack& stack);

template <class T>
void multiply_listed(const Product<T>& p, const RowLists& lists);

bool convolve_3x3(const Convolution3x3& convolution);

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
