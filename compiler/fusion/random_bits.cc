#include "lamina/compiler/fusion/random_bits.h"

#include "lamina/backends/portable/philox.h"

namespace lamina::internal::fusion {

using ir::Ref;

// Each 32-bit word lies in an int64. Its high half is cleared only where that would matter.
Ref random_word(Ref seed, Ref counter, Ref position) {
  using portable::Philox;
  const auto low = [](Ref word) { return word & 0xFFFFFFFF; };
  const auto high = [](Ref word) { return word >> 32; };
  const Ref pair = position >> 1;
  Ref x[4] = {pair, high(pair), counter, high(counter)};
  for (unsigned round = 0; round < Philox::kRounds; ++round) {
    const Ref first = low(x[0]) * Philox::kFirstFactor;
    const Ref second = low(x[2]) * Philox::kSecondFactor;
    x[0] = high(second) ^ x[1] ^ (seed + round * Philox::kFirstStep);
    x[1] = second;
    x[2] = high(first) ^ x[3] ^ (high(seed) + round * Philox::kSecondStep);
    x[3] = first;
  }
  const Ref is_first = is_zero(position & 1);
  return low(select(is_first, x[0], x[2])) | select(is_first, x[1], x[3]) << 32;
}

}  // namespace lamina::internal::fusion
