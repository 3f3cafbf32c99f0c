// The rules of the attention primitives. Reverse mode records the tangent as one linear node, whose
// transpose is the tiled pullback. Every other derivative is WholeAttention's.
#include "lamina/ops/nn/attention.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

// The mask's position among the inputs, and the number of inputs that may have a derivative.
constexpr size_t kMask = 3;
constexpr size_t kMoving = 4;

const AttentionAttributes& attributes_of(const Call& call) {
  return call.get<AttentionAttributes>();
}

// The position of kAttentionPullback's cotangent, after the inputs and the outputs of kAttention.
size_t cotangent_position(const Call& call) { return attributes_of(call).input_count() + 2; }

WholeAttention whole(const Call& call) {
  const AttentionAttributes& attributes = attributes_of(call);
  return WholeAttention(
      {call.x(0), call.x(1), call.x(2), attributes.masked ? call.x(kMask) : Tensor(),
       attributes.drops() ? call.x(attributes.input_count() - 1) : Tensor(), attributes});
}

AttentionTangents tangents_of(const JvpCall& call) {
  const auto of = [&](size_t i) { return AttentionTangents::Tangent{call.t(i), call.is_steep(i)}; };
  return {of(0), of(1), of(2),
          attributes_of(call).masked ? of(kMask) : AttentionTangents::Tangent()};
}

// ---- Shape rules.

// Checks the inputs, which `more` operands follow.
void check_inputs(const Call& call, size_t more) {
  const char* op = call.primitive.name;
  const AttentionAttributes& attributes = attributes_of(call);
  if (attributes.dropout.is_symbolic()) fail(op, ": the probability of dropout is symbolic");
  require_share(op, "the probability of dropout", attributes.dropout.to<double>());
  if (const size_t count = attributes.input_count() + more; call.operands.size() != count)
    fail(op, ": needs ", count, " operands, and got ", call.operands.size());
  const Tensor& query = call.x(0);
  if (query.dtype() != DType::kFloat32 && query.dtype() != DType::kFloat64)
    fail(op, ": needs float32 or float64, and got ", query.type());
  check_rank_at_least(op, query, 2);
  const auto require = [&](const Tensor& x, bool fits) {
    if (!fits) fail(op, ": ", x.type(), " does not fit the query ", query.type());
    check_same_device(op, query, x);
  };
  const Shape batch = batch_shape(query);
  const Tensor& key = call.x(1);
  const Tensor& value = call.x(2);
  for (const Tensor* x : {&key, &value})
    require(*x, x->dtype() == query.dtype() && x->dim() == query.dim() && batch_shape(*x) == batch);
  require(key, key.size(-1) == query.size(-1));
  require(value, value.size(-2) == key.size(-2));
  if (attributes.masked) {
    const Tensor& mask = call.x(kMask);
    require(mask, (mask.dtype() == DType::kBool || mask.dtype() == query.dtype()) &&
                      mask.dim() == query.dim() &&
                      broadcasts_to(mask.shape(), joined(batch, {query.size(-2), key.size(-2)})));
  }
  if (attributes.drops()) {
    const Tensor& seeds = call.x(attributes.input_count() - 1);
    require(seeds, seeds.dtype() == DType::kInt64 && seeds.dim() >= 1 &&
                       seeds.dim() <= rank(batch) + 1 &&
                       seeds.shape() == joined(subshape(batch, 0, seeds.dim() - 1), 2));
  }
}

TensorType with_width(const Tensor& x, SymInt width) {
  return {with_size(x.shape(), x.dim() - 1, width), x.dtype(), x.device()};
}

TensorType output_type(const Call& call, int output) {
  return with_width(call.x(0), output == 0 ? call.x(2).size(-1) : SymInt(2));
}

TensorType infer_attention(const Call& call, int output) {
  check_inputs(call, 0);
  return output_type(call, output);
}

TensorType infer_pullback(const Call& call, int output) {
  check_inputs(call, 3);
  for (const int i : {0, 1, 2}) {
    const Tensor& x = call.x(attributes_of(call).input_count() + i);
    if (const TensorType type = output_type(call, i % 2); x.type() != type)
      fail(call.primitive.name, ": needs ", type, " in place of ", x.type());
  }
  if (!attributes_of(call).wants(output)) return with_width(call.x(0), 0);
  if (output != kMask) return call.x(output).type();
  if (!attributes_of(call).masked || !call.x(kMask).is_floating_point())
    fail(call.primitive.name, ": only a floating-point mask has a cotangent");
  const Shape shape = joined(batch_shape(call.x(0)), {call.x(kMask).size(-2), call.x(1).size(-2)});
  return {shape, call.x(0).dtype(), call.x(0).device()};
}

// ---- Batching. Only the mask need not be expanded.

TensorList batch(const BatchCall& call) {
  TensorList held;
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const bool is_mask = i == kMask && attributes_of(call).masked;
    held.push_back(is_mask ? with_leading_dim(call, i) : with_batch(call, i));
  }
  return dispatch_all(Call{call.primitive, OperandList(held.begin(), held.end()), call.attributes});
}

// ---- Derivatives.

