#include <cmath>
#include <sstream>
#include <thread>

#include "lamina/core/dense.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

Tensor leaf(const Literal& values) { return f64(values).requires_grad_(); }

TEST(Autograd, GradientsAddUpUntilCleared) {
  const Tensor x = leaf({1, 2});
  EXPECT_FALSE(x.grad().defined());
  sum(x * x).backward();
  const Tensor first = x.grad();
  EXPECT_TRUE(close(first, f64({2, 4})));
  EXPECT_FALSE(first.requires_grad());
  sum(3.0 * x).backward();
  EXPECT_TRUE(close(first, f64({5, 7})));
  x.set_grad({});
  (x * x).backward(f64({1, -1}));
  EXPECT_TRUE(close(x.grad(), f64({2, -4})));
}

TEST(Autograd, FlagsFollowTheComputation) {
  const Tensor x = f64({1, 2});
  const Tensor earlier_view = x[0];
  Tensor(x).requires_grad_();
  EXPECT_TRUE(x.requires_grad() && x.is_leaf());
  EXPECT_FALSE(earlier_view.requires_grad());
  EXPECT_TRUE(x[0].requires_grad() && !x[0].is_leaf());
  EXPECT_FALSE(x.detach().requires_grad() || (x > 1).requires_grad());
  EXPECT_FALSE(x.to(DType::kInt64).requires_grad());
  {
    const NoGrad constant;
    EXPECT_FALSE((x * 2).requires_grad() || x.t().requires_grad());
    EXPECT_FALSE(x.unfold(0, 1, 1).requires_grad());
  }
  std::ostringstream text;
  text << x;
  EXPECT_EQ(text.str(), "tensor([1., 2.], float64, requires_grad)");
  EXPECT_TRUE(throws([&] { exp(x).requires_grad_(false); }, "Use detach()"));
  EXPECT_FALSE(exp(x.requires_grad_(false)).requires_grad());
}

TEST(Autograd, GradientsShareMemoryWithNothing) {
  const Tensor a = leaf({1, 2});
  const Tensor b = leaf({3, 4});
  const Tensor weights = f64({5, 6});
  (a + b).backward(weights);
  a.grad().zero_();
  EXPECT_TRUE(close(b.grad(), f64({5, 6})));
  EXPECT_TRUE(close(weights, f64({5, 6})));
}

TEST(Autograd, DescentUpdatesBorrowedMemoryInPlace) {
  double position[] = {4, -2};
  const Tensor x = from_blob(position, {2}).requires_grad_();
  const Tensor row = x.unsqueeze(0);
  for (int step = 0; step < 3; ++step) {
    x.set_grad({});
    sum(row * row).backward();
    const NoGrad update;
    x -= 0.25 * x.grad();
  }
  EXPECT_EQ(position[0], 0.5);
  EXPECT_EQ(x.data_ptr<const double>(), position);
  EXPECT_TRUE(x.is_leaf() && x.requires_grad());
}

TEST(Autograd, ALeafRefusesAValueWithADerivative) {
  const Tensor x = leaf({1, 2});
  EXPECT_TRUE(throws([&] { x += 1; }, "inside a NoGrad scope"));
  EXPECT_TRUE(throws([&] { x[0] *= 2; }, "or a view of one"));
  EXPECT_TRUE(throws([&] { x.index_add_(0, tensor({0}), f64({1})); }, "NoGrad"));
  EXPECT_TRUE(close(x, f64({1, 2})));
}

TEST(Autograd, LaterWritesDoNotHarmSavedValues) {
  for (const int64_t size : {3, 3000}) {
    const Tensor x = wave({size}, 1).requires_grad_();
    const Tensor factor = wave({size}, 2);
    const Tensor y = exp(x);
    const Tensor loss = sum(y * factor);
    factor.zero_();
    y.mul_(0);
    x.detach().fill_(9);
    loss.backward();
    EXPECT_TRUE(close(x.grad(), exp(wave({size}, 1)) * wave({size}, 2)));
  }
}

