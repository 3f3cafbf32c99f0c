// make_fx and compile with sizes and integers that change.
#include <cstdlib>
#include <sstream>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

constexpr TraceOptions kSymbolic = {.mode = TraceMode::kSymbolic};

bool holds(const std::string& text, std::string_view part) {
  return text.find(part) != std::string::npos;
}

// A backend that walks the graph, and then lets it run itself.
Backend counting_backend(int& nodes) {
  return [&nodes](const Graph& graph) -> Backend::Executable {
    nodes += static_cast<int>(graph.nodes().size());
    return
        [&graph](const Tensors& sources, SymbolValues& sizes) { return graph.run(sources, sizes); };
  };
}

TEST(SymbolicTrace, PrintsExpressionsAndGuards) {
  const auto f = [](X x) { return x.size(0) > 2 ? cat({x, x}) / x.size(0) : x; };
  const auto traced = make_fx(f, kSymbolic)(ones({3}));
  traced.graph().verify();
  EXPECT_EQ((std::ostringstream() << traced.graph()).str(),
            "graph(x: f32[s0]) -> f32[2*s0] {\n"
            "  guard s0 >= 3\n"
            "  %0: f32[2*s0] = cat(x, x, dim=0)\n"
            "  %1: f32[2*s0] = div(%0, s0)\n"
            "  return %1\n"
            "}\n");
  EXPECT_TRUE(close(traced(ones({4})), full({8}, 0.25)));
  EXPECT_TRUE(throws([&] { traced(ones({2})); }, "the guard s0 >= 3 failed, with [2] for [s0]"));
}

TEST(SymbolicTrace, ReplaysUnderTransformsAndInsideAnother) {
  const auto f = [](X x) { return mean(square(x.slice(0, 1) - x.slice(0, 0, -1))); };
  const auto traced = make_fx(f, kSymbolic)(wave({4}, 1));
  const Tensor xs = wave({2, 7}, 2);
  EXPECT_TRUE(close(vmap(hessian(traced))(xs), vmap(hessian(f))(xs)));
  EXPECT_TRUE(close(make_fx(grad(traced), kSymbolic)(wave({5}, 1))(xs[0]), grad(f)(xs[0])));
}

TEST(SymbolicTrace, TakesZeroAndOneForOrdinarySizes) {
  const auto f = [](X x) { return sum(tanh(x) * 2.0 + x, 0); };
  const auto fast = compile(f, {.dynamic = Dynamic::kAlways});
  for (const int64_t size : {5, 1, 0, 2})
    EXPECT_TRUE(close(fast(wave({size}, 1)), f(wave({size}, 1))));
  EXPECT_EQ(fast.stats().compilations, 1);
}

struct Schedule {
  Tensor table;
  SymInt step;
  Tensor current;
};
LAMINA_TREE(Schedule, table, step, current);

Tensor advance(Schedule& s) {
  s.current = s.table[floordiv(s.step, 12)];
  s.step += 1;
  return s.current;
}

TEST(Schedule, AdvancesWithTwoCompilationsOnEachBackend) {
  int nodes = 0;
  for (const Backend& backend : {Backend(), Backend(Backend::kEager), counting_backend(nodes)}) {
    for (const Tensor& first : {Tensor(), zeros({}), tensor(0)}) {
      const auto fast = compile(advance, {.fullgraph = true, .backend = backend});
      Schedule s = {arange(1, 11), 5, first};
      for (int64_t step = 5; step < 120; ++step) {
        EXPECT_TRUE(close(fast(s), tensor(step / 12 + 1)));
        EXPECT_TRUE(close(s.current, tensor(step / 12 + 1)));
        EXPECT_EQ(s.step, step + 1);
      }
      EXPECT_THROW(fast(s), IndexError);
      EXPECT_EQ(s.step, 120);
      EXPECT_TRUE(close(s.current, tensor(10)));
      EXPECT_EQ(fast.stats().compilations, 2);
    }
  }
  EXPECT_EQ(nodes, 3 * 2);
}

