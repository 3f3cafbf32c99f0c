// What ONNX's node tests do not reach: the interface, symbolic sizes, idioms, loops and bad files.
#include <cmath>
#include <fstream>
#include <limits>

#include "lamina/io/io.h"
#include "lamina/io/onnx.h"
#include "lamina/test/onnx/writer.h"
#include "test/support/support.h"

namespace lamina::test::onnx {
namespace {

namespace fs = std::filesystem;
using io::OnnxModel;
constexpr DType kSingle = DType::kFloat32;

class Onnx : public testing::Test {
 protected:
  Onnx() {
    fs::remove_all(root_);
    fs::create_directories(folder_);
  }

  static void write(const fs::path& path, const std::string& bytes) {
    std::ofstream(path, std::ios::binary) << bytes;
  }

  OnnxModel load(const std::string& bytes, const io::OnnxOptions& options = {}) const {
    write(file_, bytes);
    return io::load_onnx(file_, options);
  }

  testing::AssertionResult refuses(const std::string& bytes, std::string_view text) const {
    return throws([&] { load(bytes); }, text);
  }

  const fs::path root_ = fs::path(testing::TempDir()) / "lamina_onnx";
  const fs::path folder_ = root_ / "model";
  const fs::path file_ = folder_ / "model.onnx";
  const Tensor x_ = wave({3, 4}, 1, kSingle);
};

Tensor policy(const OnnxModel::Named& weights, const Tensor& x) {
  return tanh(linear(x, weights.at("w"), weights.at("bias"))).flatten();
}

bool has_op(const OnnxModel& model, std::string_view op, int64_t rows) {
  const auto traced =
      make_fx(model, {.mode = TraceMode::kFake})(model.example_inputs({{"n", rows}}));
  return std::ranges::any_of(traced.graph().nodes(),
                             [&](const Node& node) { return node.op() == op; });
}

TEST_F(Onnx, TakesInputsInOrderOrByName) {
  const OnnxModel model = load(policy_model());
  EXPECT_TRUE(close(model(x_)[0], policy(model.weights(), x_)));
  EXPECT_TRUE(close(model({{"x", x_}}).at("y"), policy(model.weights(), x_)));
  EXPECT_TRUE(throws([&] { model({{"z", x_}}); }, R"(has no input "z". Its inputs are "x")"));
  EXPECT_TRUE(throws([&] { model(x_, x_); }, "takes 1 inputs"));
  EXPECT_TRUE(throws([&] { model(x_.t()); }, R"("x": float32["n", 4] cannot take float32[4, 3])"));
  EXPECT_TRUE(throws([&] { model(x_.to(DType::kFloat64)); }, "load the model with another dtype"));
}

TEST_F(Onnx, HoldsDimsOfOneNameToOneSize) {
  const OnnxModel sum = load(model(input("a", kFloat, {"n"}) + input("b", kFloat, {"n"}) +
                                   node("Add", {"a", "b"}, {"y"}) + output("y")));
  EXPECT_TRUE(throws([&] { sum(ones({3}), ones({1})); }, R"(since "n" is 3)"));
}

TEST_F(Onnx, ServesAllBatchSizesWithOneGraphThatCanBeSaved) {
  const OnnxModel model = load(policy_model());
  const auto compiled = compile(model, {.fullgraph = true, .dynamic = Dynamic::kAlways});
  io::save_graph(folder_ / "graph", make_fx(model, {.mode = TraceMode::kSymbolic})(x_));
  const io::LoadedGraph saved = io::load_graph(folder_ / "graph");
  for (const int rows : {3, 5, 40}) {
    const Tensor x = wave({rows, 4}, 2, kSingle);
    EXPECT_TRUE(close(compiled(x)[0], policy(model.weights(), x)));
    EXPECT_TRUE(close(saved(x)[0], policy(model.weights(), x)));
  }
  EXPECT_EQ(compiled.stats().compilations, 1);
}

TEST_F(Onnx, DifferentiatesAndUpdatesItsWeights) {
  const OnnxModel model = load(policy_model(), {.dtype = DType::kFloat64});
  const Tensor x = x_.to(DType::kFloat64);
  const auto slopes = grad(
      [&](const OnnxModel::Named& w) { return sum(model.with_weights(w)(x)[0]); })(model.weights());
  const auto expected =
      grad([&](const OnnxModel::Named& w) { return sum(policy(w, x)); })(model.weights());
  ASSERT_EQ(slopes.size(), 2);
  const auto compiled = compile(model);
  for (const auto& [name, slope] : slopes) {
    EXPECT_TRUE(close(slope, expected.at(name)));
    for (int call = 0; call < 3; ++call) compiled(x);
    model.weights().at(name) -= slope;
    EXPECT_TRUE(close(compiled(x)[0], policy(model.weights(), x)));
  }
  EXPECT_TRUE(throws([&] { model.with_weights({{"w", x}}); }, R"("w" is float64[2, 4])"));
}

TEST_F(Onnx, KeepsSettingsOutOfItsWeights) {
  EXPECT_EQ(load(image_model()).weights().size(), 1);
  const auto only_eps = [](const std::string& name, const TensorType&) { return name == "eps"; };
  EXPECT_EQ(load(attention_model(), {.is_weight = only_eps}).weights().begin()->first, "eps");
}

TEST_F(Onnx, GivesOutputsThatShareNoMemory) {
  const OnnxModel constant = load(model(initializer("w", ones({2})) + output("w")));
  constant()[0].zero_();
  EXPECT_TRUE(close(constant()[0], ones({2})));
}

TEST_F(Onnx, FindsAttentionNormsAndGeluThatAreSpeltOut) {
  const OnnxModel model = load(attention_model());
  const Tensor x = wave({200, 4}, 1, kSingle);
  const Tensor q = layer_norm(x, {4});
  EXPECT_TRUE(close(model(x)[0], gelu(matmul(softmax(matmul(q, q.t()) / 2, -1), x))));
  EXPECT_TRUE(has_op(model, "attention", 200));
  EXPECT_FALSE(has_op(model, "erf", 200));
  // As it is spelt, the norm overflows.
  EXPECT_TRUE(close(
      model(x * 1e30)[0] / 1e30,
      relu(matmul(
          softmax(matmul(layer_norm(x, {4}, {}, {}, 0), layer_norm(x, {4}, {}, {}, 0).t()) / 2, -1),
          x))));
}

TEST_F(Onnx, LeavesWhatOnlyResemblesAttention) {
  const auto spelt = [&](int64_t axis, const std::string& more) {
    return load(model(input("x", kFloat, {"n", "n"}) + node("MatMul", {"x", "x"}, {"scores"}) +
                      node("Softmax", {"scores"}, {"p"}, integer("axis", axis)) +
                      node("MatMul", {"p", "x"}, {"y"}) + output("y") + more));
  };
  const Tensor x = wave({4, 4}, 1, kSingle);
  EXPECT_TRUE(close(spelt(0, "")(x)[0], matmul(softmax(matmul(x, x), 0), x)));
  EXPECT_TRUE(close(spelt(1, output("p"))(x)[1], softmax(matmul(x, x), 1)));
}

TEST_F(Onnx, BranchesForEachExampleAndPassesAttributesToFunctions) {
  const OnnxModel model = load(control_model());
  const Tensor x = abs(x_);
  const Tensor expected = stack({cumsum(x, 0), -x / 4});
  EXPECT_TRUE(close(stack({model(x)[0], model(-x)[0]}), expected));
  EXPECT_TRUE(close(compile(vmap(model), {.fullgraph = true})(stack({x, -x}))[0], expected));
}

TEST_F(Onnx, LoopsOnAConditionUnderEveryTransform) {
  // Squares x while it is below 100, at most four times.
  const std::string body =
      input("i") + input("going") + input("v") + node("Mul", {"v", "v"}, {"next"}) +
      node("Less", {"next", "bound"}, {"again"}) + output("again") + output("next");
  const OnnxModel loop = load(model(
      input("x", kFloat) + initializer("most", tensor(4)) + initializer("bound", tensor(100.0)) +
      node("Loop", {"most", "", "x"}, {"y"}, subgraph("body", body)) + output("y")));
  const auto f = [&](const Tensor& x) { return loop(x)[0]; };
  const Tensor xs = tensor({1.0, 2.0, 20.0});
  const Tensor slopes = tensor({16.0, 8 * 128.0, 40.0});
  EXPECT_TRUE(close(stack({grad(f)(xs[0]), grad(f)(xs[1]), grad(f)(xs[2])}), slopes));
  EXPECT_TRUE(close(vmap(grad(f))(xs), slopes));
  EXPECT_TRUE(close(compile(vmap(grad(f)), {.fullgraph = true})(xs), slopes));
}

TEST_F(Onnx, UnrollsAShortLoopWhoseShapesChangeAndRunsALongOneEagerly) {
  // Step i appends element i of the carry.
  const std::string body =
      input("i") + input("going") + input("v") + node("Add", {"i", "one"}, {"end"}) +
      node("Sub", {"end", "one"}, {"start"}) + node("Slice", {"v", "start", "end"}, {"entry"}) +
      node("Concat", {"v", "entry"}, {"next"}, integer("axis", 0)) + output("going") +
      output("next");
  for (const int steps : {4, 100}) {
    const auto compiled = compile(load(
        model(input("x") + initializer("steps", tensor(steps)) + initializer("one", tensor({1})) +
              node("Loop", {"steps", "", "x"}, {"y"}, subgraph("body", body)) + output("y"))));
    EXPECT_TRUE(close(compiled(x_[0])[0], x_[0].repeat({1 + steps / 4})));
    EXPECT_EQ(compiled.stats().fallbacks, steps == 4 ? 0 : 1);
  }
}

TEST_F(Onnx, BuildsAndReadsSequences) {
  // Moves the last row to the front.
  const OnnxModel rotate = load(model(
      input("x") + initializer("zero", tensor(0)) + initializer("last", tensor(-1)) +
      node("SplitToSequence", {"x"}, {"rows"}, integer("keepdims", 0)) +
      node("SequenceAt", {"rows", "last"}, {"row"}) + node("SequenceErase", {"rows"}, {"others"}) +
      node("SequenceInsert", {"others", "row", "zero"}, {"all"}) +
      node("ConcatFromSequence", {"all"}, {"y"}, integer("axis", 0) + integer("new_axis", 1)) +
      output("y")));
  EXPECT_TRUE(close(compile(rotate, {.fullgraph = true})(x_)[0], roll(x_, 1, 0)));
}

TEST_F(Onnx, ResizesByTheFractionThatAScaleStandsFor) {
  for (const auto& [p, q] : {std::pair(7, 10), {3, 5}, {1, 3}, {3, 2}}) {
    const OnnxModel resize = load(model(
        input("x", kFloat, {"n"}) + initializer("scale", full({1}, 1.0 * p / q, kSingle)) +
        node("Resize", {"x", "", "scale"}, {"y"},
             word("coordinate_transformation_mode", "asymmetric") + word("nearest_mode", "floor")) +
        output("y")));
    const auto compiled = compile(resize, {.fullgraph = true, .dynamic = Dynamic::kAlways});
    for (const int size : {30, 41}) {
      const Tensor expected = floor_divide(arange(size * p / q) * q, p).to(kSingle);
      EXPECT_TRUE(close(resize(arange(size, kSingle))[0], expected));
      EXPECT_TRUE(close(compiled(arange(size, kSingle))[0], expected));
    }
    EXPECT_EQ(compiled.stats().compilations, 1);
  }
}

TEST_F(Onnx, KeepsFiniteNumbersFiniteInANarrowerDtype) {
  constexpr float kLeast = std::numeric_limits<float>::lowest();
  const std::string bytes =
      model(input("x") + initializer("w", tensor({kLeast, -INFINITY}, kSingle)) +
            node("Constant", {}, {"least"}, number("value_float", kLeast)) +
            node("Mul", {"x", "least"}, {"y"}) + output("y") + output("w"));
  for (const DType dtype : {DType::kFloat16, DType::kBFloat16}) {
    const std::vector<Tensor> outputs = load(bytes, {.dtype = dtype})(zeros({2}, dtype));
    EXPECT_TRUE(close(outputs[0], zeros({2}, dtype)));
    EXPECT_TRUE(close(isinf(outputs[1]), tensor({false, true})));
  }
}

TEST_F(Onnx, KeepsALogSigmoidFiniteFarBelowZero) {
  const OnnxModel spelt = load(
      model(input("x") + node("Sigmoid", {"x"}, {"p"}) + node("Log", {"p"}, {"y"}) + output("y")));
  const Tensor x = tensor({-200.0, 0.0}, kSingle);
  EXPECT_TRUE(close(spelt(x)[0], tensor({-200.0, std::log(0.5)}, kSingle)));
  EXPECT_TRUE(close(grad([&](const Tensor& t) { return sum(spelt(t)[0]); })(x),
                    tensor({1.0, 0.5}, kSingle)));
}

TEST_F(Onnx, GivesMaskedAttentionTheValuesOfItsSpelling) {
  const OnnxModel spelt = load(
      model(input("q") + input("k") + input("mask") + node("Transpose", {"k"}, {"kt"}) +
            node("MatMul", {"q", "kt"}, {"scores"}) + node("Add", {"scores", "mask"}, {"masked"}) +
            node("Softmax", {"masked"}, {"p"}) + node("MatMul", {"p", "k"}, {"y"}) + output("y")));
  EXPECT_TRUE(close(spelt(x_, zeros({0, 4}), zeros({3, 0}))[0], zeros({3, 4})));
  const auto compiled = compile(spelt, {.fullgraph = true, .dynamic = Dynamic::kAlways});
  EXPECT_TRUE(close(compiled(x_, zeros({0, 4}), zeros({3, 0}))[0], zeros({3, 4})));
  // The mask is a learnt bias, and its least value hides every key from the first query.
  const Tensor k = wave({200, 4}, 2, kSingle);
  const Tensor mask = wave({3, 200}, 3, kSingle);
  mask[0].fill_(std::numeric_limits<float>::lowest());
  const auto loaded = [&](const Tensor& m) { return sum(sin(spelt(x_, k, m)[0])); };
  const auto plain = [&](const Tensor& m) {
    return sum(sin(matmul(softmax(matmul(x_, k.t()) + m, 1), k)));
  };
  EXPECT_TRUE(close(loaded(mask), plain(mask)));
  EXPECT_TRUE(close(grad(loaded)(mask), grad(plain)(mask)));
}

TEST_F(Onnx, FindsAttentionWithABiasAndMasks) {
  const Tensor bias = wave({200, 200}, 2, kSingle);
  const Tensor padding = where(arange(200) < 190, zeros({200}), -1e9);
  const Tensor sees = arange(200).unsqueeze(1) >= arange(200);
  const OnnxModel spelt = load(model(
      input("x", kFloat, {"n", "4"}) + initializer("bias", bias) + initializer("padding", padding) +
      initializer("sees", sees) + initializer("least", tensor(-INFINITY)) +
      node("Transpose", {"x"}, {"k"}) + node("MatMul", {"x", "k"}, {"scores"}) +
      node("Add", {"bias", "scores"}, {"biased"}) + node("Add", {"biased", "padding"}, {"padded"}) +
      node("Where", {"sees", "padded", "least"}, {"masked"}) + node("Softmax", {"masked"}, {"p"}) +
      node("MatMul", {"p", "x"}, {"y"}) + output("y")));
  EXPECT_TRUE(has_op(spelt, "attention", 200));
  const auto loaded = [&](const Tensor& x) { return sum(sin(spelt(x)[0])); };
  const auto plain = [&](const Tensor& x) {
    const Tensor scores = where(sees, matmul(x, x.t()) + bias + padding, -INFINITY);
    return sum(sin(matmul(softmax(scores, 1), x)));
  };
  const Tensor x = wave({200, 4}, 1, kSingle);
  EXPECT_TRUE(close(loaded(x), plain(x)));
  EXPECT_TRUE(close(grad(loaded)(x), grad(plain)(x)));
}

TEST_F(Onnx, TruncatesANegativePowerOfAnInteger) {
  const OnnxModel inverse = load(model(input("x") + initializer("p", tensor(-1)) +
                                       node("Pow", {"x", "p"}, {"y"}) + output("y")));
  EXPECT_TRUE(close(inverse(tensor({-1, 1, 2}))[0], tensor({-1, 1, 0})));
}

TEST_F(Onnx, ListsAllThatItLacksBeforeItReadsData) {
  const std::string branch = node("my.Other", {"x"}, {"z"}) + output("z");
  const std::string bytes =
      model(input("x", 8) + external("w", 4, "absent") + node("RoiAlign", {"x"}, {"a"}) +
                node("Clip", {"a"}, {"b"}) +
                node("If", {"b"}, {"y"}, subgraph("then_branch", branch)) + output("y"),
            10);
  EXPECT_THROW(load(bytes), io::UnsupportedModelError);
  EXPECT_TRUE(refuses(
      bytes,
      "Clip of opset 10 (it needs 11 or later), RoiAlign, my.Other, the element type STRING"));
  EXPECT_EQ(io::inspect_onnx(file_).unsupported.size(), 4);
  EXPECT_TRUE(
      refuses(model(input("x") + node("Relu", {"x"}, {"y"}) + output("y"), 99), "opset 99"));
}

TEST_F(Onnx, ReadsExternalDataOnlyFromItsOwnFolder) {
  const std::vector<float> numbers = {1, 2, 3};
  const std::string data(reinterpret_cast<const char*>(numbers.data()), 3 * sizeof(float));
  fs::create_directory(folder_ / "parts");
  fs::create_directory(root_ / "model2");
  for (const char* name : {"model/parts/data", "model2/data"}) write(root_ / name, data);
  fs::create_symlink("parts/data", folder_ / "near");
  fs::create_symlink("../model2/data", folder_ / "far");
  fs::create_directory_symlink("../model2", folder_ / "door");
  const auto naming = [](const std::string& location, int64_t size = 2) {
    return model(external("w", size, location, 4) + output("w"));
  };
  for (const char* location : {"parts/data", "./near"})
    EXPECT_TRUE(close(load(naming(location))()[0], tensor({2.0, 3.0})));
  for (const char* location : {"far", "door/data"})
    EXPECT_TRUE(refuses(naming(location), "leads out of the model's folder"));
  for (const std::string& location :
       Names{"../model2/data", "door/../model2/data", root_ / "model2/data"})
    EXPECT_TRUE(refuses(naming(location), "inside the model's folder"));
  EXPECT_TRUE(refuses(naming("absent"), R"(its external data "absent": No such file)"));
  EXPECT_TRUE(refuses(naming("near", int64_t{1} << 40), "it is cut short"));
  EXPECT_TRUE(
      refuses(model(external("v", 3, "near") + external("w", 3, "parts/data") + output("w")),
              "more bytes than it has"));
}

TEST_F(Onnx, RefusesDamagedAndOversizedFiles) {
  EXPECT_TRUE(refuses(policy_model().substr(0, 100), "it is cut short"));
  EXPECT_TRUE(refuses("PK\x03\x04 and so on", "a zip archive"));
  EXPECT_TRUE(refuses(model(output("y")), R"("y" is used before anything defines it)"));
  EXPECT_TRUE(refuses(model(field(5, field(8, "w") + field(2, kFloat) + field(1, int64_t{1} << 40) +
                                         field(9, "four")) +
                            output("w")),
                      "and it has 4"));
  std::string nested = output("x");
  for (int depth = 0; depth < 100; ++depth)
    nested = node("If", {"x"}, {"y"}, subgraph("then_branch", nested)) + output("y");
  EXPECT_TRUE(refuses(model(input("x") + nested), "nested more than 64 deep"));
  fs::resize_file(file_, uint64_t{3} << 30);
  EXPECT_TRUE(throws([&] { io::load_onnx(file_); }, "less than 2 GiB"));
  fs::remove(file_);
}

TEST_F(Onnx, RefusesFunctionsThatNeverEnd) {
  const std::string main = model(input("x") + node("my.F0", {"x"}, {"y"}) + output("y"));
  EXPECT_TRUE(
      refuses(main + function("F0", node("my.F0", {"a"}, {"b"}, "", 7)), "call themselves"));
  std::string doubling = function("F40", node("Neg", {"a"}, {"b"}, "", 7));
  for (int i = 0; i < 40; ++i) {
    const std::string next = "my.F" + std::to_string(i + 1);
    doubling += function("F" + std::to_string(i),
                         node(next, {"a"}, {"t"}, "", 7) + node(next, {"t"}, {"b"}, "", 7));
  }
  EXPECT_TRUE(refuses(main + doubling, "expand to too many nodes"));
}

TEST_F(Onnx, RefusesBranchesWithDifferentNumbersOfOutputs) {
  const std::string one = node("Neg", {"x"}, {"a"}) + output("a");
  const OnnxModel uneven =
      load(model(input("x") + input("which") +
                 node("If", {"which"}, {"y"},
                      subgraph("then_branch", one + output("a")) + subgraph("else_branch", one)) +
                 output("y")));
  EXPECT_TRUE(throws([&] { uneven(x_, tensor(true)); }, "give 2 and 1 outputs"));
  EXPECT_TRUE(throws([&] { make_fx(uneven)(x_, tensor(true)); }, "give 2 and 1 outputs"));
}

TEST_F(Onnx, NamesTheNodeThatFailsAndEscapesNames) {
  const OnnxModel product =
      load(model(input("x") + node("MatMul", {"x", "x"}, {"a\n*/"}) + output("a\n*/")));
  EXPECT_TRUE(throws([&] { product(x_); }, R"(ONNX node "a\n*/" (MatMul): matmul)"));
  EXPECT_EQ(internal::text(product.summary().outputs[0]), R"("a\n*/": ?[...])");
}

}  // namespace
}  // namespace lamina::test::onnx
