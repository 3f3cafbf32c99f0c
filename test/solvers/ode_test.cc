#include "test/solvers/checks.h"

namespace lamina::test {
namespace {

class Odeint : public testing::TestWithParam<OdeMethod> {
 protected:
  static OdeOptions options(double rtol = 1e-9) {
    return {.rtol = rtol, .atol = rtol / 100, .method = GetParam()};
  }
};
INSTANTIATE_TEST_SUITE_P(, Odeint, testing::Values(OdeMethod::kExplicit, OdeMethod::kStiff));

Tensor falling(X gravity, X y) { return stack({y[1], -gravity}); }

TEST_P(Odeint, HasTheDerivativesOfTheClosedForm) {
  // The start, a rate and the times all move.
  const auto solved = [](X p) {
    return odeint([&](X t, X y) { return -p[1] * t * y * y; }, p[0], p.slice(0, 2), options(1e-8))
        .value;
  };
  const auto exact = [](X p) {
    return 1 / (1 / p[0] + p[1] * (square(p.slice(0, 2)) - square(p[2])) / 2);
  };
  expect_closed_form(solved, exact, f64({1.2, 0.7, 0.1, 0.3, 0.6}), 1e-5);
}

TEST_P(Odeint, HasOrderFive) {
  const auto error = [](double step) {
    const OdeOptions fixed = {.rtol = 1, .atol = 1, .method = GetParam(), .max_step = step};
    const Tensor y =
        odeint([](X t, X at) { return cos(t) * at * at / 2; }, f64(1), f64({0, 2}), fixed).value;
    return std::abs(y[1].item<double>() - 1 / (1 - std::sin(2) / 2));
  };
  EXPECT_GT(error(0.04) / error(0.01), 600);
}

TEST_P(Odeint, TheDerivativeAtAnEquilibriumIsRight) {
  const auto end = [](X start) {
    return odeint(
               [](X /*t*/, X y) {
                 return stack({y[1], -sin(y[0])});
               },
               start, f64({0, 10}), options(1e-8))
        .value[1];
  };
  const double c = std::cos(10);
  const double s = std::sin(10);
  EXPECT_TRUE(close(compile(jacrev(end))(f64({0, 0})), f64({{c, s}, {-s, c}}), 1e-6));
}

TEST_P(Odeint, RunsBackwardsOverTreesWithRepeatedTimes) {
  using State = std::tuple<Tensor, Tensor>;
  const auto f = [](X /*t*/, const State& y) {
    return State{-std::get<0>(y), std::get<1>(y) * std::complex(0.0, 1.0)};
  };
  const Tensor times = f64({1, 1, 0.5, 0.5, -1});
  const auto [decay, turn] =
      odeint(f, State{f64({1, 2}), complex(f64(1), f64(0))}, times, options()).value;
  EXPECT_TRUE(close(decay, outer(exp(1 - times), f64({1, 2})), 1e-8));
  EXPECT_TRUE(close(imag(turn), sin(times - 1), 1e-8));
  EXPECT_TRUE(close(
      odeint([](X /*t*/, X y) { return -y; }, tensor(1.0F), tensor({0, 1}), {.method = GetParam()})
          .value,
      exp(-tensor({0.0F, 1.0F})), 1e-4));
  EXPECT_TRUE(
      close(odeint([](X /*t*/, X y) { return -y; }, f64(3), f64({0}), options()).value, f64({3})));
}

TEST_P(Odeint, DerivativesPassThroughAnEvent) {
  const auto solved = [](X p) {
    const auto found =
        odeint([&](X /*t*/, X y) { return falling(p[1], y); }, stack({p[0], zeros_like(p[0])}),
               f64({0, 0.1, 5}), [&](X /*t*/, X y) { return y[0] - p[2]; }, options());
    return stack({found.end_time, found.value[1][1], found.value[2][1]});
  };
  const auto exact = [](X p) {
    const Tensor time = sqrt(2 * (p[0] - p[2]) / p[1]);
    return stack({time, -0.1 * p[1], -time * p[1]});
  };
  expect_closed_form(solved, exact, f64({3, 9.8, 0.5}), 1e-7);
}

TEST_P(Odeint, AnEventCountsOnlyInItsDirection) {
  const auto thrown = [](X speed, int direction) {
    OdeOptions chosen = options();
    chosen.event_direction = direction;
    chosen.max_step = 0.25;
    return odeint([](X /*t*/, X y) { return falling(f64(2), y); }, stack({f64(0), speed}),
                  f64({0, 9}), [](X /*t*/, X y) { return y[0] - 3; }, chosen);
  };
  EXPECT_TRUE(close(thrown(f64(4), 1).end_time, f64(1)));
  const auto found = vmap([&](X speed) { return thrown(speed, -1); })(f64({4, 1}));
  EXPECT_TRUE(close(found.end_time, f64({3, 9})));
  EXPECT_TRUE(close(found.has_event, tensor({true, false})));
}

TEST_P(Odeint, TheDefaultsSuitATinyStateAPulseAndNoState) {
  const OdeOptions plain = {.method = GetParam()};
  const auto decay = [](X /*t*/, X y) { return -y; };
  EXPECT_TRUE(
      close(odeint(decay, f64(1e-15), f64({0, 5}), plain).value[1] / 1e-15, exp(f64(-5)), 1e-8));
  const auto pulse = [](X t, X /*y*/) { return exp(-square(t - 47)); };
  EXPECT_TRUE(close(odeint(pulse, f64(0), f64({0, 100}), plain).value[1], sqrt(f64(M_PI)), 1e-6));
  EXPECT_EQ(odeint(decay, zeros({0}), f64({0, 1}), plain).value.shape(), Shape({2, 0}));
}

TEST_P(Odeint, SaysWhyItFails) {
  const auto blowing_up = [](X /*t*/, X y) { return y * y; };
  EXPECT_TRUE(throws(
      [&] {
        odeint(blowing_up, f64(1), f64({0, 2}), options());
      },
      "at t = 1 the step is too short"));
  EXPECT_TRUE(throws(
      [&] {
        odeint(blowing_up, f64(NAN), f64({3, 4}), options());
      },
      "not finite at the starting time, t = 3."));
  EXPECT_TRUE(throws(
      [&] {
        odeint(blowing_up, f64(-1), f64({0, 2, 1}), options());
      },
      "must all rise or all fall"));
  const auto slope = compile(grad([&](X y) {
    return odeint(blowing_up, y, f64({0, 2}), options()).value[1];
  }));
  EXPECT_TRUE(throws([&] { slope(f64(1)); }, "odeint: "));
  EXPECT_TRUE(throws(
      [&] {
        odeint(blowing_up, f64(-1), f64({0, 99}), {.method = GetParam(), .max_steps = 3});
      },
      "has taken max_steps steps"));
  const auto found = vmap([&](X y) {
    return odeint(blowing_up, y, f64({0, 0.5, 2}), {.method = GetParam(), .throws = false});
  })(f64({1, -1}));
  EXPECT_TRUE(close(found.status, tensor({SolverStatus::kStalled, SolverStatus::kConverged})));
  EXPECT_TRUE(close(found.value, f64({{1, 2, NAN}, {-1, -2.0 / 3, -1.0 / 3}}), 1e-7));
}

TEST_P(Odeint, TheDerivativeIsRightAcrossAJumpInTime) {
  const auto end = [](X p) {
    return odeint([&](X t, X y) { return where(t < 1, p[1], p[2]) * y; }, p[0], f64({0, 2}),
                  options())
        .value[1];
  };
  const Tensor p = f64({1.5, 0.7, -1.2});
  EXPECT_TRUE(close(grad(end)(p), grad([](X q) { return q[0] * exp(q[1] + q[2]); })(p), 1e-6));
}

TEST(StiffOdeint, TheDerivativeIsRightAfterSharpFronts) {
  const auto end = [](X mu, double rtol) {
    const auto f = [&](X /*t*/, X y) {
      return stack({y[1], mu * (1 - y[0] * y[0]) * y[1] - y[0]});
    };
    return odeint(f, f64({2, 0}), f64({0, 1000, 2000}),
                  {.rtol = rtol, .atol = rtol / 1000, .method = OdeMethod::kStiff})
        .value[2][0];
  };
  const auto careful = compile([&](X mu) { return end(mu, 1e-11); });
  const Tensor difference = (careful(f64(1000.1)) - careful(f64(999.9))) / 0.2;
  EXPECT_TRUE(close(compile(grad([&](X mu) { return end(mu, 1e-6); }))(f64(1000)) / difference,
                    f64(1), 1e-4));
}

TEST(StiffOdeint, ALargeSystemIsSparseByItself) {
  const int64_t n = 3999;
  const Tensor mode = sin(arange(1, n + 1, DType::kFloat64) * (M_PI / (n + 1)));
  const auto peak = [&](X diffusion) {
    const auto f = [&](X /*t*/, X u) {
      return diffusion * (pad(u, {1, -1}) + pad(u, {-1, 1}) - 2 * u) * 16e6;
    };
    return odeint(f, mode, f64({0, 0.1}), {.rtol = 1e-6, .atol = 1e-8, .method = OdeMethod::kStiff})
        .value[1][n / 2];
  };
  const auto [value, slope] = jvp(peak, f64(1), f64(1));
  const double rate = M_PI * M_PI / 10;
  EXPECT_TRUE(close(value, f64(std::exp(-rate)), 1e-6));
  EXPECT_TRUE(close(slope, f64(-rate * std::exp(-rate)), 1e-6));
}

TEST(StiffOdeint, SparseStepsAreTheDenseOnesWhereIndicesFollowTheTime) {
  for (const int64_t turns : {0, 1}) {
    const auto end = [turns](LinearMethod linear) {
      return [=](X rate) {
        const auto f = [&](X t, X y) {
          const Tensor shift = turns == 0 ? tensor(1) : 1 + (t > 0.5).to(DType::kInt64);
          return rate * (0.5 * index_select(y, 0, remainder(arange(4) + shift, 4)) - y);
        };
        return odeint(f, f64({1, 2, 3, 4}), f64({0, 1}),
                      {.rtol = 1e-4, .atol = 1e-4, .method = OdeMethod::kStiff, .linear = linear})
            .value[1];
      };
    };
    EXPECT_TRUE(close(end(LinearMethod::kSparse)(f64(2)), end(LinearMethod::kDense)(f64(2))));
    const Tensor rates = f64({1, 3});
    EXPECT_TRUE(close(compile(vmap(end(LinearMethod::kSparse)))(rates),
                      vmap(end(LinearMethod::kDense))(rates)));
  }
}

}  // namespace
}  // namespace lamina::test
