#include "lamina/transforms/vmap.h"

#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"
#include "lamina/transforms/levels/batched_level.h"
#include "lamina/transforms/staged.h"

namespace lamina::internal {
namespace {

// Expands the dims given per argument or per output into one per leaf.
BatchDims per_leaf(const char* option, const std::vector<std::optional<int64_t>>& given,
                   const Counts& parts, const char* part_name) {
  if (given.size() > 1 && given.size() != parts.size()) {
    fail("vmap: ", option, " has ", given.size(), " entries for ", parts.size(), " ", part_name,
         ". Give one for each, or one for all.");
  }
  BatchDims dims;
  for (size_t i = 0; i < parts.size(); ++i) {
    dims.insert(dims.end(), parts[i], given.empty() ? 0 : given[given.size() == 1 ? 0 : i]);
  }
  return dims;
}

// Normalises the dims, and returns the size that they all have.
SymInt batch_size(Tensors inputs, BatchDims& dims) {
  std::optional<size_t> first;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!dims[i]) continue;
    if (inputs[i].dim() == 0) {
      fail<IndexError>("vmap: cannot map over the 0-dim ", inputs[i].type(),
                       ". Give its argument the in_dim std::nullopt.");
    }
    dims[i] = normalize_dim("vmap", *dims[i], inputs[i]);
    if (!first) first = i;
    if (inputs[i].shape()[*dims[i]] != inputs[*first].shape()[*dims[*first]]) {
      fail("vmap: the batch sizes differ: dim ", *dims[*first], " of ", inputs[*first].type(),
           " and dim ", *dims[i], " of ", inputs[i].type());
    }
  }
  if (!first) fail("vmap: no tensor is mapped over, so the batch has no size");
  return inputs[*first].shape()[*dims[*first]];
}

Tensor moved(const Tensor& x, int64_t from, int64_t to) {
  const RuleScope pure;
  return from == to ? x : movedim(x, from, to);
}

}  // namespace

void run_vmap(const VmapOptions& options, Tensors inputs, const Counts& per_argument, Body body) {
  BatchDims in_dims = per_leaf("in_dims", options.in_dims, per_argument, "arguments");
  const SymInt total = batch_size(inputs, in_dims);
  const auto out_dims_of = [&](const Outputs& results) {
    BatchDims dims = per_leaf("out_dims", options.out_dims, results.parts, "outputs");
    for (size_t i = 0; i < dims.size(); ++i) {
      if (dims[i]) dims[i] = normalize_new_dim("vmap", *dims[i], *results.slots[i]);
    }
    return dims;
  };
  if (ScriptLevel* script = staging_level({options.randomness, options.chunk_size})) {
    return stage_vmap(*script, options.randomness, total, inputs, in_dims, body, out_dims_of);
  }
  const Slots no_others;
  Outputs outputs;
  BatchDims out_dims;

  const auto run = [&](const Chunk& chunk) {
    TensorList slices(inputs.begin(), inputs.end());
    for (size_t i = 0; i < slices.size() && chunk.size != total; ++i) {
      if (in_dims[i]) slices[i] = narrow(inputs[i], *in_dims[i], chunk.start, chunk.size);
    }
    Arguments arguments("vmap", slices, no_others);
    TensorList batches;
    {
      BatchedLevel level(chunk, &arguments);
      for (size_t i = 0; i < slices.size(); ++i) {
        if (!in_dims[i]) continue;
        arguments.replace(i, level.wrap(moved(snapshot(slices[i]), *in_dims[i], 0)),
                          example_strides(slices[i], *in_dims[i]));
      }
      outputs = body(arguments.inner());
      out_dims = out_dims_of(outputs);
      for (size_t i = 0; i < out_dims.size(); ++i) {
        Tensor& output = *outputs.slots[i];
        if (out_dims[i]) {
          batches.push_back(level.unwrap(output));
          output = {};
        } else if (level.is_batched(output)) {
          fail("vmap: a ", output.type(),
               " output depends on the batch, so its out_dim cannot be std::nullopt");
        } else {
          output = snapshot(output);
        }
      }
      arguments.collect_writes(
          [&](size_t i, const Tensor& x) { return moved(level.unwrap(x), 0, *in_dims[i]); });
    }
    arguments.write_back();
    return batches;
  };

  TensorList batches = run_chunks("vmap", total, {options.randomness, options.chunk_size}, run);
  for (size_t i = 0, next = 0; i < out_dims.size(); ++i) {
    if (out_dims[i]) *outputs.slots[i] = moved(batches[next++], 0, *out_dims[i]);
  }
  batches.clear();
  make_independent(outputs.slots);
}

}  // namespace lamina::internal
