// The derivatives and vmap as blocks of a script. Each does to its arguments and results what the
// real transform does, and finds the types of its outputs with no rule.
#pragma once

#include "lamina/transforms/calling/invocation.h"
#include "lamina/transforms/vmap.h"

namespace lamina::internal {

class ScriptLevel;

// Null unless a transform that is called here is to be staged. One that runs in chunks calls its
// function for each, and so is not.
ScriptLevel* staging_level(const BatchOptions& options = {});

// They take and give what run_grad, run_jvp and the JacobianCores do.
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
