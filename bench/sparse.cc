// Sparse Jacobians and Hessians: the first call, the later ones, and the compiled function itself.
#include "lamina/sparse/sparse.h"

#include <benchmark/benchmark.h>

#include "lamina/lamina.h"

namespace lamina {
namespace {

using X = const Tensor&;
using Residual = std::function<Tensor(X)>;

struct Case {
  Residual f;
  Tensor x;
  bool hessian = false;

  auto derivative() const { return hessian ? sparse_hessian(f) : sparse_jacobian(f); }
};

Tensor point(const Shape& shape) { return rand(shape, DType::kFloat64); }

// Broyden's tridiagonal system.
Case band(int64_t n) {
  return {[](X x) {
            return (3 - 2 * x) * x - pad(x, {1, -1}) - 2 * pad(x, {-1, 1}) + 1;
          },
          point({n})};
}

// Bratu's problem on a square grid.
Case grid(int64_t side) {
  const auto f = [](X u) {
    const Tensor around =
        pad(u, {1, -1}) + pad(u, {-1, 1}) + pad(u, {0, 0, 1, -1}) + pad(u, {0, 0, -1, 1});
    return 4 * u - around - 1e-4 * exp(u);
  };
  return {f, point({side, side})};
}

Case arrowhead(int64_t n) {
  return {[](X x) { return cat({sum(x * x).view({1}), x.slice(0, 1) * x[0]}); }, point({n})};
}

Case rosenbrock(int64_t n) {
  const auto f = [](X x) {
    const Tensor head = x.slice(0, 0, -1);
    return sum(100 * square(x.slice(0, 1) - head * head) + square(1 - head));
  };
  return {f, point({n}), true};
}

// Points in space, with three springs from each to others at random.
Case springs(int64_t n) {
  const Tensor from = repeat_interleave(arange(n), 3);
  const Tensor to = remainder(from + randint(1, n, {3 * n}), n);
  const auto f = [=](X x) { return sum(square(sqrt(sum(square(x[from] - x[to]), -1)) - 1)); };
  return {f, point({n, 3}), true};
}

using Make = Case (*)(int64_t);

void first(benchmark::State& state, Make make, int64_t size) {
  const Case problem = make(size);
  while (state.KeepRunning()) problem.derivative()(problem.x);
}

void later(benchmark::State& state, Make make, int64_t size) {
  const Case problem = make(size);
  const auto derivative = problem.derivative();
  Eigen::SparseMatrix<double> matrix = derivative(problem.x);
  while (state.KeepRunning()) derivative.into(matrix, problem.x);
  state.counters["passes"] = static_cast<double>(derivative.passes());
  state.counters["entries"] = static_cast<double>(matrix.nonZeros());
}

void function(benchmark::State& state, Make make, int64_t size) {
  const Case problem = make(size);
  const auto f = compile(problem.f);
  f(problem.x);
  while (state.KeepRunning()) f(problem.x);
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) {
  using namespace lamina;  // NOLINT(google-build-using-namespace)
  benchmark::Initialize(&argc, argv);
  set_num_threads(1);
  const std::tuple<std::string, Make, int64_t> cases[] = {{"band", band, 100'000},
                                                          {"band", band, 1'000'000},
                                                          {"grid", grid, 316},
                                                          {"arrowhead", arrowhead, 100'000},
                                                          {"rosenbrock", rosenbrock, 100'000},
                                                          {"springs", springs, 10'000}};
  for (const auto& [name, make, size] : cases) {
    for (const auto& [part, run] :
         {std::pair("first", &first), {"later", &later}, {"function", &function}}) {
      const std::string label = name + "/" + std::to_string(size) + "/" + part;
      benchmark::RegisterBenchmark(label.c_str(), run, make, size)->Unit(benchmark::kMillisecond);
    }
  }
  benchmark::RunSpecifiedBenchmarks();
}
