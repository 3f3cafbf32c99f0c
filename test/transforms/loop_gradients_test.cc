// Reverse mode of long loops, and printing inside them.
#include <sys/resource.h>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using X = const Tensor&;
using Nothing = std::tuple<>;

// x g^steps, one factor at a time.
Tensor grown(X x, X g, X steps) {
  const auto step = [&](X i, X y) { return std::tuple(i + 1, y * g); };
  return sum(
      std::get<1>(while_loop([&](X i, X) { return i < steps; }, step, std::tuple(tensor(0), x))));
}

TEST(WhileGradient, NeedsNoBoundAtAnyNumberOfSteps) {
  // The state is large enough to have the fewest checkpoints.
  const Tensor x = wave({600}, 1), g = f64(1.001);
  const auto slopes = grad<0, 1>(grown);
  const auto fast = compile(slopes, {.fullgraph = true});
  for (const int64_t steps : {0, 1, 2, 15, 16, 17, 18, 137, 700}) {
    for (const auto& [by_x, by_g] : {slopes(x, g, tensor(steps)), fast(x, g, tensor(steps))}) {
      EXPECT_TRUE(close(by_x, expand(pow(g, steps), {600}))) << steps;
      EXPECT_TRUE(close(by_g, sum(x) * steps * pow(g, steps - 1))) << steps;
    }
  }
}

TEST(WhileGradient, VisitsEachStateInOrder) {
  const auto step = [](X y, X g) { return y + 0.01 * sin(g * y.flip(0)); };
  const auto by_while = [&](X x, X g) {
    const auto body = [&](X i, X y) { return std::tuple(i + 1, step(y, g)); };
    return sum(square(
        std::get<1>(while_loop([](X i, X) { return i < 200; }, body, std::tuple(tensor(0), x)))));
  };
  const auto by_host = [&](Tensor x, X g) {
    for (int i = 0; i < 200; ++i) x = step(x, g);
    return sum(square(x));
  };
  const Tensor x = wave({600}, 1), g = f64(0.7);
  EXPECT_TRUE(close(compile(grad<1>(by_while))(x, g), grad<1>(by_host)(x, g)));
  EXPECT_TRUE(close(grad<1>(grad<1>(by_while))(x, g), grad<1>(grad<1>(by_host))(x, g)));
}

TEST(WhileGradient, TakesEachExamplesOwnSteps) {
  const Tensor x = wave({600}, 1), g = f64(1.01), steps = tensor({0, 40, 3, 17});
  const auto slopes = vmap([&](X n) { return grad<1>(grown)(x, g, n); });
  const Tensor expected = sum(x) * steps * pow(g, steps - 1);
  EXPECT_TRUE(close(slopes(steps), expected));
  EXPECT_TRUE(close(compile(slopes)(steps), expected));
}

double peak_mib() {
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  return static_cast<double>(usage.ru_maxrss) / 1024;
}

TEST(LoopGradient, FitsAMillionStepsInLittleMemory) {
  constexpr int64_t kSteps = 1000003;
  const Tensor x = wave({64}, 1), g = f64(1 + 1e-6);
  const auto by_scan = [&](X rate) {
    return sum(std::get<0>(scan([&](X y, Nothing) { return std::tuple(y * rate, Nothing()); }, x,
                                Nothing(), {.length = kSteps})));
  };
  const auto by_while = [&](X rate) { return grown(x, rate, tensor(kSteps)); };
  compile([](X y) { return sin(y); })(x);
  const double before = peak_mib();
  for (const Function& f : {Function(by_scan), Function(by_while)})
    EXPECT_TRUE(close(compile(grad(f))(g), sum(x) * kSteps * pow(g, kSteps - 1)));
  // The states of all the steps would take 488 MiB.
  EXPECT_LT(peak_mib() - before, 200);
}

