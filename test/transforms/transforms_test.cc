// The transforms' typed interface: trees, argument selection, options and refusals.
#include <map>
#include <sstream>
#include <thread>
#include <unordered_map>

#include "test/support/support.h"

namespace lamina::test {
namespace {

struct Layer {
  Tensor weight;
  std::optional<Tensor> bias;
  double slope = 1;
};
LAMINA_TREE(Layer, weight, bias, slope);

Tensor apply_layer(const Layer& layer, const Tensor& x) {
  return sum(layer.slope * layer.weight * x + layer.bias.value_or(zeros_like(x)));
}

Tensor cube_sum(const Tensor& x) { return sum(x * x * x); }

TEST(Grad, TakesAnOverloadedOpByName) { EXPECT_TRUE(close(grad(sin)(tensor(0.0)), tensor(1.0))); }

TEST(Grad, GivesTheSelectedArgumentsInTheOrderNamed) {
  const auto f = [](const Tensor& a, int power, const Tensor& b) { return sum(a * pow(b, power)); };
  const auto [db, da] = grad<2, 0>(f)(f64({2.0}), 3, f64({5.0}));
  EXPECT_TRUE(close(db, f64({150.0})));
  EXPECT_TRUE(close(da, f64({125.0})));
}

TEST(Grad, HasTheStructureOfItsArgument) {
  const Tensor x = f64({3.0, 4.0});
  const Layer slope = grad(apply_layer)(Layer{f64({1.0, 2.0}), f64({0.0, 0.0}), 2}, x);
  EXPECT_TRUE(close(slope.weight, 2 * x));
  EXPECT_TRUE(close(*slope.bias, ones_like(x)));
  EXPECT_FALSE(grad(apply_layer)(Layer{x}, x).bias.has_value());

  using Named = std::map<std::string, std::vector<Tensor>>;
  const auto f = [](const Named& p) { return sum(p.at("a")[1] * p.at("b")[0]); };
  const Named slopes = grad(f)(Named{{"a", {x, 2 * x}}, {"b", {x, tensor({1, 2})}}});
  EXPECT_TRUE(close(slopes.at("a")[0], zeros_like(x)));
  EXPECT_TRUE(close(slopes.at("a")[1], x));
  EXPECT_TRUE(close(slopes.at("b")[0], 2 * x));
  EXPECT_TRUE(close(slopes.at("b")[1], tensor({0, 0})));
}

TEST(Grad, PassesOtherArgumentsByReference) {
  auto calls = std::make_unique<int>(0);
  grad([](const Tensor& x, std::unique_ptr<int>& count) { return ++*count * x; })(f64(1.0), calls);
  EXPECT_EQ(*calls, 1);
}

TEST(Grad, RefusesWhatHasNoGradient) {
  EXPECT_TRUE(
      throws([] { grad(sin)(ones({3})); }, "0-dim floating-point tensor, and returned float32[3]"));
  EXPECT_TRUE(throws([] { grad(cube_sum)(tensor({1, 2})); }, "cannot differentiate by int64[2]"));
}

TEST(Grad, ReadsValuesOnTheHost) {
  const auto f = [](const Tensor& x) { return x.item<double>() > 0 ? x * x : -x; };
  EXPECT_TRUE(close(grad(f)(f64(3.0)), f64(6.0)));
  EXPECT_TRUE(close(grad(grad(f))(f64(-3.0)), f64(0.0)));
}

TEST(Grad, ReversesALongChainWithNoRecursion) {
  const auto f = [](Tensor x) {
    for (int i = 0; i < 200'000; ++i) x = x * -1.0;
    return x;
  };
  EXPECT_TRUE(close(grad(f)(f64(2.0)), f64(1.0)));
}

TEST(Grad, GivesResultsThatShareNothing) {
  const auto [da, db] =
      grad<0, 1>([](const Tensor& a, const Tensor& b) { return sum(a + b); })(ones({2}), ones({2}));
  da += 1;
  EXPECT_TRUE(close(da, full({2}, 2.0)));
  EXPECT_TRUE(close(db, ones({2})));
}

TEST(ValueAndGrad, KeepsTheAux) {
  const auto f = [](const Tensor& x) { return WithAux{sum(x * x), std::pair(2 * x, 7)}; };
  const auto [result, slope] = value_and_grad(f)(f64({1.0, 2.0}));
  EXPECT_TRUE(close(result.value, f64(5.0)));
  EXPECT_TRUE(close(result.aux.first, f64({2.0, 4.0})));
  EXPECT_EQ(result.aux.second, 7);
  EXPECT_TRUE(close(slope, f64({2.0, 4.0})));
}

TEST(Jvp, TakesAnOuterTupleAsTheArgumentList) {
  const auto f = [](const Tensor& a, const Tensor& b) { return std::tuple(a * b, a > b); };
  const auto [out, tangent] =
      jvp(f, std::tuple(f64(2.0), f64(3.0)), std::tuple(f64(1.0), f64(10.0)));
  EXPECT_TRUE(close(std::get<0>(out), f64(6.0)));
  EXPECT_TRUE(close(std::get<0>(tangent), f64(23.0)));
  EXPECT_TRUE(close(std::get<1>(tangent), tensor(false)));
}

TEST(Jvp, MatchesTheEntriesOfUnorderedMapsByKey) {
  std::unordered_map<int, Tensor> x;
  std::unordered_map<int, Tensor> dx;
  for (const int key : {1, 2, 3}) x[key] = f64(1.0);
  for (const int key : {3, 2, 1}) dx[key] = f64(key * 10.0);
  EXPECT_TRUE(close(std::get<1>(jvp([](const auto& p) { return p.at(1); }, x, dx)), f64(10.0)));
}

TEST(Jvp, RefusesTangentsThatDoNotFit) {
  EXPECT_TRUE(throws([] { jvp(sin, ones({2}), ones({3})); },
                     "tangent 0 is float32[3], and must be float32[2]"));
  const auto first = [](const Tensors& xs) { return xs[0]; };
  EXPECT_TRUE(throws([&] { jvp(first, Tensors{ones({2})}, Tensors{}); }, "structure"));
}

TEST(Vjp, PullsBackManyTimesWhateverIsWrittenLater) {
  const Tensor a = f64({1.0, 2.0});
  const auto [out, pullback] =
      vjp([](const Tensor& x, const Tensor& y) { return exp(x * y); }, a, 0 * a);
  a += 5;
  out += 5;
  for (const double scale : {1.0, 3.0}) {
    const auto [da, db] = pullback(full_like(a, scale));
    EXPECT_TRUE(close(da, zeros_like(a)));
    EXPECT_TRUE(close(db, scale * f64({1.0, 2.0})));
  }
  EXPECT_TRUE(throws([&pullback = pullback] { pullback(ones({2})); }, "cotangent 0 is float32[2]"));
}

TEST(Vjp, LetsAPullbackLeaveVmapAndReturnToIt) {
  const Tensor xs = wave({3, 2}, 1);
  const auto pullbacks = vmap([](const Tensor& x) { return std::get<1>(vjp(sin, x)); })(xs);
  const auto call = [](const auto& pullback, const Tensor& cotangent) {
    return pullback(cotangent);
  };
  EXPECT_TRUE(close(vmap(call)(pullbacks, 2 * xs), 2 * xs * cos(xs)));
  EXPECT_TRUE(throws([&] { pullbacks(xs[0]); }, "pass it to vmap"));
}

TEST(Linearize, GivesTangentsWithoutCallingTheFunctionAgain) {
  int calls = 0;
  const Tensor x = wave({3}, 1);
  const auto [out, derivative] = linearize([&](const Tensor& y) { return ++calls * sin(y); }, x);
  EXPECT_TRUE(close(derivative(2 * x), 2 * x * cos(x)));
  EXPECT_TRUE(close(vmap(derivative)(eye(3, x.options())), diag(cos(x))));
  EXPECT_EQ(calls, 1);
}

TEST(Hvp, IsTheHessianTimesTheVector) {
  const Tensor x = wave({3}, 1);
  const Tensor v = wave({3}, 2);
  const auto [value, product] = hvp(cube_sum, x, v);
  EXPECT_TRUE(close(value, cube_sum(x)));
  EXPECT_TRUE(close(product, 6 * x * v));
  const auto f = [](const Tensor& a, const Tensor& b) { return sum(a * a * b); };
  const auto [da, db] = std::get<1>(hvp(f, std::tuple(x, v), std::tuple(v, x)));
  EXPECT_TRUE(close(da, 2 * v * v + 2 * x * x));
  EXPECT_TRUE(close(db, 2 * x * v));
}

TEST(Jacobian, NestsTheArgumentsInsideTheResult) {
  const auto f = [](const Tensor& a, const Tensor& b) { return Tensors{a * b, sum(a)}; };
  const Tensor a = f64({1.0, 2.0});
  const Tensor b = f64(3.0);
  const BatchOptions chunked = {.chunk_size = 2};
  for (const auto& blocks : {jacfwd<0, 1>(f)(a, b), jacrev<0, 1>(f)(a, b),
                             jacfwd<0, 1>(f, chunked)(a, b), jacrev<0, 1>(f, chunked)(a, b)}) {
    EXPECT_TRUE(close(std::get<0>(blocks[0]), 3 * eye(2, a.options())));
    EXPECT_TRUE(close(std::get<1>(blocks[0]), a));
    EXPECT_TRUE(close(std::get<0>(blocks[1]), ones_like(a)));
    EXPECT_TRUE(close(std::get<1>(blocks[1]), f64(0.0)));
  }
}

TEST(Jacobian, WritesToAnArgumentOnceHoweverManyChunks) {
  const Tensor x = f64({1.0, 2.0, 3.0});
  const auto f = [](const Tensor& y) { return square(y += 1); };
  EXPECT_TRUE(close(jacfwd(f, {.chunk_size = 1})(x), diag(f64({4.0, 6.0, 8.0}))));
  EXPECT_TRUE(close(x, f64({2.0, 3.0, 4.0})));
}

TEST(Hessian, KeepsTheAuxAndTakesStructs) {
  const Tensor x = wave({3}, 1);
  const auto [second, aux] = hessian([](const Tensor& y) { return WithAux{cube_sum(y), -y}; })(x);
  EXPECT_TRUE(close(second, diag(6 * x)));
  EXPECT_TRUE(close(aux, -x));
  const auto blocks = hessian([](const Layer& l) { return sum(l.weight * *l.bias); })(Layer{x, x});
  EXPECT_TRUE(close(*std::get<0>(blocks).bias, eye(3, x.options())));
  EXPECT_TRUE(close(std::get<0>(blocks).weight, zeros({3, 3}, x.options())));
}

TEST(Vmap, FollowsInAndOutDims) {
  const Tensor w = wave({2, 3}, 1);
  const Tensor xs = wave({3, 5}, 2);
  const auto f = [](const Tensor& m, const Tensor& x) {
    return std::tuple(matmul(m, x), sum(m), sum(m));
  };
  for (const int64_t chunk_size : {1, 2, 5, 9}) {
    const auto [product, shared, repeated] = vmap(f, {.in_dims = {std::nullopt, -1},
                                                      .out_dims = {1, std::nullopt, 0},
                                                      .chunk_size = chunk_size})(w, xs);
    EXPECT_TRUE(close(product, matmul(w, xs)));
    EXPECT_TRUE(close(shared, sum(w)));
    EXPECT_TRUE(close(repeated, sum(w).expand({5})));
  }
}

TEST(Vmap, NestsAndTakesAnEmptyBatch) {
  const auto times = [](const Tensor& a, const Tensor& b) { return a * b; };
  const auto outer =
      vmap(vmap(times, {.in_dims = {std::nullopt, 0}}), {.in_dims = {0, std::nullopt}});
  EXPECT_TRUE(close(outer(tensor({1, 2}), tensor({3, 4, 5})), tensor({{3, 4, 5}, {6, 8, 10}})));
  EXPECT_TRUE(close(vmap(grad(cube_sum))(ones({0, 3})), ones({0, 3})));
}

TEST(Vmap, RefusesWhatItCannotMap) {
  const auto plus = [](const Tensor& a, const Tensor& b) { return a + b; };
  const Tensor x = ones({2});
  EXPECT_TRUE(
      throws([&] { vmap(plus)(x, ones({3})); }, "dim 0 of float32[2] and dim 0 of float32[3]"));
  EXPECT_TRUE(throws([&] { vmap(plus)(x, tensor(1.0)); }, "0-dim"));
  EXPECT_TRUE(throws(
      [&] {
        vmap(plus, {.in_dims = {0, 0, 0}})(x, x);
      },
      "3 entries for 2 arguments"));
  EXPECT_TRUE(throws([&] { vmap(plus, {.in_dims = {1}})(x, x); }, "dim 1 is out of range"));
  EXPECT_TRUE(
      throws([&] { vmap(plus, {.in_dims = {std::nullopt}})(x, x); }, "no tensor is mapped"));
  EXPECT_TRUE(
      throws([&] { vmap(plus, {.out_dims = {std::nullopt}})(x, x); }, "depends on the batch"));
  EXPECT_TRUE(throws([&] { vmap(plus, {.chunk_size = 0})(x, x); }, "chunk_size must be positive"));
  EXPECT_TRUE(
      throws([&] { vmap([](const Tensor& y) { return y * y.item(); })(x); },
             "item: cannot read a value inside vmap, where this tensor stands for 2 examples"));
}

TEST(Gradcheck, FindsAWrongDerivativeAtEitherOrder) {
  const Tensor x = wave({2}, 1);
  EXPECT_TRUE(gradcheck(cube_sum, x, {.order = 3}));
  const auto wrong = [](const Tensor& y) { return y * y.detach(); };
  EXPECT_TRUE(throws([&] { gradcheck(wrong, x); }, "forward mode gives"));
  EXPECT_FALSE(gradcheck(wrong, x, {.raise_exception = false}));
  const auto wrong_later = [](const Tensor& y) { return y.detach() * (2 * y - y.detach()); };
  EXPECT_TRUE(gradcheck(wrong_later, x));
  EXPECT_TRUE(throws([&] { gradcheck(wrong_later, x, {.order = 2}); }, "forward over forward"));
  EXPECT_TRUE(throws([] { gradcheck(sin, ones({2})); }, "need float64"));
}

TEST(Levels, AreListedFromTheOutermost) {
  std::vector<std::string> seen;
  vmap(grad([&](const Tensor& x) {
    for (const LevelInfo& level : active_levels())
      seen.push_back(level.kind + "/" + level.description);
    return x;
  }))(ones({8}));
  EXPECT_EQ(seen, (std::vector<std::string>{"batched/vmap (batch size 8)", "grad/grad"}));
  EXPECT_TRUE(active_levels().empty());
}

TEST(Levels, AreNamedByErrors) {
  const auto f = [](const Tensor& x) {
    return vmap([](const Tensor& y) { return matmul(y, y); })(x);
  };
  EXPECT_TRUE(throws(
      [&] {
        grad(f)(ones({8, 3, 4}));
      },
      "the inner sizes 4 and 3 differ\n  inside vmap (batch size 8), inside grad"));
}

TEST(Levels, LogEachOpAsItPasses) {
  std::ostringstream out;
  vmap([&](const Tensor& x) {
    const OpLog log(out);
    return x * 2.0;
  })(ones({8, 3}));
  EXPECT_EQ(out.str(), "batched: mul(f32[3], 2.0)\n  kernel: mul(f32[8, 3], 2.0)\n");
}

TEST(Levels, RefuseATensorThatEscaped) {
  Tensor escaped;
  vmap([&](const Tensor& x) { escaped = x; })(ones({2}));
  EXPECT_TRUE(throws([&] { escaped + 1; }, "belongs to vmap was used after that had ended"));
  EXPECT_TRUE(
      throws([&] { vmap([&](const Tensor& x) { return x + escaped; })(ones({2})); }, "had ended"));
  EXPECT_TRUE(throws([&] { compile([&] { return escaped + 1; })(); }, "had ended"));
}

TEST(Levels, ReachAnotherThreadOnlyByLoan) {
  const auto f = [](const Tensor& x) {
    Tensor y;
    const LevelLoan loan;
    std::thread([&] {
      EXPECT_TRUE(throws([&] { sin(x); }, "on another thread"));
      const auto levels = loan.borrow();
      y = sin(x);
      std::thread([&] {
        EXPECT_TRUE(throws([&] { (void)loan.borrow(); }, "another thread has"));
      }).join();
    }).join();
    return y;
  };
  EXPECT_TRUE(close(grad(f)(f64(0.5)), cos(f64(0.5))));
}

}  // namespace
}  // namespace lamina::test
