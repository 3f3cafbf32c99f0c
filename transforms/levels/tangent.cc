#include "lamina/transforms/levels/tangent.h"

#include "lamina/dispatch/level.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {

// The primal is `number * factors... * base`.
struct Root {
  // The output of kSqrt, kAbs or a Euclidean kNorm, and the tangent of that op's operand.
  Tensor base;
  Tensor inner;
  bool steep;
  // For kAbs and kNorm: the operand, and the dims that its squares are summed over.
  Tensor operand;
  std::optional<ReduceAttributes> summed;
  double number = 1;
  // Each is a factor or, if its flag is set, a divisor.
  absl::InlinedVector<std::pair<Tensor, bool>, 1> factors;
};

namespace {

// Bounds the tensors that a long chain of products keeps alive.
constexpr size_t kMostFactors = 3;

std::shared_ptr<const Root> shared(Root root) {
  return std::allocate_shared<Root>(PoolAllocator<Root>(), std::move(root));
}

// Describes `output` as a Root, or returns null if it is not one.
std::shared_ptr<const Root> root_of(const Call& call, const Tensor& output,
                                    absl::Span<const Tangent* const> tangents) {
  const Primitive* op = &call.primitive;
  if (op == &kSqrt || op == &kAbs) {
    return shared(
        {output, tangents[0]->value, tangents[0]->steep, op == &kAbs ? call.x() : Tensor()});
  }
  if (op == &kNorm && tangents[0] != nullptr && call.get<NormAttributes>().ord.to<double>() == 2) {
    const auto& norm = call.get<NormAttributes>();
    return shared({output, tangents[0]->value, tangents[0]->steep, call.x(),
                   ReduceAttributes{norm.dims, norm.keepdim}});
  }
  if (op != &kMul && op != &kDiv) return nullptr;
  const size_t moving = tangents[0] != nullptr ? 0 : 1;
  if (tangents[moving]->root == nullptr || tangents[1 - moving] != nullptr ||
      (op == &kDiv && moving == 1)) {
    return nullptr;
  }
  Root root = *tangents[moving]->root;
  if (const Operand& constant = call.operands[1 - moving]; constant.is_tensor()) {
    if (root.factors.size() == kMostFactors) return nullptr;
    root.factors.emplace_back(snapshot(constant.tensor()), op == &kDiv);
  } else if (constant.number().is_symbolic()) {
    return nullptr;
  } else {
    const auto number = constant.number().to<double>();
    root.number = op == &kDiv ? root.number / number : root.number * number;
    // A product of two such numbers has to fit every dtype's arithmetic.
    if (!(std::abs(root.number) > 0x1p-60 && std::abs(root.number) < 0x1p60)) return nullptr;
  }
  return shared(std::move(root));
}

// The tangent of `times` the product of two multiples of one base.
Tensor square_tangent(const Root& a, const Root& b, double times) {
  Tensor tangent = a.inner;
  if (a.operand.defined()) {
    tangent = times_slope(tangent, a.operand, a.steep);
    if (a.summed) tangent = dispatch(kSum, {tangent}, *a.summed);
    times *= 2;
  }
  for (const Root* root : {&a, &b}) {
    for (const auto& [factor, divides] : root->factors) {
      tangent = divides ? unscale(tangent, factor) : scale(tangent, factor);
    }
  }
  times *= a.number * b.number;
  return times == 1 ? tangent : scale(tangent, times);
}

// Undefined unless the call squares a root, or raises it to a higher power.
Tangent through_square(const Call& call, absl::Span<const Tangent* const> tangents) {
  const Root* root = tangents[0] != nullptr ? tangents[0]->root.get() : nullptr;
  // In 16 bits, the square of a factor easily overflows or underflows.
  if (root == nullptr || is_narrow(root->base.dtype())) return {};
  if (&call.primitive == &kMul && tangents[1] != nullptr && tangents[1]->root != nullptr &&
      same_handle(root->base, tangents[1]->root->base)) {
    return {square_tangent(*root, *tangents[1]->root, 1), root->steep};
  }
  if (&call.primitive != &kPow || call.operands[1].is_tensor() ||
      call.operands[1].number().is_symbolic()) {
    return {};
  }
  const auto power = call.operands[1].number().to<double>();
  if (power == 2) return {square_tangent(*root, *root, 1), root->steep};
  if (!(power > 2)) return {};
  return {
      times_slope(square_tangent(*root, *root, power / 2), pow(call.x(), power - 2), root->steep),
      root->steep};
}

}  // namespace

TangentList differentiate(const Call& call, Tensors outputs,
                          absl::Span<const Tangent* const> tangents, bool recorded) {
  const DerivativeOf named(call.primitive.name);
  TensorList values(tangents.size());
  JvpCall rule = {call, outputs, values, recorded};
  // The code inside an opaque op is not visible here, so it may have an infinite slope.
  bool steep = call.primitive.run != nullptr;
  for (size_t i = 0; i < tangents.size(); ++i) {
    if (tangents[i] == nullptr) continue;
    check_known(tangents[i]->value);
    values[i] = tangents[i]->value;
    steep = steep || tangents[i]->steep;
    if (tangents[i]->steep && i < 32) rule.steep_operands |= 1U << i;
  }
  TangentList results;
  if (Tangent square = through_square(call, tangents); square.value.defined()) {
    square.value = expanded(std::move(square.value), outputs[0].shape());
    results.push_back(std::move(square));
    return results;
  }
  TensorList changes = call.primitive.jvp(rule);
  // A perturbation's zeros are exact, whatever its slope.
  steep = (steep || rule.steepens) && &call.primitive != &kPerturbation;
  for (Tensor& change : changes) results.push_back({std::move(change), steep});
  if (!results.empty()) results[0].root = root_of(call, outputs[0], tangents);
  return results;
}

bool is_constant(const Primitive& primitive) {
  return primitive.jvp == nullptr || primitive.jvp == zero_jvp;
}

void check_known(const Tensor& tangent) {
  if (!is_placeholder(tangent)) return;
  fail("cannot differentiate a ", tangent.type(),
       " tensor that a custom function saved, and that is neither an input nor an output of it.\n"
       "  Save the inputs, and recompute the tensor in the rule.");
}

}  // namespace lamina::internal
