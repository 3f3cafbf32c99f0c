// Small programs whose values and dtypes are easily lost between transforms.
#include <cmath>
#include <limits>
#include <map>
#include <thread>
#include <unordered_map>

#include "test/support/ways.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

LAMINA_IN_EVERY_WAY(Values);

TEST_P(Values, JacfwdKeepsDtypeWhenScaledByANumberOrAnInnerTensor) {
  for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat16, DType::kBFloat16}) {
    const Tensor x = ones({3}, dtype);
    const Tensor identity = eye(3, dtype);
    EXPECT_TRUE(has_jacobian([](X y) { return 2.0 * y; }, x, 2 * identity));
    EXPECT_TRUE(has_jacobian([](X y) { return y / 2.0; }, x, identity / 2));
    EXPECT_TRUE(has_jacobian([](X y) { return tensor({2.0}, y.options()) * y; }, x, 2 * identity));
    EXPECT_TRUE(has_jacobian([](X y) { return y / tensor({2.0}, y.options()); }, x, identity / 2));
    EXPECT_TRUE(
        has_jacobian([](X y) { return y + 1.0; }, zeros({1, 1}, dtype), ones({1, 1, 1, 1}, dtype)));
  }
}

TEST_P(Values, ATangentOfAZeroDimTensorKeepsItsDtype) {
  const auto tangent = [](const Function& f) {
    return run([&](X s) { return std::get<1>(jvp(f, s, ones_like(s))); }, tensor(3.0));
  };
  EXPECT_TRUE(close(tangent([](X s) { return 0.5 * s; }), tensor(0.5)));
  EXPECT_TRUE(close(tangent([](X s) { return 1.0 - s; }), tensor(-1.0)));
  EXPECT_TRUE(close(tangent([](X s) { return 9.0 / s; }), tensor(-1.0)));
  EXPECT_TRUE(close(tangent([](X s) { return pow(s, 2.0); }), tensor(6.0)));
  EXPECT_TRUE(close(tangent([](X s) { return where(s > 0, s, 1.0); }), tensor(1.0)));
  EXPECT_TRUE(close(tangent([](X s) { return s * f64(0.5); }), f64(0.5)));
}

TEST_P(Values, StackedEntriesKeepTheirDtype) {
  const auto f = [](X x) { return dot(stack({0.5 * x[0], x[1]}), tensor({2.0, 3.0})); };
  EXPECT_TRUE(has_jacobian(f, ones({2}), tensor({1.0, 3.0})));
}

TEST_P(Values, PromotionSeesOneExampleAndWeakNumbers) {
  const Tensor integers = tensor({1, 2});
  EXPECT_TRUE(close(run([](X x) { return x * 2.5; }, integers), tensor({2.5, 5.0})));
  EXPECT_TRUE(close(run([](X x) { return x * f64(2.5); }, integers), f64({2.5, 5.0})));
  // Each example is 0-dim, so the float32 vector decides.
  const auto times = vmap([](X s) { return s * ones({2}); });
  EXPECT_TRUE(close(run(times, f64({3.0})), tensor({{3.0, 3.0}})));
}

TEST_P(Values, ATensorBuiltFromEntriesFollowsItsInput) {
  EXPECT_TRUE(close(run(
                        [](X w) {
                          return stack({2 * w[0], 2 * w[1]});
                        },
                        f64({10.0, 20.0})),
                    f64({20.0, 40.0})));
}

TEST(Tracing, NeverFreezesAValueReadOnTheHost) {
  const std::vector<Function> readers = {
      [](X w) {
        return tensor({2 * w[0].item<double>(), 2 * w[1].item<double>()}, w.options());
      },
      [](X w) { return 2 * tensor(w.to_vector<double>()); },
      [](X w) { return 2 * tensor(std::vector(w.data_ptr<double>(), w.data_ptr<double>() + 2)); },
      [](X w) { return w[0] > 5 ? 2 * w : w; }};
  for (const Function& f : readers) {
    EXPECT_THROW(make_fx(f)(f64({1.0, 2.0})), TraceError);
    const auto fast = compile(f);
    fast(f64({1.0, 2.0}));
    EXPECT_TRUE(close(fast(f64({10.0, 20.0})), f64({20.0, 40.0})));
  }
}

TEST_P(Values, AnErrorLeavesNoLevelBehind) {
  const Function failing = [](X x) {
    const NoGrad constant;
    return matmul(x, ones({5}));
  };
  EXPECT_TRUE(throws([&] { run(vmap(failing), ones({2, 3})); }, "float32[3] by float32[5]"));
  const Function foreign = [](X) -> Tensor { throw std::out_of_range("the user's own"); };
  EXPECT_THROW(run(jacfwd(jacrev(foreign)), ones({2})), std::out_of_range);
  EXPECT_TRUE(active_levels().empty());
  EXPECT_TRUE(close(grad(sin)(tensor(0.0)), tensor(1.0)));
}

TEST_P(Values, EmptyTensorsHaveEmptyJacobians) {
  EXPECT_TRUE(has_jacobian(
      [](X x) {
        return x.reshape({0, 2});
      },
      ones({1, 1, 0}), ones({0, 2, 1, 1, 0})));
  EXPECT_TRUE(has_jacobian([](X x) { return sum(x); }, ones({0}), ones({0})));
  EXPECT_TRUE(has_jacobian([](X x) { return x.slice(0, 0, 0); }, ones({2}), ones({0, 2})));
  EXPECT_TRUE(has_hessian([](X x) { return prod(x); }, ones({0}), ones({0, 0})));
}

