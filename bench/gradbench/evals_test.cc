// Each eval through the protocol, on small inputs: its value against a closed form where there is
// one, and its derivative against finite differences of its value.
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>
#include <sstream>

#include <nlohmann/json.hpp>

#include "bench/gradbench/protocol.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace gradbench {
namespace {

using nlohmann::json;
using testing::HasSubstr;
using Numbers = std::vector<double>;

json respond(const std::string& module, const std::string& function, const json& input) {
  std::stringstream in;
  std::stringstream out;
  in << json{{"id", 7},
             {"kind", "evaluate"},
             {"module", module},
             {"function", function},
             {"input", input}};
  serve(in, out);
  return json::parse(out.str());
}

json output_of(const std::string& module, const std::string& function, const json& input) {
  const json response = respond(module, function, input);
  if (response["success"] != true) throw std::runtime_error(response.dump());
  return response["output"];
}

void for_each_number(json& value, const std::function<void(json&)>& visit) {
  if (value.is_number()) return visit(value);
  for (json& entry : value) for_each_number(entry, visit);
}

Numbers flat(json value) {
  Numbers numbers;
  for_each_number(value, [&](json& x) { numbers.push_back(x); });
  return numbers;
}

json random(const std::vector<int>& shape, double low = -1, double high = 1) {
  static std::mt19937 generator(1);
  if (shape.empty()) return low + (high - low) * static_cast<double>(generator()) / 0x1p32;
  json list = json::array();
  for (int i = 0; i < shape[0]; ++i)
    list.push_back(random({shape.begin() + 1, shape.end()}, low, high));
  return list;
}

// Central differences of a function, as the numbers under `keys` move along `direction` in turn.
Numbers slope(const std::string& module, const std::string& function, const json& input,
              const std::vector<std::string>& keys, const Numbers& direction) {
  constexpr double kStep = 1e-6;
  const auto at = [&](double distance) {
    json moved = input;
    size_t next = 0;
    for (const std::string& key : keys) {
      for_each_number(moved[key],
                      [&](json& x) { x = x.get<double>() + distance * direction.at(next++); });
    }
    EXPECT_EQ(next, direction.size());
    return flat(output_of(module, function, moved));
  };
  Numbers result = at(kStep);
  const Numbers before = at(-kStep);
  for (size_t i = 0; i < result.size(); ++i) result[i] = (result[i] - before[i]) / (2 * kStep);
  return result;
}

void expect_slope(double expected, const Numbers& row, const Numbers& direction) {
  EXPECT_NEAR(std::inner_product(row.begin(), row.end(), direction.begin(), 0.0), expected,
              1e-6 * (1 + std::abs(expected)));
}

// Of the function's last number.
void expect_gradient(const std::string& module, const std::string& function, const json& input,
                     const std::vector<std::string>& keys, const json& gradient) {
  const Numbers direction = flat(random({static_cast<int>(flat(gradient).size())}));
  const double expected = slope(module, function, input, keys, direction).back();
  EXPECT_GT(std::abs(expected), 1e-4);
  expect_slope(expected, flat(gradient), direction);
}

void expect_gradient(const std::string& module, const json& input, const std::string& key) {
  expect_gradient(module, "primal", input, {key}, output_of(module, "gradient", input));
}

TEST(Hello, SquaresAndDoubles) {
  EXPECT_EQ(output_of("hello", "square", 3.0), 9.0);
  EXPECT_EQ(output_of("hello", "double", 3.0), 6.0);
}

TEST(Llsq, FitsTheSignFunction) {
  // At -1, 0 and 1 the line 1 + 2 t is off by 0, 1 and 2.
  EXPECT_EQ(output_of("llsq", "primal", {{"x", {1, 2}}, {"n", 3}}), 2.5);
  expect_gradient("llsq", {{"x", random({20})}, {"n", 37}}, "x");
}

TEST(Lse, HasSharesThatSumToOne) {
  EXPECT_NEAR(output_of("lse", "primal", {{"x", {800, 800}}}), 800 + std::numbers::ln2, 1e-12);
  const json input = {{"x", random({20001})}};
  const Numbers shares = flat(output_of("lse", "gradient", input));
  EXPECT_NEAR(std::accumulate(shares.begin(), shares.end(), 0.0), 1, 1e-12);
  expect_gradient("lse", input, "x");
}

TEST(Det, ExpandsSmallAndLargeMatrices) {
  EXPECT_EQ(output_of("det", "primal", {{"A", {2, 0, 1, 1, 3, 2, 1, 1, 4}}, {"ell", 3}}), 18.0);
  // Twos on the diagonal and ones elsewhere give the size plus one.
  Numbers a(100, 1);
  for (size_t i = 0; i < 10; ++i) a[11 * i] = 2;
  EXPECT_EQ(output_of("det", "primal", {{"A", a}, {"ell", 10}}), 11.0);
  for (const int size : {4, 9})
    expect_gradient("det", {{"A", random({size * size})}, {"ell", size}}, "A");
}

TEST(Ode, IsExactForLowPowersOfTime) {
  // y[i] = x[0] ... x[i] 2^(i + 1) / (i + 1)!
  EXPECT_THAT(flat(output_of("ode", "primal", {{"x", {1, 3, 1, 2}}, {"s", 3}})),
              testing::Pointwise(testing::DoubleNear(1e-12), Numbers{2, 6, 4, 4}));
  expect_gradient("ode", {{"x", random({6}, 1, 2)}, {"s", 4}}, "x");
  expect_gradient("ode", {{"x", random({150}, 29, 30)}, {"s", 100}}, "x");
}

TEST(Kmeans, StepsToTheMeans) {
  const json line = {{"points", {{0}, {2}, {10}, {14}}}, {"centroids", {{3}, {11}}}};
  EXPECT_EQ(output_of("kmeans", "cost", line), 20.0);
  EXPECT_EQ(flat(output_of("kmeans", "dir", line)), (Numbers{2, -1}));
  // The cost is quadratic while no point changes its cluster, and Newton's step ends where it is
  // flat.
  json input = {{"points", random({40, 3})}, {"centroids", {{0, 0, 0}, {9, 9, 9}}}};
  input["points"].push_back({9.5, 8, 9});
  const Numbers step = flat(output_of("kmeans", "dir", input));
  EXPECT_GT(slope("kmeans", "cost", input, {"centroids"}, step)[0], 0.1);
  size_t next = 0;
  for_each_number(input["centroids"], [&](json& x) { x = x.get<double>() - step[next++]; });
  EXPECT_NEAR(slope("kmeans", "cost", input, {"centroids"}, flat(random({6})))[0], 0, 1e-6);
}

TEST(Gmm, HasTheGradientOfItsPosterior) {
  // A standard normal at its mean, and the density of a chi-squared of two degrees at 1.
  const json unit = {{"d", 1},       {"k", 1},
                     {"n", 1},       {"m", 0},
                     {"gamma", 1},   {"x", {{0}}},
                     {"alpha", {5}}, {"mu", {{0}}},
                     {"q", {{0}}},   {"l", json::array({json::array()})}};
  EXPECT_NEAR(output_of("gmm", "objective", unit),
              -std::log(2 * std::numbers::pi) / 2 - 0.5 - std::numbers::ln2, 1e-12);
  const json input = {{"d", 4},
                      {"k", 3},
                      {"n", 21},
                      {"m", 2},
                      {"gamma", 0.7},
                      {"x", random({21, 4})},
                      {"alpha", random({3})},
                      {"mu", random({3, 4})},
                      {"q", random({3, 4})},
                      {"l", random({3, 6})}};
  // A JSON object's members are in the order of their names.
  expect_gradient("gmm", "objective", input, {"alpha", "l", "mu", "q"},
                  output_of("gmm", "jacobian", input));
}

TEST(Lstm, HasTheGradientOfItsLoss) {
  const json input = {{"main_params", random({4, 20})},
                      {"extra_params", random({3, 5})},
                      {"state", random({4, 5})},
                      {"sequence", random({9, 5}, 0, 1)}};
  expect_gradient("lstm", "objective", input, {"main_params", "extra_params"},
                  output_of("lstm", "jacobian", input));
}

TEST(Ba, HasTheJacobianOfItsErrorsAtNoRotationToo) {
  json input = {
      {"n", 3},   {"m", 4},        {"p", 19}, {"cam", random({11})}, {"x", {0.3, -0.2, 4}},
      {"w", 0.8}, {"feat", {1, 2}}};
  for (int pass = 0; pass < 2; ++pass) {
    const json jacobian = output_of("ba", "jacobian", input);
    const Numbers values = flat(jacobian["vals"]);
    const Numbers direction = flat(random({15}));
    // Two errors, their count, the weight's error, and its count.
    const Numbers expected = slope("ba", "objective", input, {"cam", "x", "w"}, direction);
    expect_slope(expected[0], {values.begin(), values.begin() + 15}, direction);
    expect_slope(expected[1], {values.begin() + 15, values.begin() + 30}, direction);
    expect_slope(expected[3], {values.back()}, {direction.back()});
    EXPECT_EQ(jacobian["rows"][2], 30);
    EXPECT_EQ(jacobian["rows"].back(), 31 * 19);
    EXPECT_EQ(jacobian["cols"][11], 33);
    EXPECT_EQ(jacobian["cols"].back(), 33 + 12 + 18);
    for (int i = 0; i < 3; ++i) input["cam"][i] = 0;
  }
}

TEST(Ht, HasTheJacobianOfItsResiduals) {
  json parents = {-1, 0};
  for (int bone = 2; bone < 22; ++bone) parents.push_back(bone % 4 == 2 ? 1 : bone - 1);
  const json model = {{"parents", parents},
                      {"is_mirrored", true},
                      {"triangles", {{0, 1, 2}, {2, 4, 3}}},
                      {"base_relatives", random({22, 4, 4})},
                      {"inverse_base_absolutes", random({22, 4, 4})},
                      {"base_positions", random({5, 4})},
                      {"weights", random({5, 22}, 0, 0.1)}};
  for (const int pairs : {0, 1}) {
    const json input = {
        {"theta", random({26})},
        {"us", random({pairs, 2})},
        {"data", {{"model", model}, {"points", random({1, 3})}, {"correspondences", {1}}}}};
    const Numbers direction = flat(random({2 * pairs + 26}));
    const Numbers expected = slope("ht", "objective", input, {"us", "theta"}, direction);
    const json jacobian = output_of("ht", "jacobian", input);
    ASSERT_EQ(jacobian.size(), 3U);
    for (size_t i = 0; i < 3; ++i) expect_slope(expected[i], flat(jacobian[i]), direction);
  }
}

// The same path in plain C++, with the force worked out by hand.
double particle_miss(double w) {
  double x[] = {0, 8};
  double v[] = {0.75, 0};
  while (x[1] + 0.1 * v[1] > 0) {
    double force[2] = {};
    for (const double height : {10 - w, 0.0}) {
      const double cube = std::pow(std::hypot(x[0] - 10, x[1] - height), 3);
      force[0] += (x[0] - 10) / cube;
      force[1] += (x[1] - height) / cube;
    }
    for (const int i : {0, 1}) x[i] += 0.1 * std::exchange(v[i], v[i] + 0.1 * force[i]);
  }
  return std::pow(x[0] - x[1] / v[1] * v[0], 2);
}

TEST(Particle, EndsWhereTheMissIsFlatInEveryMode) {
  for (const char* modes : {"ff", "fr", "rf", "rr"}) {
    const double w = output_of("particle", modes, {{"w", 0.1}});
    const auto difference = [](double at) {
      return (particle_miss(at + 1e-6) - particle_miss(at - 1e-6)) / 2e-6;
    };
    EXPECT_LT(std::abs(difference(w)), 1e-2 * std::abs(difference(0.1))) << modes;
    EXPECT_LT(particle_miss(w), 1e-5) << modes;
  }
}

TEST(Saddle, DescendsAlongTheRayFromItsStartInEveryMode) {
  for (const char* modes : {"ff", "fr", "rf", "rr"}) {
    const Numbers point = flat(output_of("saddle", modes, {{"start", {1, -2}}}));
    ASSERT_EQ(point.size(), 4U);
    // Each descent scales its start by one factor, which ends small and not zero.
    EXPECT_GT(point[0], 0) << modes;
    EXPECT_LT(point[0], 1e-4) << modes;
    const Numbers expected = {point[0], -2 * point[0], point[0], -2 * point[0]};
    EXPECT_THAT(point, testing::Pointwise(testing::DoubleNear(1e-15), expected)) << modes;
  }
}

TEST(Protocol, TimesCompilationApartAndRunsAsOftenAsAsked) {
  const json timings = respond("lse", "primal", {{"x", {1, 2}}, {"min_runs", 3}})["timings"];
  ASSERT_EQ(timings.size(), 4U);
  EXPECT_EQ(timings[0]["name"], "compile");
  EXPECT_EQ(timings[3]["name"], "evaluate");
}

TEST(Protocol, SaysWhyItCannotEvaluate) {
  const auto error = [](const char* module, const char* function, const json& input) {
    const json response = respond(module, function, input);
    EXPECT_EQ(response["success"], false);
    EXPECT_EQ(response["id"], 7);
    return response.value("error", "");
  };
  EXPECT_THAT(error("other", "primal", 1), HasSubstr("no module \"other\""));
  EXPECT_THAT(error("lse", "dir", 1), HasSubstr("no function \"dir\""));
  EXPECT_THAT(error("llsq", "primal", {{"n", 3}}), HasSubstr("no /x"));
  EXPECT_THAT(error("det", "primal", {{"A", {1, 2, 3}}, {"ell", 2}}),
              HasSubstr("/A has a list of 3 where one of 4"));
  EXPECT_THAT(error("ode", "primal", {{"x", {1}}, {"s", 0}}), HasSubstr("/s must be"));
  EXPECT_THAT(error("hello", "square", 1e200), HasSubstr("not finite"));
  std::stringstream in("{\"id\": 0, \"kind\": \"start\"}\r\n\n{\"id\": 1,\n");
  std::stringstream out;
  EXPECT_THROW(serve(in, out), std::runtime_error);
  EXPECT_EQ(out.str(), "{\"id\":0,\"tool\":\"lamina\"}\n");
}

}  // namespace
}  // namespace gradbench
