#include "lamina/compiler/runtime/executable.h"

#include <thread>

#include "lamina/backends/cpu/threads/scratch.h"
#include "lamina/compiler/fusion/describe.h"
#include "lamina/compiler/passes/simplify.h"
#include "lamina/compiler/runtime/complex_boundary.h"
#include "lamina/compiler/runtime/in_place.h"
#include "lamina/compiler/runtime/prebuilt.h"
#include "lamina/compiler/runtime/region_run.h"
#include "lamina/core/base/call_memory.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/graph/interpret.h"
#include "lamina/graph/item.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

using fusion::Buffer;
using fusion::BufferView;

bool has_symbols(const Graph& graph) {
  for (size_t id = 0; id < graph.value_count(); ++id) {
    if (internal::has_symbols(graph.type({id}).shape)) return true;
  }
  return false;
}

bool can_fail(const fusion::Step& step) {
  if (!step.kernel) return step.term.primitive->can_fail;
  return (step.kernel->code->fast.statuses & ir::kFailed) != 0;
}

// A prebuilt kernel may copy its operands and take temporaries like its result, for NaN or in a
// branch that no call has taken yet. Blocks that are freed in a RealTimeScope stay in its reserve.
void stock_temporaries(const fusion::Step& step) {
  constexpr int64_t kLargestStocked = int64_t{16} << 20;
  constexpr int kCopiesOfResults = 3;
  if (!step.is_prebuilt()) return;
  absl::InlinedVector<Scratch, 16, PoolAllocator<Scratch>> blocks;
  const auto stock = [&](const BufferView& view) {
    if (view.buffer == fusion::kNone || internal::has_symbols(view.type.shape)) return;
    const int64_t bytes = fusion::bytes_of(view.type);
    if (bytes <= kLargestStocked && view.type.device == Device::cpu()) blocks.emplace_back(bytes);
  };
  std::ranges::for_each(step.inputs, stock);
  for (int copy = 0; copy < kCopiesOfResults; ++copy) std::ranges::for_each(step.outputs, stock);
}

std::optional<ir::Target> target_for(Device device) {
  if (device == Device::cpu()) return ir::jit_target();
  if (!ir::is_jit_enabled()) return std::nullopt;
  return ir::Target{.has_fma = true, .is_gpu = true};
}

}  // namespace

struct Executable::State {
  State(const Graph& source, const fusion::FlowOptions& options, bool fuses)
      : graph(simplify_in_pairs(source)),
        interpreter(graph, /*has_outer_symbols=*/live_symbols() != nullptr),
        device(options.device),
        target(fuses ? target_for(device) : std::nullopt),
        schedule(fusion::lowered_schedule(graph, options, target)),
        symbolic_shapes(has_symbols(graph)),
        code(schedule, device, target, /*runs_once=*/communicates(graph)) {
    const Accelerator* accelerator = supplied<const Accelerator>(device.type());
    is_repeatable = accelerator != nullptr && graph.symbols() == nullptr && !symbolic_shapes &&
                    schedule.steps.size() > 1;
    for (size_t s = 0; s < schedule.steps.size(); ++s) {
      const fusion::Step& step = schedule.steps[s];
      // A device may report failed checks only at the end, so no step may write to a destination.
      if (accelerator != nullptr || can_fail(step)) first_safe_step = s + 1;
      const auto has_tensor = [&](int buffer) {
        return schedule.buffers[buffer].home == Buffer::kTensor;
      };
      only_launches.push_back(step.kernel &&
                              std::ranges::none_of(step.outputs, has_tensor, &BufferView::buffer) &&
                              std::ranges::none_of(step.dying, has_tensor));
      is_repeatable =
          is_repeatable && (step.kernel || accelerator->is_repeatable(*step.term.primitive));
    }
    if (accelerator == nullptr && !schedule.steps.empty()) direct = direct_call(options);
  }

  std::unique_ptr<const DirectCall> direct_call(const fusion::FlowOptions& options) const {
    const auto is_strided = [](const std::optional<Shape>& strides) { return strides.has_value(); };
    if (graph.symbols() != nullptr || symbolic_shapes ||
        std::any_of(options.strides.begin(), options.strides.end(), is_strided)) {
      return nullptr;
    }
    std::vector<const Launcher*> all;
    for (size_t s = 0; s < schedule.steps.size(); ++s)
      all.push_back(schedule.steps[s].kernel ? &code.launcher(code.kernel_of(s)) : nullptr);
    std::vector<TensorType> inputs;
    for (size_t i = 0; i < graph.source_count(); ++i) inputs.push_back(graph.type(graph.source(i)));
    return DirectCall::of(schedule, std::move(all), std::move(inputs));
  }

