#include "lamina/examples/float8/training.h"

#include <cmath>
#include <numbers>
#include <ostream>

#include "absl/strings/str_format.h"

namespace examples {
namespace {

using lamina::DType;
using lamina::Tensor;

Tensor round_trip(const Tensor& x, DType dtype, double largest) {
  const Tensor scale = largest / clamp_min(amax(abs(x)), 1e-30);
  return (x * scale).to(dtype).to(x.dtype()) / scale;
}

struct ScaledCast : lamina::Function<ScaledCast> {
  static Tensor forward(lamina::Context& /*context*/, const Tensor& x) {
    return round_trip(x, DType::kFloat8E4M3FN, 448);
  }
  static Tensor backward(const lamina::Context& /*context*/, const Tensor& cotangent) {
    return round_trip(cotangent, DType::kFloat8E5M2, 57344);
  }
};

struct Layer {
  Tensor weight;
  Tensor bias;
};
LAMINA_TREE(Layer, weight, bias);

using Model = std::vector<Layer>;

struct Points {
  Tensor positions;
  Tensor classes;
};
LAMINA_TREE(Points, positions, classes);

Points spirals(int64_t count) {
  const Tensor classes = lamina::randint(2, {count});
  const Tensor radius = 0.2 + 1.8 * lamina::rand({count});
  const Tensor angle = std::numbers::pi * (radius + classes);
  const Tensor exact = lamina::stack({radius * cos(angle), radius * sin(angle)}, 1);
  return {exact + 0.05 * randn_like(exact), classes};
}

Model untrained() {
  Model model;
  for (const auto& [in, out] : {std::pair(2, 32), {32, 32}, {32, 2}}) {
    model.push_back({lamina::randn({out, in}) * std::sqrt(2.0 / in), lamina::zeros({out})});
  }
  return model;
}

Tensor logits(const Model& model, Tensor x, bool in_float8) {
  for (const Layer& layer : model) {
    x = in_float8 ? linear(through_float8(x), through_float8(layer.weight), layer.bias)
                  : linear(x, layer.weight, layer.bias);
    if (&layer != &model.back()) x = relu(x);
  }
  return x;
}

}  // namespace

Tensor through_float8(const Tensor& x) { return ScaledCast::apply(x); }

Trained train(bool in_float8, int steps, std::ostream& log) {
  lamina::manual_seed(1);
  Model model = untrained();
  Model velocity = lamina::tree_map([](const Tensor& w) { return zeros_like(w); }, model);
  const auto loss = [in_float8](const Model& weights, const Points& batch) {
    return cross_entropy(logits(weights, batch.positions, in_float8), batch.classes);
  };
  // The rate is a tensor, so one graph serves all its values.
  const auto step = lamina::compile(
      [&](Model& weights, Model& momentum, const Tensor& rate) {
        const auto [value, slopes] = lamina::value_and_grad(loss)(weights, spirals(128));
        momentum = lamina::tree_map([](const Tensor& v, const Tensor& g) { return 0.9 * v + g; },
                                    momentum, slopes);
        weights = lamina::tree_map([&](const Tensor& w, const Tensor& v) { return w - rate * v; },
                                   weights, momentum);
        return value;
      },
      {.fullgraph = true});

  for (int i = 0; i < steps; ++i) {
    const Tensor value = step(model, velocity, lamina::tensor(0.1 * (steps - i) / steps));
    if (i % 100 == 0) log << absl::StrFormat("%6d %10.4f", i, value.item<double>()) << std::endl;
  }
  const Points unseen = spirals(2000);
  const Tensor right = argmax(logits(model, unseen.positions, in_float8), 1) == unseen.classes;
  return {loss(model, unseen).item<double>(), mean(right.to(DType::kFloat64)).item<double>()};
}

}  // namespace examples
