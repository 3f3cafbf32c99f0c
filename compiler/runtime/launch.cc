#include "lamina/compiler/runtime/launch.h"

#include <cstring>

#include "lamina/backends/cpu/threads/scratch.h"
#include "lamina/backends/cpu/threads/threads.h"
#include "lamina/core/base/call_memory.h"
#include "lamina/core/dense.h"
#include "lamina/dispatch/profile.h"

namespace lamina::internal {
namespace {

using fusion::Accumulator;

// In instructions: the least that is worth handing to another thread.
constexpr int64_t kSmallestChunk = 100000;
constexpr int64_t kMostChunks = 64;
// A chunk with private partial sums covers at least this many loop points for each sum.
constexpr int64_t kPointsPerSum = 8;

using Arguments = ScratchArray<int64_t, 32>;

int64_t address(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

// Memory from the thread's stack of scratch memory, so that the first run of a rare form or branch
// needs no more than the thread has already.
class Workspace {
 public:
  explicit Workspace(int64_t bytes)
      : bytes_(bytes), data_(bytes > 0 ? cpu::take_scratch(bytes) : nullptr) {}
  Workspace(Workspace&& other) noexcept
      : bytes_(other.bytes_), data_(std::exchange(other.data_, nullptr)) {}
  ~Workspace() {
    if (data_ != nullptr) cpu::give_scratch(data_, bytes_);
  }

  std::byte* data() const { return data_; }

 private:
  int64_t bytes_;
  std::byte* data_;
};

// One accumulator's partial sums in one run. A lone copy in the output's dtype is the output.
class Sums {
 public:
  Sums(const Accumulator& accumulator, std::byte* output, int64_t elements, int64_t chunks)
      : accumulator_(accumulator),
        output_(output),
        elements_(elements),
        copies_(accumulator.shared ? chunks : 1),
        element_bytes_(accumulator.wide ? 8 : element_size(accumulator.dtype)),
        // Padded, so that threads do not share a cache line.
        stride_((elements + 15) / 16 * 16),
        apart_(accumulator.wide || copies_ > 1 ? copies_ * stride_ * element_bytes_ : 0) {
    if (elements > 0) std::memset(data(), 0, ((copies_ - 1) * stride_ + elements) * element_bytes_);
  }

  std::byte* data() const { return apart_.data() != nullptr ? apart_.data() : output_; }
  int64_t stride() const { return copies_ > 1 ? stride_ : 0; }

  void finish() const {
    if (apart_.data() == nullptr) return;
    if (accumulator_.dtype == DType::kFloat16) return gather<double, Float16>();
    if (accumulator_.dtype == DType::kBFloat16) return gather<double, BFloat16>();
    if (accumulator_.wide) return gather<double, float>();
    if (accumulator_.dtype == DType::kFloat32) return gather<float, float>();
    if (accumulator_.dtype == DType::kFloat64) return gather<double, double>();
    element_bytes_ == 4 ? gather<uint32_t, uint32_t>() : gather<uint64_t, uint64_t>();
  }

 private:
  template <class Sum, class Out>
  void gather() const {
    auto* const sums = reinterpret_cast<Sum*>(apart_.data());
    const int64_t count = elements_;
    for (int64_t copy = 1; copy < copies_; ++copy) {
      const Sum* const more = sums + copy * stride_;
      for (int64_t i = 0; i < count; ++i) sums[i] += more[i];
    }
    auto* const out = reinterpret_cast<Out*>(output_);
    for (int64_t i = 0; i < count; ++i) out[i] = convert_element<Out>(sums[i]);
  }

  const Accumulator& accumulator_;
  std::byte* output_;
  int64_t elements_;
  int64_t copies_;
  int64_t element_bytes_;
  int64_t stride_;
  Workspace apart_;
};

}  // namespace

// A kernel is split by its sizes, never by the thread count, so sums do not vary with the threads.
struct Launcher::Split {
  int64_t length = 1;
  int64_t chunks = 1;
  int64_t multiple = 1;

