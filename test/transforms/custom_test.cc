// Custom functions and custom ops.
#include <cmath>
#include <sstream>

#include "lamina/ops/support/rules.h"
#include "lamina/transforms/levels/opaque.h"
#include "test/support/ways.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

LAMINA_IN_EVERY_WAY(Custom);

struct Cast : lamina::Function<Cast> {
  static std::tuple<Tensor, DType> forward(Context& context, X x, DType to) {
    context.save(x.dtype());
    return {x.to(to), to};
  }
  static Tensor backward(const Context& context, X cotangent) {
    return cotangent.to(context.saved<DType>(0));
  }
};

TEST_P(Custom, ACastKeepsItsDtypesUnderEveryTransform) {
  const Tensor x = wave({16, 16}, 1, DType::kFloat32);
  const auto low = [](X y) { return std::get<0>(Cast::apply(y, DType::kBFloat16)); };
  EXPECT_TRUE(close(run(low, x), x.to(DType::kBFloat16), 0));
  EXPECT_TRUE(close(run(vmap(low), x), x.to(DType::kBFloat16), 0));
  EXPECT_TRUE(close(run(grad([&](X y) { return sum(low(y)); }), x), ones_like(x)));
  EXPECT_TRUE(close(run(vmap(grad([&](X y) { return sum(low(y)); })), x), ones_like(x)));
  const FakeMode mode;
  EXPECT_EQ(run(low, x).type(), (TensorType{{16, 16}, DType::kBFloat16}));
  EXPECT_EQ(run(grad([&](X y) { return sum(low(y)); }), x).type(), x.type());
}

TEST(Cast, GivesItsDtypeThroughVmapMakeFxAndFakeTensors) {
  const auto cast = [](X x, DType to) { return Cast::apply(x, to); };
  const Tensor x = wave({16, 16}, 1, DType::kFloat32);
  const auto expect_low = [&](const std::tuple<Tensor, DType>& result) {
    EXPECT_EQ(std::get<0>(result).type(), (TensorType{{16, 16}, DType::kBFloat16}));
    EXPECT_EQ(std::get<1>(result), DType::kBFloat16);
  };
  expect_low(vmap(cast)(x, DType::kBFloat16));
  for (const TraceMode mode : {TraceMode::kReal, TraceMode::kFake, TraceMode::kSymbolic}) {
    const auto traced = make_fx(cast, {.mode = mode})(x, DType::kBFloat16);
    expect_low(traced(x, DType::kBFloat16));
    EXPECT_TRUE(throws([&] { traced(x, DType::kFloat16); }, "host value"));
  }
  const FakeMode mode;
  expect_low(cast(x, DType::kBFloat16));
}

TEST(Compile, GivesACastsDtypeAndTracesAgainForAnother) {
  const auto fast = compile([](X x, DType to) { return Cast::apply(x, to); }, {.fullgraph = true});
  const Tensor x = wave({16, 16}, 1, DType::kFloat32);
  for (const DType to : {DType::kBFloat16, DType::kBFloat16, DType::kFloat8E4M3FN}) {
    const auto [low, dtype] = fast(x, to);
    EXPECT_TRUE(close(low, x.to(to), 0));
    EXPECT_EQ(dtype, to);
  }
  EXPECT_EQ(fast.stats().compilations, 2);
  EXPECT_EQ(fast.explain().find("= custom_function"), std::string::npos);
  for (const DType to : {DType::kBFloat16, DType::kFloat8E4M3FN}) {
    EXPECT_TRUE(close(grad([&](X y) { return sum(std::get<0>(fast(y, to))); })(x), ones_like(x)));
  }
}

// Its rules are wrong on purpose, which shows that they are the ones used.
struct Skewed : lamina::Function<Skewed> {
  static Tensor forward(Context& /*context*/, X x) { return 2 * x; }
  static Tensor backward(const Context& /*context*/, X cotangent) { return 3 * cotangent; }
};

struct SkewedForward : lamina::Function<SkewedForward> {
  static Tensor forward(Context& /*context*/, X x) { return 2 * x; }
  static Tensor jvp(const Context& /*context*/, X tangent) { return 3 * tangent; }
};

