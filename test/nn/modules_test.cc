#include <cmath>

#include "lamina/nn/nn.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

constexpr DType kDouble = DType::kFloat64;
using Names = std::vector<std::string>;

Names names_of(const nn::NamedTensors& tensors) {
  Names names;
  for (const auto& entry : tensors) names.push_back(entry.first);
  return names;
}

struct Net {
  nn::Sequential body = {nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Tanh(), nn::Dropout{0.0}};
  std::vector<nn::Linear> heads = {nn::Linear(4, 2, {.bias = false})};
  std::map<std::string, Tensor> gains = {{"out", ones({2})}};
  std::optional<nn::LayerNorm> absent;
  nn::Buffer shift = ones({2});
  Tensor order = tensor({1, 0});

  Tensor operator()(const Tensor& x) const {
    return (heads[0](body(x)) * gains.at("out") + shift).index_select(-1, order);
  }
};
LAMINA_TREE(Net, body, heads, gains, absent, shift, order);

Net make_net() { return nn::to(Net(), kDouble); }
Tensor loss(const Net& net, const Tensor& x) { return sum(square(net(x))); }

testing::AssertionResult same_state(const nn::StateDict& actual, const nn::StateDict& expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "the keys differ";
  for (const auto& [name, value] : expected) {
    if (auto result = close(actual.at(name), value); !result) return result << "\nin " << name;
  }
  return testing::AssertionSuccess();
}

TEST(Module, NamesItsTensorsByTheirPaths) {
  const Net net;
  EXPECT_EQ(names_of(nn::named_parameters(net)),
            (Names{"body.0.weight", "body.0.bias", "body.1.weight", "body.1.bias", "heads.0.weight",
                   "gains.out"}));
  EXPECT_EQ(names_of(nn::named_buffers(net)),
            (Names{"body.1.running_mean", "body.1.running_var", "body.1.num_batches_tracked",
                   "shift", "order"}));
  const nn::Sequential nested(nn::ReLU(), nn::Sequential(nn::RMSNorm({2}), nn::Identity()),
                              [](const Tensor& x) { return -x; });
  EXPECT_EQ(names_of(nn::named_parameters(nested)), Names{"1.0.weight"});
  EXPECT_TRUE(close(nested(tensor({-1.0, 3.0})), tensor({0.0, -std::sqrt(2.0)})));
  EXPECT_TRUE(throws([&] { net.body.at<nn::Linear>(1); }, "not of the type"));
}

TEST(Module, LoadsAllOfAStateOrNothing) {
  Net net = make_net();
  const nn::StateDict before = nn::state_dict(nn::deep_copy(net));
  const Net other;
  nn::StateDict state = nn::state_dict(other);
  state.erase("body.0.bias");
  state.erase("body.1.num_batches_tracked");
  state["extra"] = ones({1});
  state["shift"] = ones({3});
  EXPECT_TRUE(throws([&] { nn::load_state_dict(net, state); },
                     "Missing keys: body.0.bias\n  Unexpected keys: extra\n  Mismatched keys: "
                     "shift is float32[3], and the module's is float64[2]"));
  EXPECT_TRUE(throws([&] { nn::load_state_dict(net, state, {.strict = false}); }, "shift"));
  EXPECT_TRUE(same_state(nn::state_dict(net), before));

  state["shift"] = zeros({2});
  const nn::IncompatibleKeys keys = nn::load_state_dict(net, state, {.strict = false});
  EXPECT_EQ(keys.missing_keys, Names{"body.0.bias"});
  EXPECT_EQ(keys.unexpected_keys, Names{"extra"});
  EXPECT_TRUE(close(net.heads[0].weight, other.heads[0].weight.to(kDouble), 0));
}

TEST(Module, LoadsItsOwnTensorsUnderOtherNamesAndConvertsCounters) {
  nn::BatchNorm1d norm(1);
  nn::StateDict state = nn::state_dict(norm);
  std::swap(state["weight"], state["bias"]);
  state["num_batches_tracked"] = tensor(7, DType::kFloat16);
  nn::load_state_dict(norm, state);
  EXPECT_TRUE(close(cat({norm.weight, norm.bias}), tensor({0.0, 1.0})));
  nn::load_state_dict(norm, state, {.assign = true});
  EXPECT_TRUE(close(norm.num_batches_tracked, tensor(7)));
  state["weight"] = ones({1}, DType::kInt8);
  EXPECT_TRUE(throws([&] { nn::load_state_dict(norm, state); }, "weight is int8[1]"));
}

