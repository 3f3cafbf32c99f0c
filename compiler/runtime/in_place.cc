#include "lamina/compiler/runtime/in_place.h"

#include <algorithm>

#include "lamina/compiler/fusion/memory_plan.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/profile.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {
namespace {

using fusion::BufferView;
using fusion::kNone;

bool is_scatter(const fusion::Step& step) {
  return !step.kernel &&
         (step.term.is(kScatter) || (step.term.is(kStridedScatter) &&
                                     !step.term.attributes.as<StridedAttributes>().accumulate));
}

// How one buffer is used.
struct Uses {
  // The steps that write it. All but the first change it in place.
  std::vector<int> writers;
  // Whether an op that may keep its operands reads the buffer.
  bool escapes = false;
};

std::vector<Uses> find_uses(const fusion::Schedule& schedule) {
  std::vector<Uses> uses(schedule.buffers.size());
  for (int s = 0; s < std::ssize(schedule.steps); ++s) {
    const fusion::Step& step = schedule.steps[s];
    for (const BufferView& output : step.outputs) uses[output.buffer].writers.push_back(s);
    for (const BufferView& input : step.inputs) {
      if (input.buffer != kNone && step.keeps_operands()) uses[input.buffer].escapes = true;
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
    // The final value has to come from scatters alone, of which the first is its base's last use.
    const BufferView& result = schedule.results[graph.outputs().size() + w];
    const std::vector<int>& chain = uses[result.buffer].writers;
    if (chain.empty() || !result.whole ||
        !std::ranges::all_of(chain, [&](int s) { return is_scatter(schedule.steps[s]); }))
      continue;
    const std::vector<BufferView>& operands = schedule.steps[chain[0]].inputs;
    const int buffer = operands[0].buffer;
    if (schedule.source_of(operands[0]) == kNone || uses[buffer].escapes ||
        !liveness.dies_at(buffer, chain[0]) ||
        std::ranges::count(operands, buffer, &BufferView::buffer) != 1) {
      continue;
    }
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
      store(*as_dense(saved.target), *as_dense(saved.values));
    }
  }
}

}  // namespace lamina::internal