TEST(Schedule, AgreesWithEagerFromANegativeStepInEveryMode) {
  for (const Dynamic dynamic : {Dynamic::kAuto, Dynamic::kNever, Dynamic::kAlways}) {
    const auto fast = compile(advance, {.dynamic = dynamic});
    Schedule s = {arange(1, 11), -30};
    Schedule plain = s;
    while (plain.step < 120) {
      EXPECT_TRUE(close(fast(s), advance(plain)));
      EXPECT_EQ(s.step, plain.step);
    }
    s.current += 1;
    EXPECT_TRUE(close(s.table[9], tensor(11)));
  }
}

TEST(Guards, KeepABranchOnAModulusRight) {
  const auto fast = compile([](X x) { return x.size(0) + mod(-x.size(0), 4) <= x.size(0); },
                            {.dynamic = Dynamic::kAlways});
  for (const int64_t n : {10, 12, 9, 0, 16, 1}) EXPECT_EQ(fast(ones({n})), n % 4 == 0);
  EXPECT_EQ(fast.stats().compilations, 2);
}

TEST(Guards, KeepRoundingToEvenRight) {
  const auto fast = compile(
      [](X x) {
        const SymInt tens = floordiv(x.size(0), 10);
        const SymInt rest = mod(x.size(0), 10);
        return 10 * (rest > 5 || (rest == 5 && mod(tens, 2) == 1) ? tens + 1 : tens);
      },
      {.dynamic = Dynamic::kAlways});
  for (const auto& [n, rounded] :
       {std::pair(14, 10), {15, 20}, {16, 20}, {25, 20}, {35, 40}, {24, 20}}) {
    EXPECT_EQ(fast(ones({n})), rounded);
  }
}

TEST(Guards, LetAnIntegerChangeItsSign) {
  const auto fast = compile(
      [](X x, SymInt k) {
        return stack({x + mod(k, 3), x + k % 3, x + k / 2});
      },
      {.dynamic = Dynamic::kAlways});
  EXPECT_TRUE(close(fast(tensor({0, 0}), SymInt(5)), tensor({{2, 2}, {2, 2}, {2, 2}})));
  EXPECT_TRUE(close(fast(tensor({0, 0}), SymInt(-5)), tensor({{1, 1}, {-2, -2}, {-2, -2}})));
  EXPECT_EQ(fast.stats().compilations, 1);
}

struct Settings {
  int k;
};

TEST(Guards, SeeASettingThatIsAnArgumentAndVerifyFindsOneThatIsFrozen) {
  Settings settings = {1};
  const auto passed = compile([](X x, const Settings& s) { return x * s.k; });
  const auto captured = compile([&](X x) { return x * settings.k; },
                                {.verify = true, .captures = Captures::kTrusted});
  EXPECT_TRUE(close(passed(tensor({4}), settings), tensor({4})));
  for (const int64_t size : {1, 1, 2, 3})
    EXPECT_TRUE(close(captured(full({size}, 4)), full({size}, 4)));
  settings.k = 10;
  EXPECT_TRUE(close(passed(tensor({4}), settings), tensor({40})));
  EXPECT_TRUE(throws([&] { captured(tensor({4})); }, "mul(i64[?], 10) in place of mul(i64[?], 1)"));
}

TEST(Verify, FindsAnotherCapturedTensorAndWritesNothing) {
  const Tensors tables = {ones({2}), zeros({2})};
  size_t which = 0;
  const auto fast =
      compile([&](X x) { x += tables[which]; }, {.verify = true, .captures = Captures::kTrusted});
  const Tensor x = zeros({2});
  fast(x);
  fast(x);
  which = 1;
  EXPECT_TRUE(throws([&] { fast(x); }, "captured another tensor"));
  EXPECT_TRUE(close(x, full({2}, 2.0)));
}

