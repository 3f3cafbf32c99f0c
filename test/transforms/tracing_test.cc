// make_fx, its graphs, FakeMode and compile.
#include <sstream>
#include <thread>

#include "test/support/support.h"

namespace lamina::test {
namespace {

std::string printed(const auto& value) { return (std::ostringstream() << value).str(); }

std::vector<std::string_view> ops_of(const Graph& graph) {
  std::vector<std::string_view> ops;
  for (const Node& node : graph.nodes()) ops.push_back(node.op());
  return ops;
}

Tensor twice_sin(const Tensor& x) { return sin(x) * 2.0; }

TEST(MakeFx, PrintsAProgram) {
  const Tensor counter = zeros({});
  const auto f = [&](const Tensor& x, const Tensor& y) {
    counter += 1;
    const Tensor total = sum(x * tensor({{1.0}, {-2.5}}), 1);
    return std::tuple(total, y > 0);
  };
  for (const TraceMode mode : {TraceMode::kReal, TraceMode::kFake}) {
    EXPECT_EQ(printed(make_fx(f, {.mode = mode})(ones({3}), tensor({1})).graph()),
              "graph(x0: f32[3], x1: i64[1]) -> (f32[2], bool[1]) {\n"
              "  c0: f32[] = captured\n"
              "  %0: f32[] = add(c0, 1)\n"
              "  %1: f32[2, 1] = constant(values=[[1.], [-2.5]])\n"
              "  %2: f32[2, 3] = mul(x0, %1)\n"
              "  %3: f32[2] = sum(%2, dims=[1])\n"
              "  %4: bool[1] = lt(0, x1)\n"
              "  copy_(c0, %0)\n"
              "  return %3, %4\n"
              "}\n");
  }
  EXPECT_TRUE(close(counter, zeros({})));
}

TEST(MakeFx, KeepsANumberANumberThroughJacfwd) {
  const auto traced = make_fx(jacfwd([](const Tensor& x) { return 2.0 * x; }))(wave({3}, 1));
  EXPECT_EQ(printed(traced.graph()),
            "graph(x: f64[3]) -> f64[3, 3] {\n"
            "  %0: f64[3, 3] = eye(shape=[3, 3])\n"
            "  %1: f64[3] = mul(2.0, x)\n"
            "  %2: f64[3, 3] = scale(%0, 2.0)\n"
            "  %3: f64[3, 3] = permute(%2, dims=[1, 0])\n"
            "  return %3\n"
            "}\n");
}

TEST(MakeFx, ComputesValuesOnlyInRealMode) {
  const auto f = [](const Tensor& x) { return x.index_select(0, tensor({5})); };
  EXPECT_TRUE(throws([&] { make_fx(f)(ones({3})); }, "index 5 is out of range"));
  const auto traced = make_fx(f, {.mode = TraceMode::kFake})(ones({3}));
  EXPECT_TRUE(throws([&] { traced(ones({3})); }, "index 5 is out of range"));
}

TEST(MakeFx, RefusesCallsThatTheGraphDoesNotFit) {
  const auto traced = make_fx([](const Tensor& x, double k) { return x * k; })(ones({3}), 2.0);
  EXPECT_TRUE(close(traced(full({3}, 4.0), 2.0), full({3}, 8.0)));
  EXPECT_TRUE(
      throws([&] { traced(ones({4}), 2.0); }, "traced as float32[3], and is now float32[4]"));
  EXPECT_TRUE(throws([&] { traced(ones({3}), 3.0); }, "host value"));
}

TEST(MakeFx, CaresForOverlapOnlyIfItWrites) {
  const Tensor x = f64({1.0, 2.0});
  const auto pure = make_fx([](const Tensor& a, const Tensor& b) { return a[0] - b; })(x, x);
  EXPECT_TRUE(close(pure(x, 2 * x), f64({-1.0, -3.0})));
  const auto writing = make_fx([](const Tensor& a, const Tensor& b) { return (a += 1) * b; })(x, x);
  EXPECT_TRUE(throws([&] { writing(x, x.clone()); }, "overlap"));
  EXPECT_TRUE(close(writing(x, x), f64({4.0, 9.0})));
}

TEST(Graph, CanBeWalked) {
  const auto traced = make_fx([](const Tensor& x) { return sum(x * 2.0, 1); })(ones({2, 3}));
  const Graph& graph = traced.graph();
  ASSERT_EQ(ops_of(graph), (std::vector<std::string_view>{"mul", "sum"}));
  const Node& product = graph.nodes()[0];
  EXPECT_EQ(std::get<Value>(product.inputs()[0]), graph.inputs()[0]);
  EXPECT_EQ(std::get<Scalar>(product.inputs()[1]).to<double>(), 2);
  EXPECT_EQ(graph.nodes()[1].attributes()[0].name, "dims");
  EXPECT_EQ(graph.type(graph.outputs()[0]).shape, Shape{2});
}

TEST(Graph, RunsAsEditedUnderTransforms) {
  const Tensor x = wave({3}, 1);
  auto traced = make_fx(twice_sin)(x);
  Graph& graph = traced.graph();
  graph.set_op(0, "cos");
  graph.set_input(1, 1, Scalar(3.0));
  EXPECT_TRUE(close(jacrev(traced)(x), diag(-3 * sin(x))));
  graph.replace(0, make_fx([](const Tensor& y) { return exp(y) + y; })(x).graph());
  EXPECT_TRUE(close(traced(x), 3 * (exp(x) + x)));
  graph.replace_uses(graph.nodes()[1].outputs()[0], graph.inputs()[0]);
  EXPECT_EQ(graph.remove_dead_nodes(), 2);
  EXPECT_TRUE(close(vmap(traced)(stack({x, -x})), stack({3 * x, -3 * x})));
}

TEST(Graph, FindsEditsThatBreakIt) {
  const auto original = make_fx(twice_sin)(ones({3}));
  const auto broken = [&](const auto& edit, std::string_view message) {
    auto traced = original;
    edit(traced.graph());
    return throws([&] { traced.graph().verify(); }, message) &&
           throws([&] { traced(ones({3})); }, message);
  };
  original.graph().verify();
  EXPECT_TRUE(broken([](Graph& g) { g.erase(0); }, "reads a value that no earlier node makes"));
  EXPECT_TRUE(broken([](Graph& g) { g.erase(1); }, "output 0"));
  EXPECT_TRUE(broken([](Graph& g) { g.set_op(1, "lt"); }, "gives bool[3] in place of float32[3]"));
  EXPECT_TRUE(broken([](Graph& g) { g.set_op(0, "add"); }, "cannot have 1 inputs"));
  EXPECT_TRUE(broken([](Graph& g) { g.set_op(0, "sum"); }, "does not accept"));
  Graph graph = original.graph();
  EXPECT_TRUE(throws([&] { graph.set_op(0, "sine"); }, "no primitive is named 'sine'"));
  EXPECT_TRUE(throws([&] { graph.erase(2); }, "no node 2"));
  EXPECT_TRUE(throws([&] { graph.replace(0, make_fx(sin)(ones({4})).graph()); }, "float32[4]"));
}

TEST(Graph, RefusesAnOpWhoseKernelWouldWriteAnotherShape) {
  auto square_matrix = make_fx([](const Tensor& x) { return x + eye(4); })(zeros({4, 4}));
  square_matrix.graph().set_op(0, "iota");
  EXPECT_TRUE(throws([&] { square_matrix.graph().verify(); }, "iota"));
  EXPECT_TRUE(throws([&] { square_matrix(zeros({4, 4})); }, "iota"));
  auto counting = make_fx([](const Tensor& x) { return x + arange(4); })(zeros({4}));
  counting.graph().set_op(0, "eye");
  EXPECT_TRUE(throws([&] { counting.graph().verify(); }, "eye"));
}

struct Doubled : lamina::Function<Doubled> {
  static Tensor forward(Context& /*context*/, const Tensor& x) { return sum(x * 2); }
};

TEST(Graph, RefusesAnOperandThatAnInnerGraphDoesNotTake) {
  using X = const Tensor&;
  const auto total = [](X x) { return sum(x * 2); };
  const std::function<Tensor(X)> holders[] = {
      [&](X x) { return cond(x[0] > 0, total, total, x); },
      [&](X x) {
        return while_loop([](X s) { return s < 10; }, [&](X s) { return s + total(x); }, zeros({}));
      },
      [](X x) {
        return std::get<0>(scan([](X s, X y) { return std::tuple(s + y, y); }, zeros({}), x));
      },
      [&](X x) { return checkpoint(total, x); },
      [](X x) { return Doubled::apply(x); },
  };
  for (const auto& holder : holders) {
    for (const Tensor& other : {ones({2}), ones({1000}, DType::kFloat16)}) {
      auto traced = make_fx([&](X x, X /*other*/) { return holder(x); })(ones({1000}), other);
      Graph& graph = traced.graph();
      const size_t last = graph.nodes().size() - 1;
      const auto inputs = graph.nodes()[last].inputs();
      for (size_t i = 0; i < inputs.size(); ++i) {
        const Value* value = std::get_if<Value>(&inputs[i]);
        if (value != nullptr && *value == graph.inputs()[0])
          graph.set_input(last, i, graph.inputs()[1]);
      }
      EXPECT_TRUE(throws([&] { graph.verify(); }, graph.nodes()[last].op())) << graph;
    }
  }
}

TEST(FakeMode, GivesTheShapesAndGradientsOfAModelTooLargeToAllocate) {
  const FakeMode mode;
  const Tensors weights(4, randn({500'000, 500'000}));  // A terabyte.
  const auto loss = [](const Tensors& ws, Tensor x) {
    for (const Tensor& w : ws) x = tanh(matmul(x, w));
    return mean(x);
  };
  const Tensors slopes = grad(loss)(weights, ones({64, 500'000}));
  EXPECT_EQ(slopes[3].type(), weights[3].type());
  EXPECT_EQ(make_fx(loss)(weights, ones({64, 500'000})).graph().inputs().size(), 5);
  EXPECT_TRUE(throws([&] { loss(weights, ones({64, 7})); }, "the inner sizes 7 and 500000 differ"));
  EXPECT_TRUE(throws([&] { slopes[0][0][0].item(); }, "inside FakeMode"));
  EXPECT_EQ(printed(slopes[0].to(DType::kBFloat16)), "fake tensor(bfloat16[500000, 500000])");
}

TEST(FakeMode, LeavesRealTensorsAndGeneratorsAlone) {
  const Tensor real = ones({2, 3}).t();
  const Generator::State before = default_generator().get_state();
  Tensor fake;
  {
    const FakeMode mode;
    real[0] += rand({2});
    fake = real.sum(0);
  }
  EXPECT_TRUE(close(real, ones({3, 2})));
  EXPECT_EQ(default_generator().get_state(), before);
  EXPECT_EQ(fake.shape(), Shape{2});
  EXPECT_TRUE(throws([&] { fake + 1; }, "belongs to FakeMode"));
}

TEST(Compile, TracesOncePerTypeStrideAndHostValue) {
  const auto fast = compile([](const Tensor& x, double k) { return 1 / (x * k); });
  const auto compilations_after = [&](const Tensor& x, double k) {
    EXPECT_TRUE(close(fast(x, k), 1 / (x * k)));
    return fast.stats().compilations;
  };
  const Tensor x = wave({3, 3}, 1);
  EXPECT_EQ(compilations_after(x[0], 0.0), 1);
  EXPECT_EQ(compilations_after(x[1], 0.0), 1);
  EXPECT_EQ(compilations_after(x[1], -0.0), 2);
  EXPECT_EQ(compilations_after(x.t()[0], 0.0), 3);
  EXPECT_EQ(compilations_after(x[0].to(DType::kFloat32), 0.0), 4);
  EXPECT_EQ(compilations_after(x[2], 0.0), 4);
  EXPECT_EQ(fast.stats().hits, 2);
  EXPECT_NE(fast.explain().find(
                "input 0 was traced as float64[3] with strides [3], and is now float32[3]"),
            std::string::npos);
}

TEST(Compile, RemovesDeadAndRepeatedOpsButNoDraw) {
  const auto fast = compile([](const Tensor& x) {
    exp(x);
    return Tensors{sin(x), sin(x), x * 0.0, x * -0.0, rand({2}), rand({2})};
  });
  const Tensors out = fast(ones({2}));
  const std::string plan = fast.explain();
  EXPECT_EQ(plan.find("exp("), std::string::npos);
  EXPECT_EQ(plan.find("sin("), plan.rfind("sin("));
  out[0].zero_();
  EXPECT_TRUE(close(out[1], sin(ones({2}))));
  EXPECT_TRUE(close(1 / out[2], -1 / out[3]));
  EXPECT_FALSE(equal(out[4], out[5]));
}

TEST(Compile, SeesWritesToACapturedTensorAndItsReplacement) {
  Tensor w = f64({2.0});
  const auto fast = compile([&](const Tensor& x) { return x * w; });
  const Tensor x = f64({4.0});
  EXPECT_TRUE(close(fast(x), f64({8.0})));
  w += 1;
  EXPECT_TRUE(close(fast(x), f64({12.0})));
  EXPECT_TRUE(close(fast(w), f64({9.0})));
  w = w * 2;
  EXPECT_TRUE(close(fast(x), f64({24.0})));
  EXPECT_EQ(fast.stats().compilations, 1);
  EXPECT_TRUE(close(jacfwd(fast)(x), f64({{6.0}})));
  const auto by_w = [&](const Tensor& value) {
    w = value;
    return sum(fast(x));
  };
  EXPECT_TRUE(close(grad(by_w)(x), x));
  EXPECT_TRUE(close(vmap(by_w)(f64({{1.0}, {2.0}})), f64({4.0, 8.0})));
}

TEST(Compile, TakesNoCopyOfACapturedHandleForTheHandleItself) {
  Tensor w = f64({2.0});
  Tensor other = f64({5.0});
  const auto f = [&](const Tensor& x) {
    Tensor h = w;
    h = cat({h, w}).sum() * x;
    return h;
  };
  const auto first = compile(f);
  const auto second = compile(f);
  for (const DType dtype : {DType::kFloat64, DType::kFloat32, DType::kFloat64, DType::kFloat32}) {
    const Tensor x = ones({1}, dtype);
    EXPECT_TRUE(close(first(x), f(x)));
    EXPECT_TRUE(close(second(x), f(x)));
  }
  EXPECT_EQ(first.stats().compilations + second.stats().compilations, 4);
  for (int i = 0; i < 3; ++i) {
    const auto fast = compile(f);
    fast(f64({1.0}));
    std::swap(w, other);
    EXPECT_TRUE(close(fast(f64({1.0})), 2 * w));
  }
}

TEST(Compile, GuardsOnlyTheTensorsThatTheFunctionLooksAt) {
  const auto passes = compile([](const Tensor& x, const Tensor& other, Tensor& last) {
    last = x * 2;
    return other;
  });
  const auto looks = compile([](const Tensor& other) { return other.dim(); });
  for (const Tensor& other : {ones({2}), tensor({{1, 2}}).t(), zeros({0}), tensor(true)}) {
    Tensor last = other;
    EXPECT_TRUE(close(passes(ones({3}), other, last), other));
    EXPECT_TRUE(close(last, full({3}, 2.0)));
    EXPECT_EQ(looks(other), other.dim());
  }
  EXPECT_EQ(passes.stats().compilations, 1);
}

struct Counter {
  Tensor total;
  Tensor last;
  int calls = 0;
  std::string undeclared;
};
LAMINA_TREE(Counter, total, last, calls);

TEST(Compile, WritesBackAReferenceArgument) {
  for (const Backend backend : {Backend::kDefault, Backend::kEager}) {
    const auto step = compile(
        [](Counter& counter, const Tensor& x) {
          counter.total += x;
          counter.last = x * 2;
          counter.calls = (counter.calls + 1) % 2;
        },
        {.fullgraph = true, .backend = backend});
    Counter counter = {f64(0.0), f64(0.0)};
    const Tensor total = counter.total;
    for (int i = 1; i <= 5; ++i) {
      counter.undeclared = std::to_string(i);
      step(counter, f64(1.0 * i));
    }
    EXPECT_TRUE(close(total, f64(15.0)));
    EXPECT_TRUE(close(counter.last, f64(10.0)));
    EXPECT_EQ(counter.calls, 1);
    EXPECT_EQ(counter.undeclared, "5");
    EXPECT_EQ(step.stats().compilations, 1);
  }
}

TEST(Compile, RunsEagerlyWhatReadsAValue) {
  const auto f = [](const Tensor& x) {
    x += 1;
    return x.item<double>() > 0 ? x * 2 : x * 3;
  };
  const auto fast = compile(f);
  const Tensor x = f64(-2.0);
  EXPECT_TRUE(close(fast(x), f64(-3.0)));
  EXPECT_TRUE(close(fast(f64(1.0)), f64(4.0)));
  EXPECT_EQ(fast.stats().fallbacks, 2);
  EXPECT_NE(fast.explain().find("item: cannot read"), std::string::npos);
  EXPECT_THROW(compile(f, {.fullgraph = true})(x), TraceError);
  EXPECT_TRUE(close(x, f64(-1.0)));
}

TEST(Compile, ChangesNothingIfARunFails) {
  const auto fast =
      compile([](const Tensor& x, const Tensor& i) { return (x += 1).index_select(0, i); });
  const Tensor x = zeros({2});
  EXPECT_THROW(fast(x, tensor({2})), IndexError);
  EXPECT_TRUE(close(x, zeros({2})));
}

TEST(Compile, ServesManyThreadsAtOnce) {
  const Tensor w = wave({64}, 1);
  const auto fast = compile(grad([&](const Tensor& x) { return sum(sin(x * w)); }));
  std::vector<std::thread> threads;
  threads.reserve(4);
  for (int t = 0; t < 4; ++t) {
    threads.emplace_back([&, t] {
      for (int i = 0; i < 50; ++i) {
        const Tensor x = wave({1 + i % 3, 64}, t);
        EXPECT_TRUE(close(fast(x), w * cos(x * w)));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_EQ(fast.stats().compilations + fast.stats().hits, 200);
}

}  // namespace
}  // namespace lamina::test
