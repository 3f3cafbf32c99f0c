// NCCL for the stand-in of test/cuda, over MPI, and the tests of its failures. It takes the ranks
// to be those of MPI_COMM_WORLD.
#include <cstring>
#include <thread>

#include "lamina/backends/cuda/calls/nccl.h"
#include "lamina/backends/cuda/cuda.h"
#include "lamina/backends/transport/transport.h"
#include "lamina/test/cuda/stand_in/parts.h"
#include "lamina/test/cuda/stand_in/stand_in.h"
#include "lamina/test/distributed/on_ranks.h"

struct ncclComm {  // NOLINT(readability-identifier-naming)
  MPI_Comm ranks;
  int rank;
  int size;
  int device;
};

namespace lamina::stand_in {
namespace {

constexpr char kId[] = "an id";

MPI_Datatype mpi_type(ncclDataType_t type) {
  if (type == ncclFloat32) return MPI_FLOAT;
  if (type == ncclFloat64) return MPI_DOUBLE;
  if (type == ncclUint32) return MPI_UINT32_T;
  if (type == ncclUint64) return MPI_UINT64_T;
  require(type == ncclUint8, "a type that it does not know");
  return MPI_UINT8_T;
}

void* elements(const void* address, size_t count, ncclDataType_t type, bool writing) {
  int bytes = 0;
  MPI_Type_size(mpi_type(type), &bytes);
  return locate(address, count * bytes, writing);
}

void on_stream(ncclComm_t comm, CUstream stream, std::function<void()> work) {
  require(comm->device == current_device(), "the communicator is another device's");
  submit(stream, use_network);
  submit(stream, std::move(work));
}

MPI_Op mpi_op(ncclRedOp_t op) {
  require(op == ncclSum, "a reduction that it does not know");
  return MPI_SUM;
}

// Those of the group that is open.
std::optional<std::vector<MPI_Request>> requests;

MPI_Request* new_request() {
  require(requests.has_value(), "outside a group, it could wait for ever");
  return &requests.value().emplace_back();
}

void provide_communicators() {
  PROVIDE(ncclGetErrorString) = [](ncclResult_t) { return "a failure"; };
  PROVIDE(ncclGetLastError) = [](ncclComm_t) { return "its cause"; };
  PROVIDE(ncclGetUniqueId) = [](ncclUniqueId* id) { std::memcpy(id->internal, kId, sizeof kId); };
  PROVIDE(ncclCommInitRank) = [](ncclComm_t* comm, int size, ncclUniqueId id, int rank) {
    require(std::strcmp(id.internal, kId) == 0, "the id is not the one that it gave");
    *comm = new ncclComm{MPI_COMM_NULL, rank, size, current_device()};
    MPI_Comm_split(size == 1 ? MPI_COMM_SELF : MPI_COMM_WORLD, 0, rank, &(*comm)->ranks);
  };
  PROVIDE(ncclCommGetAsyncError) = [](ncclComm_t, ncclResult_t* status) { *status = ncclSuccess; };
  PROVIDE(ncclCommDestroy) = [](ncclComm_t comm) {
    MPI_Barrier(comm->ranks);
    delete comm;
  };
  PROVIDE(ncclCommAbort) = [](ncclComm_t comm) { delete comm; };
}

void provide_transfers() {
  PROVIDE(ncclAllReduce) = [](auto in, auto out, int n, auto type, auto op, auto comm, auto queue) {
    on_stream(comm, queue, [=] {
      MPI_Allreduce(elements(in, n, type, false), elements(out, n, type, true), n, mpi_type(type),
                    mpi_op(op), comm->ranks);
    });
  };
  PROVIDE(ncclAllGather) = [](auto in, auto out, int n, auto type, auto comm, auto queue) {
    on_stream(comm, queue, [=] {
      MPI_Allgather(elements(in, n, type, false), n, mpi_type(type),
                    elements(out, n * comm->size, type, true), n, mpi_type(type), comm->ranks);
    });
  };
  PROVIDE(ncclReduceScatter) = [](auto in, auto out, int n, auto type, auto op, auto comm,
                                  auto queue) {
    on_stream(comm, queue, [=] {
      MPI_Reduce_scatter_block(elements(in, n * comm->size, type, false),
                               elements(out, n, type, true), n, mpi_type(type), mpi_op(op),
                               comm->ranks);
    });
  };
  PROVIDE(ncclBroadcast) = [](auto in, auto out, int n, auto type, int root, auto comm,
                              auto queue) {
    on_stream(comm, queue, [=] {
      void* const result = elements(out, n, type, true);
      require(type == ncclUint8, "it copies only bytes");
      if (comm->rank == root) std::memcpy(result, elements(in, n, type, false), n);
      MPI_Bcast(result, n, mpi_type(type), root, comm->ranks);
    });
  };
  PROVIDE(ncclReduce) = [](auto in, auto out, int n, auto type, auto op, int root, auto comm,
                           auto queue) {
    on_stream(comm, queue, [=] {
      MPI_Reduce(elements(in, n, type, false), elements(out, n, type, true), n, mpi_type(type),
                 mpi_op(op), root, comm->ranks);
    });
  };
  PROVIDE(ncclGroupStart) = [] {
    require(!requests, "the last group was not ended");
    requests.emplace();
  };
  PROVIDE(ncclGroupEnd) = [] {
    std::vector<MPI_Request> all = std::exchange(requests, std::nullopt).value();
    MPI_Waitall(static_cast<int>(all.size()), all.data(), MPI_STATUSES_IGNORE);
  };
  PROVIDE(ncclSend) = [](auto in, int n, auto type, int to, auto comm, auto queue) {
    on_stream(comm, queue, [=] {
      MPI_Isend(elements(in, n, type, false), n, mpi_type(type), to, 0, comm->ranks, new_request());
    });
  };
  PROVIDE(ncclRecv) = [](auto out, int n, auto type, int from, auto comm, auto queue) {
    on_stream(comm, queue, [=] {
      MPI_Irecv(elements(out, n, type, true), n, mpi_type(type), from, 0, comm->ranks,
                new_request());
    });
  };
}

class UnderStandIn : public testing::Environment {
  void SetUp() override {
    install();
    provide_communicators();
    provide_transfers();
  }
};
const testing::Environment* const kEnvironment =
    testing::AddGlobalTestEnvironment(new UnderStandIn);

using Nccl = test::OnRanks;
using test::throws;

TEST_F(Nccl, TheRealLibraryHasEveryFunctionThatIsCalled) {
  auto* const find = internal::gpu::substitute_libraries(nullptr);
  EXPECT_NO_THROW(internal::gpu::Nccl());
  internal::gpu::substitute_libraries(find);
}

TEST_F(Nccl, OneRankThatCannotStartItIsAnErrorForAll) {
  const Tensor x = ones({2}, Device::cuda());
  if (rank == 0) fail_next("ncclGetUniqueId", ncclSystemError);
  EXPECT_TRUE(throws([&] { all_reduce(x, group); },
                     "on rank 0, CUDA: ncclGetUniqueId failed: a failure\n  its cause"));
  const int64_t waits = calls_of("cuStreamSynchronize");
  const Tensor total = all_reduce(x, group);
  EXPECT_EQ(calls_of("cuStreamSynchronize"), waits);
  EXPECT_EQ(total[0].item<float>(), size);
}

TEST_F(Nccl, AFailedExchangeEndsItsGroupOfCalls) {
  const Tensor x = full({2}, rank, Device::cuda());
  fail_next("ncclSend", ncclInvalidUsage);
  fail_next("ncclRecv", ncclInvalidUsage);
  EXPECT_TRUE(throws([&] { exchange(x, group, {next, previous}); }, "ncclSend failed"));
  EXPECT_EQ(exchange(x, group, {next, previous})[0].item<int>(), previous);
}

// These two make a link of one rank, whose call of NCCL behaves as if another never came.
std::unique_ptr<internal::DeviceLink> join_alone(double timeout_seconds) {
  const internal::Transport& nccl = internal::transport_of(Device::cuda());
  return nccl.join(Device::cuda(), nccl.invite(Device::cuda()), 0, 1, timeout_seconds);
}

void await_call(const char* function, int64_t before) {
  while (calls_of(function) == before) std::this_thread::yield();
}

TEST_F(Nccl, JoiningHasATimeLimit) {
  const int64_t aborts = calls_of("ncclCommAbort");
  std::promise<void> others = hold_next("ncclCommInitRank");
  EXPECT_TRUE(throws([] { join_alone(0.05); }, "has not joined the ranks in 0.05 s"));
  // A communicator that comes too late is ended.
  others.set_value();
  await_call("ncclCommAbort", aborts);
}

TEST_F(Nccl, ARankThatIsDoneDoesNotWaitForEver) {
  const int64_t destroyed = calls_of("ncclCommDestroy");
  std::promise<void> others = hold_next("ncclCommDestroy");
  join_alone(120).reset();
  EXPECT_EQ(calls_of("ncclCommDestroy"), destroyed);
  others.set_value();
  await_call("ncclCommDestroy", destroyed);
}

TEST_F(Nccl, TransfersOfTwoGroupsOnTwoStreamsRunInOrder) {
  const auto other = distributed::Group::world({.check = false});
  const Tensor first = all_reduce(ones({2}, Device::cuda()), group);
  const cuda::StreamScope scope(create_stream(0));
  const Tensor second = all_reduce(ones({2}, Device::cuda()), other);
  EXPECT_EQ((first + second)[0].item<float>(), 2 * size);
}

TEST_F(Nccl, ARankThatThrowsDoesNotWaitForTheOthers) {
  const int64_t aborts = calls_of("ncclCommAbort");
  EXPECT_TRUE(throws(
      [] {
        const auto own = distributed::Group::world();
        all_reduce(ones({2}, Device::cuda()), own).view({3});
      },
      "view"));
  EXPECT_EQ(calls_of("ncclCommAbort"), aborts + 1);
}

}  // namespace
}  // namespace lamina::stand_in
