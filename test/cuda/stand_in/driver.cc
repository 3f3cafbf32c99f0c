// The driver: contexts, memory, streams and graphs.
#include <algorithm>
#include <cstdio>
#include <cstring>
#include <deque>
#include <map>
#include <vector>

#include "lamina/test/cuda/stand_in/parts.h"
#include "lamina/test/cuda/stand_in/stand_in.h"

// How much of each stream's work is known to have happened before.
using Clock = std::map<const CUstream_st*, int64_t>;

// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st {
  int device;
};
struct CUmemPoolHandle_st {
  int device;
};
struct CUgraph_st {
  std::vector<std::function<void()>> nodes;
};
struct CUgraphExec_st : CUgraph_st {};
struct CUstream_st {
  int device;
  bool blocks = true;
  bool is_destroyed = false;
  Clock clock;
  CUgraph_st* recording = nullptr;
};
struct CUevent_st {
  int device;
  Clock clock;
};
// NOLINTEND(readability-identifier-naming)

namespace lamina::stand_in {
namespace {

constexpr int kDevices = 2;
// An address is this, a slot and an offset. No processor maps it.
constexpr uint64_t kDeviceSpace = uint64_t{1} << 62;
constexpr int kOffsetBits = 36;

struct Slot {
  int device = 0;
  bool is_live = false;
  std::vector<std::byte> bytes;
  Clock written;
  Clock read;
  // The last work that was found to be in order, for reading and for writing.
  int64_t checked[2] = {};
};

// A buffer of pinned memory, which is used from its start to its end.
struct Pinned {
  std::vector<std::byte> bytes;
  const std::byte* used_up_to = nullptr;
  Clock last_copy;
};

struct State {
  std::map<std::string, Function> functions;
  CUctx_st contexts[kDevices] = {{0}, {1}};
  std::deque<Slot> slots;
  // Freed addresses come back, as a pool's do.
  std::map<size_t, std::vector<size_t>> free_slots;
  size_t free_bytes = size_t{4} << 30;
  std::deque<Pinned> pinned;
  Clock host;
  Clock network[kDevices];
  // The work that is running.
  CUstream stream = nullptr;
  int64_t work = 0;
  bool crosses_devices = false;
};

State& state() {
  static auto* const the_state = new State;
  return *the_state;
}

// Trivially destructible, since static destructors still free tensors.
constinit thread_local CUcontext context_stack[16] = {};
constinit thread_local int context_depth = 0;

void merge(Clock& into, const Clock& other) {
  for (const auto& [stream, ticks] : other) into[stream] = std::max(into[stream], ticks);
}

bool has_seen(Clock& later, const Clock& earlier) {
  return std::all_of(earlier.begin(), earlier.end(),
                     [&](const auto& entry) { return later[entry.first] >= entry.second; });
}

CUstream_st& usable(CUstream stream) {
  require(!stream->is_destroyed, "the stream has been destroyed");
  return *stream;
}

CUstream_st& not_recording(CUstream stream) {
  require(stream->recording == nullptr, "the stream is recording a graph");
  return usable(stream);
}

// NOLINTNEXTLINE(performance-no-int-to-ptr)
void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }
size_t slot_of(CUdeviceptr address) { return (address - kDeviceSpace) >> kOffsetBits; }

CUresult allocate(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  State& s = state();
  require(bytes > 0 && pool->device == stream->device,
          "an empty allocation, or another device's pool");
  if (bytes > s.free_bytes) return CUDA_ERROR_OUT_OF_MEMORY;
  std::vector<size_t>& reusable = s.free_slots[bytes];
  size_t slot = s.slots.size();
  if (reusable.empty() || stream->recording != nullptr) {
    s.slots.emplace_back();
  } else {
    slot = reusable.back();
    reusable.pop_back();
  }
  *address = kDeviceSpace + (slot << kOffsetBits);
  submit(stream, [&s, slot, bytes, first = pointer_to(*address)] {
    require(!s.slots[slot].is_live, "a graph does not free what it allocates");
    s.slots[slot] = {s.stream->device, true, std::vector<std::byte>(bytes)};
    s.free_bytes -= std::min(bytes, s.free_bytes);
    use_workspace(first, bytes);
  });
  return CUDA_SUCCESS;
}

void release(CUdeviceptr address, CUstream stream) {
  submit(stream, [address, is_recorded = stream->recording != nullptr] {
    require(address % (uint64_t{1} << kOffsetBits) == 0, "it frees the middle of an allocation");
    locate(pointer_to(address), 1, true);
    Slot& slot = state().slots[slot_of(address)];
    state().free_bytes += slot.bytes.size();
    if (!is_recorded) state().free_slots[slot.bytes.size()].push_back(slot_of(address));
    slot = {};
  });
}

void copy_within(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  require(to + bytes <= from || from + bytes <= to, "the two ranges overlap");
  std::memcpy(locate(pointer_to(to), bytes, true), locate(pointer_to(from), bytes, false), bytes);
}

void upload(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  not_recording(stream);
  submit(stream, [&] { std::memcpy(locate(pointer_to(to), bytes, true), from, bytes); });
  const auto* const first = static_cast<const std::byte*>(from);
  for (Pinned& buffer : state().pinned) {
    if (first < buffer.bytes.data() || first >= buffer.bytes.data() + buffer.bytes.size()) continue;
    require(first + bytes <= buffer.bytes.data() + buffer.bytes.size(),
            "it reads past pinned memory");
    require(first >= buffer.used_up_to || has_seen(state().host, buffer.last_copy),
            "pinned memory was written while a copy could still be reading it");
    buffer.used_up_to = first + bytes;
    buffer.last_copy = stream->clock;
  }
}

void provide_devices() {
  PROVIDE(cuInit) = [](unsigned flags) { require(flags == 0, "flags"); };
  PROVIDE(cuDriverGetVersion) = [](int* version) { *version = CUDA_VERSION; };
  PROVIDE(cuGetErrorString) = [](CUresult, const char** words) { *words = "a failure"; };
  PROVIDE(cuDeviceGetCount) = [](int* count) { *count = kDevices; };
  PROVIDE(cuDeviceGet) = [](CUdevice* device, int index) { *device = index; };
  PROVIDE(cuDeviceGetAttribute) = [](int* value, CUdevice_attribute which, CUdevice device) {
    // With one multiprocessor, small tensors fill the grid.
    *value = 1;
    if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)
      *value = architecture_of(device) / 10;
    if (which == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
      *value = architecture_of(device) % 10;
  };
  PROVIDE(cuDevicePrimaryCtxRetain) = [](CUcontext* context, CUdevice device) {
    *context = &state().contexts[device];
  };
  PROVIDE(cuCtxPushCurrent) = [](CUcontext context) {
    require(context_depth < std::ssize(context_stack), "contexts are not popped");
    context_stack[context_depth++] = context;
  };
  PROVIDE(cuCtxPopCurrent) = [](CUcontext* context) {
    *context = &state().contexts[current_device()];
    --context_depth;
  };
}

void provide_streams() {
  PROVIDE(cuStreamCreate) = [](CUstream* stream, unsigned flags) {
    *stream = new CUstream_st{current_device(), flags != CU_STREAM_NON_BLOCKING};
  };
  PROVIDE(cuStreamGetCtx) = [](CUstream stream, CUcontext* context) {
    *context = &state().contexts[usable(stream).device];
  };
  PROVIDE(cuStreamWaitEvent) = [](CUstream stream, CUevent event, unsigned) {
    merge(not_recording(stream).clock, event->clock);
  };
  PROVIDE(cuStreamSynchronize) = [](CUstream stream) {
    merge(state().host, not_recording(stream).clock);
  };
  PROVIDE(cuEventCreate) = [](CUevent* event, unsigned) {
    *event = new CUevent_st{current_device()};
  };
  PROVIDE(cuEventRecord) = [](CUevent event, CUstream stream) {
    require(event->device == stream->device, "the event and the stream have two contexts");
    event->clock = not_recording(stream).clock;
  };
  PROVIDE(cuEventSynchronize) = [](CUevent event) { merge(state().host, event->clock); };

  PROVIDE(cuStreamBeginCapture) = [](CUstream stream, CUstreamCaptureMode) {
    require(!stream->blocks, "other threads could not use the legacy stream meanwhile");
    not_recording(stream).recording = new CUgraph_st;
  };
  PROVIDE(cuStreamEndCapture) = [](CUstream stream, CUgraph* graph) {
    *graph = std::exchange(stream->recording, nullptr);
  };
  PROVIDE(cuGraphDestroy) = [](CUgraph graph) { delete graph; };
  PROVIDE(cuGraphInstantiateWithFlags) = [](CUgraphExec* executable, CUgraph graph, auto) {
    *executable = new CUgraphExec_st{*graph};
  };
  PROVIDE(cuGraphExecDestroy) = [](CUgraphExec executable) { delete executable; };
  PROVIDE(cuGraphLaunch) = [](CUgraphExec executable, CUstream stream) {
    for (const auto& node : executable->nodes) submit(&not_recording(stream), node);
  };
}

void provide_memory() {
  PROVIDE(cuMemPoolCreate) = [](CUmemoryPool* pool, const CUmemPoolProps* properties) {
    require(properties->allocType == CU_MEM_ALLOCATION_TYPE_PINNED &&
                properties->location.type == CU_MEM_LOCATION_TYPE_DEVICE,
            "the pool's properties");
    *pool = new CUmemPoolHandle_st{properties->location.id};
  };
  PROVIDE(cuMemPoolSetAttribute) = [](auto...) {};
  PROVIDE(cuDeviceGraphMemTrim) = [](auto...) {};
  PROVIDE(cuMemPoolTrimTo) = [](auto...) {};
  PROVIDE(cuMemAllocFromPoolAsync) = [](auto... arguments) { return allocate(arguments...); };
  PROVIDE(cuMemFreeAsync) = [](auto... arguments) { release(arguments...); };
  PROVIDE(cuMemHostAlloc) = [](void** memory, size_t bytes, unsigned) {
    *memory = state().pinned.emplace_back(Pinned{std::vector<std::byte>(bytes)}).bytes.data();
  };
  PROVIDE(cuMemsetD8Async) = [](CUdeviceptr to, unsigned char value, size_t bytes,
                                CUstream stream) {
    submit(stream, [=] { std::memset(locate(pointer_to(to), bytes, true), value, bytes); });
  };
  PROVIDE(cuMemcpyHtoDAsync) = [](auto... arguments) { upload(arguments...); };
  PROVIDE(cuMemcpyDtoHAsync) = [](void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
    submit(&not_recording(stream),
           [=] { std::memcpy(to, locate(pointer_to(from), bytes, false), bytes); });
  };
  PROVIDE(cuMemcpyDtoDAsync) = [](CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    submit(stream, [=] { copy_within(to, from, bytes); });
  };
  PROVIDE(cuMemcpyPeerAsync) = [](CUdeviceptr to, CUcontext target, CUdeviceptr from,
                                  CUcontext source, size_t bytes, CUstream stream) {
    require(state().slots.at(slot_of(to)).device == target->device &&
                state().slots.at(slot_of(from)).device == source->device,
            "the contexts are not those of the memory");
    state().crosses_devices = true;
    submit(&not_recording(stream), [=] { copy_within(to, from, bytes); });
    state().crosses_devices = false;
  };
}

}  // namespace