TEST(Module, TakesTheTensorsOfAStateAfterAFakeStart) {
  const Net real = make_net();
  Net net = [] {
    const FakeMode mode;
    return Net();
  }();
  nn::load_state_dict(net, nn::state_dict(real), {.assign = true});
  EXPECT_EQ(net.shift.data_ptr<const double>(), real.shift.data_ptr<const double>());
  EXPECT_TRUE(close(net(wave({5, 3}, 0)), real(wave({5, 3}, 0))));
}

TEST(Module, ConversionAndCopiesKeepTiesAndLeaves) {
  std::vector<nn::Linear> tied(2, nn::requires_grad_(nn::Linear(2, 2)));
  const auto copy = nn::deep_copy(nn::to(tied, kDouble));
  tied[0].weight.detach().zero_();
  EXPECT_EQ(names_of(nn::named_parameters(copy)), (Names{"0.weight", "0.bias"}));
  EXPECT_EQ(nn::state_dict(copy).size(), 4);
  EXPECT_TRUE(copy[1].weight.requires_grad() && copy[1].weight.is_leaf());
  EXPECT_EQ(copy[1].weight.dtype(), kDouble);
  EXPECT_FALSE(equal(copy[1].weight, tied[1].weight));
}

TEST(Module, EveryWayToAGradientAgrees) {
  Net net = make_net();
  const Tensor x = wave({5, 3}, 0);
  nn::StateDict expected;
  for (const auto& [name, slope] : nn::named_parameters(grad(loss)(net, x))) expected[name] = slope;
  EXPECT_TRUE(same_state(nn::state_dict(std::get<1>(nn::loss_and_grads(loss)(net, x))), expected));
  loss(nn::requires_grad_(net), x).backward();
  EXPECT_TRUE(same_state(nn::state_dict(nn::grads(net)), expected));
  nn::zero_grad(net);
  EXPECT_TRUE(nn::state_dict(nn::grads(net)).empty());
  EXPECT_FALSE(net.body.at<nn::BatchNorm1d>(1).running_var.requires_grad());

  const Net part = std::get<1>(nn::loss_and_grads(loss, {"body.0", "*.weight"})(net, x));
  EXPECT_EQ(names_of(nn::named_parameters(part)), (Names{"body.1.bias", "gains.out"}));
  EXPECT_TRUE(close(part.gains.at("out"), expected["gains.out"]));
  EXPECT_TRUE(throws([&] { nn::loss_and_grads(loss, {"bod"})(net, x); }, "names no parameter"));
}

TEST(Module, AnEnsembleTrainsAsItsMembersDo) {
  const std::vector<Net> nets = {make_net(), make_net(), make_net()};
  const Net ensemble = nn::stack_modules(nets);
  const Tensor x = wave({5, 3}, 0);
  const auto slopes = nn::unstack_modules(vmap(grad(loss), {{0, std::nullopt}})(ensemble, x));
  for (size_t i = 0; i < nets.size(); ++i) {
    EXPECT_TRUE(same_state(nn::state_dict(slopes[i]), nn::state_dict(grad(loss)(nets[i], x))));
    EXPECT_TRUE(
        same_state(nn::state_dict(nn::unstack_modules(ensemble)[i]), nn::state_dict(nets[i])));
  }
  EXPECT_TRUE(throws([&] { nn::stack_modules<Net>({nets[0], nn::eval(make_net())}); }, "its mode"));
}

TEST(Module, CompileFollowsTheModeAndSharesAGraphAmongLikeModules) {
  const auto fast = compile([](const nn::Sequential& f, const Tensor& x) { return f(x); });
  const Tensor x = ones({1000});
  nn::Sequential net(nn::Dropout{0.75});
  EXPECT_NEAR((fast(net, x) == 4).sum().item<double>(), 250, 60);
  EXPECT_TRUE(close(fast(nn::eval(net), x), x));
  fast(nn::train(net), x);
  fast(nn::Sequential(nn::Dropout{0.75}), x);
  EXPECT_EQ(fast.stats().compilations, 2);
  EXPECT_TRUE(close(fast(nn::Sequential(nn::Dropout{1.0}), x), zeros_like(x)));
  EXPECT_TRUE(close(fast(nn::Sequential(nn::ReLU()), x), x));
  EXPECT_TRUE(close(fast(nn::Sequential(nn::Tanh()), x), tanh(x)));
}

