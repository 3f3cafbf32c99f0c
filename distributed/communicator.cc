#include "lamina/distributed/communicator.h"

#include <chrono>
#include <climits>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "lamina/core/dense.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/profile.h"
#include "lamina/distributed/notice.h"
#include "lamina/ops/primitives.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#endif

namespace lamina {
namespace internal {
namespace {

// It is never freed, and a program's search for leaks should not find fault with that.
void abandon([[maybe_unused]] const void* memory) {
#ifdef __SANITIZE_ADDRESS__
  __lsan_ignore_object(memory);
#endif
}

void check(const char* op, int status) {
  if (status == MPI_SUCCESS) return;
  char cause[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, cause, &length);
  fail(op, ": MPI failed: ", std::string(cause, length));
}

bool holds(int (*question)(int*)) {
  int answer = 0;
  return question(&answer) == MPI_SUCCESS && answer != 0;
}

// MPI would end the process for any of these.
void check_usable(const char* op) {
  if (!holds(MPI_Initialized)) fail(op, ": MPI has not been started. Call MPI_Init first.");
  if (holds(MPI_Finalized)) fail(op, ": MPI has been ended by MPI_Finalize");
  int support = MPI_THREAD_SINGLE;
  check(op, MPI_Query_thread(&support));
  if (support < MPI_THREAD_SERIALIZED && !holds(MPI_Is_thread_main)) {
    fail(op, ": MPI was started for one thread, and this is another.\n",
         "  Ask MPI_Init_thread for MPI_THREAD_SERIALIZED or more.");
  }
}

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
  check_usable("Group");
  if (!(options.timeout_seconds > 0))
    fail("Group: timeout_seconds must be positive, and is ", options.timeout_seconds);
  if (original == MPI_COMM_NULL) fail("Group: the communicator is MPI_COMM_NULL");
  int joins_two_groups = 0;
  check("Group", MPI_Comm_test_inter(original, &joins_two_groups));
  if (joins_two_groups != 0) fail("Group: an inter-communicator must be merged first");
  check("Group", MPI_Comm_rank(original, &rank_));
  check("Group", MPI_Comm_size(original, &size_));
  check("Group", MPI_Comm_dup(original, &comm_));
  MPI_Comm_set_errhandler(comm_, MPI_ERRORS_RETURN);
}

Communicator::~Communicator() {
  // A rank that is being unwound has most likely left the others behind.
  if (link_ != nullptr && (broken_ || std::uncaught_exceptions() > 0)) link_->abandon();
  if (!broken_ && !holds(MPI_Finalized)) MPI_Comm_free(&comm_);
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

template <class Message>
std::vector<Message> Communicator::gather(const char* op, const Message& own) {
  auto all = std::make_unique<std::vector<Message>>(size_, own);
  MPI_Request request = MPI_REQUEST_NULL;
  check(op, MPI_Iallgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all->data(), sizeof(Message),
                           MPI_BYTE, comm_, &request));
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0; done == 0;) {
    const int status = MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    const std::chrono::duration<double> waited = std::chrono::steady_clock::now() - start;
    if (status == MPI_SUCCESS && (done != 0 || waited.count() < options_.timeout_seconds)) {
      if (done == 0) std::this_thread::yield();
      continue;
    }
    // A collective cannot be cancelled, so MPI may still write there.
    broken_ = true;
    abandon(all.release());
    check(op, status);
    fail(op, ": rank ", rank_, " has waited ", options_.timeout_seconds,
         " s for the others to make this call. One may have thrown, or taken another branch.");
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

void Communicator::link(const char* op, Device device) {
  Transport::Invitation invitation = {};
  together(op, [&] {
    transport_of(device).prepare();
    if (rank_ == 0) invitation = transport_of(device).invite(device);
  });
  invitation = gather(op, invitation)[0];
  try {
    together(op, [&] { link_ = transport_of(device).join(device, invitation, rank_, size_); });
  } catch (...) {
    if (link_ != nullptr) std::exchange(link_, nullptr)->abandon();
    throw;
  }
  linked_device_ = device;
}

void Communicator::move(const Transfer& transfer, const Dense& input, const Dense& output) {
  const char* op = Transfer::kNames[transfer.kind];
  if (const Device device = input.type.device; device != Device::cpu()) {
    if (link_ == nullptr) link(op, device);
    if (device != linked_device_) refuse_second_gpu(op, rank_);
    return link_->move(transfer, input, output);
  }
  const auto sent = static_cast<int>(input.numel);
  const auto received = static_cast<int>(output.numel);
  const void* in = input.bytes();
  void* out = output.bytes();
  MPI_Datatype type = mpi_type(input.dtype());
  switch (transfer.kind) {
    case Transfer::kAllReduce:
      return check(op, MPI_Allreduce(in, out, sent, type, MPI_SUM, comm_));
    case Transfer::kAllGather:
      return check(op, MPI_Allgather(in, sent, type, out, sent, type, comm_));
    case Transfer::kReduceScatter:
      return check(op, MPI_Reduce_scatter_block(in, out, received, type, MPI_SUM, comm_));
    case Transfer::kBroadcast:
      if (rank_ == transfer.from && sent > 0) std::memcpy(out, in, output.extent_bytes());
      return check(op, MPI_Bcast(out, sent, type, transfer.from, comm_));
    case Transfer::kReduce:
      if (rank_ != transfer.to) std::memset(out, 0, output.extent_bytes());
      return check(op, MPI_Reduce(in, out, sent, type, MPI_SUM, transfer.to, comm_));
    case Transfer::kExchange:
      break;
  }
  const auto peer = [](int rank) { return rank == Transfer::kNobody ? MPI_PROC_NULL : rank; };
  MPI_Status status;
  check(op, MPI_Sendrecv(in, sent, type, peer(transfer.to), 0, out, received, type,
                         peer(transfer.from), 0, comm_, &status));
  int count = 0;
  check(op, MPI_Get_count(&status, type, &count));
  if (transfer.from == Transfer::kNobody) {
    std::memset(out, 0, output.extent_bytes());
  } else if (count != received) {
    fail(op, ": rank ", transfer.from, " sent ", count, " elements for ", output.type);
  }
}

Tensor Communicator::run(const Transfer& transfer, const Tensor& x) {
  const char* op = Transfer::kNames[transfer.kind];
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) fail(op, ": another thread is using this Group. Give each thread its own.");
  check_usable(op);
  if (broken_) fail(op, ": this Group cannot be used, since an earlier call never finished");
  const Timed timed(op);
  // First, so that a type which one rank refuses does not leave the others waiting.
  if (options_.check) compare_calls(transfer, x.type());
  const TensorType type = infer(transfer, x.type());
  if (std::max<int64_t>(x.numel(), product(type.shape)) > INT_MAX)
    fail(op, ": ", x.type(), " is too large: the limit is 2^31 - 1 elements, sent or received");
  Tensor y = Dense::allocate(type);
  const Tensor packed = as_dense(x)->contiguous ? x : execute({kClone, {x}, {}}, x.type());
  move(transfer, *as_dense(packed), *as_dense(y));
  return y;
}

}  // namespace internal

namespace distributed {

Group::Group(MPI_Comm communicator, const GroupOptions& options)
    : communicator_(std::make_shared<internal::Communicator>(communicator, options)) {}

Group Group::world(const GroupOptions& options) {
  [[maybe_unused]] static const bool started_here = [] {
    if (internal::holds(MPI_Initialized)) return false;
    int support = 0;
    internal::check("Group", MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &support));
    std::atexit([] {
      if (!internal::holds(MPI_Finalized)) MPI_Finalize();
    });
    return true;
  }();
  return Group(MPI_COMM_WORLD, options);
}

int Group::rank() const { return communicator_->rank(); }
int Group::size() const { return communicator_->size(); }

}  // namespace distributed
}  // namespace lamina
