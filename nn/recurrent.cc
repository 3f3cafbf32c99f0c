#include "lamina/nn/recurrent.h"

#include "lamina/nn/checks.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/random.h"

namespace lamina::internal {

Recurrence::Recurrence(const char* op, size_t cells, const Tensor& first_weight, const Tensor& x,
                       const Options& options)
    : op_(op),
      cells_(cells),
      x_(x),
      options_{options.batch_first && x.dim() == 3, options.bidirectional, options.dropout} {
  const size_t directions = options.bidirectional ? 2 : 1;
  if (cells == 0 || cells % directions != 0)
    fail(op, ": ", cells, " cells do not make layers of ", directions, " directions");
  const SymInt input_size = first_weight.size(1);
  if ((x.dim() != 2 && x.dim() != 3) || x.size(-1) != input_size) {
    fail(op, ": the input must be ", options.batch_first ? "[N, L, " : "[L, N, ", input_size,
         "] or [L, ", input_size, "], and is ", x.type());
  }
}

Tensor Recurrence::initial(const char* name, const Tensor& given, SymInt size) const {
  const Shape shape = x_.dim() == 3 ? Shape{cells_, x_.size(options_.batch_first ? 0 : 1), size}
                                    : Shape{cells_, size};
  if (!given.defined()) return zeros(shape, x_.options());
  if (given.shape() != shape || given.dtype() != x_.dtype()) {
    fail(op_, ": for the input ", x_.type(), ", the initial ", name, " state must be ", x_.dtype(),
         shape, ", and is ", given.type());
  }
  return given;
}

Tensor Recurrence::run(absl::FunctionRef<Tensor(size_t, const Tensor&, bool)> cell) const {
  Tensor sequence = options_.batch_first ? x_.transpose(0, 1) : x_;
  for (size_t i = 0; i < cells_; i += options_.bidirectional ? 2 : 1) {
    if (i > 0 && options_.dropout > 0) sequence = dropout(sequence, options_.dropout);
    const Tensor forward = cell(i, sequence, false);
    sequence = options_.bidirectional ? cat({forward, cell(i + 1, sequence, true)}, -1) : forward;
  }
  return options_.batch_first ? sequence.transpose(0, 1) : sequence;
}

void check_recurrent_sizes(const char* op, int64_t input_size, int64_t hidden_size,
                           int64_t num_layers, double dropout) {
  require_at_least(op, "input_size", input_size);
  require_at_least(op, "hidden_size", hidden_size, 1);
  require_at_least(op, "num_layers", num_layers, 1);
  require_share(op, "dropout", dropout);
}

}  // namespace lamina::internal
