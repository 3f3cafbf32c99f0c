// The collectives' transport between GPUs.
#include "lamina/backends/cuda/calls/nccl.h"

#include <bit>

#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/distributed/transport.h"

namespace lamina::internal::gpu {
namespace {

// Unsigned sums wrap as Lamina's signed ones do.
ncclDataType_t summed_type(DType dtype) {
  if (is_floating_point(dtype)) return dtype == DType::kFloat32 ? ncclFloat32 : ncclFloat64;
  const int64_t bytes = element_size(dtype);
  return bytes == 1 ? ncclUint8 : (bytes == 4 ? ncclUint32 : ncclUint64);
}

class NcclLink final : public DeviceLink {
 public:
  NcclLink(Device device, const ncclUniqueId& id, int rank, int size)
      : gpu_(gpu_of(device)), rank_(rank) {
    // NCCL takes the device of the current context.
    const ContextScope scope(gpu_);
    nccl_.ncclCommInitRank(&comm_, size, id, rank);
  }

  ~NcclLink() override { end(nccl_.ncclCommDestroy); }

  void abandon() noexcept override { end(nccl_.ncclCommAbort); }

  void move(const Transfer& transfer, const Dense& x, const Dense& y) override {
    const Turn turn(gpu_.device);
    ncclResult_t earlier = ncclSuccess;
    nccl_.ncclCommGetAsyncError(comm_, &earlier);
    if (earlier != ncclSuccess) fail_call("an earlier transfer", describe_status(earlier));
    will_read(x.bytes());
    will_write(y.bytes());
    // What is only moved goes as bytes.
    const ncclDataType_t type = transfer.sums() ? summed_type(x.dtype()) : ncclUint8;
    const int64_t unit = transfer.sums() ? 1 : element_size(x.dtype());
    const size_t sent = x.numel * unit;
    const size_t received = y.numel * unit;
    if (sent == 0 && received == 0) return;
    CUstream_st* const stream = active_stream().queue();
    switch (transfer.kind) {
      case Transfer::kAllReduce:
        return nccl_.ncclAllReduce(x.bytes(), y.bytes(), sent, type, ncclSum, comm_, stream);
      case Transfer::kAllGather:
        return nccl_.ncclAllGather(x.bytes(), y.bytes(), sent, type, comm_, stream);
      case Transfer::kReduceScatter:
        return nccl_.ncclReduceScatter(x.bytes(), y.bytes(), received, type, ncclSum, comm_,
                                       stream);
      case Transfer::kBroadcast:
        return nccl_.ncclBroadcast(x.bytes(), y.bytes(), sent, type, transfer.from, comm_, stream);
      case Transfer::kReduce:
        if (rank_ != transfer.to) fill(y, 0);
        return nccl_.ncclReduce(x.bytes(), y.bytes(), sent, type, ncclSum, transfer.to, comm_,
                                stream);
      case Transfer::kExchange:
        break;
    }
    if (transfer.from == Transfer::kNobody) fill(y, 0);
    // Outside a group, a ring of sends would wait for ever. One that is begun has to be ended.
    nccl_.ncclGroupStart();
    const ncclResult_t sending =
        transfer.to == Transfer::kNobody || sent == 0
            ? ncclSuccess
            : nccl_.ncclSend.unchecked(x.bytes(), sent, type, transfer.to, comm_, stream);
    const ncclResult_t receiving =
        transfer.from == Transfer::kNobody || received == 0
            ? ncclSuccess
            : nccl_.ncclRecv.unchecked(y.bytes(), received, type, transfer.from, comm_, stream);
    const ncclResult_t ending = nccl_.ncclGroupEnd.unchecked();
    nccl_.ncclSend.check(sending);
    nccl_.ncclRecv.check(receiving);
    nccl_.ncclGroupEnd.check(ending);
  }

 private:
  void end(const Checked<ncclResult_t(ncclComm_t)>& how) noexcept {
    if (comm_ == nullptr) return;
    deferring_failure([&] {
      ncclComm* const comm = std::exchange(comm_, nullptr);
      const ContextScope scope(gpu_);
      how(comm);
    });
  }

  const Nccl& nccl_ = loaded<Nccl>();
  const Gpu& gpu_;
  const int rank_;
  ncclComm_t comm_ = nullptr;
};

constexpr Transport kNccl = {.prepare = [] { loaded<Nccl>(); },
                             .invite =
                                 [](Device device) {
                                   const Turn turn(device);
                                   ncclUniqueId id = {};
                                   loaded<Nccl>().ncclGetUniqueId(&id);
                                   return std::bit_cast<Transport::Invitation>(id);
                                 },
                             .join = [](Device device, const Transport::Invitation& invitation,
                                        int rank, int size) -> std::unique_ptr<DeviceLink> {
                               return std::make_unique<NcclLink>(
                                   device, std::bit_cast<ncclUniqueId>(invitation), rank, size);
                             }};

LAMINA_REGISTERS_KERNELS void register_nccl() { register_transport(DeviceType::kCuda, &kNccl); }

}  // namespace
}  // namespace lamina::internal::gpu
