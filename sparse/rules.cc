// The choice of a rule by family, and the rules of the element-wise, moving, reducing and indexing
// primitives.
#include "lamina/sparse/rules.h"

#include <numeric>

#include "lamina/ops/assemble.h"
#include "lamina/ops/fft/primitives.h"
#include "lamina/ops/linalg/primitives.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal::sparse {
namespace {

// The node's own primitive, on other operands.
Tensor same_op(const Step& step, Tensors tensors) {
  const OperandList operands(tensors.begin(), tensors.end());
  return dispatch(Call{step.node.primitive(), operands, step.node.raw_attributes()});
}

Tensor fixed(const Step& step, size_t /*output*/) { return step.analysis.parameter({}).sets; }

// ---- Element-wise.

// For a function that is zero where all its operands are.
Tensor keeps_zero(const Step& step, size_t /*output*/) {
  return step.operands.size() == 1 ? step.sets() : step.analysis.joined(step.sets(), step.sets(1));
}

Tensor loses_zero(const Step& step, size_t output) { return never_zero(keeps_zero(step, output)); }

Tensor product_of(const Step& step, size_t /*output*/) {
  return step.analysis.multiplied(step.factors(), step.factors(1));
}

Tensor quotient_of(const Step& step, size_t /*output*/) {
  return step.analysis.multiplied(step.factors(), never_zero(step.sets(1)));
}

Tensor power_of(const Step& step, size_t output) {
  const Scalar* exponent = std::get_if<Scalar>(&step.node.inputs()[1]);
  return exponent != nullptr && exponent->to<double>() > 0 ? step.sets() : loses_zero(step, output);
}

Tensor choice(const Step& step, size_t /*output*/) {
  const Tensor a = step.sets(1);
  const Tensor b = step.sets(2);
  if (step.operands[0].is_known())
    return same_op(step, {step.analysis.rely_on(step.operands[0]), a, b});
  return same_op(step, {dispatch(kEq, {step.sets(), kZero}), b, step.analysis.joined(a, b)});
}

// ---- Moving elements. The zeros that such an op pads with are kZero.

Tensor moved(const Step& step, size_t /*output*/) {
  TensorList operands;
  for (size_t i = 0; i < step.operands.size(); ++i) operands.push_back(step.sets(i));
  return same_op(step, operands);
}

// `base` with `updates` added, each at the element that `pick` takes from a tensor like `base`.
Tensor added_at(Analysis& analysis, const Tensor& base, const Tensor& updates,
                absl::FunctionRef<Tensor(const Tensor&)> pick) {
  const Tensor positions = new_sets(base.shape());
  std::iota(elements(positions).begin(), elements(positions).end(), 0);
  const Tensor targets = contiguous(expanded(pick(positions), updates.shape()));
  const Tensor terms = contiguous(updates);
  Tensor result = clone(base);
  const absl::Span<Set> sums = elements(result);

  Pattern by_term = {static_cast<int>(sums.size())};
  for (const int target : elements(targets)) {
    by_term.indices.push_back(target);
    by_term.end_line();
  }
  const Pattern by_target = transposed(by_term);
  const absl::Span<const Set> term_sets = elements(terms);
  std::vector<Set> parts;
  for (int i = 0; i < by_target.lines(); ++i) {
    parts.assign(1, sums[i]);
    for (const int term : by_target[i]) parts.push_back(term_sets[term]);
    sums[i] = analysis.sets.join(parts);
  }
  return result;
}

Tensor strided_scatter(const Step& step, size_t output) {
  StridedAttributes view = step.get<StridedAttributes>();
  if (!std::exchange(view.accumulate, false)) return moved(step, output);
  return added_at(step.analysis, step.sets(), step.sets(1),
                  [&](const Tensor& base) { return dispatch(kStrided, {base}, view); });
}

// ---- Indexing. An index that is not known may name any entry along the dim.

Tensor gathered(const Step& step, size_t output) {
  const Facts& index = step.operands[1];
  if (!step.operands[0].moves) return fixed(step, output);
  if (index.is_known()) return same_op(step, {step.sets(), step.analysis.rely_on(index)});
  return step.analysis.reduced(step.sets(), {step.get<DimAttributes>().dim});
}

Tensor scattered(const Step& step, size_t output) {
  Analysis& analysis = step.analysis;
  if (!step.operands[0].moves && !step.operands[2].moves) return fixed(step, output);
  const DimAttributes& along = step.get<DimAttributes>();
  if (!step.operands[1].is_known()) {
    Dims dims;
    for (int64_t d = 0; d < rank(step.shape()); ++d) {
      if (d == along.dim || step.shape()[d] == 1) dims.push_back(d);
    }
    return analysis.joined(step.sets(), analysis.reduced(step.sets(2), dims));
  }
  const Tensor index = analysis.rely_on(step.operands[1]);
  if (&step.node.primitive() == &kScatter) return same_op(step, {step.sets(), index, step.sets(2)});
  return added_at(analysis, step.sets(), step.sets(2), [&](const Tensor& base) {
    return dispatch(kGather, {base, index}, along);
  });
}

// ---- Reductions and scans.

Tensor reduction(const Step& step, size_t /*output*/) {
  return reshaped(step.analysis.reduced(step.sets(), step.get<ReduceAttributes>().dims),
                  step.shape());
}

// A complex element has one set, for both of its parts.
Tensor both_parts(const Step& step, size_t /*output*/) {
  const Tensor sets = step.sets();
  if (&step.node.primitive() == &kViewAsReal)
    return reshaped(sets, with_dim(sets.shape(), sets.dim(), 1));
  return reshaped(step.analysis.reduced(sets, {sets.dim() - 1}), step.shape());
}

Tensor spectrum(const Step& step, size_t /*output*/) {
  const auto& fft = step.get<FftAttributes>();
  Dims dims = fft.dims;
  Shape shape = step.sets().shape();
  if (fft.kind != FftAttributes::kFromReal) dims.push_back(rank(shape) - 1);
  std::sort(dims.begin(), dims.end());
  shape = reduced_shape(std::move(shape), dims, /*keepdim=*/true);
  shape.resize(step.shape().size(), 1);
  return reshaped(step.analysis.reduced(step.sets(), dims), shape);
}

Tensor norm_along(const Step& step, size_t /*output*/) {
  return reshaped(step.analysis.reduced(step.sets(), step.get<NormAttributes>().dims),
                  step.shape());
}

// An empty product is one.
Tensor product_along(const Step& step, size_t output) {
  return never_zero(reduction(step, output));
}

Tensor running(const Step& step, size_t output) {
  const auto& scan = step.get<ScanAttributes>();
  return step.analysis.accumulated(keeps_zero(step, output), scan.dim, scan.reverse);
}

Rule elementwise_rule(const Primitive& primitive) {
  if (&primitive == &kWhere || &primitive == &kSeldom) return choice;
  if (&primitive == &kPow) return power_of;
  if (&primitive == &kCopysign) return [](const Step& step, size_t) { return step.sets(); };
  switch (primitive.zeros) {
    case Zeros::kWhereAllAre:
      return keeps_zero;
    case Zeros::kWhereAnyIs:
      return product_of;
    case Zeros::kWhereFirstIs:
      return quotient_of;
    case Zeros::kNowhere:
      break;
  }
  return primitive.jvp == zero_jvp ? fixed : loses_zero;
}

}  // namespace

