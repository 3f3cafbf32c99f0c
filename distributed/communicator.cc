#include "lamina/distributed/communicator.h"

#include <chrono>
#include <climits>
#include <cmath>
#include <cstring>
#include <random>
#include <thread>

#include "lamina/core/dense.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/profile.h"
#include "lamina/distributed/mpi_process.h"
#include "lamina/distributed/notice.h"
#include "lamina/ops/primitives.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace lamina {
namespace internal {
namespace {

// Tells LeakSanitizer that `memory` is leaked on purpose.
void abandon([[maybe_unused]] const void* memory) {
#ifdef __SANITIZE_ADDRESS__
  __lsan_ignore_object(memory);
#endif
}

// See take_turn.
constinit std::mutex turn_mutex;

// Unsigned sums wrap as Lamina's signed ones do, and those types can carry any other's bits.
MPI_Datatype mpi_type(DType dtype) {
  if (dtype == DType::kFloat32) return MPI_FLOAT;
  if (dtype == DType::kFloat64) return MPI_DOUBLE;
  switch (element_size(dtype)) {
    case 1:
      return MPI_UINT8_T;
    case 2:
      return MPI_UINT16_T;
    case 4:
      return MPI_UINT32_T;
    default:
      return MPI_UINT64_T;
  }
}

[[noreturn]] void refuse_second_gpu(const char* op, int64_t rank) {
  fail(op, ": rank ", rank, " has used this Group on another GPU. Make a Group for each.");
}

}  // namespace

Communicator::Communicator(MPI_Comm original, const distributed::GroupOptions& options)
    : options_(options) {
  auto lock = lock_mpi("Group");
  if (!(options.timeout_seconds > 0))
    fail("Group: timeout_seconds must be positive, and is ", options.timeout_seconds);
  if (original == MPI_COMM_NULL) fail("Group: the communicator is MPI_COMM_NULL");
  int joins_two_groups = 0;
  check_mpi("Group", MPI_Comm_test_inter(original, &joins_two_groups));
  if (joins_two_groups != 0) fail("Group: an inter-communicator must be merged first");
  check_mpi("Group", MPI_Comm_rank(original, &rank_));
  check_mpi("Group", MPI_Comm_size(original, &size_));
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi("Group", MPI_Comm_idup(original, &comm_, &request));
  lock.unlock();
  // Ranks may start far apart.
  wait("Group", request, INFINITY);
  lock.lock();
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
}

Communicator::~Communicator() {
  if (is_fork_of_rank()) {
    abandon(link_.release());
  } else if (link_ != nullptr) {
    const std::lock_guard turn(turn_mutex);
    // A rank that is unwinding from an exception is most likely out of step with the others.
    if (broken_ || std::uncaught_exceptions() > 0) link_->abandon();
    link_.reset();
  }
  if (!broken_) free_communicator(comm_);
}

TensorType Communicator::infer(const Transfer& transfer, const TensorType& x) const {
  const char* op = Transfer::kNames[transfer.kind];
  if (transfer.sums() && x.dtype == DType::kBool)
    fail(op, ": cannot sum ", x, ". Convert it with to().");
  TensorType y = x;
  if (transfer.kind == Transfer::kAllGather) y.shape[0] *= size_;
  if (transfer.kind == Transfer::kExchange) y.shape[0] = transfer.rows;
  if (transfer.kind == Transfer::kReduceScatter) {
    if (mod(x.shape[0], size_) != 0)
      fail(op, ": cannot cut a dim of ", x.shape[0], " into equal parts for ", size_, " ranks");
    y.shape[0] = floordiv(x.shape[0], size_);
  }
  return y;
}

MPI_Status Communicator::wait(const char* op, MPI_Request request, double timeout_seconds) {
  broken_ = true;
  for (const auto start = std::chrono::steady_clock::now();; std::this_thread::yield()) {
    const auto lock = lock_mpi(op);
    int done = 0;
    MPI_Status status;
    check_mpi(op, MPI_Test(&request, &done, &status));
    if (done != 0) {
      broken_ = false;
      return status;
    }
    if (std::chrono::steady_clock::now() - start >=
        std::chrono::duration<double>(timeout_seconds)) {
      fail(op, ": rank ", rank_, " has waited ", timeout_seconds,
           " s for the others to make this call. One may have thrown, or taken another branch.");
    }
  }
}

template <class Message>
std::vector<Message> Communicator::gather(const char* op, const Message& own) {
  auto all = std::make_unique<std::vector<Message>>(size_, own);
  MPI_Request request = MPI_REQUEST_NULL;
  {
    const auto lock = lock_mpi(op);
    check_mpi(op, MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all->data(), sizeof(Message),
                                 MPI_BYTE, comm_, &request));
  }
  try {
    wait(op, request, options_.timeout_seconds);
  } catch (...) {
    abandon(all.release());
    throw;
  }
  return std::move(*all);
}

