// Holds a value or a derivative against the right one, by every route to it.
#pragma once

#include <cmath>
#include <limits>
#include <string>
#include <utility>

#include "test/support/support.h"

namespace lamina::test {

using X = const Tensor&;
using Numbers = std::vector<double>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

// An expected NaN asks for NaN.
struct Slack {
  double relative = 1e-5;
  double absolute = 0;
  // Whether NaN passes too, where the rules cannot reach the right value.
  bool or_nan = false;
};
inline constexpr Slack kRightOrNaN = {1e-9, 1e-12, true};

inline testing::AssertionResult near(X found, const Numbers& expected, const Slack& slack = {}) {
  const Numbers values = found.to_vector<double>();
  const auto fits = [&](double x, double right) {
    if (std::isnan(x)) return slack.or_nan || std::isnan(right);
    return x == right || (std::isfinite(right) &&
                          std::abs(x - right) <= slack.relative * std::abs(right) + slack.absolute);
  };
  if (std::equal(values.begin(), values.end(), expected.begin(), expected.end(), fits)) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure()
         << testing::PrintToString(values) << " is not " << testing::PrintToString(expected);
}

using Routes = std::vector<std::pair<std::string, Function>>;

// Each runs eagerly, under vmap, and compiled.
inline testing::AssertionResult all_give(const Routes& routes, X x, const Numbers& expected,
                                         const Slack& slack) {
  for (const auto& [name, f] : routes) {
    for (const auto& [way, found] : {std::pair("eager", f(x)),
                                     {"under vmap", vmap(f)(stack({x, x}))[1]},
                                     {"compiled", compile(f, {.fullgraph = true})(x)}}) {
      if (auto result = near(found, expected, slack); !result)
        return result << ": " << name << ", " << way;
    }
  }
  return testing::AssertionSuccess();
}

inline Function forward(const Function& f) { return jacfwd(f); }
inline Function reverse(const Function& f) { return jacrev(f); }

inline testing::AssertionResult has_value(const Function& f, X x, const Numbers& expected,
                                          const Slack& slack = {}) {
  return all_give({{"value", f}}, x, expected, slack);
}

inline testing::AssertionResult has_slope(const Function& f, X x, const Numbers& expected,
                                          const Slack& slack = {}) {
  const Tensor leaf = x.clone().requires_grad_();
  if (const Tensor y = f(leaf); y.dim() == 0) {
    y.backward();
    if (auto result = near(leaf.grad(), expected, slack); !result) return result << ": backward()";
  }
  return all_give({{"forward", forward(f)}, {"reverse", reverse(f)}}, x, expected, slack);
}

inline testing::AssertionResult has_curvature(const Function& f, X x, const Numbers& expected,
                                              const Slack& slack = {}) {
  return all_give({{"forward over forward", forward(forward(f))},
                   {"forward over reverse", forward(reverse(f))},
                   {"reverse over forward", reverse(forward(f))},
                   {"reverse over reverse", reverse(reverse(f))}},
                  x, expected, slack);
}

}  // namespace lamina::test