TEST(Autograd, WritesThroughARawPointerDoNotHarmSavedValues) {
  for (const int64_t size : {1, 256, 257, 100'000}) {
    std::vector<float> staging(size);
    const Tensor owned = zeros({size});
    float* const early = owned.data_ptr<float>();
    const Tensor late = zeros({size});
    const Tensor w = ones({size}).requires_grad_();
    Tensor loss = zeros({});
    for (const float value : {1.0F, 3.0F}) {
      std::ranges::fill(staging, value);
      std::fill_n(early, size, 10 * value);
      std::fill_n(late.data_ptr<float>(), size, 100 * value);
      loss = loss + sum(w * from_blob(staging.data(), {size}) + w * owned + w * late);
    }
    const auto [product, pullback] =
        vjp([&](const Tensor& x) { return x * from_blob(staging.data(), {size}); }, ones({size}));
    std::ranges::fill(staging, -1.0F);
    std::fill_n(early, size, -1.0F);
    loss.backward();
    EXPECT_TRUE(close(w.grad(), full({size}, 444.0))) << size;
    EXPECT_TRUE(close(pullback(ones({size})), full({size}, 3.0))) << size;
  }
}

TEST(Autograd, ABufferTakesOnTheHistoryOfWhatIsWritten) {
  const Tensor x = leaf({2, 3});
  const Tensor buffer = ones({3}, DType::kFloat64);
  const Tensor constant = buffer.detach();
  const Tensor tail = buffer.slice(0, 1);
  buffer[1] = x[0] * x[0];
  buffer[2] = buffer[1] * x[1];
  EXPECT_TRUE(close(constant, f64({1, 4, 12})));
  EXPECT_FALSE(constant.requires_grad());
  buffer.retain_grad();
  (sum(tail) + sum(buffer * buffer)).backward();
  EXPECT_TRUE(close(x.grad(), f64({4 * 9 + 12 * 25, 4 * 25})));
  EXPECT_TRUE(buffer.grad().defined());
}

TEST(Autograd, AConstantWrittenThroughADetachedViewHasNoDerivative) {
  const auto f = [](const Tensor& x) {
    const Tensor y = x * x;
    y.detach()[0] += 1;
    {
      const NoGrad constant;
      y[1] *= 2;
    }
    return sum(y);
  };
  const Tensor x = leaf({1, 2, 3});
  f(x).backward();
  EXPECT_TRUE(close(x.grad(), f64({0, 0, 6})));
  EXPECT_TRUE(close(x.grad(), grad(f)(x.detach())));
}

TEST(Autograd, ADetachedTensorCanBecomeALeafOfItsOwn) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * x;
  const Tensor z = y.detach().requires_grad_();
  sum(z * y).backward();
  EXPECT_TRUE(close(z.grad(), f64({1, 4})));
  EXPECT_TRUE(close(x.grad(), f64({2, 16})));
}

TEST(Autograd, ReachesAnyOrder) {
  const Tensor x = leaf(0.5);
  Tensor y = sin(2.0 * x);
  for (int order = 1; order <= 5; ++order) {
    y = autograd::grad(y, x, {.create_graph = true});
    EXPECT_NEAR(y.item<double>(), std::pow(2, order) * std::sin(1 + order * M_PI / 2), 1e-12);
  }
  EXPECT_FALSE(x.grad().defined());
  y = x * x;
  for (int order = 1; order <= 4; ++order) y = autograd::grad(y, x, {.create_graph = true});
  EXPECT_EQ(y.item<double>(), 0);
}

TEST(Autograd, GradientsByIntermediateValues) {
  const Tensor x = leaf({1, 2});
  const Tensor unused = leaf(1);
  const Tensor y = 3 * x;
  y.retain_grad();
  const Tensor loss = sum(y * y);
  const auto found =
      autograd::grad({loss}, {y, x, unused, y}, {.retain_graph = true, .allow_unused = true});
  EXPECT_TRUE(close(found[0], f64({6, 12})));
  EXPECT_TRUE(close(found[1], f64({18, 36})));
  EXPECT_FALSE(found[2].defined() || y.grad().defined());
  EXPECT_TRUE(close(found[3], found[0]));
  EXPECT_TRUE(throws([&] { autograd::grad(loss, unused); }, "allow_unused"));
  loss.backward();
  EXPECT_TRUE(close(y.grad(), f64({6, 12})));
}

