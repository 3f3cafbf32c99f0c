#include "lamina/backends/cuda/runtime/fault.h"

#include "lamina/backends/cuda/runtime/driver.h"
#include "lamina/backends/cuda/runtime/memory.h"

namespace lamina::internal::gpu {
namespace {

void clear_fault(const Stream& stream) {
  driver().cuMemsetD8Async(device_pointer(stream.fault_word), 0xff, sizeof(int64_t), stream.handle);
}

}  // namespace

void* fault_word() {
  Stream& stream = active_stream();
  if (stream.fault_word == nullptr) {
    stream.fault_word = allocate_for_stream(sizeof(int64_t));
    clear_fault(stream);
  }
  return stream.fault_word;
}

std::optional<int64_t> take_fault() {
  Stream& stream = active_stream();
  if (stream.defers_checks) {
    stream.has_deferred_checks = true;
    return std::nullopt;
  }
  int64_t position = -1;
  driver().cuMemcpyDtoHAsync(&position, device_pointer(fault_word()), sizeof position,
                             stream.handle);
  driver().cuStreamSynchronize(stream.handle);
  if (position < 0) return std::nullopt;
  clear_fault(stream);
  return position;
}

bool deferring_checks(absl::FunctionRef<void()> work) {
  Stream& stream = active_stream();
  stream.defers_checks = true;
  stream.has_deferred_checks = false;
  try {
    work();
  } catch (...) {
    stream.defers_checks = false;
    if (stream.has_deferred_checks) clear_fault(stream);
    throw;
  }
  stream.defers_checks = false;
  return stream.has_deferred_checks;
}

}  // namespace lamina::internal::gpu
