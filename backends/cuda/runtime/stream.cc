#include "lamina/backends/cuda/runtime/stream.h"

#include <atomic>
#include <deque>
#include <utility>

#include "lamina/backends/cuda/runtime/driver.h"
#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"

namespace lamina::internal::gpu {
namespace {

constexpr int kMostDevices = 256;
constexpr int kOldestDriver = 13000;
constexpr int kOldestArchitecture = 80;

constinit std::atomic<const Gpu*> gpus[kMostDevices] = {};
constinit std::atomic<int> stream_count = 0;
constinit std::atomic<bool> tf32_allowed = false;
constinit ProcessBound started;

// Trivially destructible, since static destructors may still run ops.
constinit thread_local Stream* thread_streams[kMostDevices] = {};
constinit thread_local Stream* active = nullptr;

struct DeviceCount {
  int count = 0;
  std::string why_none;
};

DeviceCount count_devices() {
  try {
    driver();
  } catch (const Error& error) {
    return {0, text("no NVIDIA driver was found.\n  ", error.what())};
  }
  try {
    int version = 0;
    driver().cuDriverGetVersion(&version);
    if (version < kOldestDriver) {
      return {0, text("the driver is for CUDA ", version / 1000, ", and Lamina needs one for 13")};
    }
    started.claim();
    driver().cuInit(0);
    DeviceCount devices = {0, "the driver knows no device"};
    driver().cuDeviceGetCount(&devices.count);
    return devices;
  } catch (const Error& error) {
    return {0, error.what()};
  }
}

const DeviceCount& device_count() {
  return lasting([] { return count_devices(); });
}

void refuse_in_fork(Device device) {
  if (!is_forked()) return;
  fail(device, " cannot be used: CUDA does not work in a fork of a process that has started it.\n",
       "  Fork before its first use, or start a new program.");
}

Gpu open_gpu(Device device) {
  if (device.index() >= device_count().count) {
    fail(device, " cannot be used: the last device is ", Device::cuda(device_count().count - 1));
  }
  CUdevice handle = 0;
  driver().cuDeviceGet(&handle, device.index());
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    driver().cuDeviceGetAttribute(&value, which, handle);
    return value;
  };
  Gpu gpu = {.device = device,
             .architecture = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                             attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR),
             .multiprocessors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)};
  if (gpu.architecture < kOldestArchitecture) {
    fail(device, " cannot be used: it is an sm_", gpu.architecture, ", and Lamina needs sm_",
         kOldestArchitecture, " or later");
  }
  if (attribute(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED) == 0) {
    fail(device, " cannot be used: its driver has no stream-ordered allocator");
  }
  driver().cuDevicePrimaryCtxRetain(&gpu.context, handle);
  const ContextScope scope(gpu);
  CUmemPoolProps properties = {};
  properties.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  properties.location.type = CU_MEM_LOCATION_TYPE_DEVICE;
  properties.location.id = device.index();
  driver().cuMemPoolCreate(&gpu.pool, &properties);
  // Otherwise every synchronisation would return the pool's free memory to the driver.
  cuuint64_t kept = UINT64_MAX;
  driver().cuMemPoolSetAttribute(gpu.pool, CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &kept);
  return gpu;
}

std::deque<Stream>& streams() {
  return lasting([] { return std::deque<Stream>(); });
}

// The caller holds the mutex.
Stream& take_stream(const Gpu& gpu, std::optional<CUstream> lent) {
  for (Stream& stream : streams()) {
    if (stream.is_taken || &stream.gpu != &gpu || stream.lent != lent) continue;
    stream.is_taken = true;
    return stream;
  }
  const ContextScope scope(gpu);
  Stream stream = {.gpu = gpu, .lent = lent, .is_taken = true};
  // A blocking stream stays in order with the legacy default stream, which most other code uses.
  driver().cuStreamCreate(&stream.own, CU_STREAM_DEFAULT);
  stream.handle = stream.own;
  driver().cuEventCreate(&stream.event, CU_EVENT_DISABLE_TIMING);
  ++stream_count;
  return streams().emplace_back(stream);
}

// Frees a thread's streams for other threads when it ends.
struct StreamReturner {
  ~StreamReturner() {
    if (is_forked()) return;
    const std::lock_guard lock(order_mutex());
    for (Stream*& stream : thread_streams) {
      if (stream != nullptr) std::exchange(stream, nullptr)->is_taken = false;
    }
  }
};

