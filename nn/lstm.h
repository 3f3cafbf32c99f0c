// Long short-term memory, with the parameters and arguments of PyTorch's LSTM.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "lamina/nn/contents.h"

namespace lamina::nn {

// The options of LSTM's constructor.
struct LSTMOptions {
  // How many layers are stacked, and whether they have biases.
  int64_t num_layers = 1;
  bool bias = true;
  // Inputs and outputs are [N, L, size], not [L, N, size]. The state is not affected.
  bool batch_first = false;
  // The dropout probability between layers, in training.
  double dropout = 0;
  // Each layer also runs backwards, with parameters of its own.
  bool bidirectional = false;
  // If positive, each hidden state is projected to this size.
  int64_t proj_size = 0;
};

// auto [output, state] = lstm(x), for x [L, N, input_size], or one example with no N. Each layer is
// a scan in each direction, so a graph of it serves any length.
struct LSTM {
  // The hidden and the cell state, each [num_layers * directions, N, size].
  using State = std::tuple<Tensor, Tensor>;

  // One direction of one layer. The gates' rows are in the order input, forget, cell, output. The
  // tensors' names end in "_l0", "_l0_reverse", "_l1" and so on.
  struct Cell {
    Tensor weight_ih;
    Tensor weight_hh;
    Tensor bias_ih;
    Tensor bias_hh;
    Tensor weight_hr;
  };

  // One with no layers, and one with PyTorch's initial distribution.
  LSTM() = default;
  LSTM(int64_t input_size, int64_t hidden_size, const LSTMOptions& options = {});

  // The last layer's hidden states, with the directions side by side, and the final state. An
  // undefined tensor in `initial` stands for zeros.
  std::tuple<Tensor, State> operator()(const Tensor& x, const State& initial = {}) const;

  // For Lamina's own use.
  void list_own_contents(const std::string& path, internal::ModuleContents& contents) const;

  // Layer by layer, and the forward direction first.
  std::vector<Cell> cells;
  // As in LSTMOptions.
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
  // Whether `dropout` applies. See nn::train.
  bool training = true;
};
LAMINA_TREE(LSTM::Cell, weight_ih, weight_hh, bias_ih, bias_hh, weight_hr);
LAMINA_INTERNAL_WHOLE_TREE(LSTM, cells, batch_first, dropout, bidirectional, training);

}  // namespace lamina::nn
