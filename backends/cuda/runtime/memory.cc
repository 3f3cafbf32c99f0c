#include "lamina/backends/cuda/runtime/memory.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "absl/container/inlined_vector.h"
#include "lamina/backends/cuda/runtime/driver.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/device_memory.h"
#include "lamina/dispatch/kernel.h"

namespace lamina::internal::gpu {
namespace {

constexpr size_t kStageBytes = size_t{4} << 20;

struct Allocation {
  size_t bytes = 0;
  // The stream that last wrote the memory, or else allocated it.
  const Stream* writer = nullptr;
  // The streams that have waited for the writer since.
  absl::InlinedVector<const Stream*, 2> readers;
  // Whether the memory exists only inside the CUDA graph that is being recorded.
  bool is_recorded = false;
};

// Guarded by order_mutex().
struct Ledger {
  std::map<CUdeviceptr, Allocation> allocations;
  // All the memory that other code has lent counts as one allocation.
  Allocation borrowed;
  // In bytes, by device.
  std::map<int, int64_t> held;

  Allocation& around(const void* address) {
    const CUdeviceptr pointer = device_pointer(address);
    auto after = allocations.upper_bound(pointer);
    if (after == allocations.begin()) return borrowed;
    auto& [start, allocation] = *--after;
    return pointer - start < std::max<size_t>(allocation.bytes, 1) ? allocation : borrowed;
  }
};

Ledger& ledger() {
  return lasting([] { return Ledger(); });
}

void use(const void* address, bool writing) {
  const Stream& stream = active_stream();
  if (stream.is_recording) return;
  const std::lock_guard lock(order_mutex());
  // With only one stream, every allocation already names it as its writer.
  Allocation& allocation = has_several_streams() ? ledger().around(address) : ledger().borrowed;
  auto& readers = allocation.readers;
  const bool has_waited = std::count(readers.begin(), readers.end(), &stream) != 0;
  if (allocation.writer != nullptr && !has_waited) order_after(stream, *allocation.writer);
  if (writing) {
    for (const Stream* reader : readers) order_after(stream, *reader);
    readers.clear();
    allocation.writer = &stream;
  } else if (!has_waited && allocation.writer != &stream) {
    readers.push_back(&stream);
  }
}

CUdeviceptr take_from_pool(size_t bytes) {
  const Stream& stream = active_stream();
  CUdeviceptr pointer = 0;
  const auto attempt = [&] {
    // An empty tensor has an address too.
    return driver().cuMemAllocFromPoolAsync.unchecked(&pointer, std::max<size_t>(bytes, 8),
                                                      stream.gpu.pool, stream.queue());
  };
  CUresult status = attempt();
  if (status == CUDA_ERROR_OUT_OF_MEMORY && !stream.is_recording) {
    release_cached_memory();
    status = attempt();
  }
  if (status == CUDA_ERROR_OUT_OF_MEMORY) {
    fail<OutOfMemory>("out of memory: cannot allocate ", bytes, " bytes on ", stream.gpu.device,
                      ", where tensors hold ", allocated_bytes());
  }
  driver().cuMemAllocFromPoolAsync.check(status);
  return pointer;
}

void* allocate(Device device, size_t bytes) {
  const DeviceGuard guard(device);
  const Stream& stream = active_stream();
  const CUdeviceptr pointer = take_from_pool(bytes);
  const std::lock_guard lock(order_mutex());
  ledger().allocations[pointer] = {bytes, &stream, {}, stream.is_recording};
  ledger().held[device.index()] += static_cast<int64_t>(bytes);
  return reinterpret_cast<void*>(pointer);  // NOLINT(performance-no-int-to-ptr)
}

// Frees on the stream that last wrote the memory, whichever thread releases it.
void release(Device device, void* memory) noexcept {
  if (is_forked()) return;
  deferring_failure([&] {
    const std::lock_guard lock(order_mutex());
    const Allocation allocation =
        std::move(ledger().allocations.extract(device_pointer(memory)).mapped());
    ledger().held[device.index()] -= static_cast<int64_t>(allocation.bytes);
    const Stream& writer = *allocation.writer;
    for (const Stream* reader : allocation.readers) order_after(writer, *reader);
    const ContextScope scope(writer.gpu);
    driver().cuMemFreeAsync(device_pointer(memory),
                            allocation.is_recorded ? writer.recorder : writer.handle);
  });
}

constexpr DeviceMemory kMemory = {
    .allocate = allocate,
    .free = release,
    .copy =
        [](Device device, void* to, const void* from, size_t bytes) {
          const DeviceGuard guard(device);
          copy_bytes(to, from, active_stream().gpu, bytes);
        },
    .read =
        [](Device device, void* host, const void* from, size_t bytes) {
          const DeviceGuard guard(device);
          download(host, from, bytes);
        },
    .claim =
        [](Device device, const void* memory, bool writing) {
          const DeviceGuard guard(device);
          use(memory, writing);
        },
    .wait =
        [](Device device) {
          const DeviceGuard guard(device);
          driver().cuStreamSynchronize(active_stream().handle);
        },
};

LAMINA_REGISTERS_KERNELS void register_gpu_memory() {
  supplied<const DeviceMemory>(DeviceType::kCuda) = &kMemory;
}

// A staging buffer with room left that no pending copy is reading.
Stream::Stage& stage_with_room(Stream& stream) {
  const bool is_full = stream.staged_bytes >= kStageBytes;
  const size_t next = (stream.stage + (is_full ? 1 : 0)) % stream.stages.size();
  Stream::Stage& stage = stream.stages[next];
  if (stage.copied == nullptr) driver().cuEventCreate(&stage.copied, CU_EVENT_DISABLE_TIMING);
  if (stage.memory == nullptr) {
    void* memory = nullptr;
    driver().cuMemHostAlloc(&memory, kStageBytes, 0);
    stage.memory = static_cast<std::byte*>(memory);
  }
  if (is_full) {
    driver().cuEventSynchronize(stage.copied);
    stream.stage = next;
    stream.staged_bytes = 0;
  }
  return stage;
}

}  // namespace

void* allocate_for_stream(size_t bytes) {
  return reinterpret_cast<void*>(take_from_pool(bytes));  // NOLINT(performance-no-int-to-ptr)
}

void will_read(const void* address) { use(address, false); }
void will_write(const void* address) { use(address, true); }

void upload(void* to, const void* host, size_t bytes) {
  will_write(to);
  Stream& stream = active_stream();
  for (size_t done = 0; done < bytes;) {
    const Stream::Stage& stage = stage_with_room(stream);
    const size_t count = std::min(bytes - done, kStageBytes - stream.staged_bytes);
    std::byte* const place = stage.memory + stream.staged_bytes;
    stream.staged_bytes += (count + kAlignment - 1) / kAlignment * kAlignment;
    std::memcpy(place, static_cast<const std::byte*>(host) + done, count);
    driver().cuMemcpyHtoDAsync(device_pointer(to) + done, place, count, stream.handle);
    driver().cuEventRecord(stage.copied, stream.handle);
    done += count;
  }
}

void download(void* host, const void* from, size_t bytes) {
  will_read(from);
  driver().cuMemcpyDtoHAsync(host, device_pointer(from), bytes, active_stream().handle);
  driver().cuStreamSynchronize(active_stream().handle);
}

void copy_bytes(void* to, const void* from, const Gpu& source, size_t bytes) {
  will_read(from);
  will_write(to);
  const Stream& stream = active_stream();
  if (&source == &stream.gpu) {
    driver().cuMemcpyDtoDAsync(device_pointer(to), device_pointer(from), bytes, stream.queue());
  } else {
    driver().cuMemcpyPeerAsync(device_pointer(to), stream.gpu.context, device_pointer(from),
                               source.context, bytes, stream.queue());
  }
}

int64_t allocated_bytes() {
  const std::lock_guard lock(order_mutex());
  return ledger().held[active_stream().gpu.device.index()];
}

void release_cached_memory() {
  finish_all_streams();
  driver().cuMemPoolTrimTo(active_stream().gpu.pool, 0);
  // What graphs allocate has a cache of its own.
  CUdevice device = 0;
  driver().cuDeviceGet(&device, active_stream().gpu.device.index());
  driver().cuDeviceGraphMemTrim(device);
}

}  // namespace lamina::internal::gpu