TEST(BatchNorm, KeepsItsStatisticsUnderGradAndCompile) {
  const auto slope = grad([](const nn::BatchNorm1d& f, const Tensor& x) { return sum(exp(f(x))); });
  const auto fast = compile(slope, {.fullgraph = true});
  // The means are 2 and 6, and the unbiased variances 2 and 8.
  const Tensor batches[] = {tensor({{1.0}, {3.0}}), tensor({{4.0}, {8.0}})};
  for (const bool compiled : {false, true}) {
    nn::BatchNorm1d moving(1, {.momentum = 0.5});
    const nn::BatchNorm1d average(1, {.momentum = std::nullopt});
    for (const Tensor& x : batches) {
      for (const auto& norm : {moving, average}) compiled ? fast(norm, x) : slope(norm, x);
    }
    EXPECT_TRUE(close(cat({moving.running_mean, moving.running_var}), tensor({3.5, 4.75})));
    EXPECT_TRUE(close(cat({average.running_mean, average.running_var}), tensor({4.0, 5.0})));
    const nn::BatchNorm1d gradient = slope(nn::eval(moving), batches[0]);
    EXPECT_TRUE(close(gradient.running_mean, zeros({1})));
    EXPECT_TRUE(close(moving(batches[0]), (batches[0] - 3.5) / std::sqrt(4.75 + 1e-5)));
    EXPECT_TRUE(close(moving.num_batches_tracked, tensor(2)));
  }
}

TEST(BatchNorm, RefusesBatchedStatisticsInSharedBuffers) {
  const nn::BatchNorm1d norm(2);
  EXPECT_TRUE(throws([&] { vmap(norm)(ones({3, 4, 2})); }, "belongs to vmap"));
  EXPECT_TRUE(same_state(nn::state_dict(norm), nn::state_dict(nn::BatchNorm1d(2))));
}

TEST(Layers, StartFromTheUsualDistributions) {
  manual_seed(1);
  const auto fills = [](const Tensor& x, double bound) {
    return x.abs().max().item<double>() <= bound * (1 + 1e-6) &&
           std::abs(stddev(x).item<double>() * std::sqrt(3) / bound - 1) < 0.05;
  };
  EXPECT_TRUE(fills(nn::Linear(100, 50).weight, 0.1));
  EXPECT_TRUE(fills(nn::Conv2d(8, 2000, 5, {.groups = 2}).bias, 0.1));
  EXPECT_TRUE(fills(nn::ConvTranspose1d(90, 20, 5).weight, 0.1));
  EXPECT_TRUE(fills(nn::LSTM(30, 25).cells[0].weight_ih, 0.2));
  EXPECT_TRUE(fills(nn::MultiheadAttention(24, 2).in_proj_weight, 0.25));
  const nn::Embedding table(50, 50, {.padding_idx = -1});
  EXPECT_NEAR(stddev(table.weight).item<double>(), 1, 0.06);
  EXPECT_TRUE(close(table(tensor(49)), zeros({50})));
}

TEST(Layers, AnEmbeddingLimitsItsRowsAndStaysALeaf) {
  const auto table = nn::requires_grad_(nn::Embedding(2, 2, {.max_norm = 1}));
  table.weight.copy_(tensor({3.0, 4.0}));
  sum(table(tensor({0, 0}))).backward();
  EXPECT_TRUE(close(table.weight, tensor({{0.6, 0.8}, {3.0, 4.0}})));
  EXPECT_TRUE(close(table.weight.grad(), tensor({{2.0, 2.0}, {0.0, 0.0}})));
}

