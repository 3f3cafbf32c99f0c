// A compiled call equals the eager call, whatever its function captures.
#include <thread>

#include "lamina/nn/nn.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

bool is_checked(const auto& compiled) {
  return compiled.explain().find("Calls are checked") != std::string::npos;
}

// Holds `f` compiled to `f` itself while `dt` goes through many values, in at most two graphs.
void expect_run_time_number(double& dt, const Function& f, const Tensor& x) {
  const auto fast = compile(f, {.fullgraph = true});
  for (dt = 0.5; dt < 3; dt += 0.375) EXPECT_TRUE(close(fast(x), f(x))) << "at " << dt;
  EXPECT_LE(fast.stats().compilations, 2) << fast.explain();
  EXPECT_EQ(fast.stats().fallbacks, 0);
}

TEST(Captures, ANumberThatChangesBecomesARunTimeValue) {
  double dt = 0;
  const Tensor x = wave({2, 3}, 1);
  const auto energy = [&](X y) { return sum(sin(y * dt) / dt + pow(y * y + 1, dt)); };
  const auto step = [&](X c, X row) { return std::tuple(c * dt + row, c - dt); };
  const auto rollout = [&](X y) { return std::get<1>(scan(step, y[0], y)); };
  const Function functions[] = {
      [&](X y) { return where(y > dt - 1, dt, y * dt); },
      [&](X y) {
        return y * tensor(dt) + full({3}, dt, y.options()) + tensor({dt, 1.0, 2 * dt});
      },
      [&](X y) { return clamp(y, -dt / 4, dt / 4); },
      grad(energy),
      vmap(hessian(energy)),
      [&](X y) { return std::get<1>(jvp(energy, y, y)); },
      [&](X y) { return std::get<1>(vjp(rollout, y))(y); },
      grad([&](X y) { return sum(checkpoint(rollout, y)); }),
      vmap(energy, {.chunk_size = 1}),
      [&](X y) {
        const NoGrad scope;
        return rollout(y);
      },
      [&](X y) {
        return cond(
            sum(y) > 0, [&] { return y * dt; }, [&] { return y / dt; });
      },
      [&](X y) {
        return while_loop([&](X z) { return sum(z) < 10 * dt; }, [&](X z) { return z + dt; }, y);
      },
  };
  for (const Function& f : functions) expect_run_time_number(dt, f, x);
}

TEST(Captures, ARunTimeNumberIsNotRoundedToSixteenBits) {
  double scale = 0;
  const auto f = [&](X x) { return x * scale; };
  const auto fast = compile(f);
  for (const double value : {1.0, 1e-9, 3.0001e5}) {
    scale = value;
    const Tensor x = tensor({6e4, 1e-4, 0.1}, DType::kFloat16);
    EXPECT_TRUE(close(fast(x), f(x), 0));
  }
}

TEST(Captures, AnIntegerThatChangesBecomesARunTimeValueToo) {
  int64_t n = 0;
  const auto fast = compile([&](X x) { return std::tuple(x * n, arange(3) + n); });
  for (const int64_t value : {int64_t{1}, int64_t{2}, int64_t{7}, (int64_t{1} << 60) + 1}) {
    n = value;
    const auto [scaled, shifted] = fast(f64({0.5}));
    EXPECT_TRUE(close(scaled, f64({0.5}) * n));
    EXPECT_TRUE(close(shifted, tensor({n, n + 1, n + 2})));
  }
  EXPECT_EQ(fast.stats().compilations, 2);
}

TEST(Captures, NumbersThatChangeOneByOneTakeFewGraphs) {
  std::vector<double> terms(30, 1.0);
  const auto f = [&](Tensor x) {
    for (const double term : terms) x = x * 0.5 + term;
    return x;
  };
  const auto fast = compile(f);
  for (double& term : terms) {
    EXPECT_TRUE(close(fast(f64(1.0)), f(f64(1.0))));
    term = 2;
  }
  EXPECT_LE(fast.stats().compilations, 7);
}

