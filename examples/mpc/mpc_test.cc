#include <fstream>

#include "gtest/gtest.h"
#include "lamina/examples/mpc/drawing.h"
#include "lamina/examples/mpc/plain_controller.h"
#include "lamina/examples/mpc/quadrotor.h"
#include "lamina/test/onnx/writer.h"

namespace examples {
namespace {

using namespace lamina;

double distance(const Tensor& a, const Tensor& b) { return abs(a - b).max().item<double>(); }

TEST(Quadrotor, HoversWithNoExtraThrustAndRisesWithSome) {
  const Dynamics advance;
  const Tensor rest = zeros({kStates}, DType::kFloat64);
  const Tensor none = zeros({kControls}, DType::kFloat64);
  EXPECT_EQ(distance(advance(rest, none), rest), 0);
  // Four rotors of 0.2 N lift 0.8 kg at 1 m/s².
  EXPECT_NEAR(advance(rest, none + 0.2)[2].item<double>(), kTimeStep * kTimeStep / 2, 1e-12);
}

TEST(Controller, PlansAsThePlainLoopsDo) {
  const Tensor state = 0.2 * sin(arange(kStates, DType::kFloat64));
  const Tensor plan = zeros({kHorizon, kControls}, DType::kFloat64);
  const Tensor targets = figure_of_eight(0);
  const Tensor log_weights = cos(arange(kStates + kControls, DType::kFloat64));
  const Tensor improved = compile(
      [&](const Tensor& weights) { return improve_plan({}, state, plan, targets, weights); },
      {.fullgraph = true})(log_weights);
  improve_plan_plainly(state.data_ptr<const double>(), plan.data_ptr<double>(),
                       targets.data_ptr<const double>(), log_weights.data_ptr<const double>());
  EXPECT_GT(abs(plan).max().item<double>(), 0.01);
  EXPECT_LT(distance(improved, plan), 1e-10);
}

TEST(Flight, HasTheGradientOfFiniteDifferences) {
  const Tensor course = figure_of_eight(25);
  const auto cost_and_slope = compile(value_and_grad([](const Tensor& weights, const Tensor& way) {
                                        return flight_cost({}, weights, way);
                                      }),
                                      {.fullgraph = true});
  const Tensor direction = sin(arange(kStates + kControls, DType::kFloat64) + 1);
  const auto cost_at = [&](double step) {
    return std::get<0>(cost_and_slope(step * direction, course)).item<double>();
  };
  const Tensor slope = std::get<1>(cost_and_slope(first_log_weights(), course));
  const double expected = (cost_at(1e-5) - cost_at(-1e-5)) / 2e-5;
  EXPECT_NEAR(dot(slope, direction).item<double>() / expected, 1, 1e-6);
}

TEST(Flight, HasTheGradientByTheWeightsOfALoadedNetwork) {
  using namespace test::onnx;  // NOLINT(google-build-using-namespace)
  const Tensor w = sin(arange(kStates * kStates, DType::kFloat32)).view({kStates, kStates}) / 20;
  const Tensor v =
      cos(arange(kControls * kStates, DType::kFloat32)).view({kControls, kStates}) / 20;
  const std::string path = testing::TempDir() + "/wind.onnx";
  std::ofstream(path, std::ios::binary) << model(
      input("x", kFloat, {"12"}) + input("u", kFloat, {"4"}) + initializer("w", w) +
      initializer("v", v) + node("MatMul", {"x", "w"}, {"a"}) + node("MatMul", {"u", "v"}, {"b"}) +
      node("Add", {"a", "b"}, {"c"}) + node("Tanh", {"c"}, {"y"}) + output("y"));
  const io::OnnxModel network = io::load_onnx(path, {.dtype = DType::kFloat64});
  const Tensor start = network.weights().at("w");
  const Tensor x = cos(start[0]);
  const Tensor u = zeros({kControls}, x.options());
  EXPECT_LT(
      distance(Dynamics{network}(x, u) - Dynamics{}(x, u), kTimeStep * tanh(matmul(x, start))),
      1e-14);

  const Tensor course = figure_of_eight(10);
  const auto cost = [&](const Tensor& weight) {
    return flight_cost({network.with_weights({{"w", weight}})}, first_log_weights(), course);
  };
  const auto cost_and_slope = compile(value_and_grad(cost), {.fullgraph = true});
  const Tensor direction = cos(start * 50);
  const auto cost_at = [&](double step) {
    return std::get<0>(cost_and_slope(start + step * direction)).item<double>();
  };
  EXPECT_NEAR(sum(std::get<1>(cost_and_slope(start)) * direction).item<double>() /
                  ((cost_at(1e-5) - cost_at(-1e-5)) / 2e-5),
              1, 1e-6);
}

TEST(Drawing, PutsNorthAtTheTop) {
  const Tensor path = tensor({{0.0, 0.0, 5.0}, {1.0, 0.5, 5.0}});
  EXPECT_NE(draw_flights(path, path, path).find(" 140.0,-70.0 "), std::string::npos);
}

}  // namespace
}  // namespace examples
