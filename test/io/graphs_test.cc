// Saving, loading and drawing graphs.
#include <random>
#include <set>

#include "absl/strings/str_replace.h"
#include "gmock/gmock.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/io/graph/values.h"
#include "lamina/ops/support/rules.h"
#include "test/io/folder.h"

namespace lamina::test {
namespace {

using internal::text;
using testing::HasSubstr;
using X = const Tensor&;
namespace stored = internal::stored;

constexpr const char* kVersion1 = "test/io/data/version1.graph";

stored::Safetensors parts_of(const std::filesystem::path& path) {
  return {io::load_safetensors(path), io::safetensors_metadata(path)};
}

class Graphs : public InFolder {
 protected:
  template <class Traced>
  io::LoadedGraph reloaded(const Traced& traced) {
    io::save_graph(file_, traced);
    return io::load_graph(file_);
  }
};

// These all have one type, which keeps the test quick to compile.
auto traced(const ListFunction& f, const Tensors& inputs, TraceMode mode = TraceMode::kSymbolic) {
  return make_fx(f, {.mode = mode})(inputs);
}

void expect_same_bits(const Tensors& actual, const Tensors& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(same_bits(actual[i], expected[i])) << i;
}

// Takes a float64 [n, 3].
Tensors with_control_flow(const Tensors& inputs) {
  X x = inputs[0];
  const Tensor branch = cond(
      sum(x) > 0, [&] { return sin(x); }, [&] { return x * x[0]; });
  const auto step = [&](X carry, X row) {
    const Tensor next = cond(
        row[0] > 0, [&] { return carry * row; }, [&] { return carry + x[0]; });
    return std::tuple(next, sum(next));
  };
  const auto [last, sums] = scan(step, ones({3}, x.options()), x, {.reverse = true});
  const Tensor grown = while_loop([](X y) { return sum(y * y) < 50; }, [](X y) { return y * 1.7; },
                                  x, {.max_steps = x.size(0) + 1});
  return {branch, last, sums, grown, checkpoint([](X y) { return tanh(y) * y; }, x)};
}

// Takes a float64 [n, 3] with n >= 3 and entries in (0, 1), and uses every primitive. The file
// kVersion1 holds its first 97 results, and is never written again, so add only after those.
Tensors everything(const Tensors& inputs) {
  X x = inputs[0];
  const Tensor a = x.slice(0, 0, 3) + eye(3, x.options());
  const Tensor n = (x * 9).to(DType::kInt64);
  const Tensor rows = tensor({{2, 0, 1}});
  Tensors out = with_control_flow({x - 0.5});
  const auto keep = [&](const auto&... trees) {
    for (X leaf : tree_leaves(std::tie(trees...))) out.push_back(leaf);
  };
  for (const auto unary : std::initializer_list<Tensor (*)(X)>{
           exp,  expm1, log,     log1p, log2, log10, sqrt,  sigmoid, sin,   cos,  tan,
           asin, acos,  atan,    sinh,  cosh, tanh,  asinh, atanh,   erf,   erfc, lgamma,
           abs,  neg,   digamma, clone, sum,  prod,  amax,  amin,    floor, ceil, sign}) {
    keep(unary(x));
  }
  for (const auto binary : std::initializer_list<Tensor (*)(const Operand&, const Operand&)>{
           add, sub, mul, div, pow, fmod, atan2, hypot, copysign, maximum, minimum}) {
    keep(binary(x, x[1]));
  }
  keep(acosh(x + 1), round(x * 9), n & 5, n | 5, n ^ 5, div(n, 2, "trunc"), n == 3, n != 3, n < 3,
       where(n <= 3, x, -INFINITY), x.detach(), x.flip(0), x.t().reshape({-1}),
       x.expand({2, -1, 3}), cat({x, x}), x.flatten().unfold(0, 2, 3),
       full({x.size(0) / 2}, x.size(0) % 2), arange(x.size(0)), argmax(x, 0), argmin(x, 1),
       cumsum(x, 0), topk(x, 2, 0), searchsorted(cumsum(x[0], 0), x[1], {.right = true}),
       gather(x, 0, rows), scatter(x, 0, rows, x), scatter_add(x, 0, rows, x),
       masked_select(x, x > 0.5));
  keep(grad([](X y) { return sum(cumprod(y.slice(1, 0, 3, 2), 0)); })(x));
  const Tensor written = x.clone();
  written.diagonal() *= 2;
  const Tensor definite = matmul(a, a.t());
  keep(written, cholesky(definite), eigh(definite), svd(a), qr(a), solve(a, x.t()), pinv(a), det(a),
       slogdet(a), grad(det)(a), matrix_exp(a));
  const auto loss = [](X image, X w) {
    return sum(square(conv2d(image, w, {}, {.stride = {2, 1}, .padding = 1, .dilation = {1, 2}})));
  };
  keep(grad<0, 1>(loss)(x.view({1, 1, -1, 3}), a.slice(1, 1).reshape({1, 1, 3, 2})));
  keep(rand({2}, x.options()));
  const auto steep = [&](X y) { return sum(matmul(sin(sqrt(tanh(y) * sigmoid(y))), a) / y); };
  keep(grad(steep)(x), jvp(steep, x, x), vector_norm(x), mean(x), cbrt(x - 0.5));
  const auto [lu, pivots] = lu_factor(a);
  keep(internal::dispatch(internal::kAnyExample, {sum(x) > 0}), logsumexp(x, 0),
       cholesky_ex(definite), lu_solve(lu, pivots, x.t()));
  const Tensor narrow = a.to(DType::kBFloat16);
  keep(linear(x.to(DType::kBFloat16), narrow, narrow[0]));
  const Tensor z = complex(a, a * a);
  keep(irfft2(rfft2(x) * z[0].slice(0, 1), {x.size(0), 3}), lu_factor(z), qr(z), eigh(z), svd(z),
       eig(z));
  keep(grad([](X y) { return sum(sin(scaled_dot_product_attention(y, y, y))); })(
      repeat_interleave(x, 64, 0)));
  keep(erfinv(x), rand_gamma(x[0][0]), randperm(4), randint(-2, 9, {3}));
  return out;
}

Tensor sample(int64_t rows) { return wave({rows, 3}, 2) * 0.45 + 0.5; }

TEST_F(Graphs, EveryPrimitiveHasAStoredFormThatKeepsItsMeaning) {
  const auto original = traced(everything, {sample(4)});
  const io::LoadedGraph loaded = reloaded(original);
  EXPECT_EQ(text(loaded.graph()), text(original.graph()));
  manual_seed(3);
  const Tensors expected = everything({sample(6)});
  manual_seed(3);
  expect_same_bits(loaded(sample(6)), expected);

  std::set<std::string_view> ops;
  for (const Node& node : loaded.graph().nodes()) ops.insert(node.op());
  for (const internal::Primitive* primitive : internal::registered_primitives()) {
    SCOPED_TRACE(primitive->name);
    EXPECT_TRUE(ops.contains(primitive->name)) << "Add it to everything().";
  }
}

TEST(StoredGraphs, OfVersion1StillRun) {
  const io::LoadedGraph loaded = io::load_graph(kVersion1);
  for (const int64_t rows : {4, 7}) {
    manual_seed(5);
    const Tensors actual = loaded(sample(rows));
    manual_seed(5);
    const Tensors expected = everything({sample(rows)});
    ASSERT_EQ(actual.size(), 97);
    for (size_t i = 0; i < actual.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i])) << i;
  }
}

