// Every rank can work out what all the others hold, so the tests compare with one process's answer.
#pragma once

#include "lamina/distributed/distributed.h"
#include "test/support/support.h"

namespace lamina::test {

struct OnRanks : testing::Test {
  // What must hold wherever the tensors are.
  void expect_one_process_under_every_transform(Device device) const;
  void expect_every_dtype(Device device) const;
  void expect_uneven_exchanges(Device device) const;
  void expect_groups_in_any_order(Device device) const;

  const distributed::Group group = distributed::Group::world({.timeout_seconds = 120});
  const int rank = group.rank();
  const int size = group.size();
  const int next = (rank + 1) % size;
  const int previous = (rank + size - 1) % size;
};

}  // namespace lamina::test