TEST(Autograd, StepFunctionsGiveZeros) {
  const Tensor x = leaf({1.5, 2.5});
  sum(floor(x)).backward();
  EXPECT_TRUE(close(x.grad(), f64({0, 0})));
}

TEST(Autograd, MisuseNamesTheWayOutAndChangesNoGradient) {
  const Tensor x = leaf({1, 2});
  EXPECT_TRUE(throws([&] { (x * 2).backward(); }, "pass a gradient of its shape"));
  EXPECT_TRUE(throws([&] { (x * 2).backward(f64({1})); }, "the gradient given for it float64[1]"));
  EXPECT_TRUE(throws([] { f64(1).backward(); }, "does not require grad"));
  EXPECT_TRUE(throws([] { tensor({1}).requires_grad_(); }, "not floating point"));
  EXPECT_TRUE(throws([&] { x.set_grad(f64({1})); }, "set_grad"));
  const Tensor shared = exp(x);
  sum(shared).backward();
  EXPECT_TRUE(throws([&] { sum(shared + x).backward(); }, "retain_graph"));
  EXPECT_TRUE(close(x.grad(), exp(f64({1, 2}))));
  const auto inside = [](const Tensor& row) {
    row.backward();
    return row;
  };
  EXPECT_TRUE(throws([&] { vmap(inside)(x); }, "only outside them"));
}

TEST(Autograd, PassesThroughTransforms) {
  const Tensor w = leaf(2);
  const Tensor xs = leaf({1, 3});
  const auto f = [&](const Tensor& x) { return w * pow(x, 3); };
  const auto fast = compile(vmap(grad(f)), {.fullgraph = true});
  for (int call = 0; call < 3; ++call) fast(xs.detach());
  sum(fast(xs)).backward();
  EXPECT_TRUE(close(w.grad(), f64(30)));
  EXPECT_TRUE(close(xs.grad(), f64({12, 36})));
  // Its own graph, and those of its derivative and the transpose of that.
  EXPECT_EQ(fast.stats().compilations, 3);
}

TEST(Autograd, AWarmCompiledFunctionNoticesATrackedArgument) {
  const auto fast = compile([](const Tensor& x) { return sum(x * x); });
  for (int call = 0; call < 4; ++call) fast(f64({1, 2}));
  const Tensor x = leaf({1, 2});
  fast(x).backward();
  const Tensor out = f64(0);
  fast.into(out, x);
  out.backward();
  EXPECT_TRUE(close(x.grad(), f64({4, 8})));
}

TEST(Autograd, ACompiledUpdateKeepsALeaf) {
  const Tensor x = leaf({1, 2});
  const auto update = compile(
      [](const Tensor& p, const Tensor& g) {
        const NoGrad constant;
        p -= g;
      },
      {.fullgraph = true});
  update(x, f64({1, 1}));
  EXPECT_TRUE(close(x, f64({0, 1})));
  EXPECT_TRUE(x.requires_grad() && x.is_leaf());
}

TEST(Autograd, BackwardInsideCompileRunsEagerly) {
  const Tensor w = leaf(2);
  const auto step = [&](const Tensor& x) {
    (w * x).backward();
    return w.grad().clone();
  };
  const auto fast = compile(step);
  EXPECT_TRUE(close(fast(f64(3)), f64(3)));
  EXPECT_TRUE(close(fast(f64(4)), f64(7)));
  EXPECT_TRUE(throws([&] { compile(step, {.fullgraph = true})(f64(1)); }, "with grad() or vjp()"));
}

TEST(Autograd, MapsOverCotangents) {
  const Tensor x = leaf({1, 2});
  const Tensor y = x * x.flip(0) + x;
  const auto row = [&](const Tensor& v) {
    return autograd::grad(y, x, {.grad_outputs = {v}, .retain_graph = true});
  };
  EXPECT_TRUE(close(vmap(row)(eye(2, DType::kFloat64)), f64({{3, 1}, {2, 2}})));
}