TEST_P(Custom, TheRuleIsUsedInBothModesAndToAnyOrder) {
  for (const Function& f : {Function([](X x) { return Skewed::apply(x); }),
                            Function([](X x) { return SkewedForward::apply(x); })}) {
    EXPECT_TRUE(has_jacobian([&](X x) { return sum(f(x)); }, ones({2}), tensor({3.0, 3.0})));
    EXPECT_TRUE(has_jacobian([&](X x) { return sum(vmap(f)(x)); }, ones({2}), tensor({3.0, 3.0})));
    EXPECT_TRUE(has_hessian([&](X x) { return square(f(x)); }, f64(1.0), f64(18.0)));
    const Function looped = [&](X x) {
      return std::get<0>(scan([&](X c, std::tuple<>) { return std::tuple(f(c), std::tuple()); }, x,
                              std::tuple(), {.length = 2}));
    };
    EXPECT_TRUE(has_jacobian(looped, f64(1.0), f64(9.0)));
  }
}

// exp(a) * b, from a saved input and a saved output.
struct Product : lamina::Function<Product> {
  static Tensor forward(Context& context, X a, X b) {
    Tensor y = exp(a) * b;
    context.save(y, std::pair(a, a.shape()));
    return y;
  }
  static std::tuple<Tensor, Tensor> backward(const Context& context, X cotangent) {
    const auto [a, shape] = context.saved<std::pair<Tensor, Shape>>(1);
    return {(cotangent * context.saved(0)).reshape(shape), cotangent * exp(a)};
  }
  static Tensor jvp(const Context& context, X da, X db) {
    return da * context.saved(0) + exp(context.saved<std::pair<Tensor, Shape>>(1).first) * db;
  }
};

TEST_P(Custom, SavedInputsAndOutputsKeepTheirDerivatives) {
  const ListFunction f = [](const Tensors& x) { return Tensors{Product::apply(x[0], x[1])}; };
  const Tensors inputs = {wave({2}, 1), wave({}, 2)};
  EXPECT_TRUE(derivatives_agree([&](const Tensors& x) { return run(f, x); }, inputs));
  const auto outer = [](const auto& times) {
    return [=](X x) {
      return sum(vmap(vmap(times, {.in_dims = {0, std::nullopt}}), {.in_dims = {std::nullopt, 0}})(
          x, x * x));
    };
  };
  EXPECT_TRUE(has_hessian(outer([](X a, X b) { return Product::apply(a, b); }), inputs[0],
                          hessian(outer([](X a, X b) { return exp(a) * b; }))(inputs[0])));
}

TEST(Compile, GivesACustomRuleTheSizesOfEachCall) {
  const auto fast = compile([](X x) { return sum(Product::apply(x, f64(2.0))); });
  for (int64_t n = 2; n < 6; ++n) fast(wave({n}, 1));
  EXPECT_EQ(fast.stats().compilations, 2);
  for (int64_t n = 2; n < 6; ++n) {
    const Tensor x = wave({n}, 1);
    EXPECT_TRUE(close(hessian(fast)(x), diag(2 * exp(x))));
  }
}

struct Times : lamina::Function<Times> {
  static Tensor forward(Context& /*context*/, X z, const std::function<Tensor()>& factor) {
    return z * factor();
  }
  static Tensor backward(const Context& /*context*/, X cotangent) { return cotangent; }
};

TEST_P(Custom, ACapturedTensorGivesTheRightValueOrAnError) {
  const auto h = [](X x, X y) { return Times::apply(x, [&] { return y; }) + x; };
  const Function by_y = [&](X y) { return h(f64(2.0), y); };
  if (GetParam() == Way::kFunctionalize) {
    EXPECT_TRUE(throws([&] { run(by_y, f64(4.0)); }, "a custom function captured"));
    return;
  }
  EXPECT_TRUE(close(run(vmap(by_y), f64({4.0, 5.0, 6.0})), f64({10.0, 12.0, 14.0})));
  EXPECT_TRUE(has_jacobian(by_y, f64(4.0), f64(2.0)));
  EXPECT_TRUE(
      throws([&] { grad<0, 1>(h)(f64(2.0), f64(4.0)); }, "a custom function captured a float64[]"));
}