TEST_F(Graphs, KeepTheirSymbolsAndGuards) {
  const auto f = [](X x, X y, SymInt k) {
    if (x.size(0) < 3 || x.size(0) > 100 || k == 7) return x;
    return cat({x, y.t()}).slice(0, 0, k * 2) / (x.size(0) / 2);
  };
  const auto original =
      make_fx(f, {.mode = TraceMode::kSymbolic})(wave({4, 2}, 0), wave({5, 2}, 1).t(), SymInt(3));
  const io::LoadedGraph loaded = reloaded(original);
  EXPECT_EQ(text(loaded.graph()), text(original.graph()));
  const Tensor y = wave({2, 6}, 1).t();
  EXPECT_TRUE(same_bits(loaded(wave({9, 6}, 0), y, 4)[0], f(wave({9, 6}, 0), y, 4)));
  EXPECT_TRUE(throws([&] { loaded(wave({2, 6}, 0), y, 4); }, "the guard s0 >= 3 failed"));
  EXPECT_TRUE(throws([&] { loaded(wave({9, 6}, 0), y, 7); }, "the guard k0 != 7 failed"));
  EXPECT_TRUE(throws([&] { loaded(ones({9, 6}), y, 4); }, "input 0 was traced as"));
  EXPECT_TRUE(throws([&] { loaded(y, y); }, "takes 2 tensors and 1 SymInts, and got 2 and 0"));
}

