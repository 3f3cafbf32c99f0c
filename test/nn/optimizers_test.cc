#include <cmath>

#include "lamina/nn/nn.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

constexpr DType kDouble = DType::kFloat64;

// Where a parameter that starts at 1 ends after steps with these gradients.
template <class Optimizer, class Options>
double after(const Options& options, std::initializer_list<double> slopes) {
  const Tensor x = f64(1.0);
  const Optimizer optimizer(x, options);
  for (const double slope : slopes) optimizer.step(x, f64(slope));
  return x.item<double>();
}
constexpr auto kSgd = after<optim::SGD, optim::SGDOptions>;
constexpr auto kAdam = after<optim::Adam, optim::AdamOptions>;
constexpr auto kAdamW = after<optim::AdamW, optim::AdamOptions>;

Tensor flat(const Tensors& tensors) {
  Tensors parts;
  for (const Tensor& x : tensors) parts.push_back(x.flatten().to(kDouble));
  return cat(parts);
}

TEST(SGD, FollowsItsRecurrence) {
  EXPECT_DOUBLE_EQ(kSgd({.lr = 0.5, .weight_decay = 1, .maximize = true}, {4}), 1 - 0.5 * (1 - 4));
  EXPECT_DOUBLE_EQ(kSgd({.lr = 1, .momentum = 0.5, .dampening = 0.75}, {2, 4}), 1 - 2 - (1 + 1));
  EXPECT_DOUBLE_EQ(kSgd({.lr = 1, .momentum = 0.5, .nesterov = true}, {2, 4}),
                   1 - (2 + 1) - (4 + 2.5));
}

TEST(Adam, FollowsItsRecurrence) {
  // With betas of a half, the corrected moments weigh two gradients as 1 to 2.
  const optim::AdamOptions halves = {.lr = 1, .betas = {0.5, 0.5}, .eps = 0.25};
  EXPECT_NEAR(kAdam(halves, {5, 1}), 1 - 5 / 5.25 - (7.0 / 3) / 3.25, 1e-14);
  optim::AdamOptions options = halves;
  options.amsgrad = true;
  EXPECT_NEAR(kAdam(options, {5, 1}), 1 - 5 / 5.25 - (7.0 / 3) / (std::sqrt(50.0 / 3) + 0.25),
              1e-14);
  options.weight_decay = 0.5;
  EXPECT_NEAR(kAdam(options, {5}), 1 - 5.5 / 5.75, 1e-14);
  EXPECT_NEAR(kAdamW(options, {5}), 0.5 - 5 / 5.25, 1e-14);
  EXPECT_NEAR(kAdamW({.lr = 1}, {0}), 0.99, 1e-14);
}

TEST(Optimizers, TreatAComplexParameterAsTwoRealOnes) {
  const Tensor z = complex(f64({1, 2}), f64({3, -1}));
  const Tensor pairs = view_as_real(z).clone();
  const optim::Adam of_complex(z, {.lr = 0.1});
  const optim::Adam of_pairs(pairs, {.lr = 0.1});
  for (int step = 0; step < 3; ++step) {
    of_complex.step(z, z * z);
    of_pairs.step(pairs, view_as_real(square(view_as_complex(pairs))));
  }
  EXPECT_TRUE(close(view_as_real(z), pairs, 0));

  const Tensor goal = complex(f64({0, 5}), f64({-2, 1}));
  const auto loss = value_and_grad([&](const Tensor& w) { return sum(square(abs(w - goal))); });
  optim::LBFGS(z).step(z, [&] { return loss(z); });
  EXPECT_TRUE(close(z, goal, 1e-6));
}

TEST(Adam, MovesAHalfPrecisionParameterWithATinyGradient) {
  const Tensor x = ones({2}, DType::kFloat16);
  optim::Adam(x, {.lr = 0.25}).step(x, tensor({1e-4, 0.0}, DType::kFloat16));
  EXPECT_TRUE(close(x, tensor({0.75, 1.0}, DType::kFloat16), 0));
}

TEST(Optimizer, SkipsBuffersAndAbsentGradientsAndHeedsGroups) {
  const nn::BatchNorm1d norm(1);
  const optim::AdamW optimizer(
      norm, {.lr = 0.1, .weight_decay = 1, .groups = {{{"bias"}, 3, /*weight_decay=*/0}}});
  nn::BatchNorm1d gradient = tree_map([](const Tensor& x) { return ones_like(x); }, norm);
  const Tensor slope = std::exchange(gradient.weight, {});
  optimizer.step(norm, gradient);
  EXPECT_TRUE(close(flat(tree_leaves(norm)), f64({1, -0.3, 0, 1, 0}), 1e-6));
  gradient.weight = slope;
  optimizer.step(norm, gradient);
  EXPECT_TRUE(close(flat(tree_leaves(norm)), f64({0.9 - 0.1, -0.6, 0, 1, 0}), 1e-6));
}

