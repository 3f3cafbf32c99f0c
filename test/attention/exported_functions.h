// A function that the tests run both eagerly and as exported C++.
#pragma once

#include "lamina/lamina.h"

namespace lamina::test {

// Attention and its pullback, outside a loop and inside one.
inline Tensor attention_gradient(const Tensor& x) {
  const auto layer = [](const Tensor& y) {
    return scaled_dot_product_attention(y, sin(y), y, {.is_causal = true});
  };
  const auto step = [&](const Tensor& y, const Tensor& gain) {
    return std::tuple(layer(y * gain), gain);
  };
  return grad([&](const Tensor& y) {
    return sum(square(std::get<0>(scan(step, layer(y), arange(2, y.options()) + 1))));
  })(x);
}

}  // namespace lamina::test