TEST_F(Graphs, KeepConstantsBitForBit) {
  const double odd_nan = std::bit_cast<double>(0xfff8'0000'0000'0123);
  const Tensor captured = wave({2, 3}, 1, DType::kBFloat16).t();
  const ListFunction f = [&](const Tensors& x) {
    Tensors out = {captured, f64({odd_nan, -0.0}), full({1}, INT64_MIN), full({1}, true)};
    for (const double value : {odd_nan, -0.0, 0.1, 1.0, 5e-324, 1e300, -HUGE_VAL}) {
      out.push_back(where(x[0], value, f64(2)));
    }
    return out;
  };
  expect_same_bits(reloaded(traced(f, {tensor(true)}))(tensor(true)), f({tensor(true)}));
}

TEST_F(Graphs, WorkUnderTransformsAndCompile) {
  const io::LoadedGraph loaded = reloaded(traced(with_control_flow, {wave({4, 3}, 0)}));
  const ListFunction g = loaded;
  EXPECT_TRUE(derivatives_agree(g, {wave({2, 3}, 1)}));
  const auto compiled = compile(g);
  for (const int64_t rows : {2, 5, 6, 9}) {
    const Tensors x = {wave({rows, 3}, static_cast<double>(rows))};
    const Tensors expected = with_control_flow(x);
    const Tensors actual = compiled(x);
    for (size_t i = 0; i < expected.size(); ++i) EXPECT_TRUE(close(actual[i], expected[i]));
    expect_same_bits(reloaded(traced(g, x))(x), expected);
  }
  EXPECT_EQ(compiled.stats().compilations, 2);
}

TEST_F(Graphs, TrainTheirCapturesAndTakeAnyTree) {
  const Tensor w = tensor({2.0, 3.0}).requires_grad_();
  const ListFunction f = [&](const Tensors& x) { return Tensors{sum(w * x[0] * x[1])}; };
  const io::LoadedGraph loaded = reloaded(traced(f, {ones({2}), ones({2})}, TraceMode::kReal));
  const Tensor x = tensor({5.0, 7.0}).requires_grad_();
  Tensor own = loaded.captures()[0];
  own.requires_grad_();
  loaded(std::map<std::string, Tensor>{{"a", x}, {"b", ones({2})}})[0].backward();
  EXPECT_TRUE(close(x.grad(), tensor({2.0, 3.0})));
  EXPECT_TRUE(close(own.grad(), tensor({5.0, 7.0})));
  EXPECT_TRUE(throws([&] { loaded(ones({3}), ones({3})); }, "was traced as float32[2]"));
}

TEST_F(Graphs, WriteToArgumentsAndTheirOwnCaptures) {
  const Tensor total = tensor(10.0);
  const ListFunction f = [&](const Tensors& x) {
    total += sum(x[1]);
    x[0] *= total;
    return Tensors{x[0]};
  };
  const io::LoadedGraph loaded = reloaded(traced(f, {ones({2}), ones({2})}));
  const Tensor x = ones({3});
  loaded(x, ones({1}));
  EXPECT_TRUE(close(loaded(x, ones({1}))[0], full({3}, 132.0)));
  EXPECT_TRUE(close(x, full({3}, 132.0)));
  EXPECT_EQ(loaded.captures()[0].item<float>(), 12);
  EXPECT_EQ(total.item<float>(), 10);
  EXPECT_EQ(io::load_graph(file_).captures()[0].item<float>(), 10);
  EXPECT_TRUE(throws([&] { loaded(x, x); }, "share memory"));
  EXPECT_TRUE(throws([&] { io::save_graph(file_, traced(f, {x, x})); }, "share memory"));
}

TEST_F(Graphs, GoOnDrawingWhereTheirGeneratorsStood) {
  const Generator own(UINT64_MAX - 1);
  const auto original = traced(
      [&](const Tensors& x) {
        return Tensors{randn_like(x[0], own), rand({2}, own)};
      },
      {ones({3})});
  rand({1}, own);
  const io::LoadedGraph loaded = reloaded(original);
  for (const int64_t size : {3, 5}) {
    expect_same_bits(loaded(ones({size})), original(Tensors{ones({size})}));
  }
}

const CustomOp& awkwardly_named() {
  static const CustomOp op({.name = "a\"]; b\\N &lt;\n",
                            .shape = [](const auto& types) { return types; },
                            .kernel = [](const auto&, const auto&) {}});
  return op;
}

struct Twice : lamina::Function<Twice> {
  static Tensor forward(Context& /*context*/, X x) { return x * 2; }
};

TEST_F(Graphs, RefuseCustomCodeUntilItIsReplaced) {
  EXPECT_TRUE(throws([&] { reloaded(traced(awkwardly_named(), {ones({2})})); }, "C++ code"));
  auto original = traced([](const Tensors& x) { return Tensors{Twice::apply(x[0])}; }, {ones({2})},
                         TraceMode::kFake);
  EXPECT_TRUE(throws([&] { reloaded(original); }, "Twice is C++ code"));
  EXPECT_FALSE(std::filesystem::exists(file_));
  const ListFunction plain = [](const Tensors& x) { return Tensors{x[0] + x[0]}; };
  original.graph().replace(0, traced(plain, {ones({2})}, TraceMode::kFake).graph());
  EXPECT_TRUE(close(reloaded(original)(ones({2}))[0], full({2}, 2.0)));
}

TEST_F(Graphs, KeepAPrint) {
  const ListFunction loud = [](const Tensors& x) { return debug_print("x is", x[0]), x; };
  const io::LoadedGraph loaded = reloaded(traced(loud, {ones({2})}));
  testing::internal::CaptureStdout();
  loaded(zeros({2}));
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "x is tensor([0., 0.], float32)\n");
}