TEST(Dynamic, MakesASymbolOnlyOfWhatHasChanged) {
  const auto f = grad([](X x, X w) { return mean(tanh(matmul(x, w))); });
  const auto fast = compile(f);
  const auto never = compile(f, {.dynamic = Dynamic::kNever});
  for (int64_t n = 2; n < 12; ++n) {
    const Tensor x = wave({n, 3}, 1);
    EXPECT_TRUE(close(fast(x, wave({3, 4}, 2)), f(x, wave({3, 4}, 2))));
    never(x, wave({3, 4}, 2));
  }
  EXPECT_EQ(fast.stats().compilations, 2);
  EXPECT_EQ(never.stats().compilations, 10);
  EXPECT_TRUE(
      holds(fast.explain(), "input 0 was traced as float64[2, 3], and is now float64[3, 3]"));
  EXPECT_TRUE(holds(fast.explain(), "graph(x0: f64[s0, 3], x1: f64[3, 4])"));
}

TEST(Dynamic, AMarkedDimIsASymbolWithinItsBounds) {
  const auto fast = compile([](X x) { return x.size(0) < 100 ? x[1] : x[0]; });
  const Tensor x = arange(5);
  mark_dynamic(x, 0, 2, 50);
  EXPECT_TRUE(close(fast(x), tensor(1)));
  EXPECT_TRUE(close(fast(arange(50)), tensor(1)));
  EXPECT_EQ(fast.stats().compilations, 1);
  EXPECT_FALSE(holds(fast.explain(), "99"));
  EXPECT_TRUE(close(fast(arange(200)), tensor(0)));
  EXPECT_TRUE(holds(fast.explain(), "the guard s0 <= 50 failed"));
  EXPECT_TRUE(throws([&] { mark_dynamic(x, 0, 6, 9); }, "does not lie in [6, 9]"));
}

TEST(Dynamic, ALearningRateInATensorNeedsNoNewTrace) {
  const auto step = compile([](X w, X rate) { w -= rate * w; });
  const Tensor w = ones({2});
  for (const double rate : {0.5, 0.25, 0.125}) step(w, tensor(rate));
  EXPECT_TRUE(close(w, full({2}, 0.5 * 0.75 * 0.875)));
  EXPECT_EQ(step.stats().compilations, 1);
}

TEST(Dynamic, PastTheLimitItWarnsOnceAndRunsEagerly) {
  const auto fast =
      compile([](X x, int64_t k) { return sum(x.expand({k})); }, {.recompile_limit = 2});
  testing::internal::CaptureStderr();
  for (const int64_t k : {1, 2, 3, 4, 5, 1})
    EXPECT_TRUE(close(fast(ones({}), k), tensor(static_cast<double>(k))));
  const std::string warning = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(holds(warning, "traced 3 times"));
  EXPECT_EQ(std::count(warning.begin(), warning.end(), '\n'), 1);
  const CompileStats stats = fast.stats();
  EXPECT_EQ(Shape({stats.compilations, stats.fallbacks, stats.hits}), Shape({3, 2, 1}));
}

TEST(Dynamic, ViewsWritesAndPullbacksFollowTheSizes) {
  const auto fast = compile([](X x) {
    x.t()[-1] += 1;
    return std::tuple(x.slice(0, 1), std::get<1>(vjp(sum, x * x)), x.shape());
  });
  for (int64_t n = 3; n < 7; ++n) {
    const Tensor x = zeros({n + 1, n}).t();
    const auto [view, pullback, shape] = fast(x);
    view += 2;
    EXPECT_TRUE(close(sum(x), tensor(1.0 * n + 2.0 * (n - 1) * (n + 1))));
    EXPECT_TRUE(close(pullback(tensor(1.0)), ones_like(x)));
    EXPECT_EQ(shape, x.shape());
  }
  EXPECT_EQ(fast.stats().compilations, 2);
}

TEST(Dynamic, AnEmptyViewPastItsBaseMayBeReturnedBesideOthers) {
  const auto f = [](X x, SymInt start) {
    const Tensor column = sin(x).slice(1, 1);
    return Tensors{column, column, column.slice(0, start)};
  };
  const auto fast = compile(f, {.fullgraph = true, .dynamic = Dynamic::kAlways});
  const Tensor x = wave({2, 2}, 1);
  for (const SymInt start : {3, 1}) EXPECT_TRUE(close(cat(fast(x, start)), cat(f(x, start))));
}

