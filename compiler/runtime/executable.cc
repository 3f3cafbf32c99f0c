#include "lamina/compiler/runtime/executable.h"

#include <deque>

#include "lamina/compiler/fusion/schedule.h"
#include "lamina/compiler/passes/simplify.h"
#include "lamina/compiler/runtime/accelerator.h"
#include "lamina/compiler/runtime/control.h"
#include "lamina/compiler/runtime/in_place.h"
#include "lamina/compiler/runtime/launch.h"
#include "lamina/core/base/call_memory.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/dispatch/dispatch.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/dispatch/profile.h"
#include "lamina/graph/interpret.h"
#include "lamina/graph/item.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {
namespace {

using fusion::Buffer;
using fusion::Region;

// LLVM would take more than some seconds for a larger graph, which runs on the prebuilt kernels.
constexpr size_t kMostFusedNodes = 200000;

bool has_symbols(const Graph& graph) {
  for (size_t id = 0; id < graph.value_count(); ++id) {
    if (internal::has_symbols(graph.type({id}).shape)) return true;
  }
  return false;
}

bool can_fail(const fusion::Step& step) {
  if (!step.kernel) return step.term.primitive->can_fail;
  return (step.kernel->fast.statuses & ir::kFailed) != 0;
}

std::optional<ir::Target> target_for(const Graph& graph, Device device) {
  if (graph.nodes().size() > kMostFusedNodes) return std::nullopt;
  if (device == Device::cpu()) return ir::jit_target();
  if (!ir::is_jit_enabled()) return std::nullopt;
  return ir::Target{.has_fma = true, .is_gpu = true};
}

}  // namespace

struct Executable::State {
  State(const Graph& source, const fusion::FlowOptions& options, bool fuses)
      : graph(simplify(source)),
        interpreter(graph, /*has_outer_symbols=*/live_symbols() != nullptr),
        device(options.device),
        target(fuses ? target_for(graph, device) : std::nullopt),
        schedule(graph, options, target),
        symbolic_shapes(has_symbols(graph)),
        launchers(schedule.steps.size()),
        loops(schedule.steps.size()) {
    if (const Accelerator* accelerator = supplied<const Accelerator>(device.type())) {
      prepare_device(*accelerator, options);
      return;
    }
    // Layers that are alike share their code.
    std::vector<const ir::Function*> functions;
    std::vector<size_t> function_of(schedule.steps.size());
    HashMap<size_t, std::vector<size_t>> by_length;
    for (size_t s = 0; s < schedule.steps.size(); ++s) {
      const fusion::Step& step = schedule.steps[s];
      if (can_fail(step)) first_safe_step = s + 1;
      if (!step.kernel) {
        loops[s] =
            PlannedControl::of(step.term, {.device = device, .contracts = options.contracts});
        continue;
      }
      const ir::Function& function = step.kernel->fast.function;
      std::vector<size_t>& alike = by_length[function.size()];
      const auto same = std::find_if(alike.begin(), alike.end(),
                                     [&](size_t i) { return *functions[i] == function; });
      function_of[s] = same != alike.end() ? *same : alike.emplace_back(functions.size());
      if (function_of[s] == functions.size()) functions.push_back(&function);
    }
    if (functions.empty()) return;
    code.emplace(functions, target.value());
    // A call that communicates cannot rerun on the prebuilt kernels if the exact form later fails
    // to compile, so that form is compiled now.
    const bool runs_once = communicates(graph);
    for (size_t s = 0; s < schedule.steps.size(); ++s) {
      if (const auto& kernel = schedule.steps[s].kernel) {
        launchers[s] = std::make_unique<Launcher>(*kernel, (*code)[function_of[s]], target.value());
        if (runs_once) launchers[s]->compile_exact_form();
      }
    }
    direct = direct_call(options);
  }

  void prepare_device(const Accelerator& accelerator, const fusion::FlowOptions& options) {
    // A device may report failed checks only at the end, so no step may write to a destination.
    first_safe_step = schedule.steps.size();
    is_repeatable = graph.symbols() == nullptr && !symbolic_shapes && schedule.steps.size() > 1;
    std::vector<const fusion::FusedKernel*> fused;
    for (size_t s = 0; s < schedule.steps.size(); ++s) {
      const fusion::Step& step = schedule.steps[s];
      kernel_of_step.push_back(fused.size());
      if (step.kernel) {
        fused.push_back(&*step.kernel);
      } else {
        loops[s] =
            PlannedControl::of(step.term, {.device = device, .contracts = options.contracts});
        is_repeatable = is_repeatable && accelerator.is_repeatable(*step.term.primitive);
      }
    }
    device_kernels = accelerator.compile(device, fused);
  }

