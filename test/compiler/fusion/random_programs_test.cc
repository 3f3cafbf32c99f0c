// LAMINA_SEEDS=FIRST:COUNT in the environment runs other programs.
#include "lamina/test/compiler/fusion/random_programs.h"

#include <cstdlib>

#include "lamina/backends/cpu/loops/instruction_set.h"
#include "test/support/sweep.h"

namespace lamina::test {
namespace {

using internal::cpu::InstructionSet;

TEST(RandomPrograms, CompiledEqualsEagerOnEveryInstructionSet) {
  uint64_t first = 0;
  uint64_t count = sweep(400);
  if (const char* seeds = std::getenv("LAMINA_SEEDS")) {
    char* colon = nullptr;
    first = std::strtoull(seeds, &colon, 10);
    ASSERT_EQ(*colon, ':');
    count = std::strtoull(colon + 1, nullptr, 10);
  }
  int calls = 0;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    internal::cpu::use_instruction_set(static_cast<InstructionSet>(seed % 3));
    SCOPED_TRACE(internal::text("seed ", seed));
    EXPECT_NO_THROW(EXPECT_TRUE(random_program_agrees(seed, Device::cpu(), calls)));
  }
  EXPECT_GE(calls, static_cast<int>(count * 9 / 10));
}

}  // namespace
}  // namespace lamina::test
