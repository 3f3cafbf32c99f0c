#include "lamina/solvers/jacobian.h"

#include "lamina/solvers/factors/factors.h"
#include "lamina/solvers/iterations.h"
#include "lamina/sparse/sets.h"

namespace lamina::internal::solvers {
namespace {

constexpr int64_t kAlwaysDense = 200;
constexpr int64_t kLargestDense = 3000;
constexpr int64_t kMostEntries = 50'000'000;
// With more than this, the passes would take more memory than kAuto should ask for.
constexpr int64_t kMostPasses = 200;

}  // namespace

LinearMethod choose_method(const char* op, const Bound& f, LinearMethod wanted,
                           std::shared_ptr<const sparse::TermJacobian>& terms) {
  const Graph& graph = f.code->graph();
  const SymInt unknowns = graph.type(graph.source(0)).shape[0];
  const bool is_free = wanted == LinearMethod::kAuto;
  if (is_free && unknowns <= kAlwaysDense) return LinearMethod::kDense;
  if (!is_free && wanted != LinearMethod::kSparse) return wanted;
  // A pattern holds for one set of sizes, so this guards on them.
  const SubgraphPtr code = f.code->with_sizes([](SymInt size) { return SymInt(int64_t{size}); });
  const int64_t all = int64_t{unknowns} * int64_t{f.result_type().shape[0]};
  try {
    terms = std::make_shared<sparse::TermJacobian>(
        op, code, f.captured, is_free ? std::min(all / 4, kMostEntries) : kMostEntries);
    if (!is_free || terms->passes() <= kMostPasses) return LinearMethod::kSparse;
  } catch (const sparse::TooLarge&) {
    if (!is_free) throw;
  }
  terms = nullptr;
  return unknowns <= kLargestDense ? LinearMethod::kDense : LinearMethod::kGmres;
}

std::function<Tensor(const Tensor&)> dense_solver(const Tensor& a) {
  // A product has no chain of dependent divisions, so a small inverse soon pays for itself.
  constexpr int64_t kLargestInverted = 64;
  if (a.size(0) <= kLargestInverted)
    return [inverse = std::get<0>(inv_ex(a))](const Tensor& b) { return matmul(inverse, b); };
  return [factors = lu_factor(a)](const Tensor& b) {
    return lu_solve(std::get<0>(factors), std::get<1>(factors), b.unsqueeze(1)).squeeze(1);
  };
}

Jacobian::Jacobian(const char* op, Bound f, LinearMethod method, Bound preconditioner,
                   const std::optional<Settings>& krylov)
    : f_(std::move(f)),
      preconditioner_(std::move(preconditioner)),
      krylov_(krylov),
      method_(choose_method(op, f_, method, terms_)) {
  if (terms_ != nullptr) std::tie(rows_, columns_) = terms_->places(f_.captured);
}

Tensor Jacobian::matrix(const Tensor& x) const {
  return jacfwd([&](const Tensor& at) { return f_(at); })(x);
}

Tensor Jacobian::solve(const Tensor& x, const Tensor& b) const {
  if (method_ == LinearMethod::kDense) return solve_unchecked(matrix(x), b);
  if (method_ == LinearMethod::kSparse) return sparse_solve(rows_, columns_, values(x), b);
  const auto product = [&](const Tensor& v) { return f_.times(x, v); };
  const Iterate found = (method_ == LinearMethod::kCg ? conjugate_gradients : restarted_gmres)(
      product, preconditioner_, b, krylov_.value_or(krylov_defaults(b)));
  return where(found.status == SolverStatus::kConverged, found.x, NAN);
}

}  // namespace lamina::internal::solvers
