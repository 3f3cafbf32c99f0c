#include "lamina/autograd/autograd.h"

#include <algorithm>

#include "lamina/autograd/backward.h"
#include "lamina/dispatch/dispatch.h"
#include "lamina/dispatch/level.h"
#include "lamina/dispatch/recorder.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"

namespace lamina {
using namespace internal;

namespace {

// Throws TraceError inside a transform, so that `compile` falls back to running eagerly.
const Dense& outside_transforms(const char* op, const Tensor& x) {
  const Dense* dense = as_dense(in_scope(x));
  if (dense == nullptr) {
    current(x);  // Throws its own error if `x` has outlived its transform.
    fail<TraceError>(op, ": this ", x.type(),
                     " tensor is held by a transform, and eager autograd works only outside them.\n"
                     "  Call it outside, or take the derivative with grad() or vjp().");
  }
  return *dense;
}

HistorySource tracked_source(const char* op, const char* what, const Tensor& x) {
  HistorySource source = source_of(outside_transforms(op, x));
  if (!source) {
    fail(op, ": ", what, ", a ", x.type(),
         " tensor, does not require grad.\n"
         "  Call requires_grad_() on the leaves before computing with them, outside NoGrad.");
  }
  return source;
}

Tensor cotangent_for(const char* op, const Tensor& output, const Tensor& given) {
  if (!given.defined()) {
    if (output.numel() != 1) {
      fail(op, ": the output is ", output.type(),
           ", and only one of a single element needs no gradient.\n"
           "  Sum it, or pass a gradient of its shape.");
    }
    if (output.is_complex())
      fail(op, ": the output is ", output.type(), ", and only a real one needs no gradient.");
    return ones_like(output);
  }
  if (given.shape() != output.shape() || !has_derivative(given.dtype()))
    fail(op, ": the output is ", output.type(), ", and the gradient given for it ", given.type());
  return given.to(output.options());
}

const std::shared_ptr<Gradient>& gradient_slot(const Dense& x) {
  if (x.history == nullptr) {
    if (x.is_tracked()) {
      set_view_source(x, source_of(x));
    } else {
      start_history(x, {});
    }
  }
  if (x.history->gradient == nullptr) x.history->gradient = std::make_shared<Gradient>();
  return x.history->gradient;
}

bool is_marked(const Dense& x) { return x.is_tracked() && source_of(x).step->primitive == nullptr; }

}  // namespace

Tensor Tensor::requires_grad_(bool required) const {
  const Dense& dense = outside_transforms("requires_grad_", *this);
  if (required == dense.is_tracked()) return *this;
  if (!required) {
    if (!is_marked(dense)) {
      fail("requires_grad_: this ", type(),
           " tensor was computed from one that requires grad.\n  Use detach().");
    }
    start_history(dense, {});
    return *this;
  }
  if (!has_derivative(dtype()))
    fail("requires_grad_: ", type(), " is not floating point. Convert it with to().");
  const std::shared_ptr<HistoryStep> leaf = HistoryStep::make(nullptr);
  leaf->outputs.push_back(placeholder(type()));
  leaf->sinks.emplace_back(0, gradient_slot(dense));
  start_history(dense, {leaf}, /*leaf=*/true);
  return *this;
}

bool Tensor::requires_grad() const {
  const Tensor value = through_levels(*this, [](const Level& owner, const Tensor& wrapper) {
    // A trace cannot answer: its graph must serve tracked and untracked inputs alike.
    if (owner.withholds_ops()) outside_transforms("requires_grad", wrapper);
    return true;
  });
  return value.defined() && is_tracked(value);
}

bool Tensor::is_leaf() const {
  const Dense& dense = outside_transforms("is_leaf", *this);
  return !dense.is_tracked() || is_marked(dense);
}

void Tensor::retain_grad() const {
  const HistorySource source = tracked_source("retain_grad", "the tensor", *this);
  const std::shared_ptr<Gradient>& gradient = gradient_slot(*as_dense(*this));
  auto& sinks = source.step->sinks;
  const auto is_ours = [&](const auto& sink) { return sink.second.lock() == gradient; };
  if (std::none_of(sinks.begin(), sinks.end(), is_ours))
    sinks.emplace_back(source.output, gradient);
}

Tensor Tensor::grad() const {
  const History* history = outside_transforms("grad", *this).history.get();
  if (history == nullptr || history->gradient == nullptr) return {};
  const std::lock_guard lock(history->gradient->mutex);
  return history->gradient->value;
}

void Tensor::set_grad(const Tensor& value) const {
  const Dense& dense = outside_transforms("set_grad", *this);
  if (value.defined() && outside_transforms("set_grad", value).type != type())
    fail("set_grad: the tensor is ", type(), ", and the gradient ", value.type());
  if (!value.defined() && dense.history == nullptr) return;
  Gradient& gradient = *gradient_slot(dense);
  const std::lock_guard lock(gradient.mutex);
  gradient.value = value;
}

void Tensor::backward(const Tensor& gradient, const BackwardOptions& options) const {
  BackwardPass pass("backward", {tracked_source("backward", "the output", *this)});
  if (gradient.defined()) outside_transforms("backward", gradient);
  const Suspend plain(nullptr);
  const Tensor cotangent = cotangent_for("backward", *this, gradient);
  const auto sinks = pass.sinks();
  std::vector<HistorySource> targets;
  targets.reserve(sinks.size());
  for (const auto& sink : sinks) targets.push_back(sink.first);
  const std::vector<Tensor> terms =
      pass.run({&cotangent, 1}, targets, options.retain_graph.value_or(options.create_graph),
               options.create_graph);
  // No gradient changes until every rule has run.
  for (size_t i = 0; i < sinks.size(); ++i) {
    const std::lock_guard lock(sinks[i].second->mutex);
    Tensor& total = sinks[i].second->value;
    if (!total.defined()) {
      total = terms[i];
    } else if (options.create_graph || is_tracked(total) || !total.is_contiguous()) {
      total = total + terms[i];
    } else {
      total += terms[i];
    }
  }
}

void Tensor::backward(const BackwardOptions& options) const { backward(Tensor(), options); }

std::vector<Tensor> autograd::grad(const std::vector<Tensor>& outputs,
                                   const std::vector<Tensor>& inputs, const GradOptions& options) {
  constexpr const char* kOp = "autograd::grad";
  std::vector<Tensor> cotangents = options.grad_outputs;
  if (!cotangents.empty() && cotangents.size() != outputs.size())
    fail(kOp, ": there are ", outputs.size(), " outputs and ", cotangents.size(), " grad_outputs");
  cotangents.resize(outputs.size());
  std::vector<HistorySource> roots;
  roots.reserve(outputs.size());
  for (const Tensor& output : outputs) roots.push_back(tracked_source(kOp, "an output", output));
  BackwardPass pass(kOp, std::move(roots));

  std::vector<HistorySource> targets;
  std::vector<size_t> used;
  for (size_t i = 0; i < inputs.size(); ++i) {
    HistorySource source = tracked_source(kOp, "an input", inputs[i]);
    if (pass.reaches(source)) {
      targets.push_back(std::move(source));
      used.push_back(i);
    } else if (!options.allow_unused) {
      fail(kOp, ": the outputs were not computed from input ", i, ", which is ", inputs[i].type(),
           ".\n  If that is meant, pass {.allow_unused = true}.");
    }
  }
  // If a transform owns a cotangent, as in a vmap over cotangents, the pass runs under its levels.
  const bool held = std::any_of(cotangents.begin(), cotangents.end(), [](const Tensor& x) {
    return x.defined() && as_dense(x) == nullptr;
  });
  const Suspend levels(held ? level_stack.top : nullptr);
  for (size_t i = 0; i < outputs.size(); ++i)
    cotangents[i] = cotangent_for(kOp, outputs[i], cotangents[i]);
  std::vector<Tensor> found =
      pass.run(cotangents, targets, options.retain_graph.value_or(options.create_graph),
               options.create_graph);
  std::vector<Tensor> results(inputs.size());
  for (size_t i = 0; i < used.size(); ++i) results[used[i]] = std::move(found[i]);
  return results;
}

Tensor autograd::grad(const Tensor& output, const Tensor& input, const GradOptions& options) {
  return grad(std::vector{output}, std::vector{input}, options)[0];
}

}  // namespace lamina