TEST(Captures, AFlagChoosesAmongKnownGraphs) {
  bool doubles = false;
  int unused = 0;
  const auto f = [&](X x) {
    x.reshape({-1}).narrow(0, unused++ % 2, 1);
    return doubles ? sin(x) * 2 : sin(x) + 2;
  };
  const auto fast = compile(f);
  for (int i = 0; i < 12; ++i) {
    doubles = i % 3 == 0;
    EXPECT_TRUE(close(fast(f64({1.0, 2.0})),
                      doubles ? sin(f64({1.0, 2.0})) * 2 : sin(f64({1.0, 2.0})) + 2));
  }
  EXPECT_EQ(fast.stats().compilations, 4);
  EXPECT_NE(fast.explain().find("the function asked for"), std::string::npos);
}

TEST(Captures, ContainersMayBeSwappedAndGrow) {
  Tensors now = {f64({1.0})};
  Tensors next = {f64({0.0})};
  const auto fast = compile([&] { return sum(cat(now)) - next[0]; });
  EXPECT_TRUE(close(fast(), f64({1.0})));
  std::swap(now, next);
  EXPECT_TRUE(close(fast(), f64({-1.0})));
  EXPECT_EQ(fast.stats().compilations, 1);
  now.push_back(f64({5.0, 6.0}));
  EXPECT_TRUE(close(fast(), f64({10.0})));
  next[0] = now[0];
  EXPECT_TRUE(close(fast(), f64({11.0})));
}

TEST(Captures, HostCodeRunsOnceInEachCall) {
  int calls = 0;
  const auto fast = compile(grad([&](X x) {
    ++calls;
    return sum(calls % 3 == 0 ? x * x * calls : x * (0.5 * calls));
  }));
  const auto counter = compile([count = 0](X x) mutable { return x + ++count; });
  for (int i = 1; i <= 8; ++i) {
    const Tensor x = wave({1 + i % 4}, 1);
    EXPECT_TRUE(close(fast(x), i % 3 == 0 ? 2 * i * x : full_like(x, 0.5 * i)));
    EXPECT_EQ(calls, i);
    EXPECT_TRUE(close(counter(x), x + i));
  }
}

TEST(Captures, ATensorThatIsStoredOutsideGetsItsValue) {
  Tensor state = f64({1.0, 2.0});
  Tensor previous;
  Tensor first;
  Tensors history;
  const auto fast = compile([&](X x) {
    state = state * 2 + x;
    first = state[0];
    previous = x;
    history.push_back(sum(state));
    return state;
  });
  const Tensor x = f64({1.0, 0.0});
  fast(x);
  const Tensor result = fast(x);
  EXPECT_TRUE(close(state, f64({7.0, 8.0})));
  EXPECT_TRUE(close(stack(history), f64({7.0, 15.0})));
  EXPECT_EQ(fast.stats().compilations, 1);
  // They are ordinary tensors, which share memory as they would after an eager call.
  EXPECT_EQ(first.data_ptr<double>(), result.data_ptr<double>());
  EXPECT_EQ(previous.data_ptr<double>(), x.data_ptr<double>());
}

TEST(Captures, WhatIsStoredFromInsideATransformIsUsableOnlyIfItWouldBeEagerly) {
  Tensor tracked;
  Tensor detached;
  const auto fast = compile(grad([&](X x) {
    tracked = x * x;
    detached = tracked.detach();
    return sum(tracked);
  }));
  EXPECT_TRUE(close(fast(f64({3.0})), f64({6.0})));
  EXPECT_TRUE(close(detached, f64({9.0})));
  EXPECT_TRUE(throws([&] { sum(tracked); }, "had ended"));

  Tensor front;
  const auto through_views = [&](X x) {
    grad([&](X y) {
      const Tensor squares = y * y;
      front = squares.narrow(0, 0, 2);
      detached = squares.narrow(0, 1, 2).detach();
      return sum(squares);
    })(x);
    return detached;
  };
  EXPECT_TRUE(close(compile(through_views)(f64({1.0, 2.0, 3.0})), f64({4.0, 9.0})));
  EXPECT_TRUE(throws([&] { sum(front); }, "had ended"));
}