TEST(Layers, PadAndPoolAsTheirOptionsSay) {
  const auto sums = [](const nn::ConvLayerOptions& options) {
    const nn::Conv1d conv(1, 1, 2, options);
    conv.weight.fill_(1);
    conv.bias.zero_();
    return conv(tensor({{1.0, 2.0, 4.0}}))[0];
  };
  EXPECT_TRUE(close(sums({.padding = "same"}), tensor({3.0, 6.0, 4.0})));
  EXPECT_TRUE(
      close(sums({.padding = "same", .padding_mode = "circular"}), tensor({3.0, 6.0, 5.0})));
  EXPECT_TRUE(
      close(sums({.stride = 3, .padding = 1, .padding_mode = "reflect"}), tensor({3.0, 6.0})));
  const Tensor image = arange(12.0).reshape({1, 3, 4});
  EXPECT_TRUE(close(nn::AdaptiveAvgPool2d{2}(image), tensor({{{2.5, 4.5}, {6.5, 8.5}}})));
  const nn::Sequential net(nn::ConvTranspose2d(1, 4, 2, {.stride = 2}), nn::GroupNorm(2, 4),
                           nn::MaxPool2d{2}, nn::AvgPool2d{{1, 2}}, nn::Flatten(),
                           nn::LayerNorm({24}));
  const Tensor y = net(image.unsqueeze(0));
  EXPECT_TRUE(close(stack({mean(y), mean(square(y))}), tensor({0.0, 1.0}), 1e-3));
}

TEST(Layers, NameTheArgumentAtFault) {
  EXPECT_TRUE(throws([] { nn::Linear(-1, 2); }, "in_features must be at least 0"));
  EXPECT_TRUE(throws([] { nn::Conv2d(3, 4, 3, {.groups = 2}); }, "2 groups must divide"));
  EXPECT_TRUE(throws([] { nn::Conv1d(1, 1, {3, 3}); }, "kernel_size must be one number"));
  EXPECT_TRUE(throws([] { nn::Conv1d(1, 1, 3, {.padding_mode = "wrap"}); }, "padding_mode"));
  EXPECT_TRUE(throws([] { nn::MultiheadAttention(6, 4); }, "4 heads do not divide"));
  EXPECT_TRUE(throws([] { nn::BatchNorm2d(2)(ones({4, 2})); }, "[N, C, H, W]"));
  EXPECT_TRUE(throws([] { nn::LSTM(3, 4)(ones({5, 2, 4})); }, "[L, N, 3]"));
  EXPECT_TRUE(throws([] { nn::LSTM(3, 4)(ones({5, 2, 3}), {ones({2, 4}), {}}); }, "[1, 2, 4]"));
}

TEST(Attention, EqualsALoopOverHeadsAndVisibleKeys) {
  const auto attention = nn::to(nn::MultiheadAttention(4, 2), kDouble);
  attention.in_proj_bias.copy_(wave({12}, 1));
  const Tensor x = wave({3, 2, 4}, 2);
  const Tensor padding = tensor({{false, false, false}, {false, true, false}});
  const Tensor expected = zeros_like(x);
  for (int n = 0; n < 2; ++n) {
    const Tensor all = linear(x.select(1, n), attention.in_proj_weight, attention.in_proj_bias);
    for (int i = 0; i < 3; ++i) {
      for (int head = 0; head < 4; head += 2) {
        Tensor total = f64(0.0);
        const Tensor mixed = expected[i][n].narrow(0, head, 2);
        for (int j = 0; j <= i; ++j) {
          if (padding[n][j]) continue;
          const Tensor score = dot(all[i].narrow(0, head, 2), all[j].narrow(0, 4 + head, 2));
          mixed += exp(score / std::sqrt(2.0)) * all[j].narrow(0, 8 + head, 2);
          total += exp(score / std::sqrt(2.0));
        }
        mixed /= total;
      }
    }
  }
  const Tensor future = triu(ones({3, 3}, DType::kBool), 1);
  const auto [y, weights] = attention(x, x, x, {.key_padding_mask = padding, .is_causal = true});
  EXPECT_TRUE(close(y, attention.out_proj(expected)));
  EXPECT_TRUE(close(sum(weights, -1), ones({2, 3}, kDouble)));
  const auto one = attention(x.select(1, 1), x.select(1, 1), x.select(1, 1).clone(),
                             {padding[1], /*need_weights=*/false, future});
  EXPECT_TRUE(close(std::get<0>(one), y.select(1, 1)));
  EXPECT_TRUE(derivatives_agree(
      [&](const Tensors& in) {
        return tree_leaves(attention(in[0], in[0], in[0], {.attn_mask = ~future}));
      },
      {x}));
}

