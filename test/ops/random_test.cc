#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <thread>

#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/dispatch/dispatch.h"
#include "lamina/ops/primitives.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

// The tests are seeded. Each bound is about five standard errors of this many draws.
constexpr int64_t kDraws = 100000;

double average(const Tensor& x) { return mean(x.to(DType::kFloat64)).item<double>(); }

// Kolmogorov's distance of the samples from the uniform distribution on [0, 1].
double distance_from_uniform(const Tensor& samples) {
  const Tensor sorted = std::get<0>(sort(samples.to(DType::kFloat64)));
  return amax(abs(sorted - linspace(0, 1, kDraws, DType::kFloat64))).item<double>();
}

TEST(Rand, IsUniformAndNeverOne) {
  manual_seed(1);
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
    const Tensor x = rand({kDraws}, dtype);
    EXPECT_EQ(x.dtype(), dtype);
    EXPECT_TRUE(all((x >= 0) & (x < 1)).item<bool>());
    EXPECT_LT(distance_from_uniform(x), 0.01);
  }
}

TEST(Randn, IsNormalAndUncorrelated) {
  manual_seed(2);
  for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
    const Tensor x = randn({kDraws}, dtype);
    EXPECT_LT(distance_from_uniform(erfc(-x / std::sqrt(2.0)) / 2), 0.008);
    EXPECT_NEAR(average(pow(x, 4)), 3, 0.16);
    EXPECT_NEAR(average(x * roll(x, 1)), 0, 0.016);
    EXPECT_NEAR(average(x * randn_like(x)), 0, 0.016);
  }
}

TEST(Randint, CoversItsRangeEvenly) {
  manual_seed(3);
  const Tensor x = randint(-2, 3, {kDraws});
  for (int value = -2; value < 3; ++value) EXPECT_NEAR(average(x == value), 0.2, 0.007);
  // A remainder of 64 random bits would favour the lowest third of this range twofold.
  constexpr int64_t kLow = std::numeric_limits<int64_t>::min();
  const Tensor wide = randint(kLow, int64_t{1} << 62, {kDraws});
  EXPECT_LT(distance_from_uniform((wide.to(DType::kFloat64) + 0x1p63) / 0x3p62), 0.008);
  EXPECT_NEAR(average(wide & 1), 0.5, 0.008);
}

TEST(Randperm, GivesEveryOrderEquallyOften) {
  manual_seed(4);
  EXPECT_TRUE(close(std::get<0>(sort(randperm(50))), arange(50)));
  const auto code = [](const Tensor&) { return dot(randperm(3), tensor({9, 3, 1})); };
  const Tensor codes = vmap(code, {.randomness = Randomness::kDifferent})(zeros({kDraws}));
  for (const int order : {5, 7, 11, 15, 19, 21}) {
    EXPECT_NEAR(average(codes == order), 1.0 / 6, 0.006);
  }
}

TEST(Bernoulli, FollowsEachProbability) {
  manual_seed(5);
  const Tensor x = bernoulli(tensor({{0.0}, {0.3}, {1.0}}).expand({3, kDraws}));
  EXPECT_EQ(average(x[0]), 0);
  EXPECT_NEAR(average(x[1]), 0.3, 0.008);
  EXPECT_EQ(average(x[2]), 1);
  EXPECT_NEAR(average(bernoulli(x[0], 0.9)), 0.9, 0.005);
}

TEST(Dropout, ScalesWhatItKeepsAndDifferentiatesThroughTheSameMask) {
  manual_seed(6);
  const Tensor x = ones({kDraws}, DType::kFloat64);
  const auto [y, pullback] = vjp([](const Tensor& v) { return dropout(v, 0.75); }, x);
  EXPECT_TRUE(all((y == 0) | (y == 4)).item<bool>());
  EXPECT_NEAR(average(y == 0), 0.75, 0.007);
  EXPECT_TRUE(close(pullback(x), y));
  EXPECT_TRUE(close(dropout(x, 0.75, /*training=*/false), x));
  dropout(x, 1, true, /*inplace=*/true);
  EXPECT_TRUE(close(x, zeros_like(x)));
}

TEST(Generator, RepeatsFromASeedOrAStateAndLeavesOthersAlone) {
  manual_seed(7);
  const Tensor first = rand({8});
  const Generator::State state = default_generator().get_state();
  const Generator own(7);
  EXPECT_TRUE(equal(rand({8}, own), first));
  EXPECT_EQ(default_generator().get_state(), state);
  const Tensor second = rand({8});
  EXPECT_FALSE(equal(second, first));
  own.set_state(state);
  EXPECT_TRUE(equal(rand({8}, own), second));
  EXPECT_FALSE(equal(rand({8}, Generator(8)), first));
}