  std::unique_ptr<const DirectCall> direct_call(const fusion::FlowOptions& options) const {
    const auto is_strided = [](const std::optional<Shape>& strides) { return strides.has_value(); };
    if (graph.symbols() != nullptr || symbolic_shapes ||
        std::any_of(options.strides.begin(), options.strides.end(), is_strided)) {
      return nullptr;
    }
    std::vector<const Launcher*> all;
    all.reserve(launchers.size());
    for (const auto& launcher : launchers) all.push_back(launcher.get());
    std::vector<TensorType> inputs;
    for (size_t i = 0; i < graph.source_count(); ++i) inputs.push_back(graph.type(graph.source(i)));
    return DirectCall::of(schedule, std::move(all), std::move(inputs));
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
  std::optional<ir::MachineCode> code;
  // Indexed by step.
  std::vector<std::unique_ptr<const Launcher>> launchers;
  std::vector<std::unique_ptr<const PlannedControl>> loops;
  std::unique_ptr<const DirectCall> direct;

  // On a device other than the CPU, these replace the launchers.
  std::unique_ptr<const DeviceKernels> device_kernels;
  std::vector<size_t> kernel_of_step;
  // Whether what the steps ask of the device depends only on the buffers' addresses.
  bool is_repeatable = false;
};

class Executable::Run {
 public:
  Run(const State& state, Tensors sources, SymbolValues& sizes)
      : state_(state),
        schedule_(state.schedule),
        sources_(sources),
        sizes_(sizes),
        arena_(state.device_kernels == nullptr ? schedule_.arena_bytes : 0),
        data_(schedule_.buffers.size()),
        tensors_(schedule_.buffers.size()) {
    std::byte* arena = arena_.data();
    if (state.device_kernels != nullptr && schedule_.arena_bytes > 0) {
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
      for (const Region& output : step.outputs) allocate(output.buffer, {});
    }
    return state_.device_kernels->run_together({data_.data(), data_.size()},
                                               [&] { run_steps({}, writes); });
  }

  // Returns false if a fused kernel could not give its result.
  bool run_steps(Tensors destinations, WritesInPlace& writes) {
    for (size_t s = 0; s < schedule_.steps.size(); ++s) {
      const fusion::Step& step = schedule_.steps[s];
      const Tensor* target = writes.target_of(s);
      if (target != nullptr) {
        hold(step.outputs[0].buffer, *target);
      } else if (step.kernel || step.term.primitive->run == nullptr) {
        for (const Region& output : step.outputs) {
          allocate(output.buffer, s >= state_.first_safe_step ? destinations : Tensors());
        }
      }
      if (!step.kernel) {
        run_op(step, state_.loops[s].get(), target != nullptr ? &writes : nullptr);
      } else if (!run_fused(s)) {
        return false;
      }
      for (const int buffer : step.dying) tensors_[buffer] = {};
    }
    return true;
  }

  TensorList results() {
    TensorList results;
    for (size_t i = 0; i < schedule_.results.size(); ++i) {
      const Region& region = schedule_.results[i];
      if (i + 1 == schedule_.results.size() && region.whole && tensors_[region.buffer].defined()) {
        results.push_back(std::move(tensors_[region.buffer]));
      } else {
        results.push_back(region.whole ? tensor_of(region.buffer) : view_of(region));
      }
    }
    return results;
  }

 private:
  static const Dense& dense(const Tensor& x) { return static_cast<const Dense&>(x.impl()); }

  bool run_fused(size_t step) const {
    if (state_.device_kernels == nullptr) return (*state_.launchers[step])(data_.data(), sizes_);
    return state_.device_kernels->run(state_.kernel_of_step[step], {data_.data(), data_.size()},
                                      sizes_);
  }

  const Tensor& tensor_of(size_t b) const {
    const Buffer& buffer = schedule_.buffers[b];
    if (buffer.home == Buffer::kSource) return sources_[buffer.position];
    return buffer.home == Buffer::kConstant ? buffer.constant : tensors_[b];
  }

  template <class T>
  T sized(T value) const {
    if (sizes_.symbols() != nullptr) map_sizes([&](SymInt size) { return sizes_(size); }, value);
    return value;
  }