TEST(ScanGradient, IsTheSameInSegments) {
  // Only the first element matters. With 300,000, the carries are too large to keep.
  const auto slopes = [](int64_t width, bool reverse, X xs) {
    return grad<0, 1>([&](X g, X entries) {
      const auto step = [&](X h, X x) { return std::tuple(h * g + x, h[0] * x); };
      const auto [last, ys] = scan(step, ones({width}, g.options()), entries, {.reverse = reverse});
      return last[0] + sum(sin(ys));
    })(f64(0.9), xs);
  };
  for (const auto& [steps, reverse] : {std::pair(64, false), {67, false}, {67, true}}) {
    const Tensor xs = wave({steps}, 1);
    const auto [by_g, by_xs] = slopes(300000, reverse, xs);
    EXPECT_TRUE(close(by_g, std::get<0>(slopes(1, reverse, xs))));
    EXPECT_TRUE(close(by_xs, std::get<1>(slopes(1, reverse, xs))));
  }
}

TEST(ScanGradient, RecoversACarryThatIsHandedOn) {
  const ListFunction f = [](const Tensors& first) {
    const auto step = [](const Tensors& c, X x) {
      return std::tuple(Tensors{c[1], c[2], sin(c[0] * c[1] + c[2] * x), c[4], c[3], c[5]},
                        c[3] * c[5] * c[0]);
    };
    return Tensors{std::get<1>(scan(step, first[0].unbind(), first[1]))};
  };
  EXPECT_TRUE(derivatives_agree(f, {wave({6}, 1), wave({5}, 2)}));
}

TEST(PartialWrite, LeavesEarlierReadsAloneUnderEveryLevel) {
  const auto f = [](X x) {
    const Tensor y = x.clone(), whole = y * 1;
    Tensor total = zeros({}, x.options());
    for (int64_t i = 1; i < 6; ++i) {
      const Tensor row = y[i - 1], square = y * y;
      y[i] = row * row + x[i];
      total = total + sum(square[i]) + sum(row);
    }
    return total + sum(y.slice(0, 0, 6) * whole.slice(0, 0, 6));
  };
  // The rows that matter are the same, and the larger tensor is changed in place.
  const Tensor x = wave({100, 20}, 1), few = x.slice(0, 0, 6), before = x.clone();
  EXPECT_TRUE(close(grad(f)(x).slice(0, 0, 6), grad(f)(few)));
  EXPECT_TRUE(close(std::get<1>(jvp(f, x, x)), std::get<1>(jvp(f, few, few))));
  EXPECT_TRUE(close(vmap(grad(f))(stack({x, -x}))[1].slice(0, 0, 6), grad(f)(-few)));
  EXPECT_TRUE(close(compile(grad(f))(x), grad(f)(x)));
  EXPECT_TRUE(close(x, before, 0));
}

std::string printed_by(const std::function<void()>& run) {
  testing::internal::CaptureStdout();
  run();
  return testing::internal::GetCapturedStdout();
}

TEST(DebugPrint, RunsOnceForEachStep) {
  const auto f = [](X x) {
    const auto step = [](X h, X i) {
      debug_print("step {}", i);
      return std::tuple(h * h, Nothing());
    };
    return std::get<0>(scan(step, x, arange(2)));
  };
  const std::string lines = internal::text("step {} ", tensor(0), "\nstep {} ", tensor(1), "\n");
  const auto unused = [&](X x) { return f(x), x * 1; };
  for (const Function& g :
       {Function(f), Function(compile(f)), Function(grad(f)), Function(compile(grad(f))),
        Function(compile(unused)), Function(jacfwd(f))}) {
    for (int call = 0; call < 3; ++call) EXPECT_EQ(printed_by([&] { g(f64(2.0)); }), lines);
  }
}

TEST(DebugPrint, ShowsTheWholeBatchAndOnlyTheBranchTaken) {
  const auto f = [](X x, X loud) {
    return cond(
        loud, [&] { return debug_print("x", x), x; }, [&] { return -x; });
  };
  const auto fast = compile(vmap(f, {.in_dims = {0, std::nullopt}}));
  EXPECT_EQ(printed_by([&] { fast(arange(3), tensor(false)); }), "");
  EXPECT_EQ(printed_by([&] { fast(arange(3), tensor(true)); }),
            internal::text("x ", arange(3), "\n"));
}

}  // namespace
}  // namespace lamina::test
