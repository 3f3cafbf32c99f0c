// Stencils and loops in plans: their values, and the passes over memory that they take.
#include <sstream>

#include "gmock/gmock.h"
#include "lamina/compiler/codegen/llvm/jit.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

using testing::HasSubstr;
using testing::Not;
using X = const Tensor&;
using Nothing = std::tuple<>;

// How many steps of the plan's loops and branches have `text` in their line.
template <class F>
int steps_in_regions(const F& compiled, std::string_view text) {
  const std::string report = compiled.explain();
  std::istringstream lines(report.substr(report.find("kernels:\n")));
  int count = 0;
  for (std::string line; std::getline(lines, line);)
    count += line.starts_with("    ") && line.find(text) != std::string::npos ? 1 : 0;
  return count;
}

Tensor by_pad(X u) {
  const Tensor p = pad(u, {1, 1, 1, 1});
  const Slice mid(1, -1), low({}, -2), high(2, {});
  return p[{low, mid}] + p[{high, mid}] + p[{mid, low}] + p[{mid, high}] - 4 * u;
}
Tensor by_roll(X u) {
  return roll(u, 1, 0) + roll(u, -1, 0) + roll(u, 1, 1) + roll(u, -1, 1) - 4 * u;
}
Tensor by_interior(X u) {
  const Slice mid(1, -1), low({}, -2), high(2, {});
  Tensor out = zeros_like(u);
  out[{mid, mid}] =
      u[{low, mid}] + u[{high, mid}] + u[{mid, low}] + u[{mid, high}] - 4 * u[{mid, mid}];
  return out;
}

Tensor traces(Tensor (*laplacian)(X), X speed) {
  const auto step = [&](const std::tuple<Tensor, Tensor>& levels, X kick) {
    const auto& [before, now] = levels;
    Tensor next = 2 * now - before + speed * laplacian(now);
    next[{3, 2}] += kick;
    return std::tuple(std::tuple(now, next), next[{1, Slice({}, {}, 4)}]);
  };
  return std::get<1>(scan(step, std::tuple(zeros_like(speed), speed), wave({9}, 3)));
}

TEST(Stencil, TakesOnePassForAStepAndOneForItsAdjoint) {
  const Tensor speed = 0.2 + wave({60, 77}, 1) / 20;
  for (const auto laplacian : {by_pad, by_roll, by_interior}) {
    const auto f = [&](X k) { return traces(laplacian, k); };
    const auto fast = compile(f, {.fullgraph = true});
    EXPECT_TRUE(close(fast(speed), f(speed), 0));
    EXPECT_EQ(steps_in_regions(fast, "over [60, 77]"), 1) << fast.explain();
    EXPECT_THAT(fast.explain(), HasSubstr("1 region and 0 unfused ops"));

    const auto slopes = grad([&](X k) { return sum(square(f(k))); });
    const auto fast_slopes = compile(slopes, {.fullgraph = true});
    EXPECT_TRUE(close(fast_slopes(speed), slopes(speed)));
    EXPECT_EQ(steps_in_regions(fast_slopes, "over [60, 77]"), 2) << fast_slopes.explain();
    // Of the two levels of the carry, one is kept.
    EXPECT_THAT(
        fast_slopes.explain(),
        Not(testing::ContainsRegex("gives[^\n]*f64\\[9, 60, 77\\][^\n]*f64\\[9, 60, 77\\]")));
  }
}

TEST(Stencil, ServesEverySizeWithOneGraph) {
  for (const auto laplacian : {by_pad, by_roll, by_interior}) {
    const auto f = grad([&](X k) { return sum(square(traces(laplacian, k))); });
    const auto fast = compile(f, {.fullgraph = true, .dynamic = Dynamic::kAlways});
    for (const Shape& shape : {Shape{60, 70}, {7, 9}, {9, 130}, {90, 13}}) {
      const Tensor speed = 0.2 + wave(shape, 1) / 20;
      EXPECT_TRUE(close(fast(speed), f(speed)));
    }
  }
}

TEST(Stencil, KeepsTheBoundaryApartFromValuesThatAreNotFinite) {
  const auto f = [](X u) { return by_pad(log(u)) + pad(1 / u.slice(1, 1), {1, 0}); };
  const Tensor u = 2 + wave({40, 100}, 1);
  u[{0, 99}] = 0;
  u[{20, 0}] = NAN;
  EXPECT_TRUE(close(compile(f)(u), f(u)));
}

