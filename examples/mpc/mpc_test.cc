#include "gtest/gtest.h"
#include "lamina/examples/mpc/drawing.h"
#include "lamina/examples/mpc/plain_controller.h"
#include "lamina/examples/mpc/quadrotor.h"

namespace examples {
namespace {

using namespace lamina;

double distance(const Tensor& a, const Tensor& b) { return abs(a - b).max().item<double>(); }

TEST(Quadrotor, HoversWithNoExtraThrustAndRisesWithSome) {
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
  const Tensor improved =
      compile(improve_plan, {.fullgraph = true})(state, plan, targets, log_weights);
  improve_plan_plainly(state.data_ptr<const double>(), plan.data_ptr<double>(),
                       targets.data_ptr<const double>(), log_weights.data_ptr<const double>());
  EXPECT_GT(abs(plan).max().item<double>(), 0.01);
  EXPECT_LT(distance(improved, plan), 1e-10);
}

TEST(Flight, HasTheGradientOfFiniteDifferences) {
  const Tensor course = figure_of_eight(25);
  const auto cost_and_slope = compile(value_and_grad(flight_cost), {.fullgraph = true});
  const Tensor direction = sin(arange(kStates + kControls, DType::kFloat64) + 1);
  const auto cost_at = [&](double step) {
    return std::get<0>(cost_and_slope(step * direction, course)).item<double>();
  };
  const Tensor slope = std::get<1>(cost_and_slope(first_log_weights(), course));
  const double expected = (cost_at(1e-5) - cost_at(-1e-5)) / 2e-5;
  EXPECT_NEAR(dot(slope, direction).item<double>() / expected, 1, 1e-6);
}

TEST(Drawing, PutsNorthAtTheTop) {
  const Tensor path = tensor({{0.0, 0.0, 5.0}, {1.0, 0.5, 5.0}});
  EXPECT_NE(draw_flights(path, path, path).find(" 140.0,-70.0 "), std::string::npos);
}

}  // namespace
}  // namespace examples
