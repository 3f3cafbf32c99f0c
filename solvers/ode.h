// Initial value problems of ordinary differential equations.
#pragma once

#include "lamina/solvers/call.h"

namespace lamina {

// Both methods are of order 5, and choose their steps.
enum class OdeMethod : uint8_t {
  // Dormand and Prince's Runge-Kutta method.
  kExplicit,
  // Steinebach's Rosenbrock method Rodas5P, which is L-stable. Each step takes the Jacobian.
  kStiff,
};

// The options of `odeint`.
struct OdeOptions {
  // Each step's error, in the root mean square, stays below `atol` plus `rtol` times the state. By
  // default they are 1e-8 and 1e-10, or 1e-5 and 1e-7 for float32. If the whole start is smaller
  // than 1 and is not 0, the default `atol` shrinks with it.
  std::optional<double> rtol;
  std::optional<double> atol;
  OdeMethod method = OdeMethod::kExplicit;
  // The most steps between two of the times, and the longest step, which by default is a sixteenth
  // of the whole span.
  int64_t max_steps = 100000;
  std::optional<double> max_step;
  // With 1 or -1, only a rise or only a fall of the event's function counts.
  int event_direction = 0;
  // For the stiff method's Jacobian: kAuto, kDense or kSparse.
  LinearMethod linear = LinearMethod::kAuto;
  // If false, a failure shows only in the status, and the rows that were not reached are NaN.
  bool throws = true;
};

// What `odeint` gives.
template <class Tree>
struct OdeSolution {
  // The state, with one row for each time. After an event, the rows hold the state at the event.
  Tree value;
  // 0-dim int64 tensors: a SolverStatus, and the number of steps, with those that were refused.
  Tensor status;
  Tensor steps;
  // 0-dim: the time at which it ended, and whether an event ended it.
  Tensor end_time;
  Tensor has_event;

  // The rest is for Lamina's own use.
  friend auto lamina_tree_members(OdeSolution& self) {
    return std::tie(self.value, self.status, self.steps, self.end_time, self.has_event);
  }
  friend auto lamina_tree_members(const OdeSolution& self) {
    return std::tie(self.value, self.status, self.steps, self.end_time, self.has_event);
  }
  friend constexpr const char* lamina_tree_names(const OdeSolution* /*self*/) {
    return "value, status, steps, end_time, has_event";
  }
};

namespace internal::solvers {
TensorList run_odeint(Code f, Code event, const Tensor& start, const Tensor& times,
                      const OdeOptions& options);
}  // namespace internal::solvers

// Solves dy/dt = f(t, y) from y = `start` at times[0]. The times are a vector that rises or falls.
// It ends early where the 0-dim event(t, y) changes its sign. Derivatives reach the start, the
// times and what the functions capture, and pass through the time of the event.
template <class F, class Tree, class Event>
auto odeint(F&& f, const Tree& start, const Tensor& times, Event&& event,
            const OdeOptions& options) {
  using namespace internal;  // NOLINT(google-build-using-namespace)
  const solvers::Packing packing("odeint", start);
  const auto watched = [&](Tensors at) -> TensorList {
    if constexpr (std::is_null_pointer_v<std::remove_cvref_t<Event>>) {
      return {};
    } else {
      return packing.leaves(event, at[1], at[0]);
    }
  };
  const TensorList found =
      solvers::run_odeint([&](Tensors at) { return TensorList{packing.mapped(f, at[1], at[0])}; },
                          watched, packing.start(), times, options);
  return OdeSolution<Owned<Tree>>{packing.tree(found[0]), found[1], found[2], found[3], found[4]};
}
template <class F, class Tree>
auto odeint(F&& f, const Tree& start, const Tensor& times, const OdeOptions& options = {}) {
  return odeint(f, start, times, nullptr, options);
}

}  // namespace lamina
