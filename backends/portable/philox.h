// Philox4x32-10, of Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3".
// NVRTC compiles it too, so it has no includes.
#pragma once

namespace lamina::internal::portable {

struct Philox {
  static constexpr unsigned kRounds = 10;
  static constexpr unsigned long long kFirstFactor = 0xD2511F53;
  static constexpr unsigned long long kSecondFactor = 0xCD9E8D57;
  // What each round adds to the halves of the key.
  static constexpr unsigned kFirstStep = 0x9E3779B9;
  static constexpr unsigned kSecondStep = 0xBB67AE85;
};

struct RandomPair {
  unsigned long long first;
  unsigned long long second;
};

inline RandomPair philox(unsigned long long key, unsigned long long counter_low,
                         unsigned long long counter_high) {
  const auto low = [](unsigned long long word) { return static_cast<unsigned>(word); };
  const auto high = [](unsigned long long word) { return static_cast<unsigned>(word >> 32); };
  unsigned x[4] = {low(counter_low), high(counter_low), low(counter_high), high(counter_high)};
  for (unsigned round = 0; round < Philox::kRounds; ++round) {
    const unsigned long long first = Philox::kFirstFactor * x[0];
    const unsigned long long second = Philox::kSecondFactor * x[2];
    x[0] = high(second) ^ x[1] ^ (low(key) + round * Philox::kFirstStep);
    x[1] = low(second);
    x[2] = high(first) ^ x[3] ^ (high(key) + round * Philox::kSecondStep);
    x[3] = low(first);
  }
  return {x[0] | static_cast<unsigned long long>(x[1]) << 32,
          x[2] | static_cast<unsigned long long>(x[3]) << 32};
}

}  // namespace lamina::internal::portable
