// Finding the nodes that compute the same thing.
#pragma once

#include <string>

#include "lamina/core/base/hash_map.h"
#include "lamina/graph/rewrite.h"

namespace lamina::internal {

class NodeTable {
 public:
  // The outputs of an earlier node that gives the same bits as `old`. If there is none they are
  // empty, and the caller may fill them in. It is null for a node that is never merged. The nodes
  // that have been looked up must outlive the table.
  Values* find(const OldNode& old);

 private:
  struct Known {
    const Node* node;
    Values outputs;
  };

  HashMap<std::string, absl::InlinedVector<Known, 1>> known_;
};

}  // namespace lamina::internal
