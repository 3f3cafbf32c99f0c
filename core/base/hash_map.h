// The library's hash tables. Abseil's own are left corrupt if an allocation fails as they grow, and
// running out of memory must be an error that the program survives.
#pragma once

#include <unordered_map>
#include <unordered_set>

#include "absl/hash/hash.h"

namespace lamina::internal {

template <class Key, class Value>
using HashMap = std::unordered_map<Key, Value, absl::Hash<Key>>;

template <class Key>
using HashSet = std::unordered_set<Key, absl::Hash<Key>>;

}  // namespace lamina::internal