  int64_t start(int64_t chunk) const {
    return chunk == chunks ? length : length / multiple * chunk / chunks * multiple;
  }
};

KernelFunction KernelEntry::exact() const {
  if (!code_.has_exact_form()) return {};
  compiled_.run([&] { exact_.emplace(std::array{&code_.exact().function}, target_); });
  return {exact_.value(), 0};
}

Launcher::Launcher(const fusion::FusedKernel& kernel, const KernelEntry& entry)
    : kernel_(kernel), entry_(entry), name_(kernel.name.c_str()) {
  const ir::Nest& nest = kernel.nest;
  if (has_symbols(nest.extents) || kernel.code->fast.scratch_bytes.is_symbolic()) return;
  for (const ir::Argument& argument : nest.arguments) {
    if (argument.role == ir::Argument::kBuffer) {
      direct_arguments_.emplace_back(argument.bytes_skipped, argument.id);
    } else if (argument.role == ir::Argument::kConstant) {
      direct_arguments_.emplace_back(address(as_dense(kernel.constants[argument.id])->bytes()),
                                     ir::kNone);
    } else {
      return;
    }
  }
  SymbolValues none;
  const Split whole = split(none);
  if (whole.chunks > 1) return;
  direct_ = entry.fast();
  length_ = whole.length;
  scratch_bytes_ = kernel.code->fast.scratch_bytes;
}

Launcher::Split Launcher::split(SymbolValues& sizes) const {
  const ir::Nest& nest = kernel_.nest;
  if (nest.extents.empty()) return {};
  Split split = {sizes.value_of(nest.extents[0]), 1, nest.extents.size() == 1 ? ir::kMostLanes : 1};
  if (nest.row_axis == 0 || kernel_.is_serial) return split;
  int64_t points = 1;
  for (const SymInt extent : nest.extents) points *= sizes.value_of(extent);
  const int64_t points_per_chunk =
      kSmallestChunk * kernel_.code->fast.lanes / std::ssize(kernel_.code->fast.function);
  int64_t most = std::min({kMostChunks, points / std::max<int64_t>(points_per_chunk, 1),
                           split.length / split.multiple});
  for (const Accumulator& accumulator : kernel_.accumulators) {
    if (accumulator.shared)
      most = std::min(most, points / kPointsPerSum / (sizes.value_of(accumulator.elements) + 1));
  }
  split.chunks = static_cast<int64_t>(std::bit_floor<uint64_t>(std::max<int64_t>(most, 1)));
  return split;
}

int32_t Launcher::run_chunks(KernelFunction function, const int64_t* arguments, const Split& split,
                             int64_t scratch_bytes) const {
  std::atomic<int32_t> status = 0;
  const auto run_range = [&](int64_t first, int64_t last) {
    const Workspace scratch(function.frame_bytes + scratch_bytes);
    const int64_t step = kernel_.accumulators.empty() ? last - first : 1;
    for (int64_t chunk = first; chunk < last; chunk += step) {
      const int32_t result =
          function.code(arguments, chunk, split.start(chunk), split.start(chunk + step),
                        scratch.data() + function.frame_bytes);
      if (result != 0) status |= result;
    }
  };
  split.chunks == 1 ? run_range(0, 1) : cpu::parallel_for(split.chunks, 1, run_range);
  return status;
}

int32_t Launcher::run(KernelFunction function, const ir::Lowered& form, std::byte* const* buffers,
                      SymbolValues& sizes) const {
  for (const SymInt size : kernel_.table_sizes) {
    if (sizes.value_of(size) == 0) return ir::kFailed;
  }
  const Split chunks = split(sizes);
  absl::InlinedVector<Sums, 4, PoolAllocator<Sums>> sums;
  for (const Accumulator& accumulator : kernel_.accumulators) {
    sums.emplace_back(accumulator, buffers[accumulator.buffer],
                      sizes.value_of(accumulator.elements), chunks.chunks);
  }
  Arguments arguments(kernel_.nest.arguments.size());
  int64_t* next = arguments.data();
  for (const auto& [role, id, size, bytes_skipped] : kernel_.nest.arguments) {
    // clang-format off
    switch (role) {
      case ir::Argument::kSize: *next++ = sizes.value_of(size); break;
      case ir::Argument::kBuffer: *next++ = address(buffers[id]) + bytes_skipped; break;
      case ir::Argument::kConstant: *next++ = address(as_dense(kernel_.constants[id])->bytes()); break;
      case ir::Argument::kPartialSums: *next++ = address(sums[id].data()); break;
      case ir::Argument::kPieceStride: *next++ = sums[id].stride(); break;
      case ir::Argument::kCallee:
      case ir::Argument::kWorkspace: fail("compile: a kernel has an argument of a region. This is a fault in Lamina.");
    }
    // clang-format on
  }
  const int32_t status =
      run_chunks(function, arguments.data(), chunks, sizes.value_of(form.scratch_bytes));
  for (const Sums& each : sums) each.finish();
  return status;
}

bool Launcher::operator()(std::byte* const* buffers, SymbolValues& sizes) const {
  const Timed timed(name_);
  int32_t status = 0;
  if (direct_.code != nullptr) {
    Arguments arguments(direct_arguments_.size());
    int64_t* next = arguments.data();
    for (const auto& [number, buffer] : direct_arguments_)
      *next++ = buffer == ir::kNone ? number : number + address(buffers[buffer]);
    const Workspace scratch(direct_.frame_bytes + scratch_bytes_);
    status = direct_.code(arguments.data(), 0, 0, length_, scratch.data() + direct_.frame_bytes);
  } else {
    status = run(entry_.fast(), kernel_.code->fast, buffers, sizes);
  }
  // A check may have failed on a value that was not exact.
  if ((status & ir::kInexact) != 0) {
    try {
      status = run(entry_.exact(), kernel_.code->exact(), buffers, sizes);
    } catch (const ir::NoCode&) {
      return false;
    }
  }
  return status == 0;
}

}  // namespace lamina::internal
