#include "lamina/solvers/ode_steps.h"

#include <algorithm>

#include "lamina/graph/rewrite.h"
#include "lamina/solvers/sparse_matrix.h"

namespace lamina::internal::solvers {
namespace {

using X = const Tensor&;

// J. R. Dormand and P. J. Prince, "A family of embedded Runge-Kutta formulae" (1980). The last
// stage is at the result.
struct Dopri {
  static constexpr double kTimes[] = {1.0 / 5, 3.0 / 10, 4.0 / 5, 8.0 / 9, 1, 1};
  static constexpr double kStates[][6] = {
      {1.0 / 5},
      {3.0 / 40, 9.0 / 40},
      {44.0 / 45, -56.0 / 15, 32.0 / 9},
      {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729},
      {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656},
      {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84}};
  static constexpr double kError[] = {71.0 / 57600,      0,          -71.0 / 16695, 71.0 / 1920,
                                      -17253.0 / 339200, 22.0 / 525, -1.0 / 40};
};

// G. Steinebach, "Construction of Rosenbrock-Wanner method Rodas5P and numerical benchmarks within
// the Julia Differential Equations package" (2023). From the seventh stage on, each state is the
// one before plus the latest increment, and the last increment is the error.
struct Rodas {
  static constexpr double kGamma = 0.21193756319429014;
  static constexpr double kTimes[] = {
      0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1};
  static constexpr double kDrifts[] = {kGamma, -0.42387512638858027, -0.3384627126235924,
                                       1.8046452872882734, 2.325825639765069};
  static constexpr double kStates[][5] = {
      {3},
      {2.849394379747939, 0.45842242204463923},
      {-6.954028509809101, 2.489845061869568, -10.358996098473584},
      {2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641},
      {-7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256,
       0.030198172008377946}};
  static constexpr double kCouplings[][7] = {
      {-14.155112264123755},
      {-17.97296035885952, -2.859693295451294},
      {147.12150275711716, -1.41221402718213, 71.68940251302358},
      {165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306},
      {24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
       -0.6610691825249471},
      {30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
       -19.097331116725623, -28.087943162872662},
      {37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
       -40.06618937091002, -54.66780262877968, -9.48861652309627}};
};

Tensor combination(const double* weights, Tensors vectors) {
  Tensor total = weights[0] * vectors[0];
  for (size_t i = 1; i < vectors.size(); ++i) {
    if (weights[i] != 0) total = total + weights[i] * vectors[i];
  }
  return total;
}

Stepped runge_kutta(const Bound& f, X t, X y, X h) {
  TensorList slopes = {f(t, y)};
  Tensor state;
  for (size_t i = 0; i < std::size(Dopri::kTimes); ++i) {
    state = y + h * combination(Dopri::kStates[i], slopes);
    slopes.push_back(f(t + Dopri::kTimes[i] * h, state));
  }
  return {state, h * combination(Dopri::kError, slopes)};
}

// The same code, with the state as its first source and the time as its second.
SubgraphPtr by_state(const Graph& graph) {
  GraphBuilder builder;
  Values sources(graph.source_count());
  for (size_t i = 0; i < sources.size(); ++i) {
    const size_t source = i < 2 ? 1 - i : i;
    sources[source] = builder.add_input(graph.type(graph.source(source)));
  }
  builder.add_output(
      inline_graph(graph, sources, [&](OldNode& old) { return copy_node(builder, old); })[0]);
  return std::make_shared<const Subgraph>(builder.finish());
}

}  // namespace

Stepper::Stepper(const Bound& f, const Tensor& t, OdeMethod method, LinearMethod linear)
    : method_(method) {
  if (method != OdeMethod::kStiff) return;
  const Graph& graph = f.code->graph();
  // A placeholder is no constant, so the pattern holds at every time.
  const Bound of_state(by_state(graph),
                       list_of({placeholder_of(graph, graph.source(0))}, f.captured));
  if (choose_method("odeint", of_state, linear, terms_) > LinearMethod::kSparse) {
    fail("odeint: the stiff method needs the Jacobian as a matrix, which for ",
         f.result_type().shape[0], " unknowns has to be sparse.\n",
         "  Pass LinearMethod::kDense if there is memory for that, or use the explicit method.");
  }
  if (terms_ != nullptr && std::ranges::count(terms_->placing_captures(), size_t{0}) == 0)
    fixed_places_ = places(f, t);
}

std::pair<Tensor, Tensor> Stepper::places(const Bound& f, const Tensor& t) const {
  const auto [rows, columns] = terms_->places(list_of({t}, f.captured));
  const Tensor diagonal = arange(f.result_type().shape[0], t.device());
  return {cat({diagonal, rows}), cat({diagonal, columns})};
}

Stepped Stepper::operator()(const Bound& f, const Tensor& t, const Tensor& y,
                            const Tensor& h) const {
  return method_ == OdeMethod::kStiff ? rosenbrock(f, t, y, h) : runge_kutta(f, t, y, h);
}

Stepped Stepper::rosenbrock(const Bound& f, const Tensor& t, const Tensor& y,
                            const Tensor& h) const {
  const Tensor shift = Rodas::kGamma * h;
  std::function<Tensor(X)> solve;
  if (terms_ == nullptr) {
    const Tensor matrix =
        eye(y.size(0), y.options()) - shift * jacfwd([&](X at) { return f(t, at); })(y);
    solve = dense_solver(matrix);
  } else {
    const auto [rows, columns] = fixed_places_ ? *fixed_places_ : places(f, t);
    const Tensor values = terms_->values(y, list_of({t}, f.captured));
    const SparseMatrix matrix = {y.size(0), y.size(0), rows, columns,
                                 cat({ones_like(y), -shift * values})};
    solve = [matrix](X b) { return solve_unchecked(matrix, b); };
  }
  const Duals first =
      jvp_lists([&](Tensors time) { return TensorList{f(time[0], y)}; }, {t}, {ones_like(t)});
  const Tensor drift = first.tangents[0].defined() ? shift * h * first.tangents[0] : Tensor();

  TensorList increments;
  Tensor state = y;
  for (size_t i = 0; i < std::size(Rodas::kTimes); ++i) {
    Tensor side = shift * (i == 0 ? first.values[0] : f(t + Rodas::kTimes[i] * h, state));
    if (i > 0) side = side + Rodas::kGamma * combination(Rodas::kCouplings[i - 1], increments);
    if (drift.defined() && i < std::size(Rodas::kDrifts)) side = side + Rodas::kDrifts[i] * drift;
    increments.push_back(solve(side));
    state = i < std::size(Rodas::kStates) ? y + combination(Rodas::kStates[i], increments)
                                          : state + increments.back();
  }
  return {state, increments.back()};
}

}  // namespace lamina::internal::solvers