TEST_F(Graphs, KeepTheGradientOfALoopWithNoBound) {
  const auto slopes = grad([](X y) {
    return sum(while_loop([](X z) { return sum(z * z) > 0.1; }, [](X z) { return sin(z) / 2; }, y));
  });
  const auto original =
      traced([&](const Tensors& x) { return Tensors{slopes(x[0])}; }, {sample(4)});
  expect_same_bits(reloaded(original)(sample(60)), {slopes(sample(60))});
}

TEST(StoredGraphs, AreRefusedByCause) {
  const stored::Safetensors good = parts_of(kVersion1);
  const char* const cases[][3] = {
      {R"("op":"expm1")", R"("op":"exp2")", "no such op"},
      {R"("op":"expm1","inputs":[0])", R"("op":"expm1","inputs":[9999])", "found 9999"},
      {R"("op":"expm1","inputs":[0])", R"("op":"expm1","inputs":[0,0])", "cannot have 2 inputs"},
      {R"("op":"expm1")", R"("op":"det")", "expected square matrices"},
      {R"("op":"lt")", R"("op":"add")", "among the outputs is bool"},
      {R"("dims":[1,0])", R"("dims":[1,7])", "no order"},
      {R"("dims":[0,1])", R"("dims":[1,1])", "must increase"},
      {R"("dims":[1,0])", R"("dims":[1,0],"more":1)", "attribute that is unknown"},
      {R"("offset":0)", R"("offset":-9)", "offset is negative"},
      {R"("stride":[2,1])", R"("stride":[0,1])", "out of range"},
      {R"("carried":1)", R"("carried":2)", "cannot carry 2"},
      {R"("kind":"size")", R"("kind":"integer")", "size cannot be k0"},
      {R"("traced":4)", R"("traced":1)", "does not hold for the traced sizes"},
      {R"("values":"0")", R"("values":"none")", "no tensor \"none\""}};
  for (const auto& [from, to, cause] : cases) {
    stored::Safetensors bad = good;
    std::string& json = bad.metadata[stored::kGraphKey];
    ASSERT_NE(json.find(from), std::string::npos) << from;
    json.replace(json.find(from), std::strlen(from), to);
    EXPECT_TRUE(throws([&] { stored::graph_of(bad); }, cause));
  }
  stored::Safetensors later = good;
  later.metadata[stored::kVersionKey] = "2";
  EXPECT_TRUE(throws([&] { stored::graph_of(later); }, "version \"2\""));
  stored::Safetensors unreadable = good;
  unreadable.tensors["0"] = Tensor();
  EXPECT_TRUE(throws([&] { stored::graph_of(unreadable); }, "no dtype for the tensor \"0\""));
  EXPECT_TRUE(throws([&] { stored::graph_of({}); }, "holds no graph"));
}

