// A stack of LSTM layers with diagonal weights, which predicts the bits of each next character.
#include "bench/gradbench/task.h"

namespace gradbench {
namespace {

using namespace lamina;  // NOLINT(google-build-using-namespace)

// `gates` holds each layer's weights and then its biases, and `state` its hidden values and cells.
Tensor prediction_loss(const Tensor& gates, const Tensor& extra, const Tensor& state,
                       const Tensor& sequence) {
  const Tensor by_gate = gates.unflatten(1, {4, -1});
  const auto step = [&](const Tensors& before, const Tensor& character) {
    Tensors after;
    Tensor x = character * extra[0];
    for (int64_t i = 0; i < std::ssize(before); i += 2) {
      const Tensor& hidden = before[i];
      const auto gate = [&](int g, const Tensor& v) {
        return v * by_gate[i][g] + by_gate[i + 1][g];
      };
      const Tensor cell =
          before[i + 1] * sigmoid(gate(0, x)) + sigmoid(gate(1, hidden)) * tanh(gate(3, hidden));
      x = sigmoid(gate(2, x)) * tanh(cell);
      after.insert(after.end(), {x, cell});
    }
    return std::tuple(after, x);
  };
  const Tensor scores =
      std::get<1>(scan(step, unbind(state), sequence.slice(0, 0, -1))) * extra[1] + extra[2];
  return -mean(sequence.slice(0, 1) * (scores - log(sum(exp(scores), 1, true) + 2)));
}

}  // namespace

Task lstm(const std::string& function, const Input& input) {
  const Tensor state = input.numbers("/state", {-1, -1});
  if (state.size(0) % 2 != 0) throw Error("/state needs two rows for each layer");
  const SymInt bits = state.size(1);
  const Tensors arguments = {input.numbers("/main_params", {state.size(0), 4 * bits}),
                             input.numbers("/extra_params", {3, bits}), state,
                             input.numbers("/sequence", {-1, bits})};
  if (function == "objective") {
    return {arguments,
            [](const Tensors& a) { return Tensors{prediction_loss(a[0], a[1], a[2], a[3])}; }};
  }
  return {arguments, [](const Tensors& a) {
            const auto [by_gates, by_extra] = grad<0, 1>(prediction_loss)(a[0], a[1], a[2], a[3]);
            return Tensors{cat({by_gates.flatten(), by_extra.flatten()})};
          }};
}

}  // namespace gradbench
