// CUDA graphs of one plan.
//
// A graph holds addresses. Rather than copy a call's tensors to fixed places, a plan keeps a graph
// for each set of addresses that it has met twice. In a loop the allocator soon repeats them.
#pragma once

#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/types/span.h"

namespace lamina::internal::gpu {

// Many threads may use it at once.
class Recordings {
 public:
  // Queues on the active stream the work that `steps` would, which must depend only on `buffers`.
  // Returns whether that work deferred a check (see fault.h).
  bool run(absl::Span<std::byte* const> buffers, absl::FunctionRef<void()> steps);

 private:
  struct Recording;

  // The recording for `key`, which is added if it is new.
  std::shared_ptr<Recording> find(std::vector<const void*> key);

  std::mutex mutex_;
  // The last to be used comes first.
  std::list<std::shared_ptr<Recording>> recent_;
};

}  // namespace lamina::internal::gpu
