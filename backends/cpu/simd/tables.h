// The parts of the table of loops that have a source file of their own.
#pragma once

#include "lamina/backends/cpu/loops/loops.h"
#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

extern const FourierLoops kFourierLoops;
extern const AttentionLoops<float> kAttentionLoops32;
extern const AttentionLoops<double> kAttentionLoops64;
extern const EliminationLoops kEliminationLoops;
extern const OrthogonalLoops kOrthogonalLoops;
extern const RandomLoops kRandomLoops;

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