TEST_F(Graphs, CheckTheStatedRangeOfASizeThatTheyRead) {
  const ListFunction f = [](const Tensors& x) { return Tensors{nonzero(x[0])}; };
  io::save_graph(file_, traced(f, {ones({2})}));
  stored::Safetensors file = parts_of(file_);
  absl::StrReplaceAll({{R"("max":9223372036854775807)", R"("max":2)"}},
                      &file.metadata[stored::kGraphKey]);
  EXPECT_TRUE(throws([&] { stored::graph_of(file)(ones({3})); }, "read 3, which is not in [0, 2]"));
}

// Set LAMINA_MUTATIONS for a longer search.
TEST(StoredGraphs, WithAnyNumberChangedRunOrThrow) {
  const stored::Safetensors good = parts_of(kVersion1);
  const char* const numbers[] = {
      "0", "1", "2", "3", "5", "-1", "-7", "\"e0\"", "9223372036854775807"};
  const char* wanted = std::getenv("LAMINA_MUTATIONS");
  std::mt19937 random(1);
  int ran = 0;
  for (int left = wanted != nullptr ? std::stoi(wanted) : 400; left > 0; --left) {
    stored::Safetensors bad = good;
    std::string& json = bad.metadata[stored::kGraphKey];
    size_t start = 0;
    while (start == 0 || std::strchr(":[,", json[start - 1]) == nullptr || !isdigit(json[start])) {
      start = random() % json.size();
    }
    json.replace(start, json.find_first_of(",]}", start) - start,
                 numbers[random() % std::size(numbers)]);
    ran += throws([&] { stored::graph_of(bad)(sample(4)); }, "") ? 0 : 1;
  }
  EXPECT_GT(ran, 0);
}

TEST(Dot, DrawsValuesAndEdges) {
  const Tensor w = ones({3});
  const ListFunction f = [&](const Tensors& x) { return Tensors{sum(x[0] * w, 0) + 2}; };
  EXPECT_EQ(io::to_dot(traced(f, {ones({3})}).graph()), R"dot(digraph {
  node [fontname=monospace];
  n0 [shape=ellipse, label="x: f32[s0]"];
  n1 [shape=cylinder, label="c0: f32[3]"];
  n2 [shape=note, label="guards\ns0 == 3"];
  n3 [shape=box, label="mul(x, c0)\n%0: f32[s0]"];
  n0 -> n3 [style=solid];
  n1 -> n3 [style=solid];
  n4 [shape=box, label="sum(%0, dims=[0])\n%1: f32[]"];
  n3 -> n4 [style=solid];
  n5 [shape=box, label="add(%1, 2)\n%2: f32[]"];
  n4 -> n5 [style=solid];
  n6 [shape=ellipse, label="return %2"];
  n5 -> n6 [style=solid];
}
)dot");
}

TEST(Dot, BoxesTheForwardOfAMappedCustomFunction) {
  const auto mapped = vmap([](X x) { return Twice::apply(x); });
  const std::string dot = io::to_dot(make_fx(mapped)(ones({2, 3})).graph());
  EXPECT_THAT(dot, HasSubstr("    label=\"forward\";\n"));
  EXPECT_THAT(dot, testing::Not(HasSubstr("graph(")));
}

TEST(Dot, BoxesBodiesAndEscapesNames) {
  const std::string loops = io::to_dot(traced(with_control_flow, {sample(4)}).graph());
  EXPECT_THAT(loops, HasSubstr("    label=\"step\";\n"));
  EXPECT_THAT(loops, HasSubstr("      label=\"if_false\";\n"));
  EXPECT_THAT(loops, testing::Not(HasSubstr("graph(")));
  EXPECT_THAT(io::to_dot(traced(awkwardly_named(), {ones({2})}).graph()),
              HasSubstr(R"(name=a\"]; b\\N &amp;lt;))"));
}

}  // namespace
}  // namespace lamina::test