TEST(Region, UpdatesARowOfItsCarryInPlace) {
  const auto f = [](X table) {
    const auto row = [](X rows, X i) {
      Tensor next = rows.clone();
      next[i] = sin(rows[i - 1]) + rows[0];
      return std::tuple(next, rows[i]);
    };
    const auto sweep = [&](X rows, Nothing) { return scan(row, rows, arange(1, 300)); };
    const auto [last, seen] = scan(sweep, table, Nothing(), {.length = 3});
    return Tensors{last, seen};
  };
  const Tensor table = wave({300, 20}, 1), before = table.clone();
  const auto fast = compile(f, {.fullgraph = true});
  for (size_t i = 0; i < 2; ++i) EXPECT_TRUE(close(fast(table)[i], f(table)[i]));
  EXPECT_TRUE(close(table, before, 0));
  EXPECT_EQ(steps_in_regions(fast, "over [6000]") + steps_in_regions(fast, " clone of"), 0)
      << fast.explain();
}

TEST(Region, MovesTensorsAroundItsCarry) {
  const Tensor fixed = wave({3000}, 9);
  const auto f = [&](const Tensors& first, X xs) {
    const auto step = [&](const Tensors& c, X x) {
      const Tensor mixed = c[0] * c[2] + c[5] - c[6] * c[7];
      return std::tuple(Tensors{c[1], c[0], sin(mixed), c[3], x, c[4], fixed, c[2], c[2]},
                        Tensors{c[8], mixed, x});
    };
    auto [last, ys] = scan(step, first, xs, {.reverse = true});
    last.insert(last.end(), ys.begin(), ys.end());
    return last;
  };
  const Tensors first = wave({9, 3000}, 1).unbind();
  for (const bool generates : {true, false}) {
    internal::ir::set_jit_enabled(generates);
    for (const int64_t steps : {0, 1, 2, 7}) {
      const Tensor xs = wave({steps, 3000}, 2);
      const Tensors actual = compile(f, {.fullgraph = true})(first, xs), expected = f(first, xs);
      for (size_t i = 0; i < expected.size(); ++i)
        EXPECT_TRUE(close(actual[i], expected[i])) << steps << " steps, result " << i;
    }
  }
  internal::ir::set_jit_enabled(true);
}

TEST(Region, ThrowsTheEagerErrorAndLeavesItsArgumentAlone) {
  const auto fast = compile([](X table, X rows) {
    return std::get<0>(scan(
        [](X t, X i) {
          return std::tuple(dynamic_update_slice(t, t.slice(0, 0, 2) + 1, {i}), Nothing());
        },
        table, rows));
  });
  const Tensor table = wave({100, 30}, 1), before = table.clone();
  EXPECT_TRUE(throws(
      [&] {
        fast(table, tensor({3, 99, 5}));
      },
      "dynamic_update_slice: index 100 is out of range"));
  EXPECT_TRUE(close(table, before, 0));
}

TEST(Region, LetsAZeroWinInACarryThatItOverwrites) {
  const auto f = grad([](X x) {
    const auto step = [](X h, Nothing) {
      return std::tuple(where(h > 0, sqrt(h), h * h), Nothing());
    };
    return sum(std::get<0>(scan(step, x, Nothing(), {.length = 3})).slice(0, 1));
  });
  const Tensor x = wave({5003}, 1);
  x[0] = 0;
  EXPECT_TRUE(close(compile(f)(x), f(x)));
}

TEST(Region, RunsABatchOfLoopsAcrossLanes) {
  const auto count = vmap([](X x) {
    const auto halve = [](X y, X n) { return std::tuple(y / 2, n + 1); };
    return std::get<1>(while_loop([](X y, X) { return y > 1; }, halve, std::tuple(x, tensor(0))));
  });
  const Tensor x = arange(1, 1000, DType::kFloat64);
  const auto fast = compile(count);
  EXPECT_TRUE(close(fast(x), ceil(log2(x) - 1e-9).to(DType::kInt64)));
  EXPECT_GT(steps_in_regions(fast, "over [999]"), 0);
  EXPECT_THAT(fast.explain(), HasSubstr(" 0 unfused ops"));
}

