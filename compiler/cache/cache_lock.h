// The locks of compiled functions. They share a fixed number, so that a fork can wait for all.
#pragma once

#include <mutex>

namespace lamina::internal {

// No other of them may be taken while one is held.
std::mutex& next_cache_lock();

}  // namespace lamina::internal