void Communicator::compare_calls(const Transfer& transfer, const TensorType& x) {
  const char* op = Transfer::kNames[transfer.kind];
  Notice own(transfer, x);
  if (linked_device_ && own.on_gpu != 0 && x.device != *linked_device_) own.changes_gpu = 1;
  const std::vector<Notice> all = gather(op, own);
  for (int64_t r = 0; r < size_; ++r) {
    if (all[r].changes_gpu != 0) refuse_second_gpu(op, r);
    if (const std::optional<int64_t> other = find_mismatch(all, r)) {
      fail(op, ": the ranks disagree.\n  rank ", *other, ": ", all[*other], "\n  rank ", r, ": ",
           all[r]);
    }
  }
}

void Communicator::together(const char* op, absl::FunctionRef<void()> action) {
  using Cause = std::array<char, 512>;
  Cause own = {};
  try {
    action();
  } catch (const std::exception& error) {
    std::string_view(error.what()).copy(own.data(), own.size() - 1);
  }
  const std::vector<Cause> all = gather(op, own);
  for (int r = 0; r < size_; ++r) {
    if (all[r][0] != '\0') fail(op, ": on rank ", r, ", ", all[r].data());
  }
}

// NCCL deadlocks unless all ranks queue their groups' ops in one order. So an op proceeds only when
// it holds turn_mutex on all of its ranks at once. compare_calls has shown that they have all
// reached the op, so no rank keeps the mutex from a group that another rank has to finish first.
std::unique_lock<std::mutex> Communicator::take_turn(const char* op) {
  if (!options_.check) return std::unique_lock(turn_mutex);
  std::minstd_rand chance(std::chrono::steady_clock::now().time_since_epoch().count());
  for (unsigned microseconds = 16;; microseconds = std::min(2 * microseconds, 4096U)) {
    {
      std::unique_lock turn(turn_mutex, std::try_to_lock);
      const std::vector<char> held = gather(op, static_cast<char>(turn.owns_lock()));
      if (std::count(held.begin(), held.end(), 0) == 0) return turn;
    }
    // Random backoff, so two groups that each got the mutex on some ranks do not collide again.
    std::this_thread::sleep_for(std::chrono::microseconds(chance() % microseconds));
  }
}

void Communicator::link(const char* op, Device device) {
  Transport::Invitation invitation = {};
  together(op, [&] {
    transport_of(device).prepare();
    if (rank_ == 0) invitation = transport_of(device).invite(device);
  });
  invitation = gather(op, invitation)[0];
  try {
    together(op, [&] {
      link_ = transport_of(device).join(device, invitation, rank_, size_, options_.timeout_seconds);
    });
  } catch (...) {
    if (link_ != nullptr) std::exchange(link_, nullptr)->abandon();
    throw;
  }
  linked_device_ = device;
}

void Communicator::move_on_device(const Transfer& transfer, const Dense& input,
                                  const Dense& output) {
  const char* op = Transfer::kNames[transfer.kind];
  const auto turn = take_turn(op);
  if (link_ == nullptr) link(op, input.type.device);
  if (input.type.device != linked_device_) refuse_second_gpu(op, rank_);
  link_->move(transfer, input, output);
}

