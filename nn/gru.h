// Gated recurrent units, with the parameters and arguments of PyTorch's GRU.
#pragma once

#include <string>
#include <tuple>
#include <vector>

#include "lamina/nn/contents.h"

namespace lamina::nn {

// The options of GRU's constructor, which mean what those of LSTMOptions do.
struct GRUOptions {
  int64_t num_layers = 1;
  bool bias = true;
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
};

// auto [output, hidden] = gru(x), for x [L, N, input_size], or one example with no N. Each layer is
// a scan in each direction, so a graph of it serves any length.
struct GRU {
  // One direction of one layer, named as in LSTM. The gates' rows are in the order reset, update,
  // new.
  struct Cell {
    Tensor weight_ih;
    Tensor weight_hh;
    Tensor bias_ih;
    Tensor bias_hh;
  };

  // One with no layers, and one with PyTorch's initial distribution.
  GRU() = default;
  GRU(int64_t input_size, int64_t hidden_size, const GRUOptions& options = {});

  // The last layer's hidden states, with the directions side by side, and the final state
  // [num_layers * directions, N, hidden_size]. An undefined `initial` stands for zeros.
  std::tuple<Tensor, Tensor> operator()(const Tensor& x, const Tensor& initial = {}) const;

  // For Lamina's own use.
  void list_own_contents(const std::string& path, internal::ModuleContents& contents) const;

  // Layer by layer, and the forward direction first.
  std::vector<Cell> cells;
  // As in GRUOptions.
  bool batch_first = false;
  double dropout = 0;
  bool bidirectional = false;
  // Whether `dropout` applies. See nn::train.
  bool training = true;
};
LAMINA_TREE(GRU::Cell, weight_ih, weight_hh, bias_ih, bias_hh);
LAMINA_INTERNAL_WHOLE_TREE(GRU, cells, batch_first, dropout, bidirectional, training);

}  // namespace lamina::nn
