// Traces Pinocchio's own rnea and aba through Real, and holds their values, Jacobians and times
// against Pinocchio on doubles and against the same algorithms written on tensors.
#if __has_include(<pinocchio/parsers/urdf.hpp>)
#include <chrono>
#include <cstdio>
#include <fstream>

#include <nlohmann/json.hpp>
#include <pinocchio/algorithm/aba-derivatives.hpp>
#include <pinocchio/algorithm/aba.hpp>
#include <pinocchio/algorithm/rnea-derivatives.hpp>
#include <pinocchio/algorithm/rnea.hpp>
#include <pinocchio/parsers/urdf.hpp>

#include "bench/rivals/spatial.h"
#include "lamina/real/real.h"

namespace lamina {
namespace {

namespace pin = pinocchio;
using X = const Tensor&;
using Eigen::VectorXd;

constexpr double kTolerance = 1e-10;

double seconds_of(const auto& run) {
  const auto start = std::chrono::steady_clock::now();
  run();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

double microseconds_of(const auto& run) {
  constexpr int kCalls = 200;
  double best = HUGE_VAL;
  for (int round = 0; round < 20; ++round) {
    best = std::min(best, seconds_of([&] {
                      for (int i = 0; i < kCalls; ++i) run();
                    }));
  }
  return best / kCalls * 1e6;
}

Robot robot_of(const pin::Model& model) {
  pin::Data data(model);
  Robot robot;
  for (int j = 1; j < model.njoints; ++j) {
    model.joints[j].calc(data.joints[j], VectorXd::Zero(model.nq).eval());
    const Eigen::Vector<double, 6> axis = data.joints[j].S().matrix();
    const pin::SE3& place = model.jointPlacements[j];
    robot.push_back({static_cast<int>(model.parents[j]) - 1, !axis.tail<3>().isZero(),
                     to_tensor(axis), to_tensor(place.rotation()), to_tensor(place.translation()),
                     to_tensor(model.inertias[j].matrix())});
  }
  return robot;
}

Tensor tensor_of(const nlohmann::json& rows) {
  if (rows[0].is_number()) return tensor(rows.get<std::vector<double>>(), kDouble);
  std::vector<Tensor> parts;
  for (const nlohmann::json& row : rows) parts.push_back(tensor_of(row));
  return stack(parts);
}

double error_of(X actual, X expected) {
  return (abs(actual - expected) / (1 + abs(expected))).max().item<double>();
}

bool compare(const pin::Model& model, const nlohmann::json& answers, bool forward) {
  const Robot robot = robot_of(model);
  const pin::ModelTpl<Real> real_model = model.cast<Real>();
  const auto on_reals = [&](X q, X v, X w) {
    pin::DataTpl<Real> data(real_model);
    return to_tensor(
        forward ? pin::aba(real_model, data, real_vector(q), real_vector(v), real_vector(w),
                           pin::Convention::LOCAL)
                : pin::rnea(real_model, data, real_vector(q), real_vector(v), real_vector(w)));
  };
  const auto on_tensors = [&](X q, X v, X w) { return (forward ? aba : rnea)(robot, q, v, w); };
  const CompileOptions options = {.fullgraph = true, .captures = Captures::kConstant};
  const auto value = compile(on_reals, options);
  const auto slopes = compile(jacfwd<0, 1, 2>(on_reals), options);
  const auto tensor_slopes = compile(jacfwd<0, 1, 2>(on_tensors), options);

  const VectorXd state = VectorXd::LinSpaced(model.nv, -1, 1).array().sin();
  const Tensor x = to_tensor(state);
  const double first = seconds_of([&] { slopes(x, x, x); });
  pin::Data data(model);
  const auto analytic = [&](const VectorXd& q) {
    forward ? pin::computeABADerivatives(model, data, q, q, q)
            : pin::computeRNEADerivatives(model, data, q, q, q);
  };
  analytic(state);
  double error = std::max(
      error_of(value(x, x, x), to_tensor(forward ? data.ddq : data.tau)),
      error_of(std::get<0>(slopes(x, x, x)), to_tensor(forward ? data.ddq_dq : data.dtau_dq)));
  const std::string name = forward ? "ddq" : "tau";
  for (const nlohmann::json& known : answers) {
    const Tensor q = tensor_of(known["q"]), v = tensor_of(known["v"]),
                 w = tensor_of(known[forward ? "tau_in" : "a"]);
    const auto [by_q, by_v, by_w] = slopes(q, v, w);
    const Tensor mass = tensor_of(known["mass"]);
    error = std::max({error, error_of(value(q, v, w), tensor_of(known[name])),
                      error_of(by_q, tensor_of(known["d" + name + "_dq"])),
                      error_of(by_v, tensor_of(known["d" + name + "_dv"])),
                      error_of(by_w, forward ? inv(mass) : mass)});
  }
  std::printf("%-5s %8.1e %9.1f %10.1f %12.1f %12.2f\n", forward ? "aba" : "rnea", error,
              microseconds_of([&] { slopes(x, x, x); }),
              microseconds_of([&] { tensor_slopes(x, x, x); }),
              microseconds_of([&] { analytic(state); }), first);
  return error <= kTolerance;
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) try {
  pinocchio::Model model;
  pinocchio::urdf::buildModel(argv[1], model);
  if (model.nq != model.njoints - 1)
    throw std::runtime_error("each joint must have one coordinate");
  const nlohmann::json answers =
      argc > 2 ? nlohmann::json::parse(std::ifstream(argv[2]))["cases"] : nlohmann::json::array();
  std::printf("%s, %d joints\n         error  Real, us tensors, us Pinocchio, us first call, s\n",
              model.name.c_str(), model.nv);
  const bool inverse_holds = lamina::compare(model, answers, /*forward=*/false);
  return lamina::compare(model, answers, /*forward=*/true) && inverse_holds ? 0 : 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 2;
}
#endif
