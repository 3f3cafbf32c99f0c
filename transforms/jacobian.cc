// A Jacobian is a derivative, batched over a basis: one vector for each element of the inputs, or
// of the outputs.
#include "lamina/transforms/jacobian.h"

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"
#include "lamina/transforms/levels/batched_level.h"
#include "lamina/transforms/levels/dual_level.h"
#include "lamina/transforms/levels/tape.h"
#include "lamina/transforms/staged.h"

namespace lamina::internal {
namespace {

bool is_being_compiled() {
  for (const Scope* scope = innermost_scope; scope != nullptr; scope = scope->enclosing()) {
    const auto* level = dynamic_cast<const CapturingLevel*>(scope);
    if (level != nullptr && std::string_view(level->transform()) == "compile") return true;
  }
  return false;
}

// The unit vectors of all the floating-point elements of some tensors, in order.
class Basis {
 public:
  explicit Basis(Tensors leaves) : leaves_(leaves) {
    for (const Tensor& leaf : leaves) {
      starts_.push_back(size_);
      if (has_derivative(leaf.dtype())) size_ += leaf.numel();
    }
  }

  SymInt size() const { return size_; }

  // Each leaf's part of the chunk's vectors, batched. It is undefined for an integer leaf.
  TensorList vectors(const Chunk& chunk, const BatchedLevel& level) const {
    TensorList parts(leaves_.size());
    for (size_t i = 0; i < parts.size(); ++i) {
      if (!has_derivative(leaves_[i].dtype())) continue;
      const Tensor vectors = rows(i, chunk);
      // Scaling by 1 tells the compiler that these zeros are a derivative's, and may be dropped.
      parts[i] = level.wrap(
          ops_are_withheld() && is_being_compiled() ? dispatch(kScale, {vectors, 1}) : vectors);
    }
    return parts;
  }

  // The rows of `batch` that belong to leaf `i`, with the batch dim reshaped to the leaf's dims.
  Tensor part(size_t i, const Tensor& batch) const {
    const Tensor& leaf = leaves_[i];
    const Shape shape = joined(leaf.shape(), without_dim(batch.shape(), 0));
    if (!has_derivative(leaf.dtype())) return zeros(shape, batch.options());
    return reshaped(leaf.numel() == size_ ? batch : sliced(batch, 0, starts_[i], leaf.numel()),
                    shape);
  }

 private:
  Tensor rows(size_t i, const Chunk& chunk) const {
    const Tensor& leaf = leaves_[i];
    const SymInt count = leaf.numel();
    const Shape shape = with_dim(leaf.shape(), 0, chunk.size);
    if (count == size_ && chunk.size == size_) return reshaped(eye(count, leaf.options()), shape);
    const Tensor positions = arange(chunk.size, leaf.device()) + (chunk.start - starts_[i]);
    const Tensor hits = reshaped(positions, {chunk.size, 1}) == arange(count, leaf.device());
    return reshaped(hits.to(leaf.dtype()), shape);
  }

  Tensors leaves_;
  Shape starts_;
  SymInt size_ = 0;
};

// A complex number has two directions, and the derivatives along them make one complex number only
// if the function is holomorphic.
void check_real(const char* transform, const char* what, Tensors leaves) {
  for (const Tensor& leaf : leaves) {
    if (!leaf.is_complex()) continue;
    fail(transform, ": ", what, " must be real, and one is ", leaf.type(),
         ".\n  Go through view_as_real() and view_as_complex().");
  }
}

TensorList unwrap_all(const BatchedLevel& level, Tensors derivatives, Tensors models) {
  TensorList batches;
  for (size_t i = 0; i < derivatives.size(); ++i) {
    batches.push_back(level.unwrap(or_zeros(derivatives[i], models[i])));
  }
  return batches;
}

// Moves the first `count` dims behind the others.
Tensor rotated(const Tensor& x, int64_t count) {
  if (count == 0 || count == x.dim()) return x;
  Dims order;
  for (int64_t d = 0; d < x.dim(); ++d) order.push_back((d + count) % x.dim());
  return dispatch(kPermute, {x}, DimsAttributes{order});
}

TensorList make_each_independent(TensorList blocks) {
  for (Tensor& block : blocks) block = independent(std::move(block));
  return blocks;
}

Slots aux_slots(const Outputs& outputs) {
  return {outputs.slots.begin() + outputs.primary, outputs.slots.end()};
}

}  // namespace

TensorList run_jacfwd(const BatchOptions& options, Tensors primals, const Counts& per_argument,
                      const Slots& others, Body body) {
  check_differentiable("jacfwd", primals, per_argument);
  check_real("jacfwd", "the arguments", primals);
  if (ScriptLevel* script = staging_level(options)) {
    return stage_jacobian(*script, /*forward=*/true, options.randomness, primals, others, body);
  }
  const Basis basis(primals);
  Outputs outputs;
  TensorList columns = run_chunks("jacfwd", basis.size(), options, [&](const Chunk& chunk) {
    BatchedLevel level(chunk);
    Arguments arguments("jacfwd", primals, others);
    DualOutputs result =
        push_tangents("jvp", Mode::kForward, arguments, primals, basis.vectors(chunk, level), body);
    // Every chunk starts from the same point.
    if (chunk.is_last()) arguments.write_back();
    outputs = std::move(result.outputs);
    // An aux tensor differs between the columns only through their random draws.
    for (Tensor* aux : aux_slots(outputs)) {
      if (level.is_batched(*aux)) *aux = select(level.unwrap(*aux), 0, 0);
    }
    return unwrap_all(level, result.tangents, read_slots(outputs.slots));
  });
  make_independent(aux_slots(outputs));
  TensorList blocks;
  for (const Tensor& column : columns) {
    for (size_t i = 0; i < primals.size(); ++i) {
      blocks.push_back(rotated(basis.part(i, column), primals[i].dim()));
    }
  }
  columns.clear();
  return make_each_independent(std::move(blocks));
}

TensorList run_jacrev(const BatchOptions& options, Tensors primals, const Counts& per_argument,
                      const Slots& others, Body body) {
  check_differentiable("jacrev", primals, per_argument);
  if (ScriptLevel* script = staging_level(options)) {
    return stage_jacobian(*script, /*forward=*/false, options.randomness, primals, others, body);
  }
  Recorded recorded = record("jacrev", primals, others, body);
  const Tape& tape = recorded.tape;
  check_real("jacrev", "the results", tape.output_types);
  make_independent(aux_slots(recorded.outputs));
  if (tape.output_types.size() == 1 && tape.output_types[0].dim() == 0 && !options.chunk_size) {
    return finish_derivatives(
        pull_back(tape, std::move(recorded.saved), {ones_like(tape.output_types[0])}), primals);
  }
  const Basis basis(tape.output_types);
  TensorList rows = run_chunks("jacrev", basis.size(), options, [&](const Chunk& chunk) {
    BatchedLevel level(chunk);
    std::vector<Tensor> saved = recorded.saved;
    if (chunk.is_last()) recorded.saved.clear();
    return unwrap_all(level, pull_back(tape, std::move(saved), basis.vectors(chunk, level)),
                      primals);
  });
  TensorList blocks;
  for (size_t i = 0; i < tape.output_types.size(); ++i) {
    for (const Tensor& row : rows) blocks.push_back(basis.part(i, row));
  }
  rows.clear();
  return make_each_independent(std::move(blocks));
}

}  // namespace lamina::internal
