#include "lamina/compiler/fusion/schedule.h"

#include "lamina/compiler/fusion/memory_plan.h"
#include "lamina/compiler/fusion/overwrite.h"
#include "lamina/compiler/fusion/partition.h"
#include "lamina/compiler/fusion/scalar_control.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

// In instructions. A loop or a branch up to the first size is one kernel of scalars without
// question. Up to the second, it is if that is faster than a region.
constexpr double kSurelyScalar = 250;
constexpr double kLargestScalar = 6000;
// How many steps a while_loop is taken to make.
constexpr double kUsualSteps = 100;

std::shared_ptr<ControlPlan> plan_control(const Flow& flow, const Term& term,
                                          const FlowOptions& outer,
                                          std::optional<ir::Target> target) {
  ControlPlan plan = {as_opaque(*term.primitive, term.attributes)->control().value()};
  const size_t carried = plan.control.carried;
  const bool is_loop = term.is(kScan) || term.is(kWhileLoop);
  plan.may_replace.resize(term.outputs.size());
  size_t first_operand = term.is(kCond) ? 1 : 0;
  for (const Graph* body : plan.control.bodies) {
    FlowOptions options = {.packed_results = true,
                           .device = outer.device,
                           .contracts = outer.contracts,
                           .standalone = outer.standalone,
                           .runs = outer.runs};
    options.donated.assign(body->source_count(), !is_loop);
    if (is_loop) {
      options.carried = carried;
      options.runs *=
          term.is(kScan) ? hinted_count({flow.shape_of(term.inputs[carried])[0]}) : kUsualSteps;
    }
    for (size_t i = 0; i < carried; ++i) {
      bool borrows = false;
      for (size_t k = carried; k < body->source_count(); ++k)
        borrows = borrows || body->outputs()[i] == body->source(k);
      plan.borrowed.push_back(borrows);
      options.donated[i] = !borrows;
      plan.may_replace[i] = {i};
    }
    const Schedule& schedule = plan.bodies.emplace_back(*body, std::move(options), target);
    for (size_t i = 0; i < schedule.results.size() && !is_loop; ++i) {
      if (const int source = schedule.source_of(schedule.results[i]); source != kNone)
        plan.may_replace[i].push_back(first_operand + source);
    }
    first_operand += body->source_count();
  }
  return std::make_shared<ControlPlan>(std::move(plan));
}

class Scheduler {
 public:
  Scheduler(Schedule& schedule, Partition partition, const FlowOptions& options,
            std::optional<ir::Target> target)
      : schedule_(schedule),
        p_(std::move(partition)),
        flow_(p_.staged.flow),
        options_(options),
        target_(target),
        buffer_of_(flow_.data.size(), kNone) {}

  void run() {
    schedule_.time = p_.estimate.time;
    for (const int result : flow_.results) {
      // The first result in a buffer is made as the buffer's own tensor.
      const int base = flow_.data[result].base;
      const int producer = flow_.data[base].producer;
      const bool names =
          buffer_of_[base] == kNone && producer != kNone &&
          (flow_.terms[producer].primitive->run == nullptr || is_control(flow_.terms[producer]));
      BufferView& view = schedule_.results.emplace_back(view_of(result));
      give_tensor(view);
      if (names) schedule_.buffers[view.buffer].type = view.type;
      const TensorType& own = schedule_.buffers[view.buffer].type;
      view.whole = producer == kNone ? result == base : identical(own.shape, view.type.shape);
    }
    for (size_t i = 0; i < p_.kernels.size(); ++i) {
      const Group& group = p_.grouping.groups[i];
      const Term& first = flow_.terms[group.terms[0]];
      std::optional<FusedKernel>& kernel = p_.kernels[i];
      if (kernel) {
        schedule_.steps.push_back(fused_step(group, *std::move(kernel)));
      } else {
        schedule_.steps.push_back(is_control(first) ? control_step(group) : op_step(group));
      }
    }
  }

 private:
  int buffer_of(int base) {
    if (buffer_of_[base] != kNone) return buffer_of_[base];
    const Datum& datum = flow_.data[base];
    Buffer buffer = {Buffer::kArena, datum.type, datum.source, datum.constant};
    if (has_symbols(datum.type.shape)) buffer.home = Buffer::kTensor;
    if (datum.producer == kNone)
      buffer.home = datum.source != kNone ? Buffer::kSource : Buffer::kConstant;
    schedule_.buffers.push_back(std::move(buffer));
    return buffer_of_[base] = static_cast<int>(schedule_.buffers.size() - 1);
  }

  BufferView view_of(int datum) {
    if (datum == kNone) return {};
    return {buffer_of(flow_.data[datum].base), flow_.data[datum].type, p_.in_memory[datum].value()};
  }

  void give_tensor(const BufferView& view) {
    Buffer& buffer = schedule_.buffers[view.buffer];
    if (buffer.home == Buffer::kArena) buffer.home = Buffer::kTensor;
  }

  static bool is_control(const Term& term) {
    const Opaque* opaque = as_opaque(*term.primitive, term.attributes);
    return opaque != nullptr && opaque->control().has_value();
  }

  Step op_step(const Group& group, std::shared_ptr<ControlPlan> control = nullptr) {
    const Term& term = flow_.terms[group.terms[0]];
    Step step = {.term = term, .control = std::move(control), .updates = term.primitive->updates};
    for (const Term::Input& input : term.inputs) step.inputs.push_back(view_of(input.datum));
    for (const int output : term.outputs) step.outputs.push_back(view_of(output));
    if (!target_) {
      step.reason = "no code is generated";
    } else {
      step.reason = p_.staged.geometries[group.terms[0]]
                        ? "it is alone on a transposed operand, where the prebuilt kernel is faster"
                        : why_unfused(flow_, term);
    }
    const bool is_on_host = step.control == nullptr && is_ordered(term);
    for (const BufferView& view : step.inputs) {
      if (is_on_host || step.keeps_operands()) give_tensor(view);
    }
    for (const BufferView& view : step.outputs) {
      if (is_on_host) give_tensor(view);
    }
    return step;
  }