TEST(Optimizer, GivesATiedParameterOneStepWithTheWholeGradient) {
  const auto loss = [](const Tensors& x) { return 2 * x[0] + 3 * x[1]; };
  const Tensors tied(2, f64(1.0));
  const optim::SGD optimizer(tied, {.lr = 1, .weight_decay = 1});
  const auto step = [&](const Tensors& x) { optimizer.step(x, grad(loss)(x)); };
  step(tied);
  EXPECT_EQ(tied[1].item<double>(), -5);
  compile(step, {.fullgraph = true})(tied);
  EXPECT_EQ(tied[1].item<double>(), -5);
  loss(nn::requires_grad_(tied)).backward();
  optimizer.step(tied);
  EXPECT_EQ(tied[1].item<double>(), -5);
  EXPECT_EQ(optimizer.step_count.item<int64_t>(), 3);
}

// Saved checkpoints have these keys.
TEST(Optimizer, KeepsTheNamesOfItsState) {
  const auto keys = [](const nn::StateDict& state) {
    std::string all;
    for (const auto& entry : state) all += entry.first + " ";
    return all;
  };
  const nn::Linear layer(1, 1, {.bias = false});
  EXPECT_EQ(keys(nn::state_dict(optim::Adam(layer, {.amsgrad = true}))),
            "lr state.weight.exp_avg state.weight.exp_avg_sq state.weight.max_exp_avg_sq "
            "state.weight.step step_count ");
  EXPECT_EQ(keys(nn::state_dict(optim::SGD(layer, {.momentum = 0.9}))),
            "lr state.weight.momentum_buffer step_count ");
  EXPECT_EQ(keys(nn::state_dict(optim::LBFGS(layer))),
            "changes func_evals last_gradient last_move moves n_iter pair_count ");
}

TEST(Optimizer, RefusesBeforeItChangesAnything) {
  const Tensors x = {ones({2}), ones({3})};
  const optim::Adam optimizer(x);
  EXPECT_TRUE(throws([&] { optimizer.step(x, {ones({2}), ones({1})}); }, "float32[1]"));
  const Tensors wider = {x[0], ones({3}, kDouble)};
  EXPECT_TRUE(throws([&] { optimizer.step(wider, wider); }, "after the module has been converted"));
  EXPECT_TRUE(throws([&] { optimizer.step(Tensors{x[0]}, {x[0]}); }, "made for 2 parameters"));
  EXPECT_TRUE(close(x[0], ones({2}), 0));
  EXPECT_TRUE(close(flat(tree_leaves(optimizer)), flat(tree_leaves(optim::Adam(x))), 0));
  EXPECT_TRUE(throws([&] { optim::Adam(x, {.lr = NAN}); }, "lr must be at least 0"));
  EXPECT_TRUE(throws([&] { optim::Adam(x, {.betas = {0.9, 1}}); }, "betas must lie in [0, 1)"));
  EXPECT_TRUE(throws([&] { optim::SGD(x, {.nesterov = true}); }, "needs a momentum"));
  EXPECT_TRUE(throws([&] { optim::SGD(x, {.groups = {{{"bias"}}}}); }, "names no parameter"));
}

TEST(Optimizer, LetsADerivativeThroughItsStepsIfAsked) {
  // Two steps down x² / 2 from 1 end at (1 - rate)².
  const auto end = [](const Tensor& rate) {
    Tensor x = f64(1.0);
    const optim::SGD optimizer(x, {.differentiable = true});
    optimizer.lr.fill_(rate);
    for (int i = 0; i < 2; ++i) optimizer.step(x, x.clone());
    return x;
  };
  EXPECT_TRUE(close(grad(end)(f64(0.25)), f64(-1.5)));
}

