// The limits that docs/embedding.md states.
#pragma once

#include <cstdint>

namespace lamina::internal {

// Batch dims count too.
inline constexpr int64_t kMaxRank = 64;
// For a tensor that has memory, views included, so that every loop over its elements ends.
inline constexpr int64_t kMaxElements = int64_t{1} << 48;
// These two keep the recursion within a thread's stack of 1 MiB.
inline constexpr int kMaxLevels = 128;
inline constexpr int kMaxTreeDepth = 256;

}  // namespace lamina::internal
