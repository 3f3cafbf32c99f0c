#include "lamina/compiler/fusion/schedule.h"

#include "lamina/compiler/fusion/memory_plan.h"
#include "lamina/compiler/fusion/partition.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

class Scheduler {
 public:
  Scheduler(Schedule& schedule, Partition partition)
      : schedule_(schedule),
        p_(std::move(partition)),
        flow_(p_.staged.flow),
        buffer_of_(flow_.data.size(), kNone) {}

  void run() {
    for (const int result : flow_.results) {
      // The first result in a buffer is made as the buffer's own tensor.
      const int base = flow_.data[result].base;
      const int producer = flow_.data[base].producer;
      const bool names = buffer_of_[base] == kNone && producer != kNone &&
                         flow_.terms[producer].primitive->run == nullptr;
      Region& region = schedule_.results.emplace_back(region_of(result));
      give_tensor(region);
      if (names) schedule_.buffers[region.buffer].type = region.type;
      const TensorType& own = schedule_.buffers[region.buffer].type;
      region.whole = producer == kNone ? result == base : identical(own.shape, region.type.shape);
    }
    for (size_t i = 0; i < p_.kernels.size(); ++i) {
      const Group& group = p_.grouping.groups[i];
      std::optional<FusedKernel>& kernel = p_.kernels[i];
      schedule_.steps.push_back(kernel ? fused_step(group, *std::move(kernel))
                                       : op_step(flow_.terms[group.terms[0]]));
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

  Region region_of(int datum) {
    if (datum == kNone) return {};
    return {buffer_of(flow_.data[datum].base), flow_.data[datum].type, p_.in_memory[datum].value()};
  }

  void give_tensor(const Region& region) {
    Buffer& buffer = schedule_.buffers[region.buffer];
    if (buffer.home == Buffer::kArena) buffer.home = Buffer::kTensor;
  }

  Step op_step(const Term& term) {
    Step step = {term};
    for (const Term::Input& input : term.inputs) step.inputs.push_back(region_of(input.datum));
    for (const int output : term.outputs) step.outputs.push_back(region_of(output));
    // Such an op may keep its operands, or give views of them.
    if (is_ordered(term)) {
      for (const Region& region : step.inputs) give_tensor(region);
      for (const Region& region : step.outputs) give_tensor(region);
    }
    return step;
  }

  Step fused_step(const Group& group, FusedKernel kernel) {
    Step step;
    for (const int t : group.terms) {
      for (const int output : flow_.terms[t].outputs) {
        if (p_.stored[output]) step.outputs.push_back(region_of(output));
      }
    }
    for (ir::Argument& argument : kernel.nest.arguments) {
      if (argument.role != ir::Argument::kBuffer) continue;
      const int producer = flow_.data[argument.id].producer;
      if (!std::binary_search(group.terms.begin(), group.terms.end(), producer)) {
        step.inputs.push_back(region_of(argument.id));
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
  std::vector<int> buffer_of_;
};

void move_to(Device device, Schedule& schedule) {
  for (Buffer& buffer : schedule.buffers) {
    buffer.type.device = device;
    if (buffer.home != Buffer::kConstant) continue;
    const Tensor values = buffer.constant;
    const TensorType type = {values.shape(), values.dtype(), device};
    buffer.constant = execute({kConvert, {values}, ConvertAttributes{type.dtype, device}}, type);
  }
  const auto move = [&](std::vector<Region>& regions) {
    for (Region& region : regions) region.type.device = device;
  };
  for (Step& step : schedule.steps) {
    move(step.inputs);
    move(step.outputs);
  }
  move(schedule.results);
}

}  // namespace

Schedule::Schedule(const Graph& graph, FlowOptions options, std::optional<ir::Target> target) {
  options.fusing = target.has_value();
  Scheduler(*this, partition(Flow(graph, options), target)).run();
  plan_memory(*this);
  if (options.device != Device::cpu()) move_to(options.device, *this);
}

std::ostream& operator<<(std::ostream& out, const Schedule& schedule) {
  const auto list = [&](const std::vector<Region>& regions) {
    const char* separator = "";
    for (const Region& region : regions) {
      if (region.buffer == kNone) continue;
      out << std::exchange(separator, ", ") << 'b' << region.buffer << ": "
          << short_name(region.type.dtype) << region.type.shape;
    }
  };
  for (const Step& step : schedule.steps) {
    out << "  " << (step.kernel ? step.kernel->name : step.term.primitive->name);
    if (step.kernel && !step.kernel->nest.extents.empty())
      out << " over " << step.kernel->nest.extents;
    out << " of (";
    list(step.inputs);
    out << ") gives ";
    list(step.outputs);
    out << '\n';
  }
  return out;
}

}  // namespace lamina::internal::fusion