void Communicator::move_on_host(const Transfer& transfer, const Dense& input, const Dense& output) {
  const char* op = Transfer::kNames[transfer.kind];
  const auto sent = static_cast<int>(input.numel);
  const auto received = static_cast<int>(output.numel);
  const void* in = input.bytes();
  void* out = output.bytes();
  MPI_Datatype type = mpi_type(input.dtype());
  const auto peer = [](int rank) { return rank == Transfer::kNobody ? MPI_PROC_NULL : rank; };
  MPI_Request request = MPI_REQUEST_NULL;
  MPI_Request sending = MPI_REQUEST_NULL;
  const auto begin = [&] {
    switch (transfer.kind) {
      case Transfer::kAllReduce:
        return MPI_Iallreduce(in, out, sent, type, MPI_SUM, comm_, &request);
      case Transfer::kAllGather:
        return MPI_Iallgather(in, sent, type, out, sent, type, comm_, &request);
      case Transfer::kReduceScatter:
        return MPI_Ireduce_scatter_block(in, out, received, type, MPI_SUM, comm_, &request);
      case Transfer::kBroadcast:
        if (rank_ == transfer.from && sent > 0) std::memcpy(out, in, output.extent_bytes());
        return MPI_Ibcast(out, sent, type, transfer.from, comm_, &request);
      case Transfer::kReduce:
        if (rank_ != transfer.to) std::memset(out, 0, output.extent_bytes());
        return MPI_Ireduce(in, out, sent, type, MPI_SUM, transfer.to, comm_, &request);
      case Transfer::kExchange:
        break;
    }
    if (transfer.from == Transfer::kNobody) std::memset(out, 0, output.extent_bytes());
    check_mpi(op, MPI_Isend(in, sent, type, peer(transfer.to), 0, comm_, &sending));
    return MPI_Irecv(out, received, type, peer(transfer.from), 0, comm_, &request);
  };
  auto lock = lock_mpi(op);
  check_mpi(op, begin());
  lock.unlock();
  const MPI_Status status = wait(op, request, options_.timeout_seconds);
  if (transfer.kind != Transfer::kExchange) return;
  wait(op, sending, options_.timeout_seconds);
  lock.lock();
  int count = 0;
  check_mpi(op, MPI_Get_count(&status, type, &count));
  if (transfer.from != Transfer::kNobody && count != received)
    fail(op, ": rank ", transfer.from, " sent ", count, " elements for ", output.type);
}

Tensor Communicator::run(const Transfer& transfer, const Tensor& x) {
  const char* op = Transfer::kNames[transfer.kind];
  // This throws if MPI cannot be used, on GPUs too.
  lock_mpi(op).unlock();
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) fail(op, ": another thread is using this Group. Give each thread its own.");
  if (broken_) fail(op, ": this Group cannot be used, since an earlier call never finished");
  const Timed timed(op);
  // Compare first, so that a type which one rank refuses does not leave the others waiting.
  if (options_.check) compare_calls(transfer, x.type());
  const TensorType type = infer(transfer, x.type());
  if (std::max<int64_t>(x.numel(), product(type.shape)) > INT_MAX)
    fail(op, ": ", x.type(), " is too large: the limit is 2^31 - 1 elements, sent or received");
  Tensor y = Dense::allocate(type);
  const Tensor row_major = as_dense(x)->contiguous ? x : execute({kClone, {x}, {}}, x.type());
  try {
    x.device() == Device::cpu() ? move_on_host(transfer, *as_dense(row_major), *as_dense(y))
                                : move_on_device(transfer, *as_dense(row_major), *as_dense(y));
  } catch (...) {
    // A collective cannot be cancelled, so its buffers must stay alive.
    if (broken_) abandon(new std::array{row_major, y});
    throw;
  }
  return y;
}

}  // namespace internal

namespace distributed {

Group::Group(MPI_Comm communicator, const GroupOptions& options)
    : communicator_(std::make_shared<internal::Communicator>(communicator, options)) {}

Group Group::world(const GroupOptions& options) {
  internal::start_mpi("Group");
  return Group(MPI_COMM_WORLD, options);
}

int Group::rank() const { return communicator_->rank(); }
int Group::size() const { return communicator_->size(); }

}  // namespace distributed
}  // namespace lamina
