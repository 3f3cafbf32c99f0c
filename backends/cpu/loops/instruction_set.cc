#include "lamina/backends/cpu/loops/instruction_set.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "lamina/core/base/error.h"

namespace lamina::internal::cpu {

// Each is one build of simd/loops.cc.
extern "C" const Loops lamina_loops_baseline;
#ifdef LAMINA_HAS_AVX_LOOPS
extern "C" const Loops lamina_loops_avx2;
extern "C" const Loops lamina_loops_avx512;
#endif

namespace {

constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};

constexpr const Loops* kBuilds[] = {
    &lamina_loops_baseline,
#ifdef LAMINA_HAS_AVX_LOOPS
    &lamina_loops_avx2,
    &lamina_loops_avx512,
#endif
};

}  // namespace

constinit std::atomic<const Loops*> chosen_loops = nullptr;

const char* name_of(InstructionSet set) { return kNames[static_cast<size_t>(set)]; }

InstructionSet best_instruction_set() {
#ifdef LAMINA_HAS_AVX_LOOPS
  __builtin_cpu_init();  // A static initialiser may get here before the runtime has done it.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return avx512 ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
  }
#endif
  return InstructionSet::kBaseline;
}

InstructionSet parse_instruction_set(const char* setting) {
  if (setting == nullptr || *setting == '\0') return best_instruction_set();
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (std::strcmp(setting, kNames[i]) == 0) {
      return std::min(static_cast<InstructionSet>(i), best_instruction_set());
    }
  }
  fail("the environment variable LAMINA_CPU is \"", setting,
       "\": set it to baseline, avx2 or avx512, or unset it for the best that this CPU has");
}

InstructionSet instruction_set() {
  return static_cast<InstructionSet>(
      std::find(std::begin(kBuilds), std::end(kBuilds), &all_loops()) - std::begin(kBuilds));
}

void use_instruction_set(InstructionSet set) {
  chosen_loops = kBuilds[static_cast<size_t>(std::min(set, best_instruction_set()))];
}

const Loops& choose_loops() {
  use_instruction_set(parse_instruction_set(std::getenv("LAMINA_CPU")));
  return *chosen_loops;
}

}  // namespace lamina::internal::cpu
