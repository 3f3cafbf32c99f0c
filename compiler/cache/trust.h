// Deciding whether a function's calls have to be checked, from what one run of it showed.
#pragma once

#include <vector>

#include "lamina/compiler/cache/graph_cache.h"
#include "lamina/compiler/cache/host_call.h"

namespace lamina::internal {

// Construct it before the function's host code runs.
class TrustInquiry {
 public:
  TrustInquiry(Captures captures, FunctionState function);

  // Why every call of the function has to be checked, or null. `call` has `input_count` inputs.
  const char* objection(const BoundCall& call, size_t input_count) const;

 private:
  const Captures captures_;
  const FunctionState function_;
  std::vector<std::byte, PoolAllocator<std::byte>> bytes_before_;
  uint64_t host_state_uses_;
};

}  // namespace lamina::internal