TEST(Clipping, LimitsTheJointNormOrEachElement) {
  const std::tuple<Tensor, nn::Buffer, Tensors> gradient = {
      f64({3.0}), f64(100.0), {f64(-4.0), {}}};
  EXPECT_TRUE(close(optim::clip_norm_(gradient, 10), f64(5.0)));
  EXPECT_TRUE(close(optim::clip_norm_(gradient, 2, INFINITY), f64(4.0)));
  EXPECT_TRUE(close(flat(tree_leaves(gradient)), f64({1.5, 100, -2}), 1e-6));
  optim::clip_value_(gradient, 1.75);
  EXPECT_TRUE(close(flat(tree_leaves(gradient)), f64({1.5, 100, -1.75}), 1e-6));
  const Tensors twice(2, f64(3.0));
  optim::clip_norm_(twice, 2, 1);
  EXPECT_TRUE(close(twice[0], f64(1.0), 1e-6));
  EXPECT_TRUE(throws([&] { optim::clip_grad_norm_(gradient, 1); }, "use clip_norm_"));
}

TEST(Schedules, FollowTheirFormulas) {
  const auto is = [](const optim::Schedule& schedule, const Literal& rates) {
    return close(schedule(arange(f64(rates).size(0))), f64(rates));
  };
  EXPECT_TRUE(is(optim::step_lr(8, 2, 0.5), {8, 8, 4, 4, 2}));
  EXPECT_TRUE(is(optim::multi_step_lr(8, {3, 1}, 0.5), {8, 4, 4, 2, 2}));
  EXPECT_TRUE(is(optim::polynomial_lr(9, 3, 2), {9, 4, 1, 0, 0}));
  EXPECT_TRUE(is(optim::cosine_annealing_lr(5, 3, 1), {5, 4, 2, 1, 2}));
  EXPECT_TRUE(is(optim::cosine_annealing_warm_restarts(4, 2), {4, 2, 4, 2, 4}));
  EXPECT_TRUE(is(optim::cosine_annealing_warm_restarts(4, 1, 3), {4, 4, 3, 1, 4}));
  EXPECT_TRUE(is(optim::one_cycle_lr(5, 6, {0.5, 2.5, 2}), {2, 3.5, 5, 4, 2, 1, 1}));
  EXPECT_TRUE(
      is(optim::sequential_lr({optim::linear_lr(8, 0, 1, 2), optim::exponential_lr(6, 0.5)}, {4}),
         {0, 4, 8, 8, 6, 3}));
  EXPECT_TRUE(throws([] { optim::step_lr(1, 0); }, "step_size must be at least 1"));
}

TEST(Schedules, CutTheRateOnAPlateau) {
  const optim::SGD optimizer(ones({1}), {.lr = 8});
  const optim::ReduceLROnPlateau plateau(
      {.factor = 0.5, .patience = 1, .cooldown = 1, .min_lr = 3});
  std::vector<double> rates;
  for (const double metric : {5, 6, 4, 4, 4, 4, 4, 4}) {
    plateau.step(optimizer, metric);
    rates.push_back(optimizer.lr.item<double>());
  }
  EXPECT_EQ(rates, (std::vector<double>{8, 8, 8, 8, 4, 4, 4, 3}));
}

struct Training {
  nn::Sequential net = nn::to(nn::Sequential(nn::Linear(3, 8), nn::BatchNorm1d(8), nn::GELU(),
                                             nn::Dropout{0.25}, nn::Linear(8, 1)),
                              kDouble);
  optim::Optimizer optimizer = optim::AdamW(net, {.eps = 1e-4});
};
LAMINA_TREE(Training, net, optimizer);

Tensor error_of(const nn::Sequential& net, const Tensor& x) {
  return mse_loss(net(x), sum(sin(x), 1, true));
}