Rule find_rule(const Primitive& primitive) {
  const Primitive* const op = &primitive;
  switch (primitive.family) {
    case Family::kElementwise:
      return elementwise_rule(primitive);
    case Family::kFactory:
    case Family::kDiscrete:
      return fixed;
    case Family::kMovement:
      if (op == &kViewAsReal || op == &kViewAsComplex) return both_parts;
      return op == &kStridedScatter ? strided_scatter : moved;
    case Family::kFourier:
      return spectrum;
    case Family::kReduction:
      return op == &kProd ? product_along : (op == &kNorm ? norm_along : reduction);
    case Family::kScan:
      return running;
    case Family::kIndexing:
      return op == &kGather ? gathered : scattered;
    case Family::kMatrixProduct:
      return matrix_product;
    case Family::kConvolution:
      return convolution;
    case Family::kMatrixFunction:
      return op == &kCholesky || op == &kCholeskyEx ? cholesky_factor
                                                    : (op == &kSolve ? linear_system : per_matrix);
    case Family::kOpaque:
      break;
  }
  return everything;
}

Tensor everything(const Step& step, size_t /*output*/) {
  Tensor result = new_sets({});
  Set& all = elements(result)[0];
  all = kFixed;
  for (const Facts& operand : step.operands) {
    if (!operand.moves) continue;
    const Tensor sets = contiguous(operand.sets);
    all = step.analysis.sets.join(all, step.analysis.sets.join(elements(sets)));
  }
  return result;
}

}  // namespace lamina::internal::sparse