Stream& thread_stream(Device device) {
  const Gpu& gpu = gpu_of(device);
  Stream*& stream = thread_streams[device.index()];
  if (stream == nullptr) {
    thread_local const StreamReturner returner;
    const std::lock_guard lock(order_mutex());
    stream = &take_stream(gpu, std::nullopt);
  }
  return *stream;
}

// The caller holds the mutex.
void move_to(Stream& stream, CUstream handle) {
  const ContextScope scope(stream.gpu);
  driver().cuEventRecord(stream.event, std::exchange(stream.handle, handle));
  driver().cuStreamWaitEvent(handle, stream.event, 0);
}

}  // namespace

bool is_forked() { return started.is_inherited(); }

int gpu_count() { return is_forked() ? 0 : device_count().count; }

const Gpu& gpu_of(Device device) {
  if (device.type() != DeviceType::kCuda) fail(device, " is not a CUDA device");
  refuse_in_fork(device);
  std::atomic<const Gpu*>& slot = gpus[device.index()];
  if (const Gpu* gpu = slot.load(std::memory_order_acquire)) return *gpu;
  // Start the driver before locking, so a child that inherits the held lock knows it is a fork.
  if (device_count().count == 0) fail(device, " cannot be used: ", device_count().why_none);
  const std::lock_guard lock(order_mutex());
  if (slot == nullptr) slot = new Gpu(open_gpu(device));
  return *slot;
}

ContextScope::ContextScope(const Gpu& gpu) {
  refuse_in_fork(gpu.device);
  driver().cuCtxPushCurrent(gpu.context);
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  deferring_failure([&] { driver().cuCtxPopCurrent(&popped); });
}

DeviceGuard::DeviceGuard(Device device, Purpose purpose) : outer_(active) {
  if (active != nullptr && active->gpu.device == device) return;
  Stream& stream = thread_stream(device);
  if (purpose == kWork) throw_deferred_failure();
  context_.emplace(stream.gpu);
  active = &stream;
}

DeviceGuard::~DeviceGuard() { active = outer_; }

Stream& active_stream() { return *active; }

std::mutex& order_mutex() {
  static constinit std::mutex mutex;
  return mutex;
}

bool has_several_streams() { return stream_count.load(std::memory_order_relaxed) > 1; }

void order_after(const Stream& later, const Stream& earlier) {
  if (&later == &earlier) return;
  {
    const ContextScope scope(earlier.gpu);
    driver().cuEventRecord(earlier.event, earlier.handle);
  }
  const ContextScope scope(later.gpu);
  driver().cuStreamWaitEvent(later.handle, earlier.event, 0);
}

// Waiting for the context instead would break a graph that another thread is recording.
void finish_all_streams() {
  {
    const std::lock_guard lock(order_mutex());
    for (const Stream& stream : streams()) {
      if (&stream.gpu == &active->gpu) order_after(*active, stream);
    }
  }
  driver().cuStreamSynchronize(active->handle);
}

Stream& enter_stream(Device device, CUstream handle, Stream*& outer) {
  const Gpu& gpu = gpu_of(device);
  const ContextScope scope(gpu);
  CUcontext context = nullptr;
  driver().cuStreamGetCtx(handle, &context);
  if (context != gpu.context) fail("StreamScope: the stream does not belong to ", device);
  if (handle == CU_STREAM_PER_THREAD) {
    fail("StreamScope: cudaStreamPerThread means another stream to each thread. Create a stream.");
  }
  const std::lock_guard lock(order_mutex());
  Stream& stream = take_stream(gpu, handle);
  move_to(stream, handle);
  outer = std::exchange(thread_streams[device.index()], &stream);
  return stream;
}

void leave_stream(Stream& stream, Stream* outer) noexcept {
  thread_streams[stream.gpu.device.index()] = outer;
  if (is_forked()) return;
  const std::lock_guard lock(order_mutex());
  stream.is_taken = false;
  deferring_failure([&] { move_to(stream, stream.own); });
}

bool is_tf32_allowed() { return tf32_allowed; }
void set_tf32_allowed(bool allowed) { tf32_allowed = allowed; }

}  // namespace lamina::internal::gpu
