#include "lamina/nn/lstm.h"

#include "lamina/nn/checks.h"
#include "lamina/nn/initial.h"
#include "lamina/nn/recurrent.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/nn/layers.h"
#include "lamina/transforms/control/control_flow.h"

namespace lamina::nn {
namespace {

using internal::fail;

// Returns the final state, and the hidden state at each step.
std::tuple<LSTM::State, Tensor> run(const LSTM::Cell& cell, const Tensor& x,
                                    const LSTM::State& initial, bool reverse) {
  // The inputs' share of the gates is one product for all steps.
  const Tensor driven =
      linear(x, cell.weight_ih, cell.bias_ih.defined() ? cell.bias_ih + cell.bias_hh : Tensor());
  const auto step = [&](const LSTM::State& state, const Tensor& input) {
    const auto& [h, c] = state;
    const std::vector<Tensor> gates = (input + linear(h, cell.weight_hh)).chunk(4, -1);
    const Tensor next_c = sigmoid(gates[1]) * c + sigmoid(gates[0]) * tanh(gates[2]);
    Tensor next_h = sigmoid(gates[3]) * tanh(next_c);
    if (cell.weight_hr.defined()) next_h = linear(next_h, cell.weight_hr);
    return std::tuple(LSTM::State(next_h, next_c), next_h);
  };
  return scan(step, initial, driven, {.reverse = reverse});
}

}  // namespace

LSTM::LSTM(int64_t input_size, int64_t hidden_size, const LSTMOptions& options)
    : batch_first(options.batch_first),
      dropout(options.dropout),
      bidirectional(options.bidirectional) {
  internal::check_recurrent_sizes("LSTM", input_size, hidden_size, options.num_layers, dropout);
  internal::require_at_least("LSTM", "proj_size", options.proj_size);
  if (options.proj_size >= hidden_size) {
    fail("LSTM: proj_size ", options.proj_size, " must be less than hidden_size ", hidden_size);
  }
  const int64_t directions = bidirectional ? 2 : 1;
  const SymInt gates = SymInt(hidden_size) * 4;
  const int64_t outputs = options.proj_size > 0 ? options.proj_size : hidden_size;
  const auto draw = [&](bool wanted, const Shape& shape) {
    return wanted ? internal::uniform_for_fan(shape, static_cast<double>(hidden_size)) : Tensor();
  };
  for (int64_t i = 0; i / directions < options.num_layers; ++i) {
    cells.push_back({draw(true, {gates, i < directions ? input_size : directions * outputs}),
                     draw(true, {gates, outputs}), draw(options.bias, {gates}),
                     draw(options.bias, {gates}),
                     draw(options.proj_size > 0, {outputs, hidden_size})});
  }
}

std::tuple<Tensor, LSTM::State> LSTM::operator()(const Tensor& x, const State& initial) const {
  const internal::Recurrence layers("LSTM", cells.size(),
                                    cells.empty() ? Tensor() : cells[0].weight_ih, x,
                                    {batch_first, bidirectional, training ? dropout : 0});
  const Tensor h0 = layers.initial("hidden", std::get<0>(initial), cells[0].weight_hh.size(1));
  const Tensor c0 = layers.initial("cell", std::get<1>(initial), cells[0].weight_hh.size(0) / 4);
  std::vector<Tensor> hs;
  std::vector<Tensor> cs;
  const Tensor y = layers.run([&](size_t i, const Tensor& inputs, bool reverse) {
    const auto [last, outputs] = run(cells[i], inputs, {h0[i], c0[i]}, reverse);
    hs.push_back(std::get<0>(last));
    cs.push_back(std::get<1>(last));
    return outputs;
  });
  return {y, {stack(hs), stack(cs)}};
}

void LSTM::list_own_contents(const std::string& path, internal::ModuleContents& contents) const {
  internal::list_cells(cells, bidirectional, path, contents);
  contents.modes.push_back(const_cast<bool*>(&training));
}

}  // namespace lamina::nn