TEST_P(Values, ZeroDimExamplesAreReducedAndRolledAsThemselves) {
  const Tensor x = wave({10}, 1);
  const std::vector<Function> identities = {
      [](X s) { return sum(s); },        [](X s) { return mean(s, -1); },
      [](X s) { return amax(s, 0); },    [](X s) { return roll(s, 1); },
      [](X s) { return cumsum(s, 0); },  [](X s) { return flip(s, 0); },
      [](X s) { return squeeze(s, 0); }, [](X s) { return std::get<0>(sort(s)); }};
  for (const Function& f : identities) {
    EXPECT_TRUE(close(run(vmap(f), x), x));
    EXPECT_TRUE(has_jacobian(f, f64(3.0), f64(1.0)));
  }
}

TEST_P(Values, ANegativeInDimCountsFromTheEnd) {
  const Tensor x = tensor({{1, 2, 3}, {4, 5, 6}});
  EXPECT_TRUE(close(run(vmap(sum, {.in_dims = {-1}}), x), tensor({5, 7, 9})));
  EXPECT_TRUE(close(run(vmap(neg, {.in_dims = {-2}, .out_dims = {-1}}), x), -x.t()));
}

TEST_P(Values, DropoutOfASharedTensorFollowsTheRandomnessOption) {
  const Tensor y = ones({1, 64});
  const auto f = [&](X x) { return x + dropout(y); };
  const Tensor different = run(vmap(f, {.randomness = Randomness::kDifferent}), zeros({3}));
  EXPECT_EQ(different.shape(), (Shape{3, 1, 64}));
  EXPECT_FALSE(equal(different[0], different[1]) || equal(different[1], different[2]) ||
               equal(different[0], different[2]));
  const Tensor same = run(vmap(f, {.randomness = Randomness::kSame}), zeros({3}));
  EXPECT_TRUE(close(same, same[0].expand({3, 1, 64})));
  EXPECT_TRUE(throws([&] { run(vmap(f), zeros({3})); }, "Randomness::kDifferent"));
}

TEST(Compile, DrawsAfreshOnAnotherThread) {
  const auto fast = compile([](X x) { return x + rand({2}); });
  Tensors draws = {fast(zeros({2}))};
  std::thread([&] { draws = {draws[0], fast(zeros({2})), fast(zeros({2}))}; }).join();
  EXPECT_FALSE(equal(draws[0], draws[1]) || equal(draws[1], draws[2]));
  EXPECT_EQ(fast.stats().compilations, 1);
}

TEST(Compile, KeepsAContainersOrder) {
  const auto join = [](const auto& named) {
    Tensors parts;
    for (const auto& entry : named) parts.push_back(entry.second);
    return cat(parts);
  };
  const auto fast = compile(join);
  for (const std::vector<int>& keys : {std::vector{1, 2, 3}, {3, 1, 2}, {3, 1, 4}}) {
    std::unordered_map<std::string, Tensor> unordered;
    std::map<int, Tensor, std::greater<>> descending;
    for (const int key : keys) unordered[std::to_string(key)] = descending[key] = tensor({key});
    EXPECT_TRUE(close(fast(unordered), join(unordered)));
    EXPECT_TRUE(close(fast(descending), join(descending)));
  }
}

TEST_P(Values, OneTensorPassedTwiceIsTwoArguments) {
  const auto f = [](X a, X b) { return sum(a * b * b); };
  const auto both = [&](X x) {
    const auto [da, db] = grad<0, 1>(f)(x, x);
    return cat({da, db, grad(f)(x, x), jacfwd<1>(f)(x, x)});
  };
  EXPECT_TRUE(close(run(both, f64({2.0})), f64({4.0, 8.0, 4.0, 8.0})));
}

// What grad, jacfwd and the like make of their template arguments.
template <int... kArguments>
constexpr bool kCompiles = requires {
  typename internal::Select<kArguments...>;
};

TEST(Grad, NamingAnArgumentTwiceDoesNotCompile) {
  EXPECT_TRUE((kCompiles<> && kCompiles<1> && kCompiles<2, 0, 1>));
  EXPECT_FALSE((kCompiles<0, 0>));
  EXPECT_FALSE((kCompiles<1, 0, 1>));
}

TEST_P(Values, AnAuxMayBeAnyHostValue) {
  const auto slope = [](X x) {
    const auto [derivative, aux] = grad([](X y) {
      return WithAux{sum(2 * y), std::string("tag")};
    })(x);
    EXPECT_EQ(aux, "tag");
    return derivative;
  };
  EXPECT_TRUE(close(run(slope, ones({2})), tensor({2.0, 2.0})));
}

TEST_P(Values, NoRewriteHidesAnOverflow) {
  const double inf = std::numeric_limits<double>::infinity();
  EXPECT_TRUE(close(run([](X x) { return log(exp(x)); }, tensor(89.0)), tensor(inf)));
  EXPECT_TRUE(close(run([](X x) { return x * 0 + (x - x); }, tensor(inf)), tensor(NAN)));
}

}  // namespace
}  // namespace lamina::test
