// Literals that join float64, and the default dtype.
#include <filesystem>
#include <thread>

#include "lamina/io/io.h"
#include "lamina/nn/nn.h"
#include "test/accuracy/routes.h"

namespace lamina::test {
namespace {

constexpr Slack kExact = {0};

TEST(Literals, AreFloat32AndExactWhereTheyJoinFloat64) {
  EXPECT_EQ(tensor(0.1).dtype(), DType::kFloat32);
  EXPECT_EQ(tensor(0.1).item<double>(), 0.1F);
  EXPECT_EQ(tensor(0.1).to_vector<double>(), Numbers{0.1F});
  const Tensor outer = tensor({{0.1, 1e-60}, {9.81, 1e60}});
  const Tensor row = tensor({0.1, 1e-60});
  const Function routes[] = {
      [](X x) {
        return x * tensor({0.1, 1e-60});
      },
      [](X x) {
        return x * tensor({{0.1, 2.0}, {1e-60, 3.0}}).t()[0];
      },
      [&](X x) { return x * outer[0]; },
      [row](X x) { return x * row; },
      [&](X x) { return row.to(x.dtype()); },
      [&](X x) { return where(x > 0, row, x); },
      [&](X x) { return x.clone().copy_(row); },
      [&](X x) {
        return cat({x[0].view({1}) * tensor(0.1), full({1}, 1e-60)});
      },
      [&](X x) { return grad([&](X v, X weights) { return sum(v * weights); })(x, row); },
      [&](X x) { return vmap([](X v, X weight) { return v * weight; })(x, row); },
      [&](X x) {
        return cond(
            x[0] > 0, [&] { return x * outer[0]; }, [&] { return x; });
      },
      [&](X x) { return checkpoint([&](X v) { return v * row; }, x); },
      [&](X x) {
        return std::get<1>(
            scan([](X one, X weight) { return std::tuple(one, one * weight); }, x[0], row));
      },
      [](X x) {
        const Tensor gain = tensor({0.1, 1e-60});
        return while_loop([](X v) { return v[0] > 0.5; }, [&](X v) { return v * gain; }, x);
      },
  };
  for (const Function& f : routes) {
    EXPECT_TRUE(has_value(f, ones({2}, DType::kFloat64), {0.1, 1e-60}, kExact)) << &f - routes;
  }
}

TEST(Literals, AreExactAsArgumentsAndAsTheyChange) {
  const auto scaled = compile([](X x, X rate) { return x * rate; });
  const auto inside = compile([](X x, double rate) { return x * tensor(rate); });
  const Tensor one = f64({1.0});
  for (const double rate : {0.5, 0.1, 0.1, 0.1 + 1e-12, 0.25, 0.3}) {
    EXPECT_TRUE(near(scaled(one, tensor(rate)), {rate}, kExact));
    EXPECT_TRUE(near(inside(one, rate), {rate}, kExact));
    EXPECT_TRUE(
        near(scaled(one, tensor(rate, DType::kFloat32)), {static_cast<float>(rate)}, kExact));
  }
  EXPECT_EQ(scaled.stats().compilations, 1);
}

TEST(Literals, AreOrdinaryOnceWritten) {
  const std::function<void(X)> writes[] = {
      [](X x) { x.zero_(); },
      [](X x) { x *= 0; },
      [](X x) { x[0] = 0.0; },
      [](X x) { *x.data_ptr<float>() = 0; },
      [](X x) { compile([](X v) { v.slice(0, 0, 1) = 0.0; })(x); },
      [](X x) { compile([] { return zeros({1}); }).into(x); }};
  for (const auto& write : writes) {
    const Tensor x = tensor({1e-60});
    const auto widened = compile([x] { return x.to(DType::kFloat64); });
    for (int call = 0; call < 3; ++call) EXPECT_TRUE(near(widened(), {1e-60}, kExact));
    write(x);
    EXPECT_TRUE(near(x.to(DType::kFloat64), {0}, kExact)) << &write - writes;
    EXPECT_TRUE(near(widened(), {0}, kExact)) << &write - writes;
  }
}

TEST(Literals, StayExactInSavedGraphs) {
  const Tensor captured = tensor({{0.5, 0.3}, {0.7, 0.9}}).t()[1];
  const auto traced = make_fx([&](X x) {
    return cat({x * tensor({0.1, 0.2}), x * captured});
  })(f64({1.0, 1.0}));
  const std::filesystem::path path = std::filesystem::path(testing::TempDir()) / "literals.graph";
  io::save_graph(path, traced);
  EXPECT_TRUE(near(io::load_graph(path)(f64({1.0, 1.0}))[0], {0.1, 0.2, 0.3, 0.9}, kExact));
}

TEST(DefaultDTypes, ReachFactoriesPromotionAndModules) {
  const auto dtypes = [] {
    std::vector<DType> all;
    for (const Tensor& x : {tensor(0.1), zeros({1}), full({1}, 0.5), eye(2), linspace(0, 1, 3),
                            rand({1}), arange(3) * 0.1, sqrt(arange(3)), arange(3) / 2,
                            where(tensor(true), 0.1, 0.2), nn::Linear(1, 1).weight}) {
      all.push_back(x.dtype());
    }
    return all;
  };
  const std::vector<DType> singles(dtypes().size(), DType::kFloat32);
  const std::vector<DType> doubles(singles.size(), DType::kFloat64);
  {
    const DefaultDType scope(DType::kFloat64);
    EXPECT_EQ(dtypes(), doubles);
    EXPECT_TRUE(near(arange(3) * 0.1, {0, 0.1, 0.2}, kExact));
    EXPECT_EQ((ones({1}, DType::kFloat32) * 0.1).dtype(), DType::kFloat32);
    std::thread([&] { EXPECT_EQ(dtypes(), singles); }).join();
    const LevelLoan loan;
    std::thread([&] {
      const auto borrowed = loan.borrow();
      EXPECT_EQ(dtypes(), doubles);
    }).join();
  }
  EXPECT_EQ(dtypes(), singles);
  set_default_dtype(DType::kFloat64);
  std::thread([&] { EXPECT_EQ(dtypes(), doubles); }).join();
  set_default_dtype(DType::kFloat32);
  EXPECT_TRUE(throws([] { set_default_dtype(DType::kInt64); }, "and not int64"));
  EXPECT_EQ(default_dtype(), DType::kFloat32);
}

TEST(DefaultDTypes, AreFollowedByACompiledFunction) {
  for (const Captures captures : {Captures::kAuto, Captures::kTrusted}) {
    const auto fast = compile([](X counts) { return counts * 0.1; }, {.captures = captures});
    for (const DType dtype : {DType::kFloat32, DType::kFloat64, DType::kFloat32}) {
      const DefaultDType scope(dtype);
      for (int call = 0; call < 3; ++call) EXPECT_EQ(fast(arange(3)).dtype(), dtype);
    }
    EXPECT_EQ(fast.stats().compilations, 2);
  }
}

}  // namespace
}  // namespace lamina::test
