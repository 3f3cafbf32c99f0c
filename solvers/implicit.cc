// One opaque op, which passes its answer through. Its rules solve a linear system, and give that
// solution its derivatives with the same op, on the system as the equation.
#include "lamina/solvers/implicit.h"

#include "lamina/graph/builder.h"
#include "lamina/ops/support/rules.h"
#include "lamina/solvers/jacobian.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal::solvers {
namespace {

// The operands are the answer, whether it holds, the equation's captures and the preconditioner's.
constexpr size_t kFirstCapture = 2;

class Implicit final : public Opaque {
 public:
  Implicit(const char* op, SubgraphPtr equation, const Linear& linear)
      : Opaque(kCustomFunction),
        op_(op),
        equation_(std::move(equation)),
        preconditioner_(linear.preconditioner.code),
        method_(linear.method),
        krylov_(linear.krylov) {
    GraphBuilder builder;
    builder.add_output(builder.add_input(equation_->graph().type(equation_->graph().source(0))));
    identity_ = builder.finish();
  }

  void list(AttributeList& out) const override { out.add("name", op_); }
  std::shared_ptr<const Opaque> with_sizes(SizeMap map) const override {
    auto copy = std::make_shared<Implicit>(*this);
    copy->equation_ = equation_->with_sizes(map);
    if (preconditioner_ != nullptr) copy->preconditioner_ = preconditioner_->with_sizes(map);
    return copy;
  }
  const Graph* inlined() const override { return &identity_; }
  Graphs graphs() const override {
    Graphs all = {&equation_->graph()};
    if (preconditioner_ != nullptr) all.push_back(&preconditioner_->graph());
    return all;
  }

  TypeList infer(Tensors operands) const override { return {operands[0].type()}; }
  TensorList run(Tensors operands) const override { return {operands[0]}; }

  BatchedOutputs batch(Tensors operands, const Flags& batched, const Batch& batch) const override {
    auto mapped = std::make_shared<Implicit>(*this);
    mapped->batches_.emplace_back(batched)[0] = true;
    TensorList all = list_of(operands);
    if (!batched[0]) all[0] = expanded(all[0], with_dim(all[0].shape(), 0, batch.size));
    return {(*mapped)(all)};
  }

  Flags reached(const Flags& moving, Tensors /*outputs*/) const override {
    return {count_set(of_equation(moving)) > 0};
  }
  TensorList keep(Tensors operands, Tensors outputs, const Flags& /*moving*/) const override {
    return list_of(outputs, operands.subspan(1));
  }

  // J dx + dF = 0, where dF is the equation's change with x held fixed.
  TensorList jvp(const Point& at, Tensors tangents) const override {
    const Flags moving = of_equation(at.moving);
    const Tensor change = jvp_lists([&](Tensors all) { return residual(all); }, at.kept,
                                    spread_out(picked(tangents, moving), moving))
                              .tangents[0];
    return {change.defined() ? solve(at.kept, -change, /*transposed=*/false) : Tensor()};
  }
  TensorList vjp(const Point& at, Tensors cotangents) const override {
    return vjp_lists([&](Tensors all) { return residual(all); }, at.kept, of_equation(at.moving),
                     {solve(at.kept, -cotangents[0], /*transposed=*/true)});
  }

 private:
  size_t capture_count() const { return equation_->source_count() - 1; }

  // The flags of the equation's captures alone.
  Flags of_equation(Flags flags) const {
    for (size_t i = 0; i < flags.size(); ++i)
      flags[i] = flags[i] && i >= kFirstCapture && i < kFirstCapture + capture_count();
    return flags;
  }

  // `f` for each example of the first `depth` batches. Tensors after the operands have them all.
  TensorList for_each_example(size_t depth, Tensors tensors, ListFunction f) const {
    if (depth == 0) return f(tensors);
    Flags batched = batches_[depth - 1];
    batched.resize(tensors.size(), true);
    return vmap_lists([&](Tensors example) { return for_each_example(depth - 1, example, f); },
                      tensors, batched, {tensors[0].size(0), Randomness::kError});
  }

  Bound equation_of(Tensors operands) const {
    return {equation_, operands.subspan(kFirstCapture, capture_count())};
  }

  TensorList residual(Tensors operands) const {
    return for_each_example(batches_.size(), operands,
                            [&](Tensors own) { return results(equation_of(own)(own[0])); });
  }

  Tensor solve(Tensors operands, const Tensor& b, bool transposed) const {
    return for_each_example(batches_.size(), list_of(operands, {b}), [&](Tensors own) {
      return results(solve_example(own.first(own.size() - 1), own.back(), transposed));
    })[0];
  }

  Tensor solve_example(Tensors operands, const Tensor& b, bool transposed) const {
    const Bound f = equation_of(operands);
    const Bound system(op_, b, [&](const Tensor& v) {
      return (transposed ? f.transposed_times(operands[0], v) : f.times(operands[0], v)) - b;
    });
    Linear linear = {
        method_, {preconditioner_, operands.subspan(kFirstCapture + capture_count())}, krylov_};
    if (const Bound original = linear.preconditioner;
        original && transposed && method_ != LinearMethod::kCg)
      linear.preconditioner = {
          op_, b, [&](const Tensor& v) { return original.transposed_times(zeros_like(v), v); }};
    const Tensor side = dispatch(kDetach, {b});
    const Tensor v =
        Jacobian(op_, system.detached(), method_, linear.preconditioner.detached(), krylov_)
            .solve(zeros_like(side), side);
    // An answer that nothing reads adds no NaN to a derivative.
    return with_derivative(op_, system, where(all(side == 0), 0, where(operands[1], v, NAN)),
                           operands[1], linear);
  }

  const char* op_;
  SubgraphPtr equation_;
  SubgraphPtr preconditioner_;
  LinearMethod method_;
  std::optional<Settings> krylov_;
  // For each vmap that the op has passed, from the innermost: the operands that it maps.
  std::vector<Flags> batches_;
  Graph identity_;
};

}  // namespace

Tensor with_derivative(const char* op, const Bound& equation, const Tensor& answer,
                       const Tensor& holds, const Linear& linear) {
  return (*std::make_shared<Implicit>(op, equation.code, linear))(list_of(
      {dispatch(kDetach, {answer}), holds}, equation.captured, linear.preconditioner.captured))[0];
}

}  // namespace lamina::internal::solvers
