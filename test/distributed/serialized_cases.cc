// Threads in a program that has started MPI for only one of them at a time.
#include <atomic>

#include "lamina/test/distributed/on_ranks.h"

namespace {

std::atomic<int> threads_inside = 0;
std::atomic<int> calls = 0;
std::atomic<int> overlaps = 0;

template <class... Arguments>
int watched(int (*function)(Arguments...), std::type_identity_t<Arguments>... arguments) {
  ++calls;
  if (++threads_inside > 1) ++overlaps;
  sched_yield();
  const int status = function(arguments...);
  --threads_inside;
  return status;
}

}  // namespace

// MPI's profiling interface lets a program put its own functions in front of MPI's.
// NOLINTBEGIN(readability-identifier-naming)
int MPI_Test(MPI_Request* request, int* done, MPI_Status* status) {
  return watched(PMPI_Test, request, done, status);
}

int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                   MPI_Comm ranks, MPI_Request* request) {
  return watched(PMPI_Iallreduce, in, out, count, type, op, ranks, request);
}

int MPI_Comm_free(MPI_Comm* ranks) { return watched(PMPI_Comm_free, ranks); }
// NOLINTEND(readability-identifier-naming)

namespace lamina::test {
namespace {

class StartsMpi : public testing::Environment {
  void SetUp() override {
    int support = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &support);
    ASSERT_EQ(support, MPI_THREAD_SERIALIZED);
  }
  void TearDown() override { MPI_Finalize(); }
};
const testing::Environment* const kEnvironment = testing::AddGlobalTestEnvironment(new StartsMpi);

using Serialized = OnRanks;

TEST_F(Serialized, TwoThreadsWithAGroupEachNeverCallMpiAtOnce) {
  expect_groups_in_any_order(Device::cpu());
  EXPECT_GT(calls, 0);
  EXPECT_EQ(overlaps, 0);
}

}  // namespace
}  // namespace lamina::test
