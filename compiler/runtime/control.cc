#include "lamina/compiler/runtime/control.h"

#include "absl/strings/str_replace.h"
#include "lamina/core/device_memory.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {
namespace {

// Entry `index` of a contiguous tensor, along its first dim.
Tensor entry_of(const Tensor& x, int64_t index) {
  const Dense& whole = *as_dense(x);
  const TensorType type = {without_dim(x.shape(), 0), x.dtype(), x.device()};
  return whole.view(
      type, {contiguous_strides(type.shape), whole.layout.offset + index * product(type.shape)});
}

bool holds(const Tensor& condition) {
  return read_from(condition.device(), as_dense(condition)->data<uint8_t>()) != 0;
}

}  // namespace

std::unique_ptr<const PlannedControl> PlannedControl::of(const fusion::Term& term,
                                                         fusion::FlowOptions options) {
  const Opaque* opaque = as_opaque(*term.primitive, term.attributes);
  std::optional<Control> control = opaque != nullptr ? opaque->control() : std::nullopt;
  if (!control) return nullptr;
  options.packed_results = true;
  return std::unique_ptr<const PlannedControl>(
      new PlannedControl(*term.primitive, *std::move(control), options));
}

PlannedControl::PlannedControl(const Primitive& primitive, Control control,
                               const fusion::FlowOptions& options)
    : primitive_(primitive), control_(std::move(control)) {
  for (const Graph* body : control_.bodies) {
    bodies_.push_back(std::make_unique<Executable>(*body, options));
  }
}

TensorList PlannedControl::run_body(size_t which, Tensors sources, SymbolValues& sizes,
                                    Tensors destinations) const {
  TensorList results = bodies_[which]->run(sources, sizes, destinations);
  // The interpreter, which takes over on empty tensors, may return results that are not contiguous.
  for (Tensor& result : results) {
    const Operand operand(result);
    if (!as_dense(result)->contiguous) result = execute({kClone, {&operand, 1}, {}}, result.type());
  }
  return results;
}

TensorList PlannedControl::run(Tensors operands, SymbolValues& sizes) const {
  if (&primitive_ == &kScan) return run_scan(operands, sizes);
  if (&primitive_ == &kWhileLoop) return run_while(operands, sizes);
  if (&primitive_ != &kCond) return run_body(0, operands, sizes);
  const Graph& if_true = *control_.bodies[0];
  const size_t count = if_true.source_count();
  return holds(operands[0]) ? run_body(0, operands.subspan(1, count), sizes)
                            : run_body(1, operands.subspan(1 + count), sizes);
}

TensorList PlannedControl::run_scan(Tensors operands, SymbolValues& sizes) const {
  const Graph& step = *control_.bodies[0];
  const size_t carried = control_.carried;
  const int64_t length = operands[carried].size(0);
  TensorList outputs(carried);
  const std::vector<Value> results = step.results();
  for (size_t i = carried; i < results.size(); ++i) {
    TensorType type = step.type(results[i]);
    map_sizes([&](SymInt size) { return sizes(size); }, type);
    outputs.push_back(Dense::allocate({with_dim(type.shape, 0, length), type.dtype, type.device}));
  }
  TensorList sources = list_of(operands);
  TensorList entries(outputs.size());
  for (int64_t count = 0; count < length; ++count) {
    const int64_t index = control_.reverse ? length - 1 - count : count;
    for (size_t i = carried; i < step.inputs().size(); ++i)
      sources[i] = entry_of(operands[i], index);
    for (size_t i = carried; i < outputs.size(); ++i) entries[i] = entry_of(outputs[i], index);
    TensorList next = run_body(0, sources, sizes, entries);
    for (size_t i = carried; i < outputs.size(); ++i) {
      if (same_handle(next[i], entries[i]) || next[i].numel() == 0) continue;
      find_store_kernel(entries[i].device())(*as_dense(entries[i]), *as_dense(next[i]));
    }
    for (size_t i = 0; i < carried; ++i) sources[i] = std::move(next[i]);
  }
  for (size_t i = 0; i < carried; ++i) outputs[i] = std::move(sources[i]);
  return outputs;
}

TensorList PlannedControl::run_while(Tensors operands, SymbolValues& sizes) const {
  TensorList sources = list_of(operands);
  int64_t left = sizes(control_.max_steps.value_or(INT64_MAX));
  for (; left > 0 && holds(sources[0]); --left) {
    TensorList next = run_body(0, sources, sizes);
    for (size_t i = 0; i < control_.carried; ++i) sources[i] = std::move(next[i]);
  }
  sources.resize(control_.carried);
  return sources;
}

std::string PlannedControl::steps() const {
  std::string lines;
  for (const auto& body : bodies_) {
    lines += text("  in ", primitive_.name, ":",
                  absl::StrReplaceAll("\n" + body->steps(), {{"\n ", "\n   "}}));
  }
  return lines;
}

}  // namespace lamina::internal
