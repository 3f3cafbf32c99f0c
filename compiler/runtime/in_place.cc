#include "lamina/compiler/runtime/in_place.h"

#include <algorithm>

#include "lamina/compiler/fusion/memory_plan.h"
#include "lamina/compiler/fusion/views.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/profile.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {
namespace {

using fusion::Buffer;
using fusion::kNone;
using fusion::Region;

bool is_scatter(const fusion::Step& step) {
  return !step.kernel &&
         (step.term.is(kScatter) || (step.term.is(kStridedScatter) &&
                                     !step.term.attributes.as<StridedAttributes>().accumulate));
}

// How one buffer is used.
struct Uses {
  int producer = kNone;
  // Whether an op that may keep its operands reads the buffer.
  bool escapes = false;
};

std::vector<Uses> find_uses(const fusion::Schedule& schedule) {
  std::vector<Uses> uses(schedule.buffers.size());
  for (int s = 0; s < std::ssize(schedule.steps); ++s) {
    const fusion::Step& step = schedule.steps[s];
    for (const Region& output : step.outputs) uses[output.buffer].producer = s;
    for (const Region& input : step.inputs) {
      if (input.buffer != kNone && !step.kernel && step.term.primitive->run != nullptr)
        uses[input.buffer].escapes = true;
    }
  }
  return uses;
}

void run_kernel(const Call& call, const Tensor& output) {
  const Timed timed(call.primitive.name);
  find_kernel(call.primitive, Device())(KernelCall(call, {&output, 1}));
}

}  // namespace

std::vector<int> scatter_targets(const Graph& graph, const fusion::Schedule& schedule) {
  std::vector<int> targets;
  if (graph.writes().empty()) return targets;
  const std::vector<Uses> uses = find_uses(schedule);
  const Liveness liveness = liveness_of(schedule);
  for (size_t w = 0; w < graph.writes().size(); ++w) {
    // Go from the final value back to the source, through scatters that are their base's last use.
    const Region& result = schedule.results[graph.outputs().size() + w];
    std::vector<int> chain;
    int buffer = result.buffer;
    for (int s = uses[buffer].producer; s != kNone && is_scatter(schedule.steps[s]);
         s = uses[buffer].producer) {
      const Region& base = schedule.steps[s].inputs[0];
      const auto reads = std::ranges::count(schedule.steps[s].inputs, base.buffer, &Region::buffer);
      if (uses[base.buffer].escapes || !liveness.dies_at(base.buffer, s) || reads != 1 ||
          !fusion::is_packed(base.type.shape, base.layout) || !identical(base.layout.offset, 0) ||
          !identical(product(base.type.shape), product(result.type.shape))) {
        break;
      }
      chain.push_back(s);
      buffer = base.buffer;
    }
    if (chain.empty() || !result.whole || schedule.buffers[buffer].home != Buffer::kSource)
      continue;
    const auto source = static_cast<size_t>(schedule.buffers[buffer].position);
    if (graph.source(source) != graph.writes()[w].target) continue;
    targets.resize(schedule.steps.size(), kNone);
    for (const int s : chain) targets[s] = static_cast<int>(source);
  }
  return targets;
}

WritesInPlace::WritesInPlace(absl::Span<const int> targets, Tensors sources)
    : targets_(targets), sources_(sources) {
  for (const int source : targets) {
    if (source == kNone) continue;
    const Dense& target = *as_dense(sources[source]);
    const auto meets = [&](const Tensor& other) {
      return &other != &sources[source] && share_memory(target, *as_dense(other));
    };
    if (target.type.device != Device() || !target.contiguous || target.lineage() != nullptr ||
        std::any_of(sources.begin(), sources.end(), meets)) {
      barred_.push_back(source);
    } else {
      prepare_write(target);
    }
  }
}

const Tensor* WritesInPlace::target_of(size_t step) const {
  if (targets_.empty() || targets_[step] == kNone ||
      std::count(barred_.begin(), barred_.end(), targets_[step]) != 0) {
    return nullptr;
  }
  return &sources_[targets_[step]];
}

void WritesInPlace::scatter(const Call& call) {
  const Tensor& base = call.x(0);
  const Tensor& update = call.operands.back().tensor();
  if (update.numel() == 0) return;
  if (&call.primitive == &kScatter) {
    const Operand operands[] = {base, call.x(1)};
    const Call gather = {kGather, operands, call.attributes};
    // The index is copied, since it may lie in memory that later steps use again.
    saved_.push_back({base, execute(gather, kGather.infer(gather, 0)),
                      execute({kClone, {call.x(1)}, {}}, call.x(1).type()),
                      call.get<DimAttributes>().dim});
  } else {
    const auto& view = call.get<StridedAttributes>();
    const Layout& whole = as_dense(base)->layout;
    const Tensor part = as_dense(base)->view(
        update.type(), {joined(subshape(whole.strides, 0, view.batch_dims), view.layout.strides),
                        whole.offset + view.layout.offset});
    saved_.push_back({part, execute({kClone, {part}, {}}, part.type())});
  }
  run_kernel(call, base);
}

void WritesInPlace::undo() {
  for (; !saved_.empty(); saved_.pop_back()) {
    const Saved& saved = saved_.back();
    if (saved.index.defined()) {
      const Operand operands[] = {saved.target, saved.index, saved.values};
      run_kernel({kScatter, operands, DimAttributes{saved.dim}}, saved.target);
    } else {
      find_store_kernel(Device())(*as_dense(saved.target), *as_dense(saved.values));
    }
  }
}

}  // namespace lamina::internal
