// cond, while_loop, scan and checkpoint, against plain C++ branches and loops.
#include <array>

#include "test/support/ways.h"

namespace lamina::test {
namespace {

using X = const Tensor&;
using Xs = const Tensors&;

LAMINA_IN_EVERY_WAY(ControlFlow);

Tensor branchy(X x, X w) {
  return cond(
      sum(x) > 0, [&](X y) { return sin(y) * w; }, [](X y) { return y * y; }, x);
}

TEST_P(ControlFlow, CondTakesOneBranchWithItsDerivatives) {
  const ListFunction f = [](Xs x) { return Tensors{branchy(x[0], x[1])}; };
  const Tensor x = f64({0.5, 0.7});
  const Tensor w = wave({2}, 2);
  EXPECT_TRUE(close(run(f, {x, w})[0], sin(x) * w));
  EXPECT_TRUE(close(run(f, {-x, w})[0], x * x));
  for (const Tensor& at : {x, -x})
    EXPECT_TRUE(derivatives_agree([&](Xs y) { return run(f, y); }, {at, w}));
}

TEST_P(ControlFlow, EachExampleTakesItsOwnBranchAndTheOtherDoesNoHarm) {
  const Tensor table = f64({10.0, 20.0});
  const auto f = [&](X x) {
    return cond(
        x >= 0, [&] { return dot(sqrt(x + 1).expand({2}), table) + table[x.to(DType::kInt64)]; },
        [&] { return -x; });
  };
  const Tensor xs = f64({-7.0, 0.0, -1.0, 1.25});
  EXPECT_TRUE(close(run(vmap(f), xs), f64({7.0, 40.0, 1.0, 65.0})));
  EXPECT_TRUE(close(run(vmap(vmap(f)), xs.view({2, 2}).t()), f64({{7.0, 1.0}, {40.0, 65.0}})));
  EXPECT_TRUE(has_jacobian(vmap(f), xs, diag(f64({-1.0, 15.0, -1.0, 10.0}))));
  EXPECT_TRUE(close(run(vmap(grad(f)), xs), f64({-1.0, 15.0, -1.0, 10.0})));
  EXPECT_EQ(run(vmap(f), xs.slice(0, 0, 0)).shape(), Shape{0});
}

// Newton's method for the square root, and its number of steps.
std::tuple<Tensor, Tensor> newton(X a, const WhileOptions& options) {
  return while_loop([&](X x, X) { return abs(x * x - a) > 1e-13; },
                    [&](X x, X steps) { return std::tuple((x + a / x) / 2, steps + 1); },
                    std::tuple(ones_like(a), tensor(0)), options);
}

TEST_P(ControlFlow, AWhileLoopStopsForEachExampleAndHasDerivatives) {
  const Tensor a = f64({1.0, 2.0, 90.0});
  const Function root = [](X x) { return std::get<0>(newton(x, {})); };
  const Function bounded = [](X x) { return std::get<0>(newton(x, {.max_steps = 12})); };
  const Function steps = [](X x) { return std::get<1>(newton(x, {})); };
  EXPECT_TRUE(close(run(vmap(root), a), sqrt(a)));
  EXPECT_TRUE(close(run(vmap(steps), a), stack({tensor(0), steps(a[1]), steps(a[2])})));
  EXPECT_TRUE(close(run(jacfwd(jacfwd(root)), a[1]), -0.25 * pow(a[1], -1.5)));
  EXPECT_TRUE(has_hessian(bounded, a[1], -0.25 * pow(a[1], -1.5)));
  EXPECT_TRUE(has_jacobian(vmap(bounded), a.slice(0, 1), diag(0.5 / sqrt(a.slice(0, 1)))));
  EXPECT_TRUE(
      close(run([](X x) { return std::get<1>(newton(x, {.max_steps = 2})); }, a[2]), tensor(2)));
  EXPECT_TRUE(close(run(grad(root), a[1]), 0.5 / sqrt(a[1])));
}

TEST_P(ControlFlow, AWhileLoopWithASharedConditionKeepsItsCounterShared) {
  const auto f = [](X x) {
    return while_loop([](X, X i) { return i < 3; },
                      [](X y, X i) { return std::tuple(y * 2, i + 1); }, std::tuple(x, tensor(0)));
  };
  const Tensors out = run(
      [&](Xs x) {
        return tree_leaves(vmap(f, {.out_dims = {0, std::nullopt}})(x[0]));
      },
      {f64({1.0, 2.0})});
  EXPECT_TRUE(close(out[0], f64({8.0, 16.0})));
  EXPECT_TRUE(close(out[1], tensor(3)));
}

// A recurrence whose second carry is reached only through the first.
std::tuple<std::pair<Tensor, Tensor>, Tensor> recur(X w, const std::pair<Tensor, Tensor>& carry,
                                                    X x) {
  const Tensor h = tanh(matmul(w, carry.first) + x);
  return {{h, carry.second * sum(carry.first)}, h[0] * carry.second};
}

TEST_P(ControlFlow, AScanIsALoopInBothDirections) {
  const Tensors inputs = {wave({2, 2}, 1), wave({2}, 2), wave({3, 2}, 3)};
  for (const bool reverse : {false, true}) {
    const ListFunction f = [&](Xs in) {
      const auto step = [&](const auto& carry, X x) { return recur(in[0], carry, x); };
      return tree_leaves(scan(step, std::pair(in[1], f64(1.0)), in[2], {.reverse = reverse}));
    };
    std::pair carry(inputs[1], f64(1.0));
    Tensors ys(3);
    for (const int i : {reverse ? 2 : 0, 1, reverse ? 0 : 2})
      std::tie(carry, ys[i]) = recur(inputs[0], carry, inputs[2][i]);
    const Tensors out = run(f, inputs);
    EXPECT_TRUE(close(out[0], carry.first));
    EXPECT_TRUE(close(out[1], carry.second));
    EXPECT_TRUE(close(out[2], stack(ys)));
    EXPECT_TRUE(derivatives_agree([&](Xs in) { return run(f, in); }, inputs));
    EXPECT_TRUE(close(run(f, {inputs[0], inputs[1], wave({0, 2}, 1)})[0], inputs[1]));
  }
}

Tensor running_product(X xs) {
  return std::get<1>(scan([](X c, X x) { return std::tuple(c * x, c * x); }, f64(1.0), xs));
}

TEST(Scan, IsTracedOnceAndItsGradientsGraphDoesNotGrow) {
  int calls = 0;
  const auto loss = [&](X xs) {
    const auto step = [&](X c, X x) { return ++calls, std::tuple(0.999 * c + x, std::tuple()); };
    return std::get<0>(scan(step, f64(0.0), xs));
  };
  const Tensor xs = wave({10'000}, 1);
  const auto traced = make_fx(grad(loss), {.mode = TraceMode::kFake})(xs);
  EXPECT_EQ(calls, 1);
  EXPECT_EQ(traced.graph().nodes().size(),
            make_fx(grad(loss))(wave({1}, 1)).graph().nodes().size());
  EXPECT_TRUE(close(traced(xs), pow(0.999, arange(9999, -1, -1, DType::kFloat64))));
}

TEST(Scan, ItsGradientRunsAndKeepsAsMuchForEachFurtherStep) {
  const auto loss = [](X w, X xs) {
    const auto step = [&](X h, X x) { return std::tuple(tanh(matmul(w, h) + x), std::tuple()); };
    return sum(std::get<0>(scan(step, zeros({3}, xs.options()), xs)));
  };
  // The kernels that it runs, and the elements that the pullback holds.
  const auto cost = [&](int64_t steps) {
    const Tensor w = wave({3, 3}, 1);
    const Tensor xs = wave({steps, 3}, 2);
    std::array<int64_t, 2> counts = {};
    const Profiler profiler;
    const auto [value, pullback] = vjp([&](X v) { return loss(v, xs); }, w);
    pullback(ones_like(value));
    for (const Profiler::Entry& entry : profiler.entries()) counts[0] += entry.calls;
    for (const Tensor& saved : tree_leaves(pullback)) counts[1] += saved.numel();
    return counts;
  };
  const auto few = cost(100);
  const auto more = cost(200);
  const auto many = cost(10'000);
  for (const size_t i : {0, 1}) {
    EXPECT_GT(more[i], few[i]);
    EXPECT_EQ(many[i] - few[i], 99 * (more[i] - few[i]));
  }
}

TEST(Scan, HasASymbolicLengthAndCanBeLinearized) {
  const auto f = [](X xs) { return sum(running_product(xs)); };
  const auto plain = [](X xs) { return sum(cumprod(xs, 0)); };
  const auto fast = compile(grad(f), {.fullgraph = true});
  for (int64_t n = 2; n < 8; ++n) EXPECT_TRUE(close(fast(wave({n}, 1)), grad(plain)(wave({n}, 1))));
  EXPECT_EQ(fast.stats().compilations, 2);
  const Tensor xs = wave({4}, 1);
  EXPECT_TRUE(close(std::get<1>(linearize(f, xs))(xs), std::get<1>(jvp(plain, xs, xs))));
}

TEST_P(ControlFlow, EachStepDrawsAfreshAndTheBackwardPassDrawsTheSame) {
  const Function noisy = [](X x) {
    return std::get<1>(
        scan([&](std::tuple<>,
                 std::tuple<>) { return std::tuple(std::tuple(), x * rand({}, x.options())); },
             std::tuple(), std::tuple(), {.length = 3}));
  };
  manual_seed(1);
  const Tensor draws = noisy(f64(1.0));
  EXPECT_FALSE(equal(draws[0], draws[1]) || equal(draws[1], draws[2]));
  manual_seed(1);
  EXPECT_TRUE(close(run(jacrev(noisy), f64(5.0)), draws));
  EXPECT_TRUE(throws([&] { run(vmap(noisy), f64({1.0})); }, "randomness"));
  const Tensor different =
      run(vmap(noisy, {.randomness = Randomness::kDifferent}), f64({1.0, 1.0}));
  EXPECT_FALSE(equal(different[0], different[1]));
  const Function until_small = [](X x) {
    return while_loop([](X y) { return y > 0.01; }, [](X y) { return rand_like(y); }, x);
  };
  EXPECT_LE(run(until_small, f64(1.0)).item<double>(), 0.01);
}

TEST_P(ControlFlow, ACheckpointChangesNoValueDrawOrWrite) {
  const Tensor w = wave({3}, 2);
  const Tensor calls = zeros({});
  const auto layer = [&](X x) {
    calls += 1;
    return dropout(sin(x * w), 0.3);
  };
  const auto twice = [](const Function& f) { return [f](X x) { return sum(f(f(x))); }; };
  const Tensor xs = wave({2, 3}, 1);
  const auto mapped = [](const Function& f) {
    manual_seed(3);
    return Function(vmap(hessian(f, {.randomness = Randomness::kSame}),
                         {.randomness = Randomness::kDifferent}));
  };
  const Tensor expected = mapped(twice(layer))(xs);
  EXPECT_TRUE(close(run(mapped(twice(checkpoint(layer))), xs), expected));
  EXPECT_TRUE(close(calls, tensor(4.0)));
  EXPECT_TRUE(
      derivatives_agree([](Xs x) { return Tensors{checkpoint(branchy, x[0], x[1])}; }, {xs[0], w}));
}

TEST(Checkpoint, KeepsOnlyWhatGoesIn) {
  const auto f = [](X x) { return sin(sin(sin(sin(x)))); };
  const Tensor x = wave({3}, 1);
  EXPECT_EQ(tree_leaves(std::get<1>(vjp(f, x))).size(), 4);
  EXPECT_EQ(tree_leaves(std::get<1>(vjp(checkpoint(f), x))).size(), 1);
}

TEST_P(ControlFlow, RefusesWhatItCannotHold) {
  const Tensor x = ones({2});
  const auto refuses = [&](const Function& f, std::string_view message) {
    return throws([&] { run(f, x); }, message);
  };
  const auto same = [](X y) { return y; };
  EXPECT_TRUE(
      refuses([&](X y) { return cond(y > 0, same, same, y); }, "one element, and is bool[2]"));
  EXPECT_TRUE(refuses(
      [&](X y) {
        return cond(
            y[0] > 0, same, [](X z) { return z[0]; }, y);
      },
      "float32[2] in one and float32[]"));
  EXPECT_TRUE(refuses(
      [&](X y) {
        return cond(
            y[0] > 0, same, [](X z) { return z += 1; }, y);
      },
      "did not make"));
  EXPECT_TRUE(refuses(
      [](X y) {
        return y * cond(
                       y[0] > 0, [] { return 1; }, [] { return 2; });
      },
      "host values"));
  EXPECT_TRUE(refuses(
      [](X y) {
        return while_loop([](X z) { return z[0] > 0; }, [](X z) { return cat({z, z}); }, y);
      },
      "float32[4]"));
  EXPECT_TRUE(refuses([](X y) { return running_product(y[0]); }, "0-dim"));
  EXPECT_TRUE(
      refuses([](X y) { return checkpoint([](X z) { return z * z[0].item<double>(); }, y); },
              "while checkpoint traces"));
  EXPECT_TRUE(close(x, ones({2})));
}

TEST(Loops, DrawOnTheDeviceOfTheirCarry) {
  const FakeMode mode;
  const Tensor x = zeros({3}, Device::cuda());
  const auto noisy = [](const Tensor& y) { return y + rand_like(y); };
  const auto step = [&](const Tensor& y, std::tuple<> none) { return std::tuple(noisy(y), none); };
  EXPECT_EQ(std::get<0>(scan(step, x, std::tuple(), {.length = 4})).type(), x.type());
  EXPECT_EQ(while_loop([](const Tensor& y) { return sum(y) < 9; }, noisy, x).type(), x.type());
}

}  // namespace
}  // namespace lamina::test