void violation(const std::string& what) {
  std::fprintf(stderr, "The stand-in for a GPU refuses %s: %s\n", current_function, what.c_str());
  std::abort();
}

int current_device() {
  require(context_depth > 0, "the thread has no context");
  return context_stack[context_depth - 1]->device;
}

void submit(CUstream stream, std::function<void()> work) {
  require(usable(stream).device == current_device(), "the stream is not of the current context");
  if (stream->recording != nullptr) return stream->recording->nodes.push_back(std::move(work));
  merge(stream->clock, state().host);
  ++stream->clock[stream];
  state().stream = stream;
  ++state().work;
  work();
}

void* locate(const void* address, size_t bytes, bool writing) {
  State& s = state();
  const auto number = reinterpret_cast<CUdeviceptr>(address);
  require(slot_of(number) < s.slots.size(), "the address is not the device's");
  Slot& slot = s.slots[slot_of(number)];
  const size_t offset = number % (uint64_t{1} << kOffsetBits);
  require(slot.is_live && offset + bytes <= slot.bytes.size(),
          "the address is outside any allocation");
  if (std::exchange(slot.checked[writing ? 1 : 0], s.work) != s.work) {
    require(slot.device == s.stream->device || s.crosses_devices, "the memory is another device's");
    require(has_seen(s.stream->clock, slot.written) &&
                (!writing || has_seen(s.stream->clock, slot.read)),
            "another stream may still be using the memory");
    (writing ? slot.written : slot.read)[s.stream] = s.stream->clock[s.stream];
  }
  return slot.bytes.data() + offset;
}

