// The entry points for libFuzzer. LAMINA_FUZZ names the parser, and the last argument the corpus.
#include <cstdint>
#include <cstdlib>
#include <fstream>

#include "lamina/core/base/error.h"
#include "lamina/test/fuzz/parsers.h"

namespace {

const lamina::fuzz::Parser* parser = nullptr;

// g++ reports each basic block by a call, and libFuzzer reads counters from this section.
[[gnu::section("__libfuzzer_extra_counters"), gnu::used]] uint8_t counters[1 << 16];

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): libFuzzer's and g++'s names.
extern "C" {

__attribute__((no_sanitize("address", "undefined"))) void __wrap___sanitizer_cov_trace_pc() {
  const auto block = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                     reinterpret_cast<uintptr_t>(counters);
  uint8_t& count = counters[block * 0x9e3779b97f4a7c15 >> 48];
  count += count < 255 ? 1 : 0;
}

void __sanitizer_cov_trace_cmpf(float /*a*/, float /*b*/) {}
void __sanitizer_cov_trace_cmpd(double /*a*/, double /*b*/) {}

int LLVMFuzzerInitialize(const int* count, char*** arguments) {
  parser = &lamina::fuzz::parsers().at(std::getenv("LAMINA_FUZZ"));
  const std::string corpus = (*arguments)[*count - 1];
  int number = 0;
  for (const std::string& seed : parser->seeds())
    std::ofstream(corpus + "/seed" + std::to_string(number++), std::ios::binary) << seed;
  return 0;
}

int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  try {
    parser->use({data, size});
  } catch (const lamina::Error&) {  // NOLINT(bugprone-empty-catch): a refusal is no finding.
  }
  return 0;
}
}
// NOLINTEND(readability-identifier-naming)
