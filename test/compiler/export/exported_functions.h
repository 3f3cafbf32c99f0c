// Functions that export_test runs both eagerly and as exported C++.
#pragma once

#include "lamina/lamina.h"
#include "lamina/solvers/solvers.h"

namespace lamina::test {

// One line of code.
inline Tensor pose_jacobian(const Tensor& q) {
  return jacfwd([](const Tensor& p) { return cross(sin(p), p * p) / cbrt(2 + cos(p[0])); })(q);
}

// Fused rows and columns, a product of a captured matrix, and lookups.
inline Tensor layer_gradient(const Tensor& x, const Tensor& rows) {
  static const Tensor weights = sin(arange(40 * 40, DType::kFloat32)).view({40, 40}) / 8;
  return grad([&](const Tensor& y) {
    const Tensor h = softmax(matmul(y[rows], weights), -1);
    return sum(tanh(h - mean(h, 0)) * cumsum(h, 1)) + sum(sqrt(relu(y)));
  })(x);
}

// A loop that is one kernel, and one that is not.
inline Tensor rolled_out(const Tensor& state, const Tensor& controls) {
  const auto step = [](const Tensor& s, const Tensor& u) {
    const Tensor next = cond(
        u > 0,
        [&] {
          return s + u * sin(flip(s, 0)) * pad(s.slice(0, 1), {0, 1});
        },
        [&] { return s * 0.9; });
    return std::tuple(next, sum(next * next));
  };
  const auto costs = [&](const Tensor& s) { return std::get<1>(scan(step, s, controls)); };
  return costs(state) + costs(state.slice(0, 0, 3));
}

// With a literal, a difference that cancels, and an infinite slope that selection hides.
inline Tensor careful(const Tensor& x) {
  const auto entropy = [](const Tensor& p) { return sum(where(p > 0, p * log(p), 0)); };
  return cat({x * tensor(0.1), cross(x, x), grad(entropy)(x)});
}

// Factorisations that are unrolled and that have loops, and the gradient of a loop with no bound.
inline Tensor factored(const Tensor& a) {
  const auto newton = [](const Tensor& m) {
    const auto step = [&](const Tensor& x) { return (x + solve(x, m)) / 2; };
    return det(
        while_loop([&](const Tensor& x) { return amax(abs(matmul(x, x) - m)) > 1e-10; }, step, m));
  };
  const Tensor definite = matmul(a, a.t()) / 40 + eye(40, a.options());
  return solve(a + 8 * eye(40, a.options()), cholesky(definite)) +
         sum(grad(newton)(definite.slice(0, 0, 2).slice(1, 0, 2)));
}

// Long enough that its exact form is a table.
inline std::tuple<Tensor, Tensor> chain_jacobians(const Tensor& q, const Tensor& r) {
  return jacfwd<0, 1>([](const Tensor& angles, const Tensor& radii) {
    std::vector<Tensor> tips = {stack({radii[0], radii[1], radii[2]})};
    for (int64_t i = 0; i < angles.size(0); ++i) {
      const Tensor axis = stack({cos(angles[i]), sin(angles[i]), sqrt(radii[i % 3])});
      tips.push_back(axis + cross(axis, tips[i % 4 == 0 ? 0 : i]) / (2 + dot(axis, axis)));
    }
    return stack(tips);
  })(q, r);
}

inline Tensor noisy_walk(const Tensor& x) {
  const auto step = [](const Tensor& at, const Tensor& scale) {
    const Tensor next = at + scale * randn({}, at.options());
    return std::tuple(next, next);
  };
  return std::get<1>(scan(step, rand({}, x.options()), x));
}

inline Tensor filtered(const Tensor& z) {
  static const Tensor gains = polar(arange(6, DType::kFloat64), ones({}, DType::kFloat64));
  return ifft(fft(z) * gains) / exp(z);
}

// The slope of a root, by way of an ODE.
inline Tensor shot(const Tensor& goal) {
  const auto end = [](const Tensor& rate) {
    const auto f = [&](const Tensor& /*t*/, const Tensor& y) { return -rate * y * y; };
    return odeint(f, ones_like(rate), tensor({0, 1}), {.method = OdeMethod::kStiff}).value[1];
  };
  return grad([&](const Tensor& at) {
    return find_root([&](const Tensor& rate) { return end(rate) - at; }, ones_like(at)).value;
  })(goal);
}

inline Tensor fitted(const Tensor& y) {
  const Tensor b = least_squares([&](const Tensor& at) { return exp(at) - y; }, y[0]).value;
  const Tensor x =
      minimize([&](const Tensor& at) { return sum(cosh(at - y)); }, zeros_like(y)).value;
  const auto twice = [](const Tensor& v) { return 2 * v; };
  return b +
         fixed_point(
             [&](const Tensor& at) { return at / 2 + cg(twice, gmres(twice, x).value).value; }, y)
             .value;
}

// Convolutions and pooling, with the gradients by the images and by the filters.
inline std::tuple<Tensor, Tensor> saliency(const Tensor& images, const Tensor& filters) {
  return grad<0, 1>([](const Tensor& x, const Tensor& w) {
    const Tensor y =
        conv2d(x, w, {}, {.stride = {2, 3}, .padding = {1, 4}, .dilation = {1, 2}, .groups = 2});
    return sum(sin(avg_pool2d(y, 2, {.stride = 1}))) + sum(square(max_pool2d(y, 2)));
  })(images, filters);
}

inline Tensor counted(const Tensor& x, const Tensor& calls) {
  calls += 1;
  return x * calls;
}

// For 16-bit floats: fused arithmetic, a sort, a product, and a kernel that overwrites its input.
// `w` has small integers, whose sums are exact in any order.
inline std::tuple<Tensor, Tensor> narrow_layer(const Tensor& x, const Tensor& w) {
  const Tensor sorted = std::get<0>(sort(sqrt(abs(x * 0.3 + pad(x, {1, -1}))) / (x - 2), 1));
  return {cumsum(w, 1).slice(0, 2) * 3 + sorted, sum(linear(w, w, w[0]), 0)};
}

}  // namespace lamina::test
