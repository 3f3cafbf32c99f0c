#include "lamina/transforms/levels/batched_level.h"

#include <algorithm>
#include <numeric>

#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal {

Shape example_strides(const Tensor& x, int64_t dim) {
  const Shape shape = without_dim(x.shape(), dim);
  const Shape all = x.strides();
  Shape strides = without_dim(all, dim);
  if (all[dim] == 0 || all[dim] >= extent(shape, strides)) return strides;
  Dims order(shape.size(), 0);
  std::iota(order.rbegin(), order.rend(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](int64_t a, int64_t b) { return strides[a] < strides[b]; });
  SymInt step = 1;
  for (const int64_t d : order) {
    if (strides[d] == 0) continue;
    strides[d] = step;
    step *= shape[d];
  }
  return strides;
}

TensorList run_chunks(const char* transform, SymInt total, const BatchOptions& options,
                      absl::FunctionRef<TensorList(const Chunk&)> run) {
  if (options.chunk_size && *options.chunk_size < 1) {
    fail(transform, ": chunk_size must be positive, and is ", *options.chunk_size);
  }
  std::vector<Tensor> keys;
  if (!options.chunk_size || total <= *options.chunk_size) {
    return run({transform, options.randomness, total, 0, total, keys});
  }
  std::vector<TensorList> columns;
  for (SymInt start = 0; start < total; start += *options.chunk_size) {
    const SymInt size = sym_min(*options.chunk_size, total - start);
    TensorList results = run({transform, options.randomness, total, start, size, keys});
    if (start == 0) columns.resize(results.size());
    if (results.size() != columns.size()) {
      fail(transform, ": the function returned ", columns.size(), " tensors for one chunk and ",
           results.size(), " for another");
    }
    for (size_t i = 0; i < results.size(); ++i) columns[i].push_back(std::move(results[i]));
  }
  TensorList joined;
  for (TensorList& column : columns) {
    joined.push_back(concatenated(column, 0));
    column.clear();
  }
  return joined;
}

Tensor BatchedLevel::wrap(Tensor batch) const {
  const TensorType type = {without_dim(batch.shape(), 0), batch.dtype(), batch.device()};
  return make_wrapper(type, std::move(batch));
}

bool BatchedLevel::is_batched(const Tensor& x) const { return owns(current(x)); }

Tensor BatchedLevel::unwrap(const Tensor& x) const {
  const Tensor value = current(x);
  if (const Tensor* batch = payload<Tensor>(value)) return *batch;
  return expanded(snapshot(value), with_dim(x.shape(), 0, chunk_.size));
}

TensorList BatchedLevel::process(const Call& call) {
  if (call.primitive.draws) return results(draw_key(call));
  const Opaque* opaque = as_opaque(call.primitive, call.attributes);
  // The shape rule sees one example, so its errors match those of a loop over the batch.
  const TypeList types = opaque == nullptr ? infer_all(call) : TypeList();
  OperandList operands(call.operands.begin(), call.operands.end());
  Flags batched(operands.size());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (const Tensor* batch = payload<Tensor>(operands[i])) {
      operands[i] = *batch;
      batched[i] = true;
    }
  }
  if (&call.primitive == &kAnyExample)
    return again(call, {reduce(kSum, operands[0].tensor(), {0}, false)});
  if (opaque != nullptr) {
    auto [values, shared] =
        opaque->batch(tensors_of(operands), batched, {chunk_.size, chunk_.randomness});
    for (size_t i = 0; i < values.size(); ++i) {
      if (shared.empty() || !shared[i]) values[i] = wrap(current(values[i]));
    }
    return values;
  }
  TensorList outputs =
      call.primitive.batch({{call.primitive, operands, call.attributes, call.donates && batched[0]},
                            batched,
                            chunk_.size});
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = make_wrapper(types[i], std::move(outputs[i]));
  }
  return outputs;
}

Tensor BatchedLevel::draw_key(const Call& call) {
  if (chunk_.randomness == Randomness::kError) {
    fail("a random op was called inside ", transform(),
         ", which must be told whether the examples share its draw.\n"
         "  Pass {.randomness = Randomness::kDifferent} or {.randomness = Randomness::kSame}.");
  }
  if (draws_ == chunk_.keys.size()) {
    Tensor key = std::move(dispatch_all(call)[0]);
    if (chunk_.randomness == Randomness::kDifferent) {
      key = dispatch(kRandomBits, {key}, ShapeAttributes{{chunk_.total, 2}});
    }
    chunk_.keys.push_back(std::move(key));
  }
  const Tensor& key = chunk_.keys[draws_++];
  if (chunk_.randomness == Randomness::kSame) return key;
  return wrap(chunk_.size == chunk_.total ? key : sliced(key, 0, chunk_.start, chunk_.size));
}

Tensor BatchedLevel::read(const Tensor& /*x*/, const char* op, const char* remedy) {
  fail(op, ": cannot read a value inside ", transform(), ", where this tensor stands for ",
       chunk_.total, " examples.\n  ", remedy);
}

void BatchedLevel::check_write(const char* op, const Tensor& target,
                               const Tensor& /*value*/) const {
  if (arguments_ != nullptr) arguments_->check_write(op, target);
}

std::string BatchedLevel::describe() const {
  return text(transform(), " (batch size ", chunk_.total, ")");
}

}  // namespace lamina::internal
