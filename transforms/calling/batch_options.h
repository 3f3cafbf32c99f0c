// The options that all transforms which batch have in common.
#pragma once

#include <cstdint>
#include <optional>

namespace lamina {

// What a random op does inside a batch.
enum class Randomness : uint8_t {
  kError,      // It throws.
  kSame,       // All examples get one draw.
  kDifferent,  // Each gets its own.
};

// For the transforms that batch behind the scenes, such as jacfwd.
struct BatchOptions {
  Randomness randomness = Randomness::kError;
  // Runs at most this many at once, to bound the memory. The function is called once per chunk.
  std::optional<int64_t> chunk_size;
};

}  // namespace lamina
