// Flies a quadrotor along a figure of eight, tunes its controller, and times it.
#include <algorithm>
#include <chrono>
#include <fstream>
#include <iostream>
#include <stdexcept>

#include "absl/flags/flag.h"
#include "absl/strings/str_format.h"
#include "lamina/examples/common/program.h"
#include "lamina/examples/mpc/drawing.h"
#include "lamina/examples/mpc/plain_controller.h"
#include "lamina/examples/mpc/quadrotor.h"
#include "lamina/solvers/solvers.h"

ABSL_FLAG(std::string, network, "", "An ONNX model of what the physics leaves out");

namespace examples {
namespace {

using namespace lamina;

constexpr char kHelp[] = R"(Usage: mpc [PICTURE.svg] [--network=FILE.onnx]

Flies a quadrotor along a figure of eight under model-predictive control. It tunes the controller's
weights by the gradient of the whole flight's cost, draws the flights in the picture, which is
flight.svg by default, and times the controller beside the same algorithm in plain Eigen.

  --network=FILE  Add a trained network to the dynamics. It takes a vector of 12 states and one of 4
                  controls, and gives 12 rates. Plain Eigen is then left out.
)";

constexpr int kSteps = 150;
constexpr int kTuningSteps = 20;
constexpr int kTimedFlights = 20;

// A better controller is enough, so the search need not reach a minimum.
Tensor tuned_weights(const Dynamics& advance, const Tensor& course) {
  const auto cost = [&](const Tensor& log_weights) {
    return flight_cost(advance, log_weights, course);
  };
  const Progress progress([](int64_t step, double slope) {
    if (step % 5 == 0)
      std::cout << absl::StrFormat("Tuning step %2d: the largest slope is %.4f\n", step, slope);
  });
  const auto tune = compile([&](const Tensor& start) {
    return minimize(
               cost, start,
               {.max_steps = kTuningSteps, .max_move = 0.3, .throws = false, .progress = progress})
        .value;
  });
  Tensor tuned = tune(first_log_weights());
  std::cout << absl::StrFormat("The flight's cost has gone from %.4f to %.4f\n",
                               cost(first_log_weights()).item<double>(),
                               cost(tuned).item<double>());
  return tuned;
}

// `improve` changes the plan in place. The first flight warms it up.
template <class Improve>
void report_latency(const char* name, const Dynamics& advance, const Tensor& course,
                    Improve improve) {
  std::vector<double> times;
  for (int flight = 0; flight <= kTimedFlights; ++flight) {
    Tensor state = zeros({kStates}, DType::kFloat64);
    Tensor plan = zeros({kHorizon, kControls}, DType::kFloat64);
    for (int step = 0; step < kSteps; ++step) {
      const Tensor targets = course.narrow(0, step, kHorizon);
      const auto start = std::chrono::steady_clock::now();
      improve(state, plan, targets);
      const std::chrono::duration<double, std::micro> time =
          std::chrono::steady_clock::now() - start;
      if (flight > 0) times.push_back(time.count());
      state = advance(state, plan[0]);
      plan = cat({plan.slice(0, 1), plan.slice(0, -1)});
    }
  }
  std::ranges::sort(times);
  std::cout << absl::StrFormat("%-12s median %6.1f us, worst %6.1f us of %d calls\n", name,
                               times[times.size() / 2], times.back(), times.size());
}

void run(const std::optional<std::string>& argument) {
  const std::string path = argument.value_or("flight.svg");
  const Tensor course = figure_of_eight(kSteps);
  Dynamics advance;
  if (const std::string file = absl::GetFlag(FLAGS_network); !file.empty())
    advance.network = io::load_onnx(file, {.dtype = DType::kFloat64});
  const Tensor log_weights = tuned_weights(advance, course);

  const auto flight = compile([&](const Tensor& weights) { return fly(advance, weights, course); });
  std::ofstream picture(path);
  picture << draw_flights(course, flight(first_log_weights()), flight(log_weights));
  picture.close();
  if (picture.fail()) throw std::runtime_error("cannot write " + path);
  std::cout << "The flights are drawn in " << path << "\n";

  const auto controller = compile(
      [&](const Tensor& state, const Tensor& plan, const Tensor& targets, const Tensor& weights) {
        return improve_plan(advance, state, plan, targets, weights);
      },
      {.fullgraph = true, .captures = Captures::kTrusted});
  report_latency("Lamina", advance, course,
                 [&](const Tensor& state, const Tensor& plan, const Tensor& targets) {
                   controller.into(plan, state, plan, targets, log_weights);
                 });
  if (advance.network) return;
  report_latency("Plain Eigen", advance, course,
                 [&](const Tensor& state, const Tensor& plan, const Tensor& targets) {
                   improve_plan_plainly(state.data_ptr<const double>(), plan.data_ptr<double>(),
                                        targets.data_ptr<const double>(),
                                        log_weights.data_ptr<const double>());
                 });
}

}  // namespace
}  // namespace examples

int main(int argc, char** argv) {
  return examples::run_program(argc, argv, examples::kHelp, examples::run);
}