TEST(Autograd, PassesThroughLoopsAndBranches) {
  const Tensor rate = leaf(3);
  const Tensor start = leaf(1);
  const auto step = [&](const Tensor& state, const Tensor& x) {
    const Tensor next = cond(
        x > 0, [&] { return state * rate; }, [&] { return state + rate; });
    return std::pair(next, next);
  };
  // (start * rate + rate) * rate
  const Tensor end = std::get<0>(scan(step, start, f64({1, -1, 1})));
  const Tensor slope = autograd::grad(end, rate, {.create_graph = true});
  EXPECT_TRUE(close(slope, f64(12)));
  slope.backward();
  EXPECT_TRUE(close(rate.grad(), f64(4)));
  EXPECT_TRUE(close(start.grad(), f64(6)));
}

// Its rule is that of x^3, so that a test can tell that it ran.
struct Square : lamina::Function<Square> {
  static Tensor forward(Context& context, const Tensor& x, bool saves_slope) {
    context.save(saves_slope);
    context.save(saves_slope ? 3 * x * x : x);
    return x * x;
  }
  static Tensor backward(const Context& context, const Tensor& cotangent) {
    const auto saved = context.saved<Tensor>(1);
    return cotangent * (context.saved<bool>(0) ? saved : 3 * saved * saved);
  }
};

TEST(Autograd, UsesCustomRulesAndNeverASilentZero) {
  const Tensor x = leaf(2);
  const Tensor slope = autograd::grad(Square::apply(x, false), x, {.create_graph = true});
  EXPECT_TRUE(close(slope, f64(12)));
  EXPECT_TRUE(close(autograd::grad(slope, x), f64(12)));
  const Tensor opaque = autograd::grad(Square::apply(x, true), x, {.create_graph = true});
  EXPECT_TRUE(close(opaque, f64(12)));
  EXPECT_TRUE(throws([&] { opaque.backward(); }, "recompute the tensor"));
}

struct Captures : lamina::Function<Captures> {
  static Tensor forward(Context& /*context*/, const Tensor& x) { return x * *weight; }
  static Tensor backward(const Context& /*context*/, const Tensor& cotangent) { return cotangent; }
  static inline const Tensor* weight = nullptr;
};

TEST(Autograd, ACaptureOfACustomFunctionIsRightOrAnError) {
  const Tensor w = leaf(2);
  Captures::weight = &w;
  EXPECT_TRUE(close(autograd::grad(Captures::apply(f64(5)), w), f64(5)));
  EXPECT_TRUE(throws([] { Captures::apply(leaf(5)); }, "captured a tensor that requires grad"));
  const NoGrad constant;
  EXPECT_FALSE(Captures::apply(f64(5)).requires_grad());
}

TEST(Autograd, ALongChainNeedsNoDeepStack) {
  const Tensor x = leaf(0);
  Tensor y = x;
  for (int i = 0; i < 200000; ++i) y = y + x;
  y.backward();
  EXPECT_EQ(x.grad().item<double>(), 200001);
}

TEST(Autograd, NoHistoryOwnsItself) {
  std::vector<double> memory(1000, 1.0);
  const auto owner = std::make_shared<int>();
  const auto borrowed = [&] {
    return internal::Dense::borrow({{1000}, DType::kFloat64, Device::cpu()}, {1}, memory.data(),
                                   owner);
  };
  {
    const Tensor x = borrowed().requires_grad_();
    sum(exp(x) * x).backward({.create_graph = true});
    const Tensor buffer = borrowed();
    const Tensor w = leaf(1);
    buffer.slice(0, 0, 500) = buffer.slice(0, 500) * w;
  }
  EXPECT_EQ(owner.use_count(), 1);
}

TEST(Autograd, ThreadsShareALeaf) {
  const Tensor w = leaf({1, 2});
  std::vector<std::thread> threads(4);
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int i = 0; i < 200; ++i) sum(w * w).backward();
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_TRUE(close(w.grad(), f64({1600, 3200})));
}

}  // namespace
}  // namespace lamina::test