  // Does now what a later call might have to, because of its values.
  void prepare_for_real_time() const {
    cpu::open_scratch();
    if (const std::thread::id own = std::this_thread::get_id(); stocked_thread.exchange(own) != own)
      fusion::for_each_step(schedule, stock_temporaries);
    prepared.run([&] {
      try {
        code.compile_exact_forms();
      } catch (const ir::NoCode&) {  // NOLINT(bugprone-empty-catch): such a call runs op by op.
      }
    });
  }

  const Graph graph;
  // For what the schedule does not serve, and to find out why a check failed.
  const Interpreter interpreter;
  const Device device;
  const std::optional<ir::Target> target;
  const fusion::Schedule schedule;
  const bool symbolic_shapes;
  // From this step on, none can fail on its values.
  size_t first_safe_step = 0;
  const std::vector<int> scatter_targets = internal::scatter_targets(graph, schedule);
  const PlanCode code;
  // By step: whether it is a kernel that has no tensor to make or to free.
  std::vector<bool> only_launches;
  std::unique_ptr<const DirectCall> direct;
  // Whether what the steps ask of the device depends only on the buffers' addresses.
  bool is_repeatable = false;
  mutable Once prepared;
  mutable std::atomic<std::thread::id> stocked_thread;
};

class Executable::Run {
 public:
  Run(const State& state, Tensors sources, SymbolValues& sizes)
      : state_(state),
        schedule_(state.schedule),
        sources_(sources),
        sizes_(sizes),
        arena_(state.code.on_device() == nullptr ? schedule_.arena_bytes : 0),
        data_(schedule_.buffers.size()),
        tensors_(schedule_.buffers.size()) {
    std::byte* arena = arena_.data();
    if (state.code.on_device() != nullptr && schedule_.arena_bytes > 0) {
      device_arena_ = Dense::allocate({{schedule_.arena_bytes}, DType::kUInt8, state.device});
      arena = dense(device_arena_).bytes();
    }
    for (size_t b = 0; b < data_.size(); ++b) {
      const Buffer& buffer = schedule_.buffers[b];
      if (buffer.home == Buffer::kArena) data_[b] = arena + buffer.position;
      if (buffer.home < Buffer::kArena) data_[b] = dense(tensor_of(b)).bytes();
    }
  }

  // As run_steps, for repeatable steps, which the device may record and replay as one.
  bool run_together(WritesInPlace& writes) {
    for (const fusion::Step& step : schedule_.steps) {
      for (const BufferView& output : step.outputs) allocate(output.buffer, {});
    }
    return state_.code.on_device()->run_together({data_.data(), data_.size()},
                                                 [&] { run_steps({}, writes); });
  }

  // Returns false if a fused kernel could not give its result.
  bool run_steps(Tensors destinations, WritesInPlace& writes) {
    for (size_t s = 0; s < schedule_.steps.size(); ++s) {
      if (state_.only_launches[s]) {
        if (state_.code.run(state_.code.kernel_of(s), {data_.data(), data_.size()}, sizes_))
          continue;
        return false;
      }
      const fusion::Step& step = schedule_.steps[s];
      const Tensor* target = writes.target_of(s);
      if (target != nullptr) {
        hold(step.outputs[0].buffer, *target);
      } else if (!step.is_prebuilt() || step.term.primitive->run == nullptr) {
        for (const BufferView& output : step.outputs) {
          allocate(output.buffer, s >= state_.first_safe_step ? destinations : Tensors());
        }
      }
      if (step.is_prebuilt()) {
        run_op(step, target != nullptr ? &writes : nullptr);
      } else if (!run_generated(s)) {
        return false;
      }
      for (const int buffer : step.dying) tensors_[buffer] = {};
    }
    return true;
  }

  TensorList results() {
    TensorList results;
    for (size_t i = 0; i < schedule_.results.size(); ++i) {
      const BufferView& view = schedule_.results[i];
      if (i + 1 == schedule_.results.size() && view.whole && tensors_[view.buffer].defined()) {
        results.push_back(std::move(tensors_[view.buffer]));
      } else {
        results.push_back(view.whole ? tensor_of(view.buffer) : view_of(view));
      }
    }
    return results;
  }

 private:
  static const Dense& dense(const Tensor& x) { return static_cast<const Dense&>(x.impl()); }

  bool run_generated(size_t s) const {
    const fusion::Step& step = schedule_.steps[s];
    const PlanCode& code = state_.code;
    if (step.kernel) return code.run(code.kernel_of(s), {data_.data(), data_.size()}, sizes_);
    TensorList lasting;
    for (size_t k = step.keeps_operands() ? step.control->control.carried : SIZE_MAX;
         k < step.inputs.size(); ++k)
      lasting.push_back(view_of(step.inputs[k]));
    return run_region(code, code.region_of(s), {data_.data(), data_.size()}, lasting, sizes_);
  }

