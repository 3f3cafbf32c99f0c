#include "lamina/backends/cuda/runtime/recordings.h"

#include "lamina/backends/cuda/runtime/driver.h"
#include "lamina/backends/cuda/runtime/fault.h"
#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/core/base/error.h"
#include "lamina/core/base/log.h"
#include "lamina/dispatch/profile.h"

namespace lamina::internal::gpu {
namespace {

constexpr size_t kMostRecordings = 16;

// Work is recorded on a stream of its own. While a blocking stream records, no thread may use the
// legacy default stream.
void record(CUgraphExec* executable, absl::FunctionRef<void()> steps) {
  Stream& stream = active_stream();
  if (stream.recorder == nullptr) driver().cuStreamCreate(&stream.recorder, CU_STREAM_NON_BLOCKING);
  Owned graph(driver().cuGraphDestroy);
  driver().cuStreamBeginCapture(stream.recorder, CU_STREAM_CAPTURE_MODE_RELAXED);
  stream.is_recording = true;
  std::exception_ptr failure;
  try {
    deferring_checks(steps);
  } catch (...) {
    failure = std::current_exception();
  }
  stream.is_recording = false;
  const CUresult status = driver().cuStreamEndCapture.unchecked(stream.recorder, graph.place());
  if (failure) std::rethrow_exception(failure);
  driver().cuStreamEndCapture.check(status);
  driver().cuGraphInstantiateWithFlags(executable, graph, 0);
}

}  // namespace

// The key includes a stream, so only one thread uses a recording at a time.
struct Recordings::Recording {
  explicit Recording(std::vector<const void*> key)
      : key(std::move(key)), gpu(active_stream().gpu) {}
  ~Recording() {
    deferring_failure([&] {
      if (executable == nullptr) return;
      const ContextScope scope(gpu);
      driver().cuGraphExecDestroy(executable);
    });
  }

  const std::vector<const void*> key;
  const Gpu& gpu;
  int64_t runs = 0;
  bool has_checks = false;
  CUgraphExec executable = nullptr;
};

std::shared_ptr<Recordings::Recording> Recordings::find(std::vector<const void*> key) {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(recent_.begin(), recent_.end(),
                                  [&](const auto& recording) { return recording->key == key; });
  if (found != recent_.end()) {
    recent_.splice(recent_.begin(), recent_, found);
  } else {
    if (recent_.size() == kMostRecordings) recent_.pop_back();
    recent_.push_front(std::make_shared<Recording>(std::move(key)));
  }
  return recent_.front();
}

bool Recordings::run(absl::Span<std::byte* const> buffers, absl::FunctionRef<void()> steps) {
  // A profiler has to see each step, so no CUDA graph is used.
  if (open_recording != nullptr) return deferring_checks(steps);
  const Stream& stream = active_stream();
  std::vector<const void*> key(buffers.begin(), buffers.end());
  key.push_back(&stream);
  if (is_tf32_allowed()) key.push_back(nullptr);
  const std::shared_ptr<Recording> recording = find(std::move(key));
  // Record on the second run, since the first has loaded all the modules that the steps need.
  if (recording->runs == 1) {
    try {
      record(&recording->executable, steps);
      if (is_logged("graphs")) log_message("compile: a plan was recorded as a CUDA graph");
    } catch (const Error& error) {
      if (is_logged("graphs"))
        log_message(text("compile: a plan runs with no CUDA graph: ", error.what()));
    }
  }
  if (recording->executable != nullptr) {
    // A graph's memory is mapped when it is launched.
    const CUresult status = driver().cuGraphLaunch.unchecked(recording->executable, stream.handle);
    if (status == CUDA_ERROR_OUT_OF_MEMORY) {
      driver().cuGraphExecDestroy(std::exchange(recording->executable, nullptr));
      release_cached_memory();
    } else {
      driver().cuGraphLaunch.check(status);
    }
  }
  if (recording->executable == nullptr) recording->has_checks = deferring_checks(steps);
  ++recording->runs;
  return recording->has_checks;
}

}  // namespace lamina::internal::gpu