struct Largest : lamina::Function<Largest> {
  static std::tuple<Tensor, Tensor> forward(Context& context, X x) {
    const auto [value, position] = max(x, 0);
    context.save(position);
    return {value, position};
  }
  static Tensor jvp(const Context& context, X tangent) { return take(tangent, context.saved(0)); }
};

TEST_P(Custom, AnIntegerResultHasNoTangent) {
  const auto f = [](const Tensors& x) {
    return tree_leaves(jvp([](X y) { return Largest::apply(y); }, x[0], x[1]));
  };
  const Tensors out = run(f, {f64({1.0, 5.0}), f64({7.0, 8.0})});
  EXPECT_TRUE(close(stack({out[0], out[2]}), f64({5.0, 8.0})));
  EXPECT_TRUE(close(stack({out[1], out[3]}), tensor({1, 0})));
  EXPECT_TRUE(has_jacobian([](X y) { return std::get<0>(Largest::apply(y)); }, f64({1.0, 5.0}),
                           f64({0.0, 1.0})));
}

struct Hidden : lamina::Function<Hidden> {
  static Tensor forward(Context& context, X x) {
    const Tensor u = 2 * x;
    context.save(u);
    return u * u;
  }
  static Tensor backward(const Context& context, X cotangent) {
    return 4 * context.saved(0) * cotangent;
  }
};

TEST_P(Custom, ASavedIntermediateCannotBeDifferentiated) {
  const Function f = [](X x) { return Hidden::apply(x) + x * x * x; };
  EXPECT_TRUE(has_jacobian(f, f64(1.0), f64(11.0)));
  for (const Function& first : {Function(grad(f)), Function(jacfwd(f))}) {
    EXPECT_TRUE(throws([&] { run(grad(first), f64(1.0)); }, "recompute"));
    EXPECT_TRUE(throws([&] { jacfwd([&](X x) { return run(first, x); })(f64(1.0)); }, "recompute"));
  }
}

struct Clip : lamina::Function<Clip> {
  static Tensor forward(Context& /*context*/, X x, X /*unused*/) { return x; }
  static Tensors backward(const Context& /*context*/, const Tensors& cotangents) {
    return {clamp(cotangents[0], -1, 1), {}};
  }
};

struct Faulty : lamina::Function<Faulty> {
  static Tensor forward(Context& context, X x, int fault) {
    context.save(fault);
    return fault == 0 ? Tensor(x += 1) : x;
  }
  static Tensors backward(const Context& context, X cotangent) {
    const int fault = context.saved<int>(0);
    if (fault == 1) return {cotangent, cotangent};
    if (fault == 2) return {ones({5})};
    return {fault == 3 ? context.saved(0) : context.saved(1)};
  }
};

struct Bare : lamina::Function<Bare> {
  static Tensor forward(Context& /*context*/, X x) { return 2 * x; }
};

TEST_P(Custom, AMissingOrFaultyRuleIsAnErrorThatNamesIt) {
  const Tensor x = ones({2});
  const Function clipped = [](X y) { return sum(5 * Clip::apply(y, Tensor())); };
  EXPECT_TRUE(close(run(grad(clipped), x), x));
  EXPECT_TRUE(throws([&] { run(jacfwd(clipped), x); }, "Clip has no jvp"));
  EXPECT_TRUE(throws([&] { run(jacrev([](X y) { return Bare::apply(y); }), x); },
                     "neither backward nor jvp"));
  int fault = 0;
  for (const char* message :
       {"Faulty::forward cannot write", "returned 2 tensors", "returned float32[5]",
        "holds a int, not a Tensor", "no position 1"}) {
    EXPECT_TRUE(
        throws([&] { run(grad([&](X y) { return sum(Faulty::apply(y, fault)); }), x); }, message));
    ++fault;
  }
  EXPECT_TRUE(close(x, ones({2})));
}

