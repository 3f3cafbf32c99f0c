// The ops whose output shapes depend on counts in their data. Each reads only those counts on the
// host, and reads nothing when the caller states them.
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {

using namespace internal;

namespace {

constexpr const char* kNonzeroRemedy =
    "The result's shape depends on data. Use nonzero_static(), which takes the size, or where().";

SymInt read_count(const char* op, const Tensor& count, const char* remedy) {
  return read_integer(op, count, remedy, 0, INT64_MAX);
}

// Each index i repeated counts[i] times, in `total` entries. Any excess entries are counts.numel().
Tensor runs(const Tensor& counts, SymInt total) {
  // Entry j is the number of runs that have ended by j.
  const Tensor ends = minimum(cumsum(along(counts, 0, 1), 0, DType::kInt64), total);
  const Scatter tally = {kScatterAdd, 0, ends, expanded(ones({}, ends.options()), ends.shape())};
  return cumsum(
      sliced(tally.into(zeros_of({{total + 1}, DType::kInt64, ends.device()})), 0, 0, total), 0);
}

// The row-major positions where the bool `mask` holds.
Tensor flat_positions(const char* op, const Tensor& mask, const char* remedy) {
  return runs(mask, read_count(op, sum(mask), remedy));
}

TensorList unravel(const Tensor& positions, const Shape& shape) {
  TensorList parts(shape.size());
  Tensor rest = positions;
  for (int64_t d = rank(shape) - 1; d > 0; --d) {
    const SymInt size = sym_max(shape[d], 1);
    const Tensor quotient = dispatch(kQuotient, {rest, size});
    parts[d] = rest - quotient * size;
    rest = quotient;
  }
  if (!parts.empty()) parts[0] = rest;
  return parts;
}

Tensor coordinate_rows(const Tensor& positions, const Shape& shape) {
  if (shape.empty()) return zeros({positions.numel(), 0}, positions.options());
  const TensorList parts = unravel(positions, shape);
  return stack({parts.begin(), parts.end()}, 1);
}

// The entries that repeat_interleave repeats.
struct Entries {
  Entries(const Tensor& x, std::optional<int64_t> given)
      : dim(given ? normalize_dim("repeat_interleave", *given, x) : 0),
        values(given ? at_least_1d(x) : along(x, 0, 1)) {}
  SymInt count() const { return values.shape()[dim]; }

  const int64_t dim;
  const Tensor values;
};

Tensor repeated_positions(const Tensor& repeats, SymInt count, std::optional<SymInt> output_size) {
  const char* op = "repeat_interleave";
  if (repeats.dtype() != DType::kInt64 && repeats.dtype() != DType::kInt32) {
    fail(op, ": the counts must be int64 or int32, not ", repeats.type());
  }
  if (repeats.dim() > 1 || (repeats.numel() != count && repeats.numel() != 1)) {
    fail(op, ": there are ", count, " entries to repeat, which the counts ", repeats.type(),
         " do not match");
  }
  if (output_size && *output_size < 0) fail(op, ": output_size is negative: ", *output_size);
  const Tensor counts = expand(repeats.to(DType::kInt64), {count});
  // A sum that wraps passes through a negative value on the way.
  const Tensor total = sum(counts) +
                       require("repeat_interleave: a count is negative", counts >= 0) +
                       require("repeat_interleave: the counts overflow", cumsum(counts, 0) >= 0);
  if (!output_size) {
    return runs(counts,
                read_count(op, total, "The result's shape depends on data. Pass output_size."));
  }
  const Tensor zero =
      require("repeat_interleave: the counts do not add up to output_size", total == *output_size);
  return runs(counts + zero, *output_size);
}

}  // namespace

TensorList internal::coordinates(const char* op, const Tensor& mask, const char* remedy) {
  return unravel(flat_positions(op, mask, remedy), mask.shape());
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  const char* op = "masked_select";
  if (mask.dtype() != DType::kBool) fail(op, ": the mask must be bool, not ", mask.type());
  const Shape shape = broadcast_shape(op, {x, mask});
  const Tensor positions = flat_positions(op, expand(mask, shape), kNonzeroRemedy);
  return gather_along(along(expand(x, shape), 0, 1), 0, positions);
}

Tensor nonzero(const Tensor& x) {
  return coordinate_rows(flat_positions("nonzero", x.to(DType::kBool), kNonzeroRemedy), x.shape());
}

std::vector<Tensor> nonzero_tuple(const Tensor& x) {
  const TensorList parts = coordinates("nonzero", at_least_1d(x).to(DType::kBool), kNonzeroRemedy);
  return {parts.begin(), parts.end()};
}

Tensor nonzero_static(const Tensor& x, SymInt size, int64_t fill_value) {
  if (size < 0) fail("nonzero_static: the size is negative: ", size);
  const Tensor positions = runs(x.to(DType::kBool), size);
  return where(unsqueeze(positions < x.numel(), 1), coordinate_rows(positions, x.shape()),
               fill_value);
}

Tensor repeat_interleave(const Tensor& x, SymInt repeats, std::optional<int64_t> dim,
                         std::optional<SymInt> output_size) {
  const Entries entries(x, dim);
  if (repeats < 0) fail("repeat_interleave: the count is negative: ", repeats);
  const SymInt total = entries.count() * repeats;
  if (output_size && *output_size != total) {
    fail("repeat_interleave: output_size is ", *output_size, ", but ", entries.count(),
         " entries, each ", repeats, " times, make ", total);
  }
  const Shape& shape = entries.values.shape();
  const Tensor copies =
      expand(unsqueeze(entries.values, entries.dim + 1), with_dim(shape, entries.dim + 1, repeats));
  return reshape(clone(copies), with_size(shape, entries.dim, total));
}

Tensor repeat_interleave(const Tensor& x, const Tensor& repeats, std::optional<int64_t> dim,
                         std::optional<SymInt> output_size) {
  const Entries entries(x, dim);
  check_same_device("repeat_interleave", x, repeats);
  const Tensor positions = repeated_positions(repeats, entries.count(), output_size);
  return gather_along(entries.values, entries.dim,
                      along(positions, entries.dim, entries.values.dim()));
}

Tensor repeat_interleave(const Tensor& repeats) {
  return repeated_positions(repeats, repeats.numel(), std::nullopt).to(repeats.dtype());
}

Tensor one_hot(const Tensor& classes, SymInt num_classes) {
  const char* op = "one_hot";
  if (classes.dtype() != DType::kInt64 && classes.dtype() != DType::kInt32) {
    fail(op, ": the classes must be int64 or int32, not ", classes.type());
  }
  if (num_classes < -1) fail(op, ": num_classes is negative: ", num_classes);
  if (num_classes == -1) {
    if (classes.numel() == 0) fail(op, ": ", classes.type(), " is empty, so pass num_classes");
    num_classes = read_count(op, maximum(amax(classes), 0),
                             "The result's shape depends on data. Pass num_classes.") +
                  1;
  }
  const Tensor positions =
      checked_index(op, classes, classes.dim(), num_classes, Negative::kRefuse);
  return (unsqueeze(positions, -1) == arange(num_classes, positions.options())).to(DType::kInt64);
}

}  // namespace lamina