TEST(Captures, AStoredTensorFollowsAnOuterTransform) {
  const auto outer = [](X x) {
    Tensor kept;
    compile([&](X y) { kept = sin(y); })(x);
    return sum(kept);
  };
  const Tensor x = wave({2, 3}, 1);
  EXPECT_TRUE(close(vmap(grad(outer))(x), cos(x)));
}

TEST(Captures, AModuleKeepsItsModeWhetherOrNotCallsAreChecked) {
  for (const Captures captures : {Captures::kAuto, Captures::kTrusted}) {
    nn::BatchNorm1d norm(1);
    const auto fast = compile([&](X x) { return norm(x); }, {.captures = captures});
    for (const double mean : {0.1, 0.19}) {
      nn::train(norm);
      fast(tensor({{0.0}, {2.0}}));
      nn::eval(norm);
      const Tensor held_out = tensor({{100.0}, {102.0}});
      EXPECT_TRUE(close(fast(held_out), norm(held_out)));
      EXPECT_TRUE(close(norm.running_mean, tensor({mean})));
    }
    EXPECT_EQ(fast.stats().compilations, 2);
    EXPECT_EQ(is_checked(fast), captures == Captures::kAuto);
  }
}

TEST(Captures, GeneratorsAreMadeSeededAndReplacedAsInEagerCode) {
  for (const Captures captures : {Captures::kAuto, Captures::kTrusted}) {
    const auto inside = [] { return rand({2}, Generator(7)); };
    const auto seeded = [] {
      const Tensor before = rand({2});
      manual_seed(5);
      return cat({before, rand({2})});
    };
    Generator own(1);
    const auto from_own = [&] { return rand({2}, own); };
    const auto run = [&](const auto& first, const auto& second, const auto& third) {
      manual_seed(3);
      Tensors draws;
      for (int i = 0; i < 4; ++i) {
        if (i % 2 == 0) own = Generator(i);
        draws.insert(draws.end(), {third(), third()});
      }
      for (int i = 0; i < 4; ++i) draws.insert(draws.end(), {first(), second()});
      return cat(draws);
    };
    const CompileOptions options = {.captures = captures};
    EXPECT_TRUE(
        close(run(compile(inside, options), compile(seeded, options), compile(from_own, options)),
              run(inside, seeded, from_own), 0));
  }
}

TEST(Captures, AFailedCallGivesItsDrawsBack) {
  int64_t count = 4;
  const auto checked = compile([&](X i) { return index_select(randn({count}), 0, i); });
  const auto trusted = compile([](X i) { return index_select(randn({4}), 0, i); });
  for (int i = 0; i < 3; ++i) {
    const Generator::State before = default_generator().get_state();
    EXPECT_THROW(checked(tensor({9})), IndexError);
    EXPECT_THROW(trusted(tensor({9})), IndexError);
    EXPECT_EQ(default_generator().get_state(), before);
  }
}

TEST(Captures, DrawsUnderAChunkedVmapEqualEagerOnes) {
  const auto f = [](X x) { return x + rand({2}) - randn({2}); };
  const VmapOptions options = {.randomness = Randomness::kDifferent, .chunk_size = 2};
  const auto run = [&](const auto& g) {
    manual_seed(1);
    return cat({vmap(g, options)(zeros({5, 2})), rand({1, 2})});
  };
  EXPECT_TRUE(close(run(compile(f)), run(f)));
}

struct Reversal : lamina::Function<Reversal> {
  static Tensor forward(Context& context, X x, const double* strength) {
    context.save(strength);
    return x * 1.0;
  }
  static Tensor backward(const Context& context, X cotangent) {
    return cotangent * -*context.saved<const double*>(0);
  }
};

struct Noisy : lamina::Function<Noisy> {
  static Tensor forward(Context& /*context*/, X x, double scale) { return x * scale; }
  static Tensor backward(const Context& /*context*/, X cotangent) {
    return cotangent + rand_like(cotangent);
  }
};

