// odeint beside SUNDIALS' CVODE, each at the loosest tolerance from which on it gives six digits.
// It writes the times of its gradients to the file that the argument names. See run_solvers.
#if __has_include(<cvode/cvode.h>) && __has_include("stiff_problems.inc")
#include <cvode/cvode.h>
#include <nvector/nvector_serial.h>
#include <sunlinsol/sunlinsol_dense.h>

#include <cmath>
#include <cstdio>
#include <fstream>

#include "bench/rivals/timing.h"
#include "lamina/lamina.h"
#include "lamina/solvers/solvers.h"

namespace {

using lamina::Tensor;
using Numbers = std::vector<double>;
using Plain = void (*)(const double* y, const double* k, double* out);

struct Problem {
  const char* name;
  double t_end;
  Numbers y0, k, y_end;
  Plain f;
  void (*traced)(const Tensor* y, const Tensor* k, Tensor* f);
  Plain jacobian;

  // The smallest component counts as much as the largest.
  double atol(double rtol) const {
    return rtol * std::abs(std::ranges::min(y_end, {}, [](double y) { return std::abs(y); }));
  }
};

Problem problem(const char* name, double t_end, Numbers y0, Numbers k, Numbers y_end, auto f,
                Plain jacobian) {
  return {name, t_end, std::move(y0), std::move(k), std::move(y_end), f, f, jacobian};
}

// BDF with a dense solver. Its memory is made once.
class Cvode {
 public:
  explicit Cvode(const Problem& problem) : problem_(problem) {
    const auto n = std::ssize(problem.y0);
    SUNContext_Create(nullptr, &context_);
    y_ = N_VNew_Serial(n, context_);
    memory_ = CVodeCreate(CV_BDF, context_);
    CVodeInit(
        memory_,
        [](double /*t*/, N_Vector y, N_Vector f, void* data) {
          const auto* self = static_cast<Cvode*>(data);
          self->problem_.f(NV_DATA_S(y), self->rates_, NV_DATA_S(f));
          return 0;
        },
        0, y_);
    CVodeSetUserData(memory_, this);
    SUNMatrix matrix = SUNDenseMatrix(n, n, context_);
    CVodeSetLinearSolver(memory_, SUNLinSol_Dense(y_, matrix, context_), matrix);
    CVodeSetJacFn(memory_, [](double /*t*/, N_Vector y, N_Vector /*f*/, SUNMatrix j, void* data,
                              N_Vector, N_Vector, N_Vector) {
      const auto* self = static_cast<Cvode*>(data);
      self->problem_.jacobian(NV_DATA_S(y), self->rates_, SM_DATA_D(j));
      return 0;
    });
    CVodeSetMaxNumSteps(memory_, 1'000'000);
  }

  Numbers end(const double* rates, double rtol) {
    rates_ = rates;
    std::ranges::copy(problem_.y0, NV_DATA_S(y_));
    CVodeReInit(memory_, 0, y_);
    CVodeSStolerances(memory_, rtol, problem_.atol(rtol));
    double t = 0;
    CVode(memory_, problem_.t_end, y_, &t, CV_NORMAL);
    return {NV_DATA_S(y_), NV_DATA_S(y_) + problem_.y0.size()};
  }

 private:
  const Problem& problem_;
  const double* rates_ = nullptr;
  SUNContext context_ = nullptr;
  N_Vector y_;
  void* memory_;
};

auto end_of(const Problem& problem, double rtol) {
  return [&problem, rtol](const Tensor& rates) {
    const auto f = [&](const Tensor& /*t*/, const Tensor& y) {
      std::vector<Tensor> slopes(problem.y0.size());
      problem.traced(unbind(y).data(), unbind(rates).data(), slopes.data());
      return stack(slopes);
    };
    return lamina::odeint(
               f, lamina::tensor(problem.y0), lamina::tensor(Numbers{0, problem.t_end}),
               {.rtol = rtol, .atol = problem.atol(rtol), .method = lamina::OdeMethod::kStiff})
        .value[1];
  };
}

// In steps of half a digit, and not where it is lucky only once.
double loosest(const Problem& problem, const std::function<Numbers(double)>& end) {
  const auto has_six_digits = [&](double rtol) {
    return max(abs(lamina::tensor(end(rtol)) / lamina::tensor(problem.y_end) - 1)).item<double>() <=
           1e-6;
  };
  double rtol = 1e-4;
  while (rtol > 1e-14 && !(has_six_digits(rtol) && has_six_digits(rtol / std::sqrt(10))))
    rtol /= std::sqrt(10);
  return rtol;
}

void compare(const Problem& problem, std::ostream& gradients) {
  constexpr int64_t kBatch = 1024;
  const Tensor k = lamina::tensor(problem.k);
  Cvode cvode(problem);
  const double own = loosest(problem, [&](double rtol) {
    return lamina::compile(end_of(problem, rtol))(k).to_vector<double>();
  });
  const double peer =
      loosest(problem, [&](double rtol) { return cvode.end(problem.k.data(), rtol); });

  const auto one = lamina::compile(end_of(problem, own), {.fullgraph = true});
  const auto lone = least_times(50, {[&] { one(k); }, [&] { cvode.end(problem.k.data(), peer); }});
  const Tensor ks = k * (0.9 + 0.2 * lamina::rand({kBatch, k.size(0)}, k.options()));
  const auto many = lamina::compile(lamina::vmap(end_of(problem, own)), {.fullgraph = true});
  const auto loop = [&] {
    for (int64_t i = 0; i < kBatch; ++i)
      cvode.end(ks.data_ptr<const double>() + i * problem.k.size(), peer);
  };
  many(ks);
  const auto batch = least_times(2, {[&] { many(ks); }, loop});
  std::printf("%-8s %8.0e %8.0e %10.1f %9.1f %6.2f %10.1f %9.1f %6.2f\n", problem.name, own, peer,
              lone[0] * 1e6, lone[1] * 1e6, lone[1] / lone[0], batch[0] * 1e3, batch[1] * 1e3,
              batch[1] / batch[0]);
  std::fflush(stdout);

  const auto gradient_at = [&](double rtol) {
    return lamina::compile(
        lamina::grad([&problem, rtol](const Tensor& rates) {
          return sum(end_of(problem, rtol)(rates) / lamina::tensor(problem.y_end));
        }),
        {.fullgraph = true});
  };
  const auto gradient = gradient_at(own);
  const Tensor exact = gradient_at(own / 1000)(k);
  const Tensor error = max(abs((gradient(k) - exact) * k)) / max(abs(exact * k));
  gradients << problem.name << ' ' << least_times(10, {[&] { gradient(k); }})[0] << ' '
            << error.item<double>();
  for (const double slope : exact.to_vector<double>()) gradients << ' ' << slope;
  gradients << std::endl;
}

}  // namespace

int main(int /*argc*/, char** argv) {
  lamina::set_num_threads(1);
  const Problem problems[] = {
#include "stiff_problems.inc"
  };
  std::ofstream gradients(argv[1]);
  gradients.precision(17);
  std::printf("%-8s %17s %27s %27s\n%-8s %8s %8s %10s %9s %6s %10s %9s %6s\n", "", "rtol",
              "One solve, us", "1,024 solves, ms", "", "Lamina", "CVODE", "Lamina", "CVODE",
              "ratio", "Lamina", "CVODE", "ratio");
  for (const Problem& problem : problems) compare(problem, gradients);
}
#endif
