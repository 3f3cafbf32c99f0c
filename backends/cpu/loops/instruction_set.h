// Chooses the build of the inner loops that runs: the best that the CPU has, or a lower one that
// the environment variable LAMINA_CPU names.
#pragma once

#include <atomic>
#include <type_traits>

#include "lamina/backends/cpu/loops/loops.h"

namespace lamina::internal::cpu {

// Each includes the ones before it. Off x86-64 Linux there is only the first.
enum class InstructionSet : uint8_t { kBaseline, kAvx2, kAvx512 };

// As LAMINA_CPU spells it.
const char* name_of(InstructionSet set);

// The best one that this CPU and this build have.
InstructionSet best_instruction_set();

// What a value of LAMINA_CPU selects. Null and "" select the best. Throws on an unknown name.
InstructionSet parse_instruction_set(const char* setting);

// The one in use.
InstructionSet instruction_set();

// Overrides LAMINA_CPU for the whole process, so that one test can visit every set. Like the
// variable, it is capped by what the CPU has.
void use_instruction_set(InstructionSet set);

extern std::atomic<const Loops*> chosen_loops;
const Loops& choose_loops();

inline const Loops& all_loops() {
  const Loops* chosen = chosen_loops.load(std::memory_order_relaxed);
  return chosen != nullptr ? *chosen : choose_loops();
}

template <class T>
const TypedLoops<T>& loops() {
  if constexpr (std::is_same_v<T, float>) {
    return all_loops().float32;
  } else {
    return all_loops().float64;
  }
}

}  // namespace lamina::internal::cpu