TEST(DataSizes, OneGraphServesEveryCount) {
  const auto f = [](X x) { return sum(square(x[x > 0])) + nonzero(x > 0.5).size(0); };
  const auto fast = compile(f, {.fullgraph = true});
  const auto slope = compile(grad(f), {.fullgraph = true});
  for (const double shift : {0.0, 0.3, -0.4, 0.9}) {
    const Tensor x = wave({20}, 1) + shift;
    EXPECT_TRUE(close(fast(x), f(x)));
    EXPECT_TRUE(close(slope(x), 2 * relu(x)));
    EXPECT_TRUE(close(grad(fast)(x), 2 * relu(x)));
  }
  EXPECT_EQ(fast.stats().compilations, 1);
  EXPECT_EQ(slope.stats().compilations, 1);
  EXPECT_TRUE(close(fast(-ones({20}, DType::kFloat64)), f64(0.0)));
  EXPECT_TRUE(throws([&] { vmap(fast)(wave({2, 20}, 1)); }, "inside vmap"));
}

TEST(DataSizes, ABranchOnOneIsCheckedAsTheGraphRunsAndCostsNoDrawOrWrite) {
  const auto f = [](X count, X calls) {
    calls += 1;
    const Tensor noise = rand({});
    const auto n = count.item<SymInt>();
    return (n > 3 ? ones({n}) : zeros({n})) + noise;
  };
  const auto fast = compile(f, {.fullgraph = true});
  const Tensor calls = tensor(0);
  for (const int n : {5, 2, 7, 3, 4}) {
    manual_seed(n);
    const Tensor expected = f(tensor(n), tensor(0));
    manual_seed(n);
    EXPECT_TRUE(close(fast(tensor(n), calls), expected));
  }
  EXPECT_TRUE(close(calls, tensor(5)));
  EXPECT_EQ(Shape({fast.stats().compilations, fast.stats().hits}), Shape({2, 3}));
  const auto traced = make_fx(f, kSymbolic)(tensor(5), calls);
  EXPECT_EQ(traced(tensor(9), calls).size(0), 9);
  EXPECT_TRUE(throws([&] { traced(tensor(1), calls); }, "traced for u0 >= 4"));
  EXPECT_TRUE(close(calls, tensor(6)));
}

TEST(Backend, IsHeldToTheGraphsTypes) {
  const Backend wrong = [](const Graph&) -> Backend::Executable {
    return [](const Tensors&, SymbolValues&) { return Tensors{ones({9})}; };
  };
  EXPECT_TRUE(
      throws([&] { compile(sin, {.backend = wrong})(ones({2})); }, "the backend gave float32[9]"));
}

TEST(Log, WritesTheTopicsThatAreAskedFor) {
  const auto logged = [](const char* topics) {
    setenv("LAMINA_LOG", topics, 1);
    testing::internal::CaptureStderr();
    compile(sin)(ones({2}));
    unsetenv("LAMINA_LOG");
    return testing::internal::GetCapturedStderr();
  };
  EXPECT_EQ(logged("recompiles"), "lamina: Traced because it was the first call.\n");
  const std::string both = logged("graphs, guards");
  EXPECT_TRUE(holds(both, "= sin(x)") && holds(both, "guard: input 0 is float32[2]"));
  EXPECT_TRUE(holds(logged("grahps"), "no topic 'grahps'"));
}

TEST(SymbolicGraph, RunSaysThatItsSymbolsNeedValues) {
  const auto doubled = [](const Tensor& x) { return cat({x, x}).reshape({2, x.size(0)}); };
  const auto traced = make_fx(doubled, {.mode = TraceMode::kSymbolic})(ones({3}));
  SymbolValues none;
  EXPECT_TRUE(throws([&] { traced.graph().run({ones({3})}, none); }, "the graph is symbolic"));
}

}  // namespace
}  // namespace lamina::test
