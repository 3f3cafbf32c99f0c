// Counter-based random bits.
#include <algorithm>
#include <array>

#include "lamina/backends/cpu/convert.h"
#include "lamina/backends/cpu/grain.h"
#include "lamina/backends/cpu/registry.h"

namespace lamina::internal::cpu {
namespace {

uint32_t low(uint64_t word) { return static_cast<uint32_t>(word); }
uint32_t high(uint64_t word) { return static_cast<uint32_t>(word >> 32); }

// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
std::array<uint64_t, 2> philox(uint64_t key, uint64_t counter_low, uint64_t counter_high) {
  std::array<uint32_t, 4> x = {low(counter_low), high(counter_low), low(counter_high),
                               high(counter_high)};
  for (uint32_t round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
    x = {high(second) ^ x[1] ^ (low(key) + round * 0x9E3779B9U), low(second),
         high(first) ^ x[3] ^ (high(key) + round * 0xBB67AE85U), low(first)};
  }
  return {x[0] | uint64_t{x[1]} << 32, x[2] | uint64_t{x[3]} << 32};
}

void next_key(const KernelCall& call) {
  GeneratorState& generator = *call.get<KeyAttributes>().generator;
  auto* const key = call.output().data<uint64_t>();
  key[0] = generator.seed;
  key[1] = generator.counter++;
}

void random_bits(const KernelCall& call) {
  const Input keys(call.input(), DType::kInt64, Input::kContiguous);
  const int64_t draws = keys->numel / 2;
  const int64_t count = call.output().numel / draws;
  const int64_t pairs = (count + 1) / 2;
  share(draws * pairs, 32, [&](int64_t begin, int64_t end) {
    for (int64_t draw = begin / pairs; draw * pairs < end; ++draw) {
      const uint64_t seed = keys->data<uint64_t>()[2 * draw];
      const uint64_t counter = keys->data<uint64_t>()[2 * draw + 1];
      uint64_t* out = call.output().data<uint64_t>() + draw * count;
      const int64_t last = std::min(pairs, end - draw * pairs);
      for (int64_t pair = std::max<int64_t>(begin - draw * pairs, 0); pair < last; ++pair) {
        const std::array<uint64_t, 2> bits = philox(seed, pair, counter);
        out[2 * pair] = bits[0];
        if (2 * pair + 1 < count) out[2 * pair + 1] = bits[1];
      }
    }
  });
}

LAMINA_REGISTERS_KERNELS void register_random() {
  add_kernels({{kNextKey, next_key}, {kRandomBits, random_bits}});
}

}  // namespace
}  // namespace lamina::internal::cpu
