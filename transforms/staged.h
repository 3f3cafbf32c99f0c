// The derivatives and vmap as blocks of a script. Each treats its arguments and results as the real
// transform does, and infers its output types without running any rule.
#pragma once

#include "lamina/transforms/calling/invocation.h"
#include "lamina/transforms/vmap.h"

namespace lamina::internal {

class ScriptLevel;

// The level to stage a transform on, or null if the transform must run for real. A chunked
// transform calls its function once per chunk, and so is never staged.
ScriptLevel* staging_level(const BatchOptions& options = {});

// The staged forms of run_grad, run_jvp, and run_jacfwd and run_jacrev.
TensorList stage_grad(ScriptLevel& script, Tensors primals, const Slots& others, Body body);
TensorList stage_jvp(ScriptLevel& script, Tensors primals, Tensors tangents, Body body);
TensorList stage_jacobian(ScriptLevel& script, bool forward, Randomness randomness, Tensors primals,
                          const Slots& others, Body body);

// The batch dim of each leaf, if it has one.
using BatchDims = absl::InlinedVector<std::optional<int64_t>, 4>;

// `in_dims` are normalised, and `out_dims_of` gives the normalised ones of the function's outputs.
void stage_vmap(ScriptLevel& script, Randomness randomness, SymInt size, Tensors inputs,
                const BatchDims& in_dims, Body body,
                absl::FunctionRef<BatchDims(const Outputs&)> out_dims_of);

}  // namespace lamina::internal