TEST(Captures, ACustomRuleSeesWhatHasChanged) {
  double strength = 0;
  const auto loss = [&](X x) { return sum(Reversal::apply(x, &strength)); };
  const auto inside = compile(grad(loss));
  const auto outside = grad(compile(loss));
  for (strength = 1; strength < 6; ++strength) {
    EXPECT_TRUE(close(inside(f64({1.0})), f64({-strength})));
    EXPECT_TRUE(close(outside(f64({1.0})), f64({-strength})));
  }
  EXPECT_LE(inside.stats().compilations, 3);
}

TEST(Captures, ACustomRuleDrawsInItsTurn) {
  const auto f = [](X x) {
    const Tensor slope = grad([](X y) { return sum(Noisy::apply(y, 2.0)); })(x);
    return slope + 10 * rand_like(x);
  };
  const auto run = [](const auto& g) {
    manual_seed(2);
    return cat({g(f64({1.0})), g(f64({1.0})), g(f64({1.0}))});
  };
  EXPECT_TRUE(close(run(compile(f)), run(f)));
}

TEST(Captures, ACustomFunctionsNumberTakesFewGraphs) {
  const auto fast = compile([](X x, double scale) { return Noisy::apply(x, scale); });
  for (int scale = 1; scale < 20; ++scale)
    EXPECT_TRUE(close(fast(f64(2.0), scale * 1.0), f64(2.0 * scale)));
  EXPECT_LE(fast.stats().compilations, 3);
  // Its rule still holds under a derivative: 1 plus noise, and not 19.
  EXPECT_LT(grad([&](X x) { return fast(x, 19.0); })(f64(2.0)).item<double>(), 2);
}

TEST(Captures, ServeChangingSizesWithOneGraph) {
  double dt = 1;
  const Tensor w = wave({3}, 2);
  const Tensor data = wave({40, 3}, 1);
  const auto f = [&](X x, X y) {
    const Tensor moved = (x.slice(0, 1) - y.slice(0, 0, -1)).reshape({-1}) * dt;
    return std::tuple(sum(moved) * grad([&](X z) { return sum(sin(z * w)); })(x), x.size(0) * 2);
  };
  const auto fast = compile(f);
  for (int64_t n = 3; n < 15; ++n, dt += 0.5) {
    const Tensor x = data.narrow(0, n, n);
    const Tensor y = data.narrow(0, n / 2, n);
    const auto [value, size] = fast(x, y);
    EXPECT_TRUE(close(value, std::get<0>(f(x, y))));
    EXPECT_EQ(size, 2 * n);
  }
  EXPECT_EQ(fast.stats().compilations, 3);
}

TEST(Captures, ASizeThatIsStoredOutsideCannotPassForALaterOne) {
  SymInt last = 0;
  const auto fast =
      compile([&](X x) { return std::exchange(last, x.size(0)) == x.size(0) ? x : x * 2; },
              {.dynamic = Dynamic::kAlways});
  fast(ones({2}));
  EXPECT_TRUE(throws([&] { fast(ones({3})); }, "after its trace had ended"));
}

TEST(Captures, SizesMayDependOnData) {
  double limit = 0;
  const auto f = [&](X x) {
    const Tensor kept = x[x > limit];
    return kept.size(0) < 2 ? kept * 2 : cumsum(kept, 0);
  };
  const auto fast = compile(f, {.fullgraph = true});
  const Tensor x = f64({1.0, 2.0, 3.0, 4.0, 5.0});
  for (const double value : {0.5, 1.5, 4.5, 2.5, 9.0, 4.5, 0.0}) {
    limit = value;
    EXPECT_TRUE(close(fast(x), f(x))) << limit;
  }
  EXPECT_EQ(fast.stats().fallbacks, 0);
}