TEST(LSTM, EqualsALoopOverLayersDirectionsAndSteps) {
  const auto lstm = nn::to(
      nn::LSTM(2, 3, {.num_layers = 2, .batch_first = true, .bidirectional = true}), kDouble);
  const nn::StateDict p = nn::state_dict(lstm);
  const Tensor x = wave({2, 4, 2}, 0);
  const Tensor h0 = wave({4, 2, 3}, 1);
  const Tensor c0 = wave({4, 2, 3}, 2);
  const Tensor hn = h0.clone();
  const Tensor cn = c0.clone();
  Tensor input = x;
  for (int layer = 0; layer < 2; ++layer) {
    const Tensor output = zeros({2, 4, 6}, kDouble);
    for (int back = 0; back < 2; ++back) {
      const std::string end = "_l" + std::to_string(layer) + (back == 1 ? "_reverse" : "");
      const Tensor h = hn[2 * layer + back];
      const Tensor c = cn[2 * layer + back];
      for (int k = 0; k < 4; ++k) {
        const int t = back == 1 ? 3 - k : k;
        const Tensors g =
            (linear(input.select(1, t), p.at("weight_ih" + end), p.at("bias_ih" + end)) +
             linear(h, p.at("weight_hh" + end), p.at("bias_hh" + end)))
                .split(3, 1);
        c.copy_(sigmoid(g[1]) * c + sigmoid(g[0]) * tanh(g[2]));
        output.select(1, t).narrow(1, 3 * back, 3) = h.copy_(sigmoid(g[3]) * tanh(c));
      }
    }
    input = output;
  }
  const auto [y, last] = lstm(x, {h0, c0});
  EXPECT_TRUE(close(y, input));
  EXPECT_TRUE(close(std::get<0>(last), hn));
  EXPECT_TRUE(close(std::get<1>(last), cn));
}

TEST(GRU, EqualsALoopOverLayersDirectionsAndSteps) {
  const auto gru = nn::to(nn::GRU(2, 3, {.num_layers = 2, .bidirectional = true}), kDouble);
  const nn::StateDict p = nn::state_dict(gru);
  const Tensor x = wave({4, 5, 2}, 0);
  const Tensor h0 = wave({4, 5, 3}, 1);
  const Tensor hn = h0.clone();
  Tensor input = x;
  for (int layer = 0; layer < 2; ++layer) {
    const Tensor output = zeros({4, 5, 6}, kDouble);
    for (int back = 0; back < 2; ++back) {
      const std::string end = "_l" + std::to_string(layer) + (back == 1 ? "_reverse" : "");
      const Tensor h = hn[2 * layer + back];
      for (int k = 0; k < 4; ++k) {
        const int t = back == 1 ? 3 - k : k;
        const Tensors a =
            linear(input[t], p.at("weight_ih" + end), p.at("bias_ih" + end)).split(3, 1);
        const Tensors b = linear(h, p.at("weight_hh" + end), p.at("bias_hh" + end)).split(3, 1);
        const Tensor z = sigmoid(a[1] + b[1]);
        output[t].narrow(1, 3 * back, 3) =
            h.copy_((1 - z) * tanh(a[2] + sigmoid(a[0] + b[0]) * b[2]) + z * h);
      }
    }
    input = output;
  }
  const auto [y, last] = gru(x, h0);
  EXPECT_TRUE(close(y, input));
  EXPECT_TRUE(close(last, hn));
}

TEST(LSTM, OneGraphOfItsGradientServesEveryLength) {
  const auto lstm = nn::to(nn::LSTM(2, 3, {.proj_size = 2}), kDouble);
  const auto slope =
      grad([](const nn::LSTM& f, const Tensor& x) { return sum(std::get<0>(f(x))); });
  const auto fast = compile(slope, {.fullgraph = true});
  for (const int length : {3, 5, 40}) {
    const Tensor x = wave({length, 2}, 0);
    mark_dynamic(x, 0);
    EXPECT_TRUE(same_state(nn::state_dict(fast(lstm, x)), nn::state_dict(slope(lstm, x))));
  }
  EXPECT_EQ(fast.stats().compilations, 1);
}

}  // namespace
}  // namespace lamina::test