  Step control_step(const Group& group) {
    const Term& term = flow_.terms[group.terms[0]];
    std::optional<FusedKernel> scalar;
    ir::Estimate estimate;
    if (const auto control = target_ ? scalar_control(flow_, term, options_) : nullptr) {
      scalar = lone_kernel(p_, term, target_.value(),
                           [&](Places& places) { emit_control(places, term, *control); });
      estimate = ir::estimate(scalar->nest, target_.value());
      if (estimate.size > kLargestScalar) scalar.reset();
    }
    // On a GPU, each step of a region waits for the host.
    if (!scalar || (estimate.size > kSurelyScalar && !target_.value().is_gpu)) {
      std::shared_ptr<ControlPlan> plan = plan_control(flow_, term, options_, target_);
      double time = 0;
      for (const Schedule& body : plan->bodies) time += body.time;
      if (!scalar || time < estimate.time) {
        schedule_.time += time;
        return op_step(group, std::move(plan));
      }
    }
    schedule_.time += estimate.time;
    return fused_step(group, std::move(scalar).value());
  }

  Step fused_step(const Group& group, FusedKernel kernel) {
    Step step;
    const std::optional<Geometry>& g = p_.staged.geometries[group.terms[0]];
    step.updates = g && g->ending == Geometry::Ending::kUpdate;
    if (step.updates) step.inputs.push_back(view_of(flow_.terms[group.terms[0]].inputs[0].datum));
    for (const int t : group.terms) {
      for (const int output : flow_.terms[t].outputs) {
        if (p_.stored[output]) step.outputs.push_back(view_of(output));
      }
    }
    for (ir::Argument& argument : kernel.nest.arguments) {
      if (argument.role != ir::Argument::kBuffer) continue;
      const int producer = flow_.data[argument.id].producer;
      if (!std::binary_search(group.terms.begin(), group.terms.end(), producer)) {
        step.inputs.push_back(view_of(argument.id));
      }
      argument.id = buffer_of(argument.id);
    }
    for (Accumulator& accumulator : kernel.accumulators)
      accumulator.buffer = buffer_of(accumulator.buffer);
    step.kernel = std::move(kernel);
    return step;
  }

  Schedule& schedule_;
  Partition p_;
  const Flow& flow_;
  const FlowOptions& options_;
  const std::optional<ir::Target> target_;
  std::vector<int> buffer_of_;
};

void lower_kernels(Schedule& schedule, KernelCodes& codes) {
  for (Step& step : schedule.steps) {
    if (step.kernel) codes.lower(*step.kernel);
    if (step.control == nullptr) continue;
    for (Schedule& body : step.control->bodies) lower_kernels(body, codes);
  }
}

void move_to(Device device, Schedule& schedule) {
  for (Buffer& buffer : schedule.buffers) {
    buffer.type.device = device;
    if (buffer.home != Buffer::kConstant) continue;
    const Tensor values = buffer.constant;
    const TensorType type = {values.shape(), values.dtype(), device};
    buffer.constant = execute({kConvert, {values}, ConvertAttributes{type.dtype, device}}, type);
  }
  const auto move = [&](std::vector<BufferView>& views) {
    for (BufferView& view : views) view.type.device = device;
  };
  for (Step& step : schedule.steps) {
    move(step.inputs);
    move(step.outputs);
  }
  move(schedule.results);
}

}  // namespace

bool Step::keeps_operands() const {
  if (control == nullptr) return !kernel && term.primitive->run != nullptr && !term.is(kPrint);
  return std::ranges::any_of(control->bodies, [](const Schedule& body) {
    return std::ranges::any_of(body.steps, &Step::keeps_operands);
  });
}

Schedule::Schedule(const Graph& graph, FlowOptions options, std::optional<ir::Target> target) {
  options.fusing = target.has_value();
  Scheduler(*this, partition(Flow(graph, options), options, target), options, target).run();
  overwrite_dead_buffers(*this, options);
  plan_memory(*this);
  if (options.device != Device::cpu()) move_to(options.device, *this);
}

bool Schedule::fills_buffer(const BufferView& view) const {
  return identical(view.layout.offset, 0) && is_packed(view.type.shape, view.layout) &&
         identical(product(view.type.shape), product(buffers[view.buffer].type.shape));
}

int Schedule::source_of(const BufferView& view) const {
  const Buffer& buffer = buffers[view.buffer];
  return buffer.home == Buffer::kSource && fills_buffer(view) ? static_cast<int>(buffer.position)
                                                              : kNone;
}

SymInt bytes_of(const TensorType& type) { return product(type.shape) * element_size(type.dtype); }

Schedule lowered_schedule(const Graph& graph, const FlowOptions& options,
                          std::optional<ir::Target> target) {
  Schedule schedule(graph, options, target);
  if (!target) return schedule;
  KernelCodes codes(*target);
  lower_kernels(schedule, codes);
  return schedule;
}

void for_each_step(const Schedule& schedule, absl::FunctionRef<void(const Step&)> visit) {
  for (const Step& step : schedule.steps) {
    visit(step);
    if (step.control == nullptr) continue;
    for (const Schedule& body : step.control->bodies) for_each_step(body, visit);
  }
}

}  // namespace lamina::internal::fusion
