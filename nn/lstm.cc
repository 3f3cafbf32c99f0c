#include "lamina/nn/lstm.h"

#include "lamina/nn/checks.h"
#include "lamina/nn/initial.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/factories.h"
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
  internal::require_at_least("LSTM", "input_size", input_size);
  internal::require_at_least("LSTM", "hidden_size", hidden_size, 1);
  internal::require_at_least("LSTM", "num_layers", options.num_layers, 1);
  internal::require_at_least("LSTM", "proj_size", options.proj_size);
  internal::require_share("LSTM", "dropout", dropout);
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
  const size_t directions = bidirectional ? 2 : 1;
  if (cells.empty() || cells.size() % directions != 0) {
    fail("LSTM: ", cells.size(), " cells do not make layers of ", directions, " directions");
  }
  const SymInt input_size = cells[0].weight_ih.size(1);
  if ((x.dim() != 2 && x.dim() != 3) || x.size(-1) != input_size) {
    fail("LSTM: the input must be ", batch_first ? "[N, L, " : "[L, N, ", input_size, "] or [L, ",
         input_size, "], and is ", x.type());
  }
  const bool swapped = batch_first && x.dim() == 3;
  Tensor sequence = swapped ? x.transpose(0, 1) : x;
  const auto state = [&](const char* name, const Tensor& given, SymInt size) {
    const Shape shape =
        x.dim() == 3 ? Shape{cells.size(), sequence.size(1), size} : Shape{cells.size(), size};
    if (!given.defined()) return zeros(shape, x.options());
    if (given.shape() != shape || given.dtype() != x.dtype()) {
      fail("LSTM: for the input ", x.type(), ", the initial ", name, " state must be ", x.dtype(),
           shape, ", and is ", given.type());
    }
    return given;
  };
  const Tensor h0 = state("hidden", std::get<0>(initial), cells[0].weight_hh.size(1));
  const Tensor c0 = state("cell", std::get<1>(initial), cells[0].weight_hh.size(0) / 4);

  std::vector<Tensor> hs;
  std::vector<Tensor> cs;
  for (size_t first = 0; first < cells.size(); first += directions) {
    if (first > 0 && training && dropout > 0) sequence = lamina::dropout(sequence, dropout);
    std::vector<Tensor> sides;
    for (size_t i = first; i < first + directions; ++i) {
      const auto [last, outputs] = run(cells[i], sequence, {h0[i], c0[i]}, /*reverse=*/i > first);
      hs.push_back(std::get<0>(last));
      cs.push_back(std::get<1>(last));
      sides.push_back(outputs);
    }
    sequence = bidirectional ? cat(sides, -1) : sides[0];
  }
  return {swapped ? sequence.transpose(0, 1) : sequence, {stack(hs), stack(cs)}};
}

void LSTM::list_own_contents(const std::string& path, internal::ModuleContents& contents) const {
  const size_t directions = bidirectional ? 2 : 1;
  for (size_t i = 0; i < cells.size(); ++i) {
    const size_t first = contents.items.size();
    internal::list_contents(cells[i], path, contents);
    for (size_t k = first; k < contents.items.size() && contents.named; ++k) {
      contents.items[k].name +=
          "_l" + std::to_string(i / directions) + (i % directions == 1 ? "_reverse" : "");
    }
  }
  contents.modes.push_back(const_cast<bool*>(&training));
}

}  // namespace lamina::nn
