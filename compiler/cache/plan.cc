#include "lamina/compiler/cache/plan.h"

#include <algorithm>

#include "lamina/compiler/cache/transformed.h"
#include "lamina/compiler/passes/simplify.h"
#include "lamina/compiler/runtime/accelerator.h"
#include "lamina/compiler/runtime/executable.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/primitives.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {

namespace {

// Whether every value of `graph`, and of the graphs nested in it, is on `device`.
bool is_on(Device device, const Graph& graph) {
  for (size_t id = 0; id < graph.value_count(); ++id) {
    if (graph.type({id}).device != device) return false;
  }
  for (const Node& node : graph.nodes()) {
    const Opaque* opaque = as_opaque(node.primitive(), node.raw_attributes());
    if (opaque == nullptr) continue;
    for (const Graph* body : opaque->graphs()) {
      if (!is_on(device, *body)) return false;
    }
  }
  return true;
}

std::optional<Device> sole_device(const Graph& graph) {
  const Device device = graph.value_count() > 0 ? graph.type({size_t{0}}).device : Device::cpu();
  return is_on(device, graph) ? std::optional(device) : std::nullopt;
}

}  // namespace

Plan::Plan(const Program& program, std::vector<std::optional<Shape>> strides,
           const CompileOptions& options)
    : program_(program),
      options_(options),
      source_(program.graph),
      replay_(source_),
      device_(sole_device(source_)),
      optimised_(
          options.backend == Backend::kDefault && device_.has_value() &&
          (*device_ == Device::cpu() || supplied<const Accelerator>(device_->type()) != nullptr)),
      strides_(std::move(strides)) {
  if (const Backend& backend = options.backend; backend.compiler() != nullptr) {
    foreign_ = backend.compiler()(simplified_.emplace(simplify(source_)));
    if (foreign_ == nullptr) fail("compile: the backend returned an empty function");
  }
  if (optimised_ && source_.symbols() != nullptr) {
    const SymbolScope scope(
        std::const_pointer_cast<Symbols>(source_.symbols()->shared_from_this()));
    executable();
  }
}

Plan::~Plan() = default;

const Executable& Plan::executable() const {
  if (const Executable* ready = ready_.load(std::memory_order_acquire)) return *ready;
  planned_.run([&] {
    if (std::optional<WidenedGraph> widened = with_exact_literals(source_)) {
      widened_ = std::make_unique<const WidenedGraph>(*std::move(widened));
    }
    executable_ = std::make_unique<Executable>(
        widened_ != nullptr ? widened_->graph : source_,
        fusion::FlowOptions{
            .strides = strides_, .device = device_.value(), .contracts = options_.contract});
    ready_.store(executable_.get(), std::memory_order_release);
  });
  return *executable_;
}

const DirectCall* Plan::direct_call() const {
  const Executable* ready = ready_.load(std::memory_order_acquire);
  return ready != nullptr && program_.only_computes() && !takes_twins() ? ready->direct_call()
                                                                        : nullptr;
}

CompileStats Plan::transformed_stats() const {
  const TransformedPlans* plans = transformed_ready_.load(std::memory_order_acquire);
  return plans != nullptr ? plans->stats() : CompileStats();
}

std::string Plan::summary() const {
  if (optimised_) return executable().summary();
  if (options_.backend != Backend::kDefault)
    return "it runs on the backend that the options name\n";
  return "it runs op by op, since its tensors are not all on one device that has a code "
         "generator\n";
}

std::string Plan::describe() const {
  if (!optimised_) return text(simplified_ ? *simplified_ : source_);
  return text(executable().graph(), "kernels:\n", executable().steps());
}

TensorList Plan::run(Tensors sources, SymbolValues& sizes, Tensors destinations,
                     bool may_write) const {
  if (replay_.is_plain(sources)) {
    if (optimised_) return run_optimised(sources, sizes, destinations, may_write);
    if (foreign_ != nullptr) return run_foreign(sources, sizes);
  } else if ((optimised_ || foreign_ != nullptr) && TransformedPlans::serves(sources)) {
    surveyed_.run([&] {
      transformed_ = TransformedPlans::of(program_, options_);
      transformed_ready_.store(transformed_.get(), std::memory_order_release);
    });
    if (transformed_ != nullptr) return transformed_->run(sources, sizes);
  }
  return replay_.dispatch(sources, sizes);
}

TensorList Plan::run_optimised(Tensors sources, SymbolValues& sizes, Tensors destinations,
                               bool may_write) const {
  const Executable& ready = executable();
  if (!takes_twins()) return ready.run(sources, sizes, destinations, may_write);
  TensorList all(sources.begin(), sources.end());
  for (const size_t i : widened_->sources) {
    all.push_back(
        execute({kConvert, {sources[i]}, ConvertAttributes{DType::kFloat64, Device::cpu()}},
                {sources[i].shape(), DType::kFloat64}));
  }
  return ready.run(all, sizes, destinations, may_write);
}

TensorList Plan::run_foreign(Tensors sources, SymbolValues& sizes) const {
  const std::vector<Tensor> results = foreign_({sources.begin(), sources.end()}, sizes);
  const std::vector<Value> expected = source_.results();
  if (results.size() != expected.size()) {
    fail("compile: the backend gave ", results.size(), " tensors for a graph with ",
         expected.size(), " outputs and writes");
  }
  for (size_t i = 0; i < results.size(); ++i) {
    const TensorType type = type_in_call(source_, expected[i], sources, sizes);
    if (results[i].type() != type) {
      fail("compile: the backend gave ", results[i].type(), " for result ", i, ", which is ", type);
    }
  }
  return {results.begin(), results.end()};
}

}  // namespace lamina::internal
