#include "lamina/sparse/passes.h"

#include <algorithm>
#include <cmath>

#include "lamina/core/dense.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal::sparse {
namespace {

// The direction that checks a pattern: irregular, and in [1, 2).
double probe_at(int position) {
  uint64_t bits = (static_cast<uint64_t>(position) + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 29)) * 0xbf58476d1ce4e5b9;
  return 1 + static_cast<double>(bits >> 48) / 65536;
}

template <class Visit>
void visit_elements(const Tensor& x, Visit visit) {
  const Dense& dense = *as_dense(x);
  x.dtype() == DType::kFloat64 ? visit(dense.data<double>()) : visit(dense.data<float>());
}

}  // namespace

Tensor sweep(ListFunction f, const Axes& axes, Tensors sources, bool reverse, const Tensor& seeds) {
  const SymInt count = seeds.size(0);
  TypeList variables;
  for (const size_t i : axes.variables) variables.push_back(sources[i].type());
  const TypeList& from = reverse ? axes.results : variables;
  const TypeList& to = reverse ? variables : axes.results;

  TensorList parts;
  SymInt start = 0;
  for (const TensorType& type : from) {
    const Tensor part = sliced(seeds, 1, start, product(type.shape));
    parts.push_back(reshaped(part, with_dim(type.shape, 0, count)).to({type.dtype, type.device}));
    start += product(type.shape);
  }
  const auto one_pass = [&](Tensors seed) {
    TensorList found;
    if (reverse) {
      Flags wanted(sources.size());
      for (const size_t i : axes.variables) wanted[i] = true;
      const TensorList cotangents = vjp_lists(f, sources, wanted, seed);
      for (const size_t i : axes.variables) found.push_back(cotangents[i]);
    } else {
      TensorList tangents(sources.size());
      for (size_t i = 0; i < seed.size(); ++i) tangents[axes.variables[i]] = seed[i];
      found = jvp_lists(f, sources, tangents).tangents;
    }
    for (size_t i = 0; i < to.size(); ++i) {
      if (!found[i].defined()) found[i] = zeros_of(to[i]);
    }
    return found;
  };
  parts = vmap_lists(one_pass, parts, Flags(parts.size(), true), {count, Randomness::kError});
  for (size_t i = 0; i < parts.size(); ++i) {
    parts[i] = reshaped(parts[i], {count, product(to[i].shape)}).to(seeds.options());
  }
  return parts.size() == 1 ? parts[0] : concatenated(parts, 1);
}

Passes::Passes(std::shared_ptr<const Pattern> columns, Colouring colouring, const Axes& axes,
               int64_t chunk_size, bool checked)
    : columns_(std::move(columns)),
      forward_(std::move(colouring.forward)),
      reverse_(std::move(colouring.reverse)),
      dtype_(axes.dtype),
      epsilon_(axes.epsilon) {
  if (checked && axes.rows > 0 && axes.columns > 0) {
    check_in_reverse_ = forward_.count == 0 && reverse_.count > 0;
  }
  std::vector<size_t> chunk_of_pass;
  for (const bool reverse : {false, true}) {
    const int colours = (reverse ? reverse_ : forward_).count;
    const int64_t count = colours + (check_in_reverse_ == reverse ? 1 : 0);
    if (count == 0) continue;
    const int64_t chunks = (count - 1) / chunk_size + 1;
    const auto size = static_cast<int>((count - 1) / chunks + 1);
    for (int pass = 0; pass < colours; ++pass)
      chunk_of_pass.push_back(chunks_.size() + pass / size);
    for (int first = 0; first < count; first += size) chunks_.push_back({reverse, first, size});
    if (chunks == 1) chunks_.back().seeds = seeds_of(chunks_.back());
  }
  for (size_t entry = 0; entry < colouring.readings.size(); ++entry) {
    const auto [pass, position] = colouring.readings[entry];
    Chunk& chunk = chunks_[chunk_of_pass[pass]];
    const int64_t row = pass - (chunk.reverse ? forward_.count : 0) - chunk.first;
    chunk.entries.push_back(static_cast<int>(entry));
    chunk.places.push_back(row * (chunk.reverse ? axes.columns : axes.rows) + position);
  }
}

// The check is the pass after the last colour of its mode.
std::optional<int> Passes::check_row(const Chunk& chunk) const {
  const int row = (chunk.reverse ? reverse_ : forward_).count - chunk.first;
  if (check_in_reverse_ != chunk.reverse || row >= chunk.size) return std::nullopt;
  return row;
}

Tensor Passes::seeds_of(const Chunk& chunk) const {
  const std::vector<int>& colours = (chunk.reverse ? reverse_ : forward_).of;
  const int64_t length = std::ssize(colours);
  const std::optional<int> checks = check_row(chunk);
  Tensor seeds = zeros({chunk.size, length}, dtype_);
  visit_elements(seeds, [&]<class T>(T* data) {
    for (int i = 0; i < length; ++i) {
      const int row = colours[i] - chunk.first;
      if (row >= 0 && row < chunk.size) data[row * length + i] = 1;
      if (checks) data[*checks * length + i] = static_cast<T>(probe_at(i));
    }
  });
  return seeds;
}

Tensor Passes::run(const char* op, Sweep sweep) const {
  Tensor entries = Dense::allocate({{columns_->size()}, DType::kFloat64, Device::cpu()});
  auto* values = as_dense(entries)->data<double>();
  std::vector<double> expected;
  for (const Chunk& chunk : chunks_) {
    const Tensor found =
        contiguous(sweep(chunk.reverse, chunk.seeds.defined() ? chunk.seeds : seeds_of(chunk)));
    visit_elements(found, [&](const auto* data) {
      for (size_t k = 0; k < chunk.entries.size(); ++k)
        values[chunk.entries[k]] = data[chunk.places[k]];
    });
    if (const std::optional<int> row = check_row(chunk)) expected = found[*row].to_vector<double>();
  }
  if (!expected.empty()) check(op, values, expected);
  return entries;
}

// Terms that cancel can leave a rounding error that is large for their line. So the tolerance is a
// small fraction of the line's own magnitude plus a far smaller one of the largest line's.
void Passes::check(const char* op, const double* values,
                   const std::vector<double>& expected) const {
  const bool reverse = check_in_reverse_.value_or(false);
  std::vector<double> sums(expected.size());
  std::vector<double> sizes(expected.size());
  for (int j = 0; j < columns_->lines(); ++j) {
    for (const int i : (*columns_)[j]) {
      const double term = *values++ * probe_at(reverse ? i : j);
      sums[reverse ? j : i] += term;
      sizes[reverse ? j : i] += std::abs(term);
    }
  }
  double largest = 0;
  for (const double size : sizes) largest = std::isfinite(size) ? std::max(largest, size) : largest;
  for (size_t i = 0; i < expected.size(); ++i) {
    const double allowed = std::sqrt(epsilon_) * sizes[i] + std::pow(epsilon_, 0.75) * largest;
    if (!(std::abs(sums[i] - expected[i]) > allowed)) continue;
    fail(op, ": the given pattern lacks an entry in ", reverse ? "column " : "row ", i,
         ". Along a test direction the derivative there is ", expected[i],
         ", and the matrix gives ", sums[i],
         ".\n  Add the entry. If the difference is rounding, set check_pattern to false.");
  }
}

}  // namespace lamina::internal::sparse
