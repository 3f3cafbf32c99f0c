// A block yields the function's outputs, and then the final value of each argument that it wrote.
// The step that applies it gives those back as they are outside, and then any derivatives.
#include "lamina/transforms/staged.h"

#include "lamina/dispatch/dispatch.h"
#include "lamina/transforms/grad.h"
#include "lamina/transforms/jacobian.h"
#include "lamina/transforms/levels/batched_level.h"
#include "lamina/transforms/levels/subgraph.h"
#include "lamina/transforms/script/block.h"

namespace lamina::internal {
namespace {

constexpr int64_t kUnbatched = -1;

// A block as a Body. The block takes the leaves that `replaced` marks, and its first `primary`
// results are differentiated.
class BlockBody {
 public:
  BlockBody(ListFunction block, Flags replaced, size_t primary)
      : block_(block), replaced_(std::move(replaced)), primary_(primary) {}

  Outputs operator()(Tensors leaves) const {
    results = block_(picked(leaves, replaced_));
    Outputs outputs = {{}, primary_, Counts(results.size(), 1)};
    for (Tensor& result : results) outputs.slots.push_back(&result);
    return outputs;
  }

  mutable TensorList results;

 private:
  ListFunction block_;
  Flags replaced_;
  size_t primary_;
};

Flags floating_flags(Tensors tensors) {
  Flags flags;
  for (const Tensor& x : tensors) flags.push_back(has_derivative(x.dtype()));
  return flags;
}

// The first setting of each derivative is how many outputs it differentiates.
BlockBody derivative_body(ListFunction block, Tensors primals, const Shape& settings) {
  return {block, floating_flags(primals), static_cast<size_t>(settings[0])};
}

constexpr Staged kStagedGrad = {"grad", [](Tensors primals, const Shape& settings, auto blocks) {
                                  const BlockBody body =
                                      derivative_body(blocks[0], primals, settings);
                                  const TensorList slopes = run_grad(primals, {}, {}, body);
                                  return list_of(body.results, slopes);
                                }};

constexpr Staged kStagedJvp = {
    "jvp", [](Tensors operands, const Shape& settings, auto blocks) {
      const Tensors primals = operands.first(operands.size() / 2);
      const BlockBody body = derivative_body(blocks[0], primals, settings);
      const TensorList tangents = run_jvp(primals, operands.subspan(primals.size()), body);
      return list_of(body.results, tangents);
    }};

// A Jacobian does not give its function's differentiated outputs.
template <JacobianCore& kCore>
TensorList run_jacobian(Tensors primals, const Shape& settings,
                        absl::Span<const ListFunction> blocks) {
  const BlockBody body = derivative_body(blocks[0], primals, settings);
  const BatchOptions options = {static_cast<Randomness>(int64_t{settings[1]})};
  const TensorList parts = kCore(options, primals, {}, {}, body);
  return list_of(Tensors(body.results).subspan(settings[0]), parts);
}
constexpr Staged kStagedJacfwd = {"jacfwd", run_jacobian<run_jacfwd>};
constexpr Staged kStagedJacrev = {"jacrev", run_jacobian<run_jacrev>};

// Its settings are the randomness, the dim of each input, and that of each result.
constexpr Staged kStagedVmap = {
    "vmap", [](Tensors inputs, const Shape& settings, auto blocks) {
      VmapOptions options = {.randomness = static_cast<Randomness>(int64_t{settings[0]})};
      Flags batched;
      for (size_t i = 1; i < settings.size(); ++i) {
        const int64_t dim = settings[i];
        const bool is_input = i <= inputs.size();
        if (is_input) batched.push_back(dim != kUnbatched);
        (is_input ? options.in_dims : options.out_dims)
            .push_back(dim != kUnbatched ? std::optional(dim) : std::nullopt);
      }
      const BlockBody body(blocks[0], batched, 0);
      run_vmap(options, inputs, Counts(inputs.size(), 1), body);
      return std::move(body.results);
    }};

// One call of a transform's function, up to where the transform is applied.
class StagedCall {
 public:
  // The operands are taken before the function can write to them.
  StagedCall(const char* transform, Tensors inputs, const Slots& others)
      : arguments(transform, inputs, others) {
    for (const Tensor& x : inputs) operands.push_back(snapshot(x));
  }

  void run(Block& block, Body body) {
    outputs = body(arguments.inner());
    TensorList results = read_slots(outputs.slots);
    arguments.collect_writes([&](size_t i, const Tensor& x) {
      written.push_back(i);
      return results.emplace_back(x);
    });
    block.yield(results);
    types = types_of(results);
  }