TEST(Captures, AnExceptionThatTheFunctionCatchesLeavesItsScriptSound) {
  int calls = 0;
  const auto f = [&](X x) {
    try {
      grad([&](X y) { return ++calls % 2 == 0 ? throw Error("skipped") : sum(y * y); })(x);
      matmul(x, ones({5}, x.options()));
    } catch (const Error&) {
    }
    return grad([](X y) { return sum(sin(y)); })(x);
  };
  const auto fast = compile(f);
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(close(fast(wave({2}, i)), cos(wave({2}, i))));
  EXPECT_EQ(calls, 4);
}

TEST(Captures, PastTheLimitACallIsStillRightAndRunsItsCodeOnce) {
  int64_t row = 0;
  const auto fast = compile([&](X x) { return x[row++] * 2; }, {.recompile_limit = 2});
  const Tensor x = wave({8}, 1);
  for (int64_t i = 0; i < 8; ++i) EXPECT_TRUE(close(fast(x), x[i] * 2));
  EXPECT_EQ(Shape({fast.stats().compilations, fast.stats().fallbacks}), Shape({3, 5}));
}

TEST(Captures, ManyThreadsCheckAtOnce) {
  const Tensor w = wave({8}, 1);
  const auto checked = compile([&](X x, double k) { return k > 20 ? x * w * k : x + w + k; });
  const auto trusted = compile([](X x, double k) { return x * k; });
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 60; ++i) {
        const double k = (i + t) / 2 * 1.0;  // NOLINT(bugprone-integer-division)
        const Tensor x = wave({8}, t);
        EXPECT_TRUE(close(checked(x, k), k > 20 ? x * w * k : x + w + k));
        EXPECT_TRUE(close(trusted(x, k), x * k));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

// ---- Which functions are checked.

int host_runs = 0;
double global_rate = 1;

Tensor counted(X x) {
  ++host_runs;
  return sum(x * x);
}

// How often the host code of `f` runs in five calls.
int runs_of(const auto& f, const auto&... args) {
  host_runs = 0;
  for (int i = 0; i < 5; ++i) f(args...);
  return host_runs;
}

TEST(Trust, AFunctionWithNoStateRunsItsCodeOnlyInTheFirstTwoCalls) {
  const Tensor x = wave({2, 2}, 1);
  const Tensor w = wave({2}, 2);
  EXPECT_EQ(runs_of(compile(counted), x), 2);
  EXPECT_EQ(runs_of(compile(Function(counted)), x), 2);
  EXPECT_EQ(runs_of(compile(vmap(hessian(counted), {.in_dims = {1}})), x), 2);
  EXPECT_EQ(runs_of(compile([rate = 0.25, w](X y) { return counted(y * rate * w); }), x), 2);
  const nn::Sequential net(nn::Linear(2, 2), nn::BatchNorm1d(2), nn::Dropout{0.5}, nn::GELU());
  const optim::AdamW optimizer(net);
  const auto loss = [](const nn::Sequential& model, X y) { return counted(model(y)); };
  EXPECT_EQ(runs_of(compile(nn::loss_and_grads(loss)), net, ones({2, 2})), 2);
  EXPECT_EQ(
      runs_of(compile([](const optim::AdamW& state) { return counted(state.lr); }), optimizer), 2);
  const auto fast = compile(counted);
  fast(x);
  EXPECT_FALSE(is_checked(fast));
}

TEST(Trust, EveryLayerIsSeenToHaveNoHiddenState) {
  const auto whole = [](const auto&... trees) {
    return (internal::key_of(trees).is_complete() && ...);
  };
  const nn::Linear linear(2, 2);
  EXPECT_TRUE(whole(nn::Embedding(2, 2), nn::Conv2d(1, 1, 1), nn::ConvTranspose1d(1, 1, 1)));
  EXPECT_TRUE(whole(nn::LayerNorm(2), nn::RMSNorm(2), nn::GroupNorm(1, 2), nn::BatchNorm2d(2)));
  EXPECT_TRUE(
      whole(nn::MultiheadAttention(2, 1), nn::LSTM(2, 2), nn::MaxPool2d{2}, nn::AvgPool2d{2}));
  EXPECT_TRUE(whole(optim::SGD(linear), optim::Adam(linear), optim::LBFGS(linear),
                    optim::ReduceLROnPlateau()));
}

TEST(Trust, AFunctionWithStateIsCheckedAndExplainSaysSo) {
  double rate = 2;
  const auto fast = compile([&](X x) { return counted(x * rate); });
  EXPECT_EQ(runs_of(fast, ones({2})), 5);
  for (const char* part :
       {"Calls are checked, because it captures a reference", "3 ops", "kTrusted"}) {
    EXPECT_NE(fast.explain().find(part), std::string::npos) << fast.explain();
  }
  EXPECT_EQ(runs_of(compile(counted, {.captures = Captures::kChecked}), ones({2})), 5);
}

TEST(Trust, AGlobalTensorOrAGlobalThatChangesAtOnceIsNoticed) {
  static Tensor weight;
  const auto by_tensor = compile([](X x) { return x * weight; });
  const auto by_number = compile([](X x) { return x * global_rate; });
  for (int i = 1; i < 6; ++i) {
    weight = f64(i < 4 ? 1.0 : 2.0);
    global_rate = i;
    EXPECT_TRUE(close(by_tensor(f64(1.0)), weight));
    EXPECT_TRUE(close(by_number(f64(1.0)), f64(global_rate)));
  }
}

TEST(Trust, KTrustedKeepsTensorsLiveAndFreezesTheRest) {
  Tensor w = f64(1.0);
  double rate = 2;
  const auto f = [&](X x) { return counted(x) * w * rate; };
  const auto fast = compile(f, {.captures = Captures::kTrusted});
  EXPECT_EQ(runs_of(fast, f64(1.0)), 1);
  w += 1;
  rate = 5;
  EXPECT_TRUE(close(fast(f64(1.0)), f64(4.0)));

  const auto verified = compile(f, {.verify = true, .captures = Captures::kTrusted});
  verified(f64(1.0));
  verified(f64(1.0));
  rate = 6;
  EXPECT_TRUE(throws([&] { verified(f64(1.0)); }, "mul(f64[], 6.0) in place of mul(f64[], 5.0)"));
}

TEST(Trust, KConstantFreezesTensorsToo) {
  const Tensor small = f64({1.0, 0.0});
  const Tensor large = ones({5000}, DType::kFloat64);
  const auto fast = compile([&](X x, double k) { return x * small * sum(large) * k; },
                            {.captures = Captures::kConstant});
  EXPECT_TRUE(close(fast(f64(1.0), 1.0), f64({5000.0, 0.0})));
  small += 1;
  large += 1;
  EXPECT_TRUE(close(fast(f64(1.0), 1.0), f64({5000.0, 0.0})));
  EXPECT_TRUE(throws([&] { compile([&] { small += 1; }, {.captures = Captures::kConstant})(); },
                     "writes to a captured"));
}

TEST(Options, HoldUnderOtherTransformsWhosePlansAreCounted) {
  const auto f = [](X x) { return sum(sin(x)); };
  const auto fixed = compile(f, {.dynamic = Dynamic::kNever});
  const auto limited = compile(f, {.dynamic = Dynamic::kNever, .recompile_limit = 0});
  int graphs = 0;
  const Backend counting = [&](const Graph& graph) -> Backend::Executable {
    ++graphs;
    return
        [&graph](const Tensors& sources, SymbolValues& sizes) { return graph.run(sources, sizes); };
  };
  const auto foreign = compile(f, {.dynamic = Dynamic::kNever, .backend = counting});
  for (int64_t n = 2; n < 6; ++n) {
    const Tensor x = wave({n, 3}, 1);
    for (const auto* fast : {&fixed, &limited, &foreign}) {
      EXPECT_TRUE(close(vmap(*fast)(x), sum(sin(x), 1)));
    }
  }
  EXPECT_EQ(fixed.stats().compilations, 5);
  EXPECT_EQ(Shape({limited.stats().compilations, limited.stats().fallbacks}), Shape({2, 3}));
  EXPECT_EQ(graphs, 5);
}

}  // namespace
}  // namespace lamina::test
