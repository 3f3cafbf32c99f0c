// Devices and streams.
//
// All work on a GPU happens inside a DeviceGuard, which names the stream that it goes to. A Stream
// belongs to one thread at a time and is never destroyed, so memory can remember which streams have
// used it.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <vector>

#include "lamina/core/types/device.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUctx_st;
struct CUevent_st;
struct CUmemPoolHandle_st;
struct CUstream_st;
struct cublasContext;
struct cublasLtContext;
struct cudnnContext;
struct cusolverDnContext;
struct cusolverDnParams;
// NOLINTEND(readability-identifier-naming)

namespace lamina::internal::gpu {

struct Gpu {
  Device device;
  // The primary context, which the CUDA runtime uses too.
  CUctx_st* context = nullptr;
  CUmemPoolHandle_st* pool = nullptr;
  // 90 for sm_90.
  int architecture = 0;
  int multiprocessors = 0;
};

// Whether this process is a fork of one that had started the driver. It must then call nothing of
// NVIDIA's, and take no lock of this backend, which a thread of the parent may have held at the
// fork.
bool is_forked();

// Zero if there is no driver.
int gpu_count();

// Throws if the device cannot be used, and says why.
const Gpu& gpu_of(Device device);

// Makes a GPU's context this thread's, and then puts back the one that it had.
class ContextScope {
 public:
  explicit ContextScope(const Gpu& gpu);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
};

struct Stream {
  // Where the owning thread queues work.
  CUstream_st* queue() const { return is_recording ? recorder : handle; }

  const Gpu& gpu;
  // The user's stream that this one wraps, if any.
  const std::optional<CUstream_st*> lent;

  // Other threads use these, under the order mutex. `handle` is the user's stream while that is in
  // scope, and otherwise `own`.
  CUstream_st* handle = nullptr;
  CUstream_st* own = nullptr;
  CUevent_st* event = nullptr;
  bool is_taken = false;

  // For CUDA graphs. Work that goes to `recorder` does not run.
  CUstream_st* recorder = nullptr;
  bool is_recording = false;

  // See fault.h.
  void* fault_word = nullptr;
  bool defers_checks = false;
  bool has_deferred_checks = false;

  // Pinned memory that uploads pass through, as a ring.
  struct Stage {
    std::byte* memory = nullptr;
    CUevent_st* copied = nullptr;
  };
  std::array<Stage, 4> stages;
  size_t stage = 0;
  size_t staged_bytes = 0;

  // Each is made when it is first needed.
  cublasContext* blas = nullptr;
  void* blas_workspace = nullptr;
  cublasLtContext* blas_lt = nullptr;
  cudnnContext* dnn = nullptr;
  cusolverDnContext* solver = nullptr;
  cusolverDnParams* solver_settings = nullptr;
  struct FourierPlan {
    std::array<int64_t, 3> key;
    int handle = 0;
    size_t workspace_bytes = 0;
  };
  std::vector<FourierPlan> fourier_plans;
};

// While it lives, `active_stream` is this thread's stream on the device.
class DeviceGuard {
 public:
  // A kWork guard throws any failure that a destructor has deferred. A kCleaningUp one does not.
  enum Purpose : bool { kWork, kCleaningUp };

  explicit DeviceGuard(Device device, Purpose purpose = kWork);
  ~DeviceGuard();
  DeviceGuard(const DeviceGuard&) = delete;
  DeviceGuard& operator=(const DeviceGuard&) = delete;

 private:
  Stream* const outer_;
  std::optional<ContextScope> context_;
};

Stream& active_stream();

// Guards the fields of Stream that other threads use, and the ledger of allocations.
std::mutex& order_mutex();

// Whether any memory could have been used by two streams.
bool has_several_streams();

// Makes `later` wait for all the work queued on `earlier` so far. The caller holds order_mutex().
void order_after(const Stream& later, const Stream& earlier);

// Waits for the work of every stream on the active stream's device.
void finish_all_streams();

// Makes the user's stream this thread's on the device. `outer` is set to the one that it replaces.
Stream& enter_stream(Device device, CUstream_st* handle, Stream*& outer);
void leave_stream(Stream& stream, Stream* outer) noexcept;

bool is_tf32_allowed();
void set_tf32_allowed(bool allowed);

}  // namespace lamina::internal::gpu