  void hold(int buffer, Tensor tensor) {
    data_[buffer] = dense(tensor).bytes();
    tensors_[buffer] = std::move(tensor);
  }

  void allocate(int b, Tensors destinations) {
    const Buffer& buffer = schedule_.buffers[b];
    if (buffer.home != Buffer::kTensor || tensors_[b].defined()) return;
    for (size_t i = 0; i < destinations.size(); ++i) {
      const Region& result = schedule_.results[i];
      if (result.buffer == b && result.whole && destinations[i].defined() &&
          destinations[i].type() == sized(result.type)) {
        return hold(b, destinations[i]);
      }
    }
    hold(b, state_.symbolic_shapes ? Dense::allocate(sized(buffer.type))
                                   : Dense::allocate(buffer.type));
  }

  Tensor view_of(const Region& region) const {
    const TensorType type = sized(region.type);
    Layout layout = {sized(region.layout.strides), sized(region.layout.offset)};
    if (schedule_.buffers[region.buffer].home == Buffer::kArena) {
      return Dense::borrow(
          type, layout.strides,
          data_[region.buffer] + bits_of(layout.offset) * element_size(type.dtype));
    }
    const Dense& base = dense(tensor_of(region.buffer));
    layout.offset += base.layout.offset;
    return base.view(type, std::move(layout));
  }

  void run_op(const fusion::Step& step, const PlannedControl* loop, WritesInPlace* in_place) {
    const fusion::Term& term = step.term;
    TensorList inputs;
    inputs.reserve(step.inputs.size());
    OperandList operands;
    for (size_t k = 0; k < step.inputs.size(); ++k) {
      if (step.inputs[k].buffer == fusion::kNone) {
        operands.emplace_back(sized(term.inputs[k].number));
      } else {
        operands.emplace_back(inputs.emplace_back(view_of(step.inputs[k])));
      }
    }
    if (term.is(kItem)) return read_item(*term.node, inputs[0], sizes_, {});
    if (loop != nullptr) return keep(step, loop->run(inputs, sizes_));
    OwnedAttributes attributes;
    if (sizes_.symbols() != nullptr) {
      attributes = OwnedAttributes(term.attributes, [&](SymInt size) { return sizes_(size); });
    }
    const Call call = {*term.primitive, operands,
                       sizes_.symbols() != nullptr ? attributes.get() : term.attributes};
    if (in_place != nullptr) return in_place->scatter(call);
    if (call.primitive.run != nullptr) {
      const RuleScope pure;
      return keep(step, call.primitive.run(call));
    }
    TensorList outputs;
    for (const Region& output : step.outputs) outputs.push_back(view_of(output));
    if (std::any_of(outputs.begin(), outputs.end(),
                    [](const Tensor& x) { return dense(x).numel > 0; })) {
      const Timed timed(call.primitive.name);
      find_kernel(call.primitive, state_.device)(KernelCall(call, outputs));
    }
  }

  void keep(const fusion::Step& step, TensorList outputs) {
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Tensor output = current(outputs[i]);
      const Operand operand(output);
      hold(step.outputs[i].buffer,
           dense(output).contiguous ? output : execute({kClone, {&operand, 1}, {}}, output.type()));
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

Executable::Executable(const Graph& source, const fusion::FlowOptions& options) {
  try {
    state_ = std::make_unique<State>(source, options, /*fuses=*/true);
  } catch (const ir::NoCode&) {
    state_ = std::make_unique<State>(source, options, /*fuses=*/false);
  }
}

Executable::~Executable() = default;

const Graph& Executable::graph() const { return state_->graph; }

const DirectCall* Executable::direct_call() const { return state_->direct.get(); }

std::string Executable::steps() const {
  std::string lines = text(state_->schedule);
  for (const auto& loop : state_->loops) {
    if (loop != nullptr) lines += loop->steps();
  }
  return lines;
}

TensorList Executable::run(Tensors sources, SymbolValues& sizes, Tensors destinations,
                           bool may_write) const {
  // Kernels load loop invariants even if the loop is empty, so empty sources go to the interpreter.
  const auto is_empty = [](const Tensor& x) { return x.numel() == 0; };
  if (!state_->symbolic_shapes || std::none_of(sources.begin(), sources.end(), is_empty)) {
    WritesInPlace writes(may_write ? state_->scatter_targets : absl::Span<const int>(), sources);
    try {
      Run run(*state_, sources, sizes);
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