  void run_derivative(ScriptLevel& script, const char* transform, Tensors primals, Body body) {
    Block block(script, Block::Kind::kDerivative, transform, &arguments);
    for (size_t i = 0; i < primals.size(); ++i) {
      if (!has_derivative(primals[i].dtype())) continue;
      arguments.replace(i, block.add_input(primals[i].type(), operands[i]), primals[i].strides());
    }
    run(block, body);
  }

  // Fills the output slots, from `first` on, with the step's results, and returns the derivatives.
  TensorList finish(TensorList given, size_t first = 0) {
    auto next = given.begin();
    for (size_t i = first; i < outputs.slots.size(); ++i) *outputs.slots[i] = std::move(*next++);
    arguments.write_back(Tensors(next, written.size()));
    given.erase(given.begin(), next + written.size());
    return given;
  }

  Arguments arguments;
  TensorList operands;
  Outputs outputs;
  Counts written;
  // The types of what the block yielded.
  TypeList types;
};

}  // namespace

ScriptLevel* staging_level(const BatchOptions& options) {
  ScriptLevel* const script = ScriptLevel::innermost();
  return script != nullptr && script->options().stages_transforms && !options.chunk_size ? script
                                                                                         : nullptr;
}

TensorList stage_grad(ScriptLevel& script, Tensors primals, const Slots& others, Body body) {
  StagedCall call("grad", primals, others);
  call.run_derivative(script, "grad", primals, body);
  return call.finish(apply_staged(script, kStagedGrad, call.operands, {call.outputs.primary},
                                  [&] { return joined_lists(call.types, types_of(primals)); }));
}

TensorList stage_jvp(ScriptLevel& script, Tensors primals, Tensors tangents, Body body) {
  const Slots no_others;
  StagedCall call("jvp", primals, no_others);
  for (const Tensor& tangent : tangents) call.operands.push_back(snapshot(tangent));
  call.run_derivative(script, "jvp", primals, body);
  const size_t primary = call.outputs.primary;
  return call.finish(apply_staged(script, kStagedJvp, call.operands, {primary}, [&] {
    return joined_lists(call.types, absl::MakeConstSpan(call.types).first(primary));
  }));
}

TensorList stage_jacobian(ScriptLevel& script, bool forward, Randomness randomness, Tensors primals,
                          const Slots& others, Body body) {
  const Staged& staged = forward ? kStagedJacfwd : kStagedJacrev;
  StagedCall call(staged.name, primals, others);
  call.run_derivative(script, staged.name, primals, body);
  const size_t primary = call.outputs.primary;
  const auto types = [&] {
    TypeList all(call.types.begin() + primary, call.types.end());
    for (const TensorType& output : absl::MakeConstSpan(call.types).first(primary)) {
      for (const Tensor& input : primals) {
        const TensorType& model = forward ? output : input.type();
        all.push_back({joined(output.shape, input.shape()), model.dtype, model.device});
      }
    }
    return all;
  };
  const Shape settings = {primary, static_cast<int>(randomness)};
  return call.finish(apply_staged(script, staged, call.operands, settings, types), primary);
}

void stage_vmap(ScriptLevel& script, Randomness randomness, SymInt size, Tensors inputs,
                const BatchDims& in_dims, Body body,
                absl::FunctionRef<BatchDims(const Outputs&)> out_dims_of) {
  const Slots no_others;
  StagedCall call("vmap", inputs, no_others);
  BatchDims out_dims;
  {
    Block block(script, Block::Kind::kBatch, "vmap", &call.arguments, size);
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!in_dims[i]) continue;
      const Tensor& x = inputs[i];
      const TensorType example = {without_dim(x.shape(), *in_dims[i]), x.dtype(), x.device()};
      call.arguments.replace(i, block.add_input(example), example_strides(x, *in_dims[i]));
    }
    call.run(block, body);
    out_dims = out_dims_of(call.outputs);
  }
  for (const size_t i : call.written) out_dims.push_back(in_dims[i]);
  Shape settings = {static_cast<int>(randomness)};
  for (const auto& dim : in_dims) settings.push_back(dim.value_or(kUnbatched));
  for (const auto& dim : out_dims) settings.push_back(dim.value_or(kUnbatched));
  call.finish(apply_staged(script, kStagedVmap, call.operands, std::move(settings), [&] {
    TypeList types = call.types;
    for (size_t i = 0; i < types.size(); ++i) {
      if (out_dims[i]) types[i].shape = with_dim(types[i].shape, *out_dims[i], size);
    }
    return types;
  }));
}

}  // namespace lamina::internal
