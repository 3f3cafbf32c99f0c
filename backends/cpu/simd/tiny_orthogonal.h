// Eigenvalues, QR and singular values of tiny matrices: see OrthogonalLoops.
#pragma once

#include "lamina/backends/cpu/loops/factor_loops.h"
#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

void tiny_eigh(const Interleaved& a, const Interleaved* outputs);
void tiny_qr(const Interleaved& a, const Interleaved* outputs);
void tiny_svd(const Interleaved& a, const Interleaved* outputs);

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
