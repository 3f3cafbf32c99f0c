#include "lamina/compiler/runtime/direct_call.h"

#include "lamina/compiler/fusion/schedule.h"
#include "lamina/compiler/runtime/launch.h"
#include "lamina/core/dense.h"

namespace lamina::internal {
namespace {

using fusion::Buffer;

// The table of buffers and the arena are on the stack.
constexpr size_t kMostBuffers = 64;
constexpr int64_t kLargestArena = 8192;

std::byte* bytes_of(const Tensor& x) { return static_cast<const Dense&>(x.impl()).bytes(); }

}  // namespace

std::unique_ptr<const DirectCall> DirectCall::of(const fusion::Schedule& schedule,
                                                 std::vector<const Launcher*> launchers,
                                                 std::vector<TensorType> inputs) {
  if (schedule.buffers.size() > kMostBuffers || schedule.arena_bytes > kLargestArena ||
      std::count(launchers.begin(), launchers.end(), nullptr) != 0) {
    return nullptr;
  }
  // Each tensor that the plan allocates must be exactly one whole result, and vice versa.
  std::vector<int> uses(schedule.buffers.size());
  for (const fusion::BufferView& result : schedule.results)
    uses[result.buffer] += result.whole ? 1 : 2;
  for (size_t b = 0; b < uses.size(); ++b) {
    const Buffer::Home home = schedule.buffers[b].home;
    if (home == Buffer::kConstant || uses[b] != (home == Buffer::kTensor ? 1 : 0)) return nullptr;
  }
  return std::unique_ptr<const DirectCall>(
      new DirectCall(schedule, std::move(launchers), std::move(inputs)));
}

bool DirectCall::operator()(const Slots& first, Tensors rest, TensorList& results) const {
  const auto source = [&](size_t i) -> const Tensor& {
    return i < first.size() ? *first[i] : rest[i - first.size()];
  };
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const Dense* dense = as_plain(source(i));
    const TensorType& type = inputs_[i];
    if (dense == nullptr || !dense->contiguous || dense->dtype() != type.dtype ||
        dense->type.device != type.device || !identical(dense->type.shape, type.shape)) {
      return false;
    }
  }
  alignas(kAlignment) std::byte arena[kLargestArena];
  std::byte* data[kMostBuffers];
  std::byte** next = data;
  for (const Buffer& buffer : schedule_.buffers) {
    if (buffer.home == Buffer::kSource) *next = bytes_of(source(buffer.position));
    if (buffer.home == Buffer::kArena) *next = arena + buffer.position;
    ++next;
  }
  for (const fusion::BufferView& result : schedule_.results) {
    data[result.buffer] = bytes_of(results.emplace_back(Dense::allocate(result.type)));
  }
  SymbolValues none;
  for (const Launcher* launcher : launchers_) {
    if ((*launcher)(data, none)) continue;
    results.clear();
    return false;
  }
  return true;
}

}  // namespace lamina::internal
