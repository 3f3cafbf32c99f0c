// The rules of the convolution primitives, written once as templates over the output: x, w or y.
#include "lamina/ops/nn/primitives.h"

#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina::internal {
namespace {

enum Role : uint8_t { kX, kW, kY };

struct Signature {
  const Primitive* primitive;
  Role operands[2];
};

// By the role of the output.
constexpr Signature kSignatures[] = {
    {&kConvInput, {kY, kW}}, {&kConvWeight, {kX, kY}}, {&kConv, {kX, kW}}};

template <Role kOutput>
TensorType infer(const Call& call, int /*output*/) {
  const char* op = call.primitive.name;
  const auto& attributes = call.get<ConvAttributes>();
  const SymInt groups = attributes.groups;
  const Tensor& a = call.x(0);
  const Tensor& b = call.x(1);
  check_rank(op, a, 4);
  check_rank(op, b, 4);
  check_same_dtype(op, a, b);
  check_same_device(op, a, b);
  if (a.is_floating_point() ? element_size(a.dtype()) < 2 : a.dtype() != DType::kInt64) {
    fail(op, ": needs int64 or a float of 16 bits or more, and got ", a.type());
  }
  const auto require = [&](bool fit) {
    if (!fit) fail(op, ": ", a.type(), " and ", b.type(), " do not fit ", groups, " groups");
  };
  require(groups > 0);
  Shape shape;
  if constexpr (kOutput == kY) {
    require(a.size(1) == b.size(1) * groups && b.size(0) % groups == 0);
    shape = {a.size(0), b.size(0)};
  } else if constexpr (kOutput == kX) {
    require(a.size(1) == b.size(0) && b.size(0) % groups == 0);
    shape = {a.size(0), b.size(1) * groups};
  } else {
    require(a.size(0) == b.size(0) && a.size(1) % groups == 0 && b.size(1) % groups == 0);
    shape = {b.size(1), a.size(1) / groups};
  }
  shape = joined(shape, attributes.size);
  check_sizes(op, shape);
  return {shape, a.dtype(), a.device()};
}

TensorList bilinear_jvp(const JvpCall& call) {
  return results(
      add_tangents(call.t(0).defined() ? again(call, {call.t(0), call.x(1)})[0] : Tensor(),
                   call.t(1).defined() ? again(call, {call.x(0), call.t(1)})[0] : Tensor()));
}

// The cotangent takes the output's role, and the linear operand becomes the output.
template <Role kOutput>
TensorList transpose(const TransposeCall& call) {
  if (call.linear[0] && call.linear[1]) fail("a derivative rule multiplied two tangents");
  const size_t linear = call.linear[0] ? 0 : 1;
  const Signature& other = kSignatures[kSignatures[kOutput].operands[linear]];
  const auto operand = [&](int i) -> const Tensor& {
    return other.operands[i] == kOutput ? call.cotangent() : call.x(1 - linear);
  };
  ConvAttributes attributes = call.get<ConvAttributes>();
  attributes.size = {call.x(linear).size(2), call.x(linear).size(3)};
  TensorList cotangents(2);
  cotangents[linear] = dispatch(*other.primitive, {operand(0), operand(1)}, attributes);
  return cotangents;
}

// A dim that the batch can be folded into. If it runs over all the groups, the batch goes inside
// each.
struct Slot {
  int64_t dim;
  bool grouped;
};

// kShared[a][b] is the dim that role a shares with role b: examples, input or output channels.
constexpr Slot kShared[3][3] = {
    {{}, {1, true}, {0, false}}, {{1, false}, {}, {0, true}}, {{0, false}, {1, true}, {}}};

// The dim of each role that runs over all the groups.
constexpr int64_t kGroupDim[] = {1, 0, 1};

Shape with_dims(const Shape& shape, int64_t dim, const Shape& sizes) {
  return joined(joined(subshape(shape, 0, dim), sizes), subshape(shape, dim + 1, rank(shape)));
}

// [batch, ..., runs * m, ...] to [..., runs * batch * m, ...].
Tensor fold(const Tensor& x, int64_t dim, SymInt runs) {
  const SymInt size = x.shape()[dim + 1];
  const Tensor split = reshaped(x, with_dims(x.shape(), dim + 1, {runs, size / runs}));
  return reshaped(movedim(split, 0, dim + 1),
                  with_size(without_dim(x.shape(), 0), dim, x.size(0) * size));
}

// The inverse of `fold`.
Tensor unfold_batch(const Tensor& x, int64_t dim, SymInt runs, SymInt batch) {
  const SymInt size = x.shape()[dim] / batch;
  const Tensor split = reshaped(x, with_dims(x.shape(), dim, {runs, batch, size / runs}));
  return reshaped(movedim(split, dim + 1, 0), with_dim(with_size(x.shape(), dim, size), 0, batch));
}

// If one operand is batched, the batch is folded into the dim that it shares with the output. If
// both are, the batch becomes more groups.
template <Role kOutput>
TensorList batch(const BatchCall& call) {
  const auto& roles = kSignatures[kOutput].operands;
  ConvAttributes attributes = call.get<ConvAttributes>();
  if (call.size == 0) {
    const auto example = [&](size_t i) {
      return zeros_of({example_shape(call, i), call.x(i).dtype(), call.x(i).device()});
    };
    const Tensor one = again(call, {example(0), example(1)})[0];
    return results(expanded(one, with_dim(one.shape(), 0, 0)));
  }
  if (call.batched[0] && call.batched[1]) {
    attributes.groups *= call.size;
    const TensorList folded = again(
        call, {fold(call.x(0), kGroupDim[roles[0]], 1), fold(call.x(1), kGroupDim[roles[1]], 1)},
        attributes);
    return results(unfold_batch(folded[0], kGroupDim[kOutput], 1, call.size));
  }
  const size_t i = call.batched[0] ? 0 : 1;
  const Slot from = kShared[roles[i]][kOutput];
  const Slot to = kShared[kOutput][roles[i]];
  const auto runs = [&](Slot slot) { return slot.grouped ? attributes.groups : SymInt(1); };
  const Tensor operand = fold(call.x(i), from.dim, runs(from));
  const TensorList folded =
      i == 0 ? again(call, {operand, call.x(1)}) : again(call, {call.x(0), operand});
  return results(unfold_batch(folded[0], to.dim, runs(to), call.size));
}

void validate(const Call& call) {
  const auto& conv = call.get<ConvAttributes>();
  for (const int d : {0, 1}) {
    expect(conv.stride[d] >= 1 && conv.dilation[d] >= 1 && conv.padding[d] >= 0 &&
               std::max({conv.stride[d], conv.dilation[d], conv.padding[d]}) <= INT32_MAX,
           "a stride, padding or dilation is out of range");
  }
}

template <Role kOutput>
constexpr Primitive giving(const char* name) {
  return {.name = name,
          .family = Family::kConvolution,
          .attributes = &kSchema<ConvAttributes>,
          .infer = infer<kOutput>,
          .validate = validate,
          .jvp = bilinear_jvp,
          .transpose = transpose<kOutput>,
          .batch = batch<kOutput>,
          .operand_count = 2};
}

}  // namespace

constinit const Primitive kConv = giving<kY>("conv");
constinit const Primitive kConvInput = giving<kX>("conv_input");
constinit const Primitive kConvWeight = giving<kW>("conv_weight");

}  // namespace lamina::internal
