// The collectives' transport between GPUs.
#include "lamina/backends/cuda/calls/nccl.h"

#include <bit>
#include <future>
#include <map>
#include <thread>

#include "lamina/backends/cuda/arrays/map.h"
#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/backends/transport/transport.h"
#include "lamina/dispatch/kernel.h"

namespace lamina::internal::gpu {
namespace {

// How long a rank that is closing a link waits for the others. After that a failed rank can exit,
// which ends the job.
constexpr double kPartingSeconds = 5;

// Unsigned sums wrap as Lamina's signed ones do.
ncclDataType_t summed_type(DType dtype) {
  if (is_floating_point(dtype)) return dtype == DType::kFloat32 ? ncclFloat32 : ncclFloat64;
  return element_size(dtype) == 4 ? ncclUint32 : ncclUint64;
}

// For the calls that wait for other ranks with no limit: runs one on a thread of its own, which is
// left behind if the time runs out. NCCL's non-blocking mode would instead slow every transfer.
template <class Call>
auto within(double seconds, const Gpu& gpu, Call call) -> std::optional<decltype(call())> {
  // NCCL takes the device of the current context.
  std::packaged_task<decltype(call())()> task([&gpu, call] {
    const ContextScope scope(gpu);
    return call();
  });
  auto result = task.get_future();
  std::thread(std::move(task)).detach();
  // The clock cannot count much further.
  const std::chrono::duration<double> limit(std::min(seconds, 1e9));
  if (result.wait_for(limit) != std::future_status::ready) return std::nullopt;
  return result.get();
}

struct Abort {
  void operator()(ncclComm_t comm) const noexcept {
    deferring_failure([&] {
      const ContextScope scope(*gpu);
      loaded<Nccl>().ncclCommAbort(comm);
    });
  }
  const Gpu* gpu;
};
using OwnedComm = std::unique_ptr<ncclComm, Abort>;

OwnedComm join(const Gpu& gpu, const ncclUniqueId& id, int rank, int size, double seconds) {
  std::optional<OwnedComm> joined = within(seconds, gpu, [=, &gpu] {
    ncclComm_t comm = nullptr;
    loaded<Nccl>().ncclCommInitRank(&comm, size, id, rank);
    return OwnedComm(comm, {&gpu});
  });
  if (!joined) {
    fail("NCCL has not joined the ranks in ", seconds,
         " s. Set NCCL_DEBUG=INFO to see which it cannot reach.");
  }
  return *std::move(joined);
}

// Kernels of two communicators that ran at once could each keep the other from starting on some
// rank.
void follow_earlier_transfers() {
  const Stream& stream = active_stream();
  const std::lock_guard lock(order_mutex());
  const Stream*& last = lasting([] { return std::map<const Gpu*, const Stream*>(); })[&stream.gpu];
  if (last != nullptr) order_after(stream, *last);
  last = &stream;
}

class NcclLink final : public DeviceLink {
 public:
  NcclLink(Device device, const ncclUniqueId& id, int rank, int size, double timeout_seconds)
      : gpu_(gpu_of(device)), rank_(rank), owned_(join(gpu_, id, rank, size, timeout_seconds)) {}

  ~NcclLink() override {
    if (owned_ == nullptr) return;
    deferring_failure([&] {
      const DeviceGuard guard(gpu_.device, DeviceGuard::kCleaningUp);
      finish_all_streams();
      within(kPartingSeconds, gpu_, [comm = owned_.release()] {
        loaded<Nccl>().ncclCommDestroy(comm);
        return true;
      });
    });
  }

  void abandon() noexcept override { owned_.reset(); }

  void move(const Transfer& transfer, const Dense& x, const Dense& y) override {
    const DeviceGuard guard(gpu_.device);
    ncclComm* const comm = owned_.get();
    ncclResult_t earlier = ncclSuccess;
    nccl_.ncclCommGetAsyncError(comm, &earlier);
    if (earlier != ncclSuccess) fail_call("an earlier transfer", describe_status(earlier));
    will_read(x.bytes());
    will_write(y.bytes());
    // A transfer that sums nothing is sent as bytes.
    const ncclDataType_t type = transfer.sums() ? summed_type(x.dtype()) : ncclUint8;
    const int64_t unit = transfer.sums() ? 1 : element_size(x.dtype());
    const size_t sent = x.numel * unit;
    const size_t received = y.numel * unit;
    if (sent == 0 && received == 0) return;
    follow_earlier_transfers();
    CUstream_st* const stream = active_stream().queue();
    switch (transfer.kind) {
      case Transfer::kAllReduce:
        return nccl_.ncclAllReduce(x.bytes(), y.bytes(), sent, type, ncclSum, comm, stream);
      case Transfer::kAllGather:
        return nccl_.ncclAllGather(x.bytes(), y.bytes(), sent, type, comm, stream);
      case Transfer::kReduceScatter:
        return nccl_.ncclReduceScatter(x.bytes(), y.bytes(), received, type, ncclSum, comm, stream);
      case Transfer::kBroadcast:
        return nccl_.ncclBroadcast(x.bytes(), y.bytes(), sent, type, transfer.from, comm, stream);
      case Transfer::kReduce:
        if (rank_ != transfer.to) fill(y, 0);
        return nccl_.ncclReduce(x.bytes(), y.bytes(), sent, type, ncclSum, transfer.to, comm,
                                stream);
      case Transfer::kExchange:
        break;
    }
    if (transfer.from == Transfer::kNobody) fill(y, 0);
    // Outside an NCCL group, a ring of sends would deadlock. The group must end even on an error.
    nccl_.ncclGroupStart();
    const ncclResult_t sending =
        transfer.to == Transfer::kNobody || sent == 0
            ? ncclSuccess
            : nccl_.ncclSend.unchecked(x.bytes(), sent, type, transfer.to, comm, stream);
    const ncclResult_t receiving =
        transfer.from == Transfer::kNobody || received == 0
            ? ncclSuccess
            : nccl_.ncclRecv.unchecked(y.bytes(), received, type, transfer.from, comm, stream);
    const ncclResult_t ending = nccl_.ncclGroupEnd.unchecked();
    nccl_.ncclSend.check(sending);
    nccl_.ncclRecv.check(receiving);
    nccl_.ncclGroupEnd.check(ending);
  }

 private:
  const Nccl& nccl_ = loaded<Nccl>();
  const Gpu& gpu_;
  const int rank_;
  OwnedComm owned_;
};

Transport::Invitation invite(Device device) {
  const DeviceGuard guard(device);
  ncclUniqueId id = {};
  loaded<Nccl>().ncclGetUniqueId(&id);
  return std::bit_cast<Transport::Invitation>(id);
}

std::unique_ptr<DeviceLink> make_link(Device device, const Transport::Invitation& invitation,
                                      int rank, int size, double timeout_seconds) {
  return std::make_unique<NcclLink>(device, std::bit_cast<ncclUniqueId>(invitation), rank, size,
                                    timeout_seconds);
}

constexpr Transport kNccl = {
    .prepare = [] { loaded<Nccl>(); }, .invite = invite, .join = make_link};

LAMINA_REGISTERS_KERNELS void register_nccl() {
  supplied<const Transport>(DeviceType::kCuda) = &kNccl;
}

}  // namespace
}  // namespace lamina::internal::gpu
