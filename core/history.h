// What eager autograd keeps beside a dense tensor's memory. The memory always holds the value, so
// views and writes stay real; the history records how it was computed. See autograd/history.h.
#pragma once

#include <cstdint>
#include <memory>

#include "lamina/core/base/memory.h"

namespace lamina::internal {

struct Gradient;
struct HistoryStep;

// One output of a recorded call. With no step, a constant.
struct HistorySource {
  explicit operator bool() const { return step != nullptr; }

  std::shared_ptr<HistoryStep> step;
  size_t output = 0;
};

// Where the elements of some memory came from. Tensors that view one another share one.
struct Lineage {
  HistorySource source;
  // The number of writes that have changed `source`.
  uint64_t version = 0;
  // Whether requires_grad_ was called on this memory.
  bool leaf = false;
};

// The autograd state of one tensor. A tensor with no History uses the lineage of its storage.
struct History : Pooled {
  static constexpr uint64_t kStale = UINT64_MAX;

  explicit History(std::shared_ptr<Lineage> lineage) : lineage(std::move(lineage)) {}

  std::shared_ptr<Lineage> lineage;
  // The tensor's own source, valid while `version` equals the lineage's.
  HistorySource source;
  uint64_t version = kStale;
  std::shared_ptr<Gradient> gradient;
};

}  // namespace lamina::internal
