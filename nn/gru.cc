#include "lamina/nn/gru.h"

#include "lamina/nn/initial.h"
#include "lamina/nn/recurrent.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/nn/layers.h"
#include "lamina/transforms/control/control_flow.h"

namespace lamina::nn {

GRU::GRU(int64_t input_size, int64_t hidden_size, const GRUOptions& options)
    : batch_first(options.batch_first),
      dropout(options.dropout),
      bidirectional(options.bidirectional) {
  internal::check_recurrent_sizes("GRU", input_size, hidden_size, options.num_layers, dropout);
  const int64_t directions = bidirectional ? 2 : 1;
  const auto draw = [&](bool wanted, const Shape& row) {
    if (!wanted) return Tensor();
    return internal::uniform_for_fan(internal::with_dim(row, 0, SymInt(hidden_size) * 3),
                                     static_cast<double>(hidden_size));
  };
  for (int64_t i = 0; i / directions < options.num_layers; ++i) {
    cells.push_back({draw(true, i < directions ? input_size : directions * hidden_size),
                     draw(true, hidden_size), draw(options.bias, {}), draw(options.bias, {})});
  }
}

std::tuple<Tensor, Tensor> GRU::operator()(const Tensor& x, const Tensor& initial) const {
  const internal::Recurrence layers("GRU", cells.size(),
                                    cells.empty() ? Tensor() : cells[0].weight_ih, x,
                                    {batch_first, bidirectional, training ? dropout : 0});
  const Tensor h0 = layers.initial("hidden", initial, cells[0].weight_hh.size(1));
  std::vector<Tensor> finals;
  const Tensor y = layers.run([&](size_t i, const Tensor& inputs, bool reverse) {
    const Cell& cell = cells[i];
    const auto step = [&](const Tensor& h, const Tensor& driven) {
      const std::vector<Tensor> outer = driven.chunk(3, -1);
      const std::vector<Tensor> inner = linear(h, cell.weight_hh, cell.bias_hh).chunk(3, -1);
      const Tensor candidate = tanh(outer[2] + sigmoid(outer[0] + inner[0]) * inner[2]);
      const Tensor next = candidate + sigmoid(outer[1] + inner[1]) * (h - candidate);
      return std::tuple(next, next);
    };
    // The inputs' share of the gates is one product for all steps.
    const auto [last, outputs] =
        scan(step, h0[i], linear(inputs, cell.weight_ih, cell.bias_ih), {.reverse = reverse});
    finals.push_back(last);
    return outputs;
  });
  return {y, stack(finals)};
}

void GRU::list_own_contents(const std::string& path, internal::ModuleContents& contents) const {
  internal::list_cells(cells, bidirectional, path, contents);
  contents.modes.push_back(const_cast<bool*>(&training));
}

}  // namespace lamina::nn
