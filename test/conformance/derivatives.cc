#include "lamina/test/conformance/derivatives.h"

#include "lamina/lamina.h"

namespace lamina::conformance {
namespace {

constexpr size_t kFirstTangentSeed = 1;
constexpr size_t kFirstCotangentSeed = 101;

using Filter = std::function<bool(const Tensor&)>;

bool is_differentiable(const Tensor& output) { return output.is_floating_point(); }

Values only(const Filter& keep, Values values) {
  std::erase_if(values, [&](const Tensor& value) { return !keep(value); });
  return values;
}

// A direction for each value that is kept. Its seed counts those that are not kept too.
Values waves(const Filter& keep, const Values& values, size_t first_seed) {
  Values results;
  for (size_t position = 0; position < values.size(); ++position) {
    const Tensor& value = values[position];
    if (!keep(value)) continue;
    // Written in ops, so that a symbolic graph has the direction for every size.
    const Tensor i = arange(value.numel(), value.device());
    const Tensor phase = static_cast<double>(first_seed + position) + 0.37 * i.to(DType::kFloat64) +
                         0.001 * (i * i % 1009).to(DType::kFloat64);
    results.push_back(sin(phase).to(value.dtype()).reshape(value.shape()));
  }
  return results;
}

// `f` as a function of the variables among `inputs`, which gives its differentiable outputs. Each
// call leaves the cotangents for those in `cotangents`.
ListFunction restricted(const ListFunction& f, const Values& inputs, const Filter& is_variable,
                        Values& cotangents) {
  return [&](const Values& variables) {
    Values all;
    size_t next = 0;
    for (const Tensor& input : inputs)
      all.push_back(is_variable(input) ? variables[next++] : input);
    const Values outputs = f(all);
    cotangents = waves(is_differentiable, outputs, kFirstCotangentSeed);
    return only(is_differentiable, outputs);
  };
}

Values push_forward(const ListFunction& f, const Values& variables, const Values& tangents) {
  return std::get<1>(jvp(f, variables, tangents));
}

// Reads `cotangents` only after `f` has run.
Values pull_back(const ListFunction& f, const Values& variables, const Values& cotangents) {
  return std::get<1>(vjp(f, variables))(cotangents);
}

Values leaves_like(const Values& variables) {
  Values leaves;
  for (const Tensor& x : variables) leaves.push_back(x.detach().requires_grad_());
  return leaves;
}

// The same as `pull_back`, for outputs that have been computed from `leaves`.
Values pull_back_eagerly(const Values& outputs, const Values& leaves, const Values& cotangents,
                         bool create_graph) {
  Values tracked;
  autograd::GradOptions options = {.create_graph = create_graph, .allow_unused = true};
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!outputs[i].requires_grad()) continue;
    tracked.push_back(outputs[i]);
    options.grad_outputs.push_back(cotangents[i]);
  }
  Values gradients = autograd::grad(tracked, leaves, options);
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!gradients[i].defined()) gradients[i] = zeros_like(leaves[i]);
  }
  return gradients;
}

// A program may write to its inputs, and not to a leaf.
Values on_clones(const ListFunction& f, Values leaves) {
  for (Tensor& x : leaves) x = x.clone();
  return f(leaves);
}

using Derivative = Values (*)(const ListFunction& f, const Values& variables,
                              const Values& tangents, const Values& cotangents);

ListFunction of_all_inputs(const ListFunction& f, DType by, Derivative derivative) {
  return [f, by, derivative](const Values& inputs) {
    const Filter is_variable = [by](const Tensor& input) { return input.dtype() == by; };
    Values cotangents;
    return derivative(restricted(f, inputs, is_variable, cotangents), only(is_variable, inputs),
                      waves(is_variable, inputs, kFirstTangentSeed), cotangents);
  };
}

}  // namespace

ListFunction jvp_of(const ListFunction& f, DType by) {
  return of_all_inputs(f, by,
                       [](const ListFunction& g, const Values& x, const Values& v, const Values&) {
                         return push_forward(g, x, v);
                       });
}

ListFunction vjp_of(const ListFunction& f, DType by) {
  return of_all_inputs(f, by,
                       [](const ListFunction& g, const Values& x, const Values&, const Values& c) {
                         return pull_back(g, x, c);
                       });
}

ListFunction forward_over_reverse(const ListFunction& f, DType by) {
  return of_all_inputs(
      f, by, [](const ListFunction& g, const Values& x, const Values& v, const Values& c) {
        return push_forward([&](const Values& y) { return pull_back(g, y, c); }, x, v);
      });
}

ListFunction backward_of(const ListFunction& f, DType by) {
  return of_all_inputs(f, by,
                       [](const ListFunction& g, const Values& x, const Values&, const Values& c) {
                         const Values leaves = leaves_like(x);
                         return pull_back_eagerly(on_clones(g, leaves), leaves, c, false);
                       });
}

ListFunction backward_twice(const ListFunction& f, DType by) {
  return of_all_inputs(
      f, by, [](const ListFunction& g, const Values& x, const Values& v, const Values& c) {
        const Values leaves = leaves_like(x);
        const Values gradients = pull_back_eagerly(on_clones(g, leaves), leaves, c, true);
        return pull_back_eagerly(gradients, leaves, v, false);
      });
}

ListFunction reverse_over_forward(const ListFunction& f, DType by) {
  return of_all_inputs(
      f, by, [](const ListFunction& g, const Values& x, const Values& v, const Values& c) {
        return pull_back([&](const Values& y) { return push_forward(g, y, v); }, x, c);
      });
}

}  // namespace lamina::conformance