TEST(Generator, IsPhilox) {
  // Philox4x32-10 of a zero key and counter begins 6627e8d5 e169c58d bc57ac4c 9b00dbd8.
  const Tensor low_bits = rand({2}, Generator(0)) * 0x1p24;
  EXPECT_TRUE(equal(low_bits, tensor({0x27e8d5, 0x57ac4c}, DType::kFloat32)));
}

TEST(Draws, HaveTheBitsOfTheirDecompositionOnEachInstructionSet) {
  using namespace internal;
  using enum RandomAttributes::Distribution;
  const Tensor keys = tensor(std::vector<int64_t>{-5, (int64_t{3} << 32) + 1, 7, 0, 1, -1});
  const auto bits = [&](const Shape& shape) {
    return dispatch(kRandomBits, {keys.view({3, 2})}, ShapeAttributes{shape});
  };
  const cpu::InstructionSet best = cpu::instruction_set();
  cpu::use_instruction_set(cpu::InstructionSet::kBaseline);
  const Tensor portable_bits = bits({30001});
  for (int set = 0; set <= static_cast<int>(best); ++set) {
    cpu::use_instruction_set(static_cast<cpu::InstructionSet>(set));
    EXPECT_TRUE(all(bits({30001}) == portable_bits));
    for (const Shape& shape : {Shape{}, {0, 2}, {3, 7}, {30001}}) {
      std::vector<RandomAttributes> draws = {{kChance, shape, DType::kBool, 0, int64_t{1} << 60},
                                             {kChance, shape, DType::kFloat32, 0, int64_t{1} << 61},
                                             {kIntegers, shape, DType::kInt64, -3, 1000003},
                                             {kIntegers, shape, DType::kInt8, -128, 256}};
      for (const DType dtype :
           {DType::kFloat16, DType::kBFloat16, DType::kFloat32, DType::kFloat64}) {
        draws.push_back({kUniform, shape, dtype});
        draws.push_back({kNormal, shape, dtype});
      }
      for (const RandomAttributes& draw : draws) {
        const Tensor batch = keys.view({3, 2});
        const Tensor expected = kRandom.decompose({kRandom, {batch}, draw})[0];
        EXPECT_TRUE(close(dispatch(kRandom, {batch}, draw), expected, 0))
            << set << shape << draw.dtype;
      }
    }
  }
}

TEST(Draws, MakeNoTensorButTheirKeysAndTheirResult) {
  const auto each =
      vmap([](const Tensor& x) { return randn_like(x); }, {.randomness = Randomness::kDifferent});
  for (const Function& f :
       std::vector<Function>{[](const Tensor& x) { return rand_like(x); },
                             [](const Tensor& x) { return randint_like(x, 10); },
                             [](const Tensor& x) { return bernoulli(x, 0.5); }, each}) {
    const auto traced = make_fx(f)(ones({3, 100}));
    int large = 0;
    for (const Node& node : traced.graph().nodes())
      large += internal::product(traced.graph().type(node.outputs()[0]).shape) >= 100 ? 1 : 0;
    EXPECT_EQ(large, 1) << traced.graph();
  }
}

TEST(Draws, CompileWithSymbolicSizes) {
  const auto f = [](const Tensor& x) { return dropout(randn_like(x)) + randint_like(x, 5); };
  const auto interpreting = [](const Graph& graph) {
    return
        [&graph](const Tensors& sources, SymbolValues& sizes) { return graph.run(sources, sizes); };
  };
  for (const Backend& backend : {Backend(), Backend(interpreting)}) {
    const auto fast =
        compile(f, {.fullgraph = true, .dynamic = Dynamic::kAlways, .backend = backend});
    for (const int64_t n : {5, 70, 33}) {
      const Tensor x = ones({n, 3}, DType::kFloat64);
      manual_seed(n);
      const Tensor expected = f(x);
      manual_seed(n);
      EXPECT_TRUE(close(fast(x), expected));
    }
    EXPECT_EQ(fast.stats().compilations, 1);
  }
}

TEST(Generator, DoesNotAdvanceWhenADrawIsRefused) {
  const Generator own(9);
  EXPECT_TRUE(throws([&] { rand({2}, own, DType::kInt64); }, "must be floating point"));
  EXPECT_TRUE(throws([&] { randn({-1}, own); }, "randn"));
  EXPECT_TRUE(throws([&] { randint(3, 3, {2}, own); }, "the range [3, 3) is empty"));
  EXPECT_TRUE(throws([&] { randint(300, {2}, own, DType::kUInt8); }, "does not hold"));
  EXPECT_TRUE(throws([&] { bernoulli(tensor({1.5}), own); }, "outside [0, 1]"));
  EXPECT_TRUE(throws([&] { dropout(ones({2}), -0.1, true, false, own); }, "must lie in [0, 1]"));
  EXPECT_EQ(own.get_state().draws, 0);
}