// It takes the inputs and the outputs of kAttention, and the tangents of the query, the key, the
// value and the mask, each of which may be the number 0.
constinit const Primitive kAttentionTangent = {
    .name = "attention_tangent",
    .family = Family::kOpaque,
    .infer = output_type,
    .transpose =
        [](const TransposeCall& call) {
          const size_t first = cotangent_position(call);
          AttentionAttributes attributes = attributes_of(call);
          attributes.of_query = call.linear[first];
          attributes.of_key = call.linear[first + 1];
          attributes.of_value = call.linear[first + 2];
          attributes.of_mask = call.linear[first + kMask];
          OperandList operands(call.operands.begin(), call.operands.begin() + first);
          operands.emplace_back(call.cotangent());
          TensorList cotangents(first);
          for (Tensor& x : dispatch_all(Call{kAttentionPullback, operands, attributes})) {
            const size_t i = cotangents.size();
            cotangents.push_back(call.linear[i] ? sum_to(std::move(x), call.x(i).shape())
                                                : Tensor());
          }
          return cotangents;
        },
    .run =
        [](const Call& call) {
          const auto of = [&](size_t i) -> AttentionTangents::Tangent {
            const Operand& tangent = call.operands[cotangent_position(call) + i];
            return {tangent.is_tensor() ? tangent.tensor() : Tensor()};
          };
          return results(whole(call).pushforward({of(0), of(1), of(2), of(kMask)}));
        },
    .operand_count = -1,
    .expands = true,
};

TensorList attention_jvp(const JvpCall& call) {
  const AttentionTangents tangents = tangents_of(call);
  if (!call.recorded) return results(whole(call).pushforward(tangents), Tensor());
  OperandList operands(call.operands.begin(), call.operands.end());
  operands.insert(operands.end(), call.outputs.begin(), call.outputs.end());
  for (const auto* tangent : {&tangents.query, &tangents.key, &tangents.value, &tangents.mask})
    operands.push_back(tangent->value.defined() ? Operand(tangent->value) : Operand(0));
  return results(dispatch_all(Call{kAttentionTangent, operands, call.attributes})[0], Tensor());
}

TensorList pullback_jvp(const JvpCall& call) {
  const size_t last = cotangent_position(call);
  const Tensors of_inputs = call.tangents.first(attributes_of(call).input_count());
  TensorList tangents(kMoving);
  if (std::ranges::any_of(of_inputs, [](const Tensor& x) { return x.defined(); }))
    tangents = whole(call).pullback_tangents(call.x(last), tangents_of(call));
  if (!call.t(last).defined()) return tangents;
  OperandList operands(call.operands.begin(), call.operands.end());
  operands[last] = call.t(last);
  const TensorList linear = dispatch_all(Call{kAttentionPullback, operands, call.attributes});
  for (size_t i = 0; i < kMoving; ++i) {
    if (attributes_of(call).wants(i)) tangents[i] = add_tangents(tangents[i], linear[i]);
  }
  return tangents;
}

TensorList transpose_pullback(const TransposeCall& call) {
  if (std::count(call.linear.begin(), call.linear.end() - 1, true) != 0)
    fail("a derivative rule took a tangent for an input of attention");
  const auto of = [&](size_t i) -> AttentionTangents::Tangent {
    return {attributes_of(call).wants(i) ? call.cotangent(i) : Tensor()};
  };
  TensorList cotangents(call.operands.size());
  cotangents.back() = whole(call).pushforward({of(0), of(1), of(2), of(kMask)});
  return cotangents;
}

}  // namespace

constinit const Primitive kAttention = {
    .name = "attention",
    .family = Family::kMatrixFunction,
    .attributes = &kSchema<AttentionAttributes>,
    .infer = infer_attention,
    .jvp = attention_jvp,
    .batch = batch,
    .decompose =
        [](const Call& call) {
          const WholeAttention attention = whole(call);
          return results(attention.output(), attention.normalisers());
        },
    .operand_count = -1,
    .output_count = 2,
    .can_fail = false,
};

constinit const Primitive kAttentionPullback = {
    .name = "attention_pullback",
    .family = Family::kMatrixFunction,
    .attributes = &kSchema<AttentionAttributes>,
    .infer = infer_pullback,
    .jvp = pullback_jvp,
    .transpose = transpose_pullback,
    .batch = batch,
    .decompose =
        [](const Call& call) {
          TensorList cotangents = whole(call).pullback(call.x(cotangent_position(call)));
          for (size_t i = 0; i < kMoving; ++i) {
            if (!cotangents[i].defined()) cotangents[i] = zeros_of(with_width(call.x(0), 0));
          }
          return cotangents;
        },
    .operand_count = -1,
    .output_count = kMoving,
    .can_fail = false,
};

Tensor tiled_attention(const AttentionInputs& in) {
  Shape batch = batch_shape(in.query);
  for (const Tensor* x : {&in.key, &in.value}) broadcast_into(batch, batch_shape(*x));
  TensorList held;
  for (const Tensor* x : {&in.query, &in.key, &in.value})
    held.push_back(expanded(*x, joined(batch, {x->size(-2), x->size(-1)})));
  if (in.mask.defined()) {
    const Shape ones(held[0].dim() - in.mask.dim(), 1);
    held.push_back(reshaped(in.mask, joined(ones, in.mask.shape())));
  }
  if (in.seeds.defined()) held.push_back(in.seeds);
  return dispatch_all(Call{kAttention, OperandList(held.begin(), held.end()), in.attributes})[0];
}

}  // namespace lamina::internal