// As floats, the bytes are NaN.
void use_workspace(void* address, size_t bytes) {
  if (bytes > 0) std::memset(locate(address, bytes, true), 0xff, bytes);
}

void use_network() {
  Clock& last = state().network[state().stream->device];
  require(has_seen(state().stream->clock, last), "another stream's transfer may still be running");
  last = state().stream->clock;
}

int architecture_of(int device) { return device == 0 ? 90 : 150; }

Function& add_function(const char* name, void* address) {
  return state().functions[name] = {name, address};
}

std::mutex& call_mutex() {
  static auto* const mutex = new std::mutex;
  return *mutex;
}

void install() {
  provide_devices();
  provide_streams();
  provide_memory();
  provide_kernels();
  provide_products();
  provide_dnn();
  provide_solvers();
  provide_fourier();
  internal::gpu::substitute_libraries([](const char* name) {
    const auto found = state().functions.find(name);
    return found != state().functions.end() ? found->second.address : nullptr;
  });
}

int64_t calls_of(const std::string& function) {
  const std::lock_guard lock(call_mutex());
  return state().functions.at(function).calls;
}

std::promise<void> hold_next(const std::string& function) {
  std::promise<void> promise;
  state().functions.at(function).hold = promise.get_future();
  return promise;
}

void set_extra_workspace(size_t bytes) { extra_workspace = bytes; }

void fail_next(const std::string& function, int status) {
  state().functions.at(function).injected_status = status;
}

void set_free_bytes(size_t bytes) { state().free_bytes = bytes; }

bool last_allowed_tf32() { return rounds_to_tf32; }
int last_factor_bytes() { return factor_bytes; }

CUstream create_stream(int device) {
  // They outlive destroy_stream, so that a later use is caught.
  static auto* const streams = new std::deque<CUstream_st>;
  return &streams->emplace_back(CUstream_st{device, false});
}

void destroy_stream(CUstream stream) { stream->is_destroyed = true; }

}  // namespace lamina::stand_in