// Its forward reads memory, so only its own rule can batch it.
struct HostCube : lamina::Function<HostCube> {
  static Tensor forward(Context& context, X x) {
    context.save(x);
    std::vector<double> values = x.to_vector<double>();
    for (double& value : values) value = value * value * value;
    return tensor(values).reshape(x.shape());
  }
  static Tensor batch(Context& context, X xs) { return forward(context, xs); }
  static Tensor backward(const Context& context, X cotangent) {
    return 3 * square(context.saved(0)) * cotangent;
  }
};

TEST(CustomFunction, MayReadItsInputsAndBatchItself) {
  const auto f = [](X x) { return HostCube::apply(x); };
  const Tensor x = wave({2, 3}, 1);
  EXPECT_TRUE(close(vmap(vmap(grad(grad(f))))(x), 6 * x));
  const auto fast = compile(f);
  EXPECT_TRUE(close(fast(x), x * x * x));
  EXPECT_EQ(fast.stats().fallbacks, 1);
}

CustomOp cube_op() {
  return CustomOp({.name = "cube",
                   .shape = [](const std::vector<TensorType>& inputs) { return inputs; },
                   .kernel =
                       [](const Tensors& in, const Tensors& out) {
                         for (int64_t i = 0; i < in[0].numel(); ++i) {
                           out[0].data_ptr<double>()[i] =
                               std::pow(in[0].data_ptr<const double>()[i], 3);
                         }
                       },
                   .batch = [](const CustomOp& self, const Tensors& in) { return self(in); }});
}

struct Cube : lamina::Function<Cube> {
  static Tensor forward(Context& context, X x) {
    context.save(x);
    return cube_op()({x})[0];
  }
  static Tensor jvp(const Context& context, X tangent) {
    return 3 * square(context.saved(0)) * tangent;
  }
};

TEST_P(Custom, ARawKernelIsOneOpAndGetsItsDerivativeFromAFunction) {
  const Tensor x = wave({2, 3}, 1);
  const Function raw = [](X y) { return cube_op()({y.t()})[0]; };
  EXPECT_TRUE(close(run(raw, x), pow(x, 3).t()));
  EXPECT_TRUE(close(run(vmap(raw), x), pow(x, 3)));
  EXPECT_TRUE(throws([&] { run(jacfwd(raw), x); }, "cube: a custom op has no derivative"));
  EXPECT_TRUE(has_hessian([](X y) { return sum(vmap([](X z) { return Cube::apply(z); })(y)); },
                          x[0], diag(6 * x[0])));
}

TEST(CustomOp, IsOneNodeOfASymbolicGraph) {
  const auto traced = make_fx(cube_op(), {.mode = TraceMode::kSymbolic})(Tensors{wave({2}, 1)});
  EXPECT_NE(
      (std::ostringstream() << traced.graph()).str().find("f64[s0] = custom_op(x, name=cube)"),
      std::string::npos);
  EXPECT_TRUE(close(traced(Tensors{f64({1.0, 2.0, 3.0})})[0], f64({1.0, 8.0, 27.0})));
  EXPECT_TRUE(
      throws([] { CustomOp({.name = "empty"}); }, "needs a name, a shape rule and a kernel"));
}

constinit const internal::Primitive kSend = {.name = "send",
                                             .family = internal::Family::kOpaque,
                                             .infer = internal::same_type,
                                             .communicates = true};

struct Send : lamina::Function<Send> {
  static Tensor forward(Context& /*context*/, X x) { return internal::dispatch(kSend, {x}); }
};

// A compiled function that communicates must never be run a second time.
TEST(CustomFunction, AGraphKnowsThatItCommunicatesUnderVmapToo) {
  const auto communicates = [](auto f) {
    return internal::communicates(make_fx(f, {.mode = TraceMode::kFake})(ones({2, 3})).graph());
  };
  const auto send = [](X x) { return Send::apply(x); };
  EXPECT_TRUE(communicates(send));
  EXPECT_TRUE(communicates(vmap(send)));
  EXPECT_FALSE(
      communicates(vmap([](X x) { return std::get<0>(Cast::apply(x, DType::kFloat64)); })));
}

}  // namespace
}  // namespace lamina::test