TEST(Randomness, MustBeChosenUnderVmap) {
  const Tensor y = ones({1, 64});
  const auto f = [&](const Tensor& x) { return x + dropout(y); };
  const Tensor xs = zeros({3});
  EXPECT_TRUE(throws([&] { vmap(f)(xs); }, "randomness"));

  manual_seed(10);
  const Tensor same = vmap(f, {.randomness = Randomness::kSame})(xs);
  manual_seed(10);
  EXPECT_TRUE(close(same, dropout(y).expand({3, 1, 64})));

  const Tensor different = vmap(f, {.randomness = Randomness::kDifferent})(xs);
  EXPECT_EQ(different.shape(), Shape({3, 1, 64}));
  for (int i = 0; i < 3; ++i) EXPECT_FALSE(equal(different[i], different[(i + 1) % 3]));
}

TEST(Randomness, IsChosenForEachNestedVmap) {
  const auto draws = [](Randomness outer, Randomness inner) {
    const auto f = [](const Tensor&) { return rand({}, DType::kFloat64); };
    return vmap(vmap(f, {.randomness = inner}), {.randomness = outer})(zeros({3, 3}));
  };
  const auto distinct = [](const Tensor& x) {
    const Tensor sorted = std::get<0>(sort(x.flatten()));
    return 1 + sum(sorted.slice(0, 1) != sorted.slice(0, 0, -1)).item<int64_t>();
  };
  EXPECT_EQ(distinct(draws(Randomness::kDifferent, Randomness::kDifferent)), 9);
  const Tensor by_row = draws(Randomness::kDifferent, Randomness::kSame);
  EXPECT_EQ(distinct(by_row), 3);
  EXPECT_EQ(distinct(by_row[0]), 1);
  const Tensor by_column = draws(Randomness::kSame, Randomness::kDifferent);
  EXPECT_EQ(distinct(by_column), 3);
  EXPECT_EQ(distinct(by_column[0]), 3);
  EXPECT_TRUE(throws([&] { draws(Randomness::kError, Randomness::kSame); }, "randomness"));
}

TEST(Randomness, DoesNotDependOnTheChunkSize) {
  const auto f = [](const Tensor& x) { return x + rand({2}); };
  for (const Randomness randomness : {Randomness::kSame, Randomness::kDifferent}) {
    manual_seed(11);
    const Tensor whole = vmap(f, {.randomness = randomness})(zeros({5}));
    manual_seed(11);
    EXPECT_TRUE(equal(vmap(f, {.randomness = randomness, .chunk_size = 2})(zeros({5})), whole));
  }
}

TEST(Randomness, MustBeChosenUnderJacfwd) {
  const auto f = [](const Tensor& x) { return sum(x) * rand({}); };
  const Tensor x = ones({2});
  EXPECT_TRUE(throws([&] { jacfwd(f)(x); }, "randomness"));
  manual_seed(12);
  const Tensor same = jacfwd(f, {.randomness = Randomness::kSame})(x);
  manual_seed(12);
  EXPECT_TRUE(close(same, jacrev(f)(x)));
  const Tensor different = jacfwd(f, {.randomness = Randomness::kDifferent})(x);
  EXPECT_FALSE(equal(different[0], different[1]));
}

// Each gives the draws of `count` calls of a function, or of one call, in one vector.
using Draws = std::function<Tensor()>;
using Nesting = Tensor (*)(const Draws& inner, int64_t count);

Tensor in_scan(const Draws& inner, int64_t count) {
  const auto step = [&](const Tensor& carry, std::tuple<>) { return std::tuple(carry, inner()); };
  return std::get<1>(scan(step, zeros({}), std::tuple(), {.length = count})).flatten();
}

Tensor in_while_loop(const Draws& inner, int64_t count) {
  const Tensor first = inner();
  const auto step = [&](const Tensor& i, const Tensor& rows) {
    return std::tuple(i + 1, where((arange(count) == i).unsqueeze(1), inner(), rows));
  };
  const auto goes_on = [&](const Tensor& i, const Tensor& /*rows*/) { return i < count; };
  const Tensor rows = first.unsqueeze(0).expand({count, first.size(0)}).clone();
  return std::get<1>(while_loop(goes_on, step, std::tuple(tensor(1), rows))).flatten();
}

Tensor in_cond(const Draws& inner, int64_t /*count*/) {
  return cat({cond(tensor(true), inner, inner), cond(tensor(false), inner, inner)});
}

Tensor in_checkpoint(const Draws& inner, int64_t /*count*/) {
  return cat({checkpoint(inner)(), inner()});
}

Tensor in_vmap(const Draws& inner, int64_t count) {
  const auto one = [&](const Tensor& /*example*/) { return inner(); };
  return vmap(one, {.randomness = Randomness::kDifferent})(zeros({count})).flatten();
}