TEST(Training, AWholeStepIsOneGraphThatEqualsTheEagerStyle) {
  const optim::Schedule schedule = optim::one_cycle_lr(0.05, 40);
  const auto step = [&](const Training& now, const Tensor& x) {
    const auto [loss, gradient] = value_and_grad(error_of)(now.net, x);
    optim::clip_norm_(now.net, gradient, 0.5);
    now.optimizer.lr.fill_(schedule(now.optimizer.step_count));
    now.optimizer.step(now.net, gradient);
    return loss;
  };
  const Training passed;
  const Training captured = nn::deep_copy(passed);
  const Training eager = nn::deep_copy(passed);
  Training resumed;
  nn::requires_grad_(eager.net);
  const auto fast = compile(step, {.fullgraph = true});
  const auto closure =
      compile([&](const Tensor& x) { return step(captured, x); }, {.fullgraph = true});
  std::vector<double> losses;
  for (int i = 0; i < 40; ++i) {
    const Tensor x = wave({16, 3}, i);
    if (i == 20) nn::load_state_dict(resumed, nn::state_dict(passed));
    manual_seed(i);
    losses.push_back(fast(passed, x).item<double>());
    manual_seed(i);
    fast(resumed, x);
    manual_seed(i);
    closure(x);
    manual_seed(i);
    nn::zero_grad(eager.net);
    error_of(eager.net, x).backward();
    optim::clip_grad_norm_(eager.net, 0.5);
    eager.optimizer.lr.fill_(schedule(tensor(i)));
    eager.optimizer.step(eager.net);
  }
  EXPECT_EQ(fast.stats().compilations, 1);
  EXPECT_EQ(closure.stats().compilations, 1);
  EXPECT_LT(losses.back(), losses.front() / 4);
  const Tensor expected = flat(tree_leaves(passed));
  EXPECT_TRUE(close(flat(tree_leaves(resumed)), expected, 0));
  EXPECT_TRUE(close(flat(tree_leaves(captured)), expected));
  EXPECT_TRUE(close(flat(tree_leaves(eager)), expected));
}

TEST(Training, AnEnsembleStepsUnderVmapWithARateEach) {
  const std::vector<Training> members = {nn::eval(Training()), nn::eval(Training())};
  members[1].optimizer.lr.fill_(0.1);
  const Training ensemble = nn::stack_modules(members);
  const auto step = [x = wave({16, 3}, 0)](const Training& now) {
    now.optimizer.step(now.net, std::get<1>(nn::loss_and_grads(error_of)(now.net, x)));
  };
  for (int i = 0; i < 2; ++i) {
    vmap(step)(ensemble);
    for (const Training& member : members) step(member);
  }
  EXPECT_TRUE(close(flat(tree_leaves(ensemble)), flat(tree_leaves(nn::stack_modules(members)))));
}

Tensor rosenbrock(const Tensor& x) {
  const Tensor head = x.slice(0, 0, -1);
  return sum(100 * square(x.slice(0, 1) - square(head)) + square(1 - head));
}

TEST(LBFGS, FindsRosenbrocksMinimumInEitherStyle) {
  const optim::LBFGSOptions options = {.max_iter = 200, .tolerance_change = 0, .history_size = 5};
  const Tensor x = f64({-1.2, 1.0});
  const optim::LBFGS optimizer(x, options);
  EXPECT_TRUE(close(optimizer.step(x, [&] { return value_and_grad(rosenbrock)(x); }), f64(24.2)));
  EXPECT_TRUE(close(x, ones_like(x), 1e-6));
  EXPECT_LT(optimizer.func_evals.item<int64_t>(), 60);

  const Tensor leaf = zeros({10}, kDouble).requires_grad_();
  optim::LBFGS(leaf, options).step(leaf, [&] {
    Tensor loss = rosenbrock(leaf);
    loss.backward();
    return loss;
  });
  EXPECT_TRUE(close(leaf, ones_like(leaf), 1e-6));
}

TEST(LBFGS, ResumesFromItsStateAndSurvivesAFailingClosure) {
  const auto advance = [](const optim::LBFGS& optimizer, const Tensor& x) {
    optimizer.step(x, [&] { return value_and_grad(rosenbrock)(x); });
  };
  const Tensor x = zeros({4}, kDouble);
  const Tensor y = x.clone();
  const optim::LBFGS first(y, {.max_iter = 5, .max_eval = 99, .history_size = 3});
  advance(optim::LBFGS(x, {.max_iter = 10, .max_eval = 99, .history_size = 3}), x);
  advance(first, y);
  optim::LBFGS second(y, first.options);
  nn::load_state_dict(second, nn::state_dict(first));
  int calls = 0;
  const auto failing = [&] {
    if (++calls > 1) throw Error("no more data");
    return value_and_grad(rosenbrock)(y);
  };
  EXPECT_TRUE(throws([&] { second.step(y, failing); }, "no more data"));
  advance(second, y);
  EXPECT_TRUE(close(y, x, 0));
}

TEST(LBFGS, BacksAwayFromWhereTheLossIsNaN) {
  const Tensor x = f64({0.5});
  const auto loss = [](const Tensor& v) { return sum(100 * v - log(v)); };
  optim::LBFGS(x, {.max_iter = 100}).step(x, [&] { return value_and_grad(loss)(x); });
  EXPECT_TRUE(close(x, f64({0.01}), 1e-6));
}

}  // namespace
}  // namespace lamina::test
