// A compiled call equals the eager call, whatever its arguments point at.
#include <random>
#include <span>

#include "lamina/nn/nn.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

struct Partly {
  Tensor w;
  double slope = 1;
  Tensor hidden = f64(0.0);
  std::vector<int> counts = {0};
};
LAMINA_TREE(Partly, w);

// Its undeclared member lies in what would be padding.
struct Padded {
  Padded(Tensor w, bool flips) : w(std::move(w)), flips(flips) {}
  Tensor w;
  bool training = true;
  bool flips;
};
LAMINA_TREE(Padded, w, training);

struct Settings {
  const double* rate;
  int order;
};

struct Owner {
  std::unique_ptr<nn::Linear> layer = std::make_unique<nn::Linear>(2, 1);
  Tensor last;
};
LAMINA_TREE(Owner, layer, last);

TEST(Arguments, ANumberThatChangesBecomesARunTimeValue) {
  const auto fast = compile([](X x, double dt) { return std::tuple(x * dt + dt * dt, 2 * dt); });
  for (int i = 0; i < 200; ++i) {
    const double dt = 0.25 * (i / 3 % 40 + 1);  // NOLINT(bugprone-integer-division)
    const auto [value, twice] = fast(f64(3.0), dt);
    EXPECT_TRUE(close(value, f64(3 * dt + dt * dt)));
    EXPECT_EQ(twice, 2 * dt);
  }
  EXPECT_EQ(Shape({fast.stats().compilations, fast.stats().hits}), Shape({2, 198}));
}

TEST(Arguments, AHostValueThatChangesNoOpNeedsNoNewGraph) {
  const auto fast =
      compile([](X x, const std::string& name) { return std::pair(sin(x), name + "!"); });
  for (int i = 0; i < 100; ++i)
    EXPECT_EQ(fast(f64(1.0), std::to_string(i)).second, std::to_string(i) + "!");
  EXPECT_EQ(fast.stats().compilations, 1);
}

TEST(Arguments, WhatAPointerASpanOrARefPointsAtIsLive) {
  double k = 0;
  std::vector<double> values = {0, 0};
  const auto shared = std::make_shared<double>();
  Tensors tensors = {f64(0.0)};
  const auto by_ref = compile([](X x, double rate) { return x * rate; });
  const auto by_pointer = compile([](X x, const double* rate) { return x * *rate; });
  const auto by_span = compile([](X x, std::span<const double> rates) { return x * rates[1]; });
  const auto by_struct = compile([](X x, Settings settings) { return x * *settings.rate; });
  const auto by_shared =
      compile([](X x, const std::shared_ptr<double>& rate) { return x * *rate; });
  const auto by_function =
      compile([](X x, const std::function<double()>& rate) { return x * rate(); });
  const auto by_tensors = compile([](X x, std::span<const Tensor> rates) { return x * rates[0]; });
  const std::function<double()> getter = [&] { return k; };
  const Tensor x = f64(1.0);
  for (const double value : {1.0, 1.0, 1.0, 2.0, 3.0}) {
    k = values[1] = *shared = value;
    tensors[0] = f64(value);
    for (const Tensor& result :
         {by_ref(x, std::ref(k)), by_pointer(x, &k), by_span(x, std::span<const double>(values)),
          by_struct(x, Settings{&k, 1}), by_shared(x, shared), by_function(x, getter),
          by_tensors(x, std::span<const Tensor>(tensors))}) {
      EXPECT_TRUE(close(result, f64(value)));
    }
  }
}

TEST(Arguments, AMemberThatIsNotDeclaredIsLiveAndIsWrittenBack) {
  const auto read = compile([](const Partly& p) { return p.w * p.slope + p.hidden; });
  const auto flip = compile([](const Padded& p) { return p.flips ? -p.w : p.w * 1; });
  const auto count = compile([](Partly& p) {
    ++p.counts[0];
    p.hidden = p.hidden + p.w;
  });
  Partly counted = {f64(2.0)};
  for (int i = 0; i < 6; ++i) {
    const double late = i < 4 ? 1 : i;
    EXPECT_TRUE(close(read(Partly{f64(1.0), late, f64(10 * late)}), f64(11 * late)));
    EXPECT_TRUE(close(flip(Padded(f64(1.0), i == 5)), f64(i == 5 ? -1.0 : 1.0)));
    count(counted);
  }
  EXPECT_EQ(counted.counts[0], 6);
  EXPECT_TRUE(close(counted.hidden, f64(12.0)));
}

TEST(Arguments, AnObjectThatIsNoTreeIsTheCallersOwn) {
  const auto f = [](X x, std::mt19937& random) { return x * static_cast<double>(random() % 100); };
  for (const Captures captures : {Captures::kAuto, Captures::kTrusted}) {
    const auto fast = compile(f, {.captures = captures});
    for (int repeat = 0; repeat < 2; ++repeat) {
      std::mt19937 first(1);
      std::mt19937 second(1);
      for (int i = 0; i < 3; ++i) EXPECT_TRUE(close(fast(f64(1.0), first), f(f64(1.0), second)));
    }
  }
}

TEST(Arguments, ALayerBehindAPointerIsTheCallersOwn) {
  const auto replace = [](nn::Linear& layer) { layer.weight = layer.weight * 2; };
  const auto by_shared =
      compile([=](const std::shared_ptr<nn::Linear>& layer) { replace(*layer); });
  const auto by_unique = compile([=](Owner& owner) {
    replace(*owner.layer);
    owner.last = (*owner.layer)(ones({2}));
  });
  const auto by_ref = compile(replace);
  const auto layer = std::make_shared<nn::Linear>(2, 1);
  Owner owner;
  owner.layer->weight = layer->weight.clone();
  const Tensor before = layer->weight;
  for (int i = 0; i < 3; ++i) {
    by_shared(layer);
    by_ref(std::ref(*layer));
    by_unique(owner);
  }
  EXPECT_TRUE(close(layer->weight, before * 64));
  EXPECT_TRUE(close(owner.layer->weight, before * 8));
  EXPECT_TRUE(close(owner.last, (*owner.layer)(ones({2}))));
}

TEST(Arguments, ATupleOfReferencesIsWrittenBack) {
  Tensor a = f64(1.0);
  Tensor b = f64(2.0);
  const auto advance = compile([](auto& both) {
    Tensor& first = std::get<0>(both);
    const Tensor& second = std::get<1>(both);
    first = first + second;
  });
  auto tied = std::tie(a, b);
  auto wrapped = std::tuple(std::ref(a), std::ref(b));
  for (int i = 0; i < 3; ++i) {
    advance(tied);
    advance(wrapped);
  }
  EXPECT_TRUE(close(a, f64(13.0)));
}

TEST(Arguments, ALoopMayGetAnEmptyOperandOnceSizesAreSymbols) {
  const auto f = [](X x) {
    const auto step = [](X total, X row) {
      return std::tuple(total + sum(row), row.unsqueeze(1) * total);
    };
    const Tensor scanned = std::get<1>(scan(step, f64(0.0), x.t().slice(1, 1)));
    return cond(
        sum(x) > 0, [&] { return scanned.flatten() + ones({scanned.numel()}, x.options()); },
        [&] { return scanned.flatten(); });
  };
  const auto fast = compile(f, {.fullgraph = true, .dynamic = Dynamic::kAlways});
  for (const int64_t rows : {5, 1, 4})
    EXPECT_TRUE(close(fast(wave({rows, 3}, 1)), f(wave({rows, 3}, 1))));
}

}  // namespace
}  // namespace lamina::test