TEST(Randomness, IsDistinctAndUncorrelatedUnderEveryNesting) {
  const Nesting nestings[] = {in_scan, in_while_loop, in_cond, in_checkpoint, in_vmap};
  constexpr int64_t kCount = 6;
  const Draws leaf = [] { return rand({2}, DType::kFloat64); };
  manual_seed(21);
  for (size_t which = 0; which < 125; ++which) {
    SCOPED_TRACE(which);
    const Draws inner = [&] { return nestings[which % 5](leaf, kCount); };
    const Draws middle = [&] { return nestings[which / 5 % 5](inner, kCount); };
    const Draws outer = [&] { return nestings[which / 25](middle, kCount); };
    const Generator::State start = default_generator().get_state();
    std::vector<Tensor> runs = {outer()};
    default_generator().set_state(start);
    const auto fast = compile(outer, {.fullgraph = true, .backend = Backend::kEager});
    ASSERT_TRUE(equal(fast(), runs[0]));
    while (std::ssize(runs) * runs[0].numel() < 4000) runs.push_back(fast());

    const Tensor all = cat(runs);
    const Tensor sorted = std::get<0>(sort(all));
    EXPECT_TRUE(lamina::all(sorted.slice(0, 1) > sorted.slice(0, 0, -1)).item<bool>());
    // The lags reach the neighbours along each level, and along the diagonals of two.
    const Tensor scaled = (all - 0.5) * std::sqrt(12.0);
    const double bound = 5.5 / std::sqrt(static_cast<double>(int64_t{all.numel()}));
    EXPECT_NEAR(average(scaled), 0, bound);
    for (int64_t lag = 1; lag <= 2 * kCount * (kCount + 1); ++lag) {
      ASSERT_NEAR(average(scaled * roll(scaled, lag)), 0, bound) << "at a lag of " << lag;
    }
  }
}

TEST(Randomness, LetsAThinnedChainFindItsDistribution) {
  const auto metropolis = [](const Tensor& x, std::tuple<>) {
    const Tensor proposal = x + 2 * randn_like(x);
    const Tensor accepted = log(rand_like(x)) < (x * x - proposal * proposal) / 2;
    return std::tuple(where(accepted, proposal, x), std::tuple());
  };
  const auto thinned = [&](const Tensor& x, std::tuple<>) {
    const Tensor next = std::get<0>(scan(metropolis, x, std::tuple(), {.length = 20}));
    return std::tuple(next, next);
  };
  manual_seed(22);
  const Tensor samples = compile([&] {
    return std::get<1>(scan(thinned, f64(0.0), std::tuple(), {.length = kDraws / 10}));
  })();
  EXPECT_NEAR(average(samples), 0, 0.05);
  EXPECT_NEAR(average(samples * samples), 1, 0.07);
}

// The unused draw must still advance the generator, and the two equal calls must not be merged.
Tensor noisy(const Tensor& x) {
  rand({3});
  return dropout(x) + randn_like(x) - 2 * randn_like(x) + randint(5, x.shape());
}

TEST(RandomGraph, DrawsAfreshAsEagerCodeWould) {
  const Tensor x = wave({16}, 1);
  const auto real = make_fx(noisy)(x);
  const auto fake = make_fx(noisy, {.mode = TraceMode::kFake})(x);
  const auto compiled = compile(noisy, {.fullgraph = true});
  manual_seed(13);
  const Tensor expected = stack({noisy(x), noisy(x), noisy(x), noisy(x), noisy(x)});
  manual_seed(13);
  std::vector<Tensor> actual = {real(x), fake(x), compiled(x), compiled(x)};
  std::thread([&] { actual.push_back(compiled(x)); }).join();
  EXPECT_TRUE(close(stack(actual), expected));
  EXPECT_FALSE(equal(expected[3], expected[4]));
}

TEST(RandomGraph, ObeysVmapInsideAndOutside) {
  const Tensor xs = wave({3, 16}, 1);
  const auto mapped = [](const auto& f) { return vmap(f, {.randomness = Randomness::kDifferent}); };
  const auto seeded = [&](const auto& f) {
    manual_seed(14);
    return f(xs);
  };
  const Tensor expected = seeded(mapped(noisy));
  EXPECT_TRUE(close(seeded(compile(mapped(noisy))), expected));
  EXPECT_TRUE(close(seeded(mapped(compile(noisy))), expected));
  EXPECT_TRUE(throws([&] { vmap(compile(noisy))(xs); }, "randomness"));
}

TEST(RandomGraph, KeepsAnExplicitGenerator) {
  const Generator own(15);
  const auto f = compile([&](const Tensor& x) { return x + rand({4}, own); });
  const Generator twin(15);
  for (int run = 0; run < 2; ++run) EXPECT_TRUE(equal(f(zeros({4})), rand({4}, twin)));
}

}  // namespace
}  // namespace lamina::test