  const Tensor& tensor_of(size_t b) const {
    const Buffer& buffer = schedule_.buffers[b];
    if (buffer.home == Buffer::kSource) return sources_[buffer.position];
    return buffer.home == Buffer::kConstant ? buffer.constant : tensors_[b];
  }

  void hold(int buffer, Tensor tensor) {
    data_[buffer] = dense(tensor).bytes();
    tensors_[buffer] = std::move(tensor);
  }

  void allocate(int b, Tensors destinations) {
    const Buffer& buffer = schedule_.buffers[b];
    if (buffer.home != Buffer::kTensor || tensors_[b].defined()) return;
    for (size_t i = 0; i < destinations.size(); ++i) {
      const BufferView& result = schedule_.results[i];
      if (result.buffer == b && result.whole && destinations[i].defined() &&
          destinations[i].type() == sized(result.type, sizes_)) {
        return hold(b, destinations[i]);
      }
    }
    hold(b, state_.symbolic_shapes ? Dense::allocate(sized(buffer.type, sizes_))
                                   : Dense::allocate(buffer.type));
  }

  Tensor view_of(const BufferView& view) const {
    if (schedule_.buffers[view.buffer].home == Buffer::kArena)
      return borrowed_view(view, data_[view.buffer], sizes_);
    const Dense& base = dense(tensor_of(view.buffer));
    return base.view(sized(view.type, sizes_),
                     {sized(view.layout.strides, sizes_),
                      base.layout.offset + sizes_.value_of(view.layout.offset)});
  }

  void run_op(const fusion::Step& step, WritesInPlace* in_place) {
    if (step.term.is(kItem)) return read_item(*step.term.node, view_of(step.inputs[0]), sizes_, {});
    const auto tensor_of = [&](const BufferView& view) { return view_of(view); };
    const PrebuiltCall call(step, sizes_, tensor_of);
    if (in_place != nullptr) return in_place->scatter(call.call());
    if (step.term.primitive->run == nullptr) return call.fill(tensor_of, state_.device);
    const TensorList outputs = call.results();
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor& output = outputs[i];
      hold(step.outputs[i].buffer,
           dense(output).contiguous ? output : execute({kClone, {output}, {}}, output.type()));
    }
  }

  const State& state_;
  const fusion::Schedule& schedule_;
  const Tensors sources_;
  SymbolValues& sizes_;
  const Scratch arena_;
  Tensor device_arena_;
  // Indexed by buffer.
  ScratchArray<std::byte*> data_;
  ScratchArray<Tensor> tensors_;
};

Executable::Executable(const Graph& source, fusion::FlowOptions options)
    : boundary_(ComplexBoundary::of(source)) {
  if (boundary_ != nullptr) boundary_->to_pairs(options.strides);
  try {
    state_ = std::make_unique<State>(source, options, /*fuses=*/true);
  } catch (const ir::NoCode&) {
    state_ = std::make_unique<State>(source, options, /*fuses=*/false);
  }
}

Executable::~Executable() = default;

const Graph& Executable::graph() const { return state_->graph; }

const DirectCall* Executable::direct_call() const {
  return boundary_ == nullptr ? state_->direct.get() : nullptr;
}

std::string Executable::steps() const { return steps_of(state_->schedule); }

std::string Executable::summary() const { return summary_of(state_->schedule); }

TensorList Executable::run(Tensors sources, SymbolValues& sizes, Tensors destinations,
                           bool may_write) const {
  if (boundary_ == nullptr) return run_on_reals(sources, sizes, destinations, may_write);
  return boundary_->to_complex(
      run_on_reals(boundary_->to_pairs(sources), sizes, {}, /*may_write=*/false), sources);
}

TensorList Executable::run_on_reals(Tensors sources, SymbolValues& sizes, Tensors destinations,
                                    bool may_write) const {
  // Kernels load loop invariants even if the loop is empty, so empty sources go to the interpreter.
  const auto is_empty = [](const Tensor& x) { return x.numel() == 0; };
  if (!state_->symbolic_shapes || std::none_of(sources.begin(), sources.end(), is_empty)) {
    WritesInPlace writes(may_write ? state_->scatter_targets : absl::Span<const int>(), sources);
    try {
      Run run(*state_, sources, sizes);
      if (RealTimeScope::is_open()) state_->prepare_for_real_time();
      if (state_->is_repeatable ? run.run_together(writes) : run.run_steps(destinations, writes)) {
        return run.results();
      }
    } catch (...) {
      writes.undo();
      throw;
    }
    writes.undo();
    if (communicates(state_->graph)) {
      fail<IndexError>("compile: an index is out of range, or an integer was divided by zero.\n",
                       "  The function communicates, so it cannot be run again to find the op. ",
                       "Compile it with Backend::kEager for that.");
    }
  }
  return state_->interpreter.execute(sources, sizes);
}

}  // namespace lamina::internal
