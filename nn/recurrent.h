// What LSTM and GRU share: a stack of layers, each of which runs in one direction or in both.
#pragma once

#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "lamina/nn/contents.h"

namespace lamina::internal {

// One call of such a stack.
class Recurrence {
 public:
  struct Options {
    bool batch_first;
    bool bidirectional;
    // Zero unless the module is training.
    double dropout;
  };

  // `first_weight` is the weight_ih of the first of `cells` cells, if there is one.
  Recurrence(const char* op, size_t cells, const Tensor& first_weight, const Tensor& x,
             const Options& options);

  // The state of all cells: `given`, checked, or zeros if that is undefined.
  Tensor initial(const char* name, const Tensor& given, SymInt size) const;

  // The last layer's outputs. `cell(i, inputs, reverse)` gives those of one cell.
  Tensor run(absl::FunctionRef<Tensor(size_t, const Tensor&, bool)> cell) const;

 private:
  const char* const op_;
  const size_t cells_;
  const Tensor& x_;
  const Options options_;
};

// Lists the cells' tensors under PyTorch's names.
template <class Cell>
void list_cells(const std::vector<Cell>& cells, bool bidirectional, const std::string& path,
                ModuleContents& contents) {
  const size_t directions = bidirectional ? 2 : 1;
  for (size_t i = 0; i < cells.size(); ++i) {
    const size_t first = contents.items.size();
    list_contents(cells[i], path, contents);
    for (size_t k = first; k < contents.items.size() && contents.named; ++k) {
      contents.items[k].name +=
          "_l" + std::to_string(i / directions) + (i % directions == 1 ? "_reverse" : "");
    }
  }
}

void check_recurrent_sizes(const char* op, int64_t input_size, int64_t hidden_size,
                           int64_t num_layers, double dropout);

}  // namespace lamina::internal
