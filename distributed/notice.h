// Notice: what a rank tells the others of its call, so that all can see whether the calls match.
#pragma once

#include <iosfwd>
#include <optional>
#include <vector>

#include "lamina/backends/transport/transport.h"

namespace lamina::internal {

// A Notice is sent as raw bytes.
struct Notice {
  static constexpr int64_t kListedDims = 8;

  Notice() = default;
  Notice(const Transfer& transfer, const TensorType& x);

  int64_t kind = 0;
  int64_t to = 0;
  int64_t from = 0;
  int64_t rows = 0;
  int64_t dtype = 0;
  int64_t on_gpu = 0;
  // Whether the GPU differs from the one that the rank first used in this group.
  int64_t changes_gpu = 0;
  int64_t dims = 0;
  int64_t sizes[kListedDims] = {};
  uint64_t row_hash = 0xcbf29ce484222325;
};

std::ostream& operator<<(std::ostream& out, const Notice& notice);

// A rank whose call does not go with that of rank `r`, if there is one.
std::optional<int64_t> find_mismatch(const std::vector<Notice>& all, int64_t r);

}  // namespace lamina::internal
