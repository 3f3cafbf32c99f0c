// Counter-based random bits.
#include <algorithm>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/backends/portable/philox.h"

namespace lamina::internal::cpu {
namespace {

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
        const portable::RandomPair bits = portable::philox(seed, pair, counter);
        out[2 * pair] = bits.first;
        if (2 * pair + 1 < count) out[2 * pair + 1] = bits.second;
      }
    }
  });
}

LAMINA_REGISTERS_KERNELS void register_random() {
  add_kernels({{kNextKey, next_key}, {kRandomBits, random_bits}});
}

}  // namespace
}  // namespace lamina::internal::cpu