TEST(ScanGradient, RunsTheLoopOnceAndKeepsItsProducts) {
  const auto f = value_and_grad([](X w, X xs) {
    return sum(std::get<0>(
        scan([&](X h, X x) { return std::tuple(tanh(matmul(h, w) + x), Nothing()); }, xs[0], xs)));
  });
  const Tensor w = wave({64, 64}, 1) / 8, xs = wave({10, 40, 64}, 2);
  const auto fast = compile(f);
  EXPECT_TRUE(close(std::get<1>(fast(w, xs)), std::get<1>(f(w, xs))));
  // One forward, and one for each factor's cotangent.
  EXPECT_EQ(steps_in_regions(fast, "matmul"), 3) << fast.explain();
}

TEST(Draws, FuseAndGiveTheBitsOfEagerCode) {
  const Generator generator(0xFEDCBA9876543210);
  const auto draws = [&](X x) {
    return rand_like(x, generator) + randint_like(x, 0, 1000, generator);
  };
  const auto fast = compile(draws, {.fullgraph = true});
  const auto batched = vmap(draws, {.randomness = Randomness::kDifferent});
  const auto fast_batched = compile(batched, {.fullgraph = true});
  for (const Shape& shape : {Shape{1}, {3}, {5, 3}, {1001}, {33, 2}, {3, 67}, {40, 7, 35}}) {
    const Tensor x = wave(shape, 1);
    const auto from_start = [&](const auto& f) {
      generator.set_state({generator.initial_seed(), (uint64_t{5} << 32) - 1});
      return f(x);
    };
    EXPECT_TRUE(close(from_start(fast), from_start(draws), 0)) << shape;
    EXPECT_TRUE(close(from_start(fast_batched), from_start(batched), 0)) << shape;
  }
  EXPECT_THAT(fast.explain() + fast_batched.explain(),
              Not(testing::ContainsRegex("random(_bits)?:")));
}

TEST(Draws, LeaveASmallSamplerOneKernel) {
  const auto step = [](X x, Nothing) {
    const Tensor trial = x + randn_like(x);
    const Tensor next = where(log(rand({}, x.options())) < sum(x * x - trial * trial), trial, x);
    return std::tuple(next, next);
  };
  const auto chain = [&](X x) { return std::get<1>(scan(step, x, Nothing(), {.length = 200})); };
  const auto fast = compile(chain, {.fullgraph = true});
  manual_seed(4);
  const Tensor expected = chain(wave({2}, 1));
  manual_seed(4);
  EXPECT_TRUE(close(fast(wave({2}, 1)), expected));
  EXPECT_THAT(fast.explain(), HasSubstr("0 regions and 0 unfused ops"));
}

TEST(Explain, OpensWithTheKernelsAndWhyAnOpIsNotInOne) {
  const auto fast = compile([](X x) { return sin(matmul(x, x)) + std::get<0>(sort(x)); });
  fast(wave({100, 100}, 1));
  const std::string report = fast.explain();
  EXPECT_THAT(report.substr(0, report.find("graph(")),
              testing::AllOf(HasSubstr("graph 1: 1 fused kernel, 0 regions and 2 unfused ops\n"),
                             HasSubstr("  matmul: the prebuilt kernel is faster"),
                             HasSubstr("  argsort: it has no generated form")));
}

TEST(Plan, SharesCodeAmongViewsAndLengths) {
  const auto f = [](X x) {
    Tensors parts;
    for (int64_t length = 1; length < 200; length += 7)
      parts.push_back(sin(x.slice(0, length, 2 * length)) * 3);
    return parts;
  };
  const Tensor x = wave({400}, 1);
  const Tensors actual = compile(f)(x), expected = f(x);
  for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i]));
}

TEST(Plan, CompilesALongChainOfScalars) {
  const auto f = grad([](X x) {
    Tensors v = x.unbind();
    for (size_t i = 0; i < 600; ++i)
      v[i % 3] = sin(v[(i + 1) % 3]) / 100 + cos(v[i % 3] / 100) * v[i % 3];
    return sum(stack(v));
  });
  const Tensor x = wave({3}, 1);
  EXPECT_TRUE(close(compile(f)(x), f(x)));
}

}  // namespace
}  // namespace lamina::test
