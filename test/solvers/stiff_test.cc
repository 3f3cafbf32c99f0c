// Stiff problems with known ends. Those of the Test Set for IVP Solvers join in where LAMINA_SHARED
// names a folder that holds data/stiff_ode.
#include <cstdlib>
#include <fstream>
#include <map>
#include <sstream>

#include "nlohmann/json.hpp"
#include "test/solvers/checks.h"

namespace lamina::test {
namespace {

// Reads arithmetic on numbers and on elements such as y[2].
class Formula {
 public:
  Formula(const std::string& text, const std::map<char, Tensors>& vectors)
      : in_(text), vectors_(vectors) {}

  Tensor sum() {
    Tensor total = takes('-') ? -product() : product();
    while (in_.peek() == '+' || in_.peek() == '-')
      total = in_.get() == '+' ? total + product() : total - product();
    return total;
  }

 private:
  bool takes(char c) { return in_.peek() == c && in_.ignore(); }

  Tensor product() {
    Tensor total = factor();
    while (in_.peek() == '*' || in_.peek() == '/')
      total = in_.get() == '*' ? total * factor() : total / factor();
    return total;
  }

  Tensor factor() {
    if (takes('(')) {
      Tensor inner = sum();
      EXPECT_TRUE(takes(')'));
      return inner;
    }
    if (double number = 0; std::isdigit(in_.peek()) != 0 && in_ >> number) return f64(number);
    char name = 0;
    char bracket = 0;
    size_t index = 0;
    in_ >> name >> bracket >> index >> bracket;
    return vectors_.at(name).at(index);
  }

  std::istringstream in_;
  const std::map<char, Tensors>& vectors_;
};

void expect_six_digits(const nlohmann::json& problem) {
  const auto vector = [&](const char* key) {
    return tensor(problem[key].get<std::vector<double>>(), DType::kFloat64);
  };
  const auto end = [&](X rates) {
    const auto f = [&](X /*t*/, X y) {
      std::map<char, Tensors> vectors = {{'y', unbind(y)}, {'k', unbind(rates)}};
      for (const char name : {'r', 'f'}) {
        for (const std::string& text :
             problem.value(std::string(1, name), std::vector<std::string>())) {
          Tensor value = Formula(text, vectors).sum();
          vectors[name].push_back(std::move(value));
        }
      }
      return stack(vectors['f']);
    };
    return odeint(f, vector("y0"), f64({0, problem["t_end"].get<double>()}),
                  {.rtol = 1e-8, .atol = 1e-20, .method = OdeMethod::kStiff})
        .value[1];
  };
  const Tensor expected = vector("y_end");
  EXPECT_TRUE(close(compile(end, {.fullgraph = true})(vector("k")) / expected, ones_like(expected),
                    0.5e-6));
}

TEST(StiffOdeint, ReachesSixDigits) {
  // Kaps' problem, whose solution is exp(-2 t) and exp(-t) for any rate.
  expect_six_digits({{"t_end", 2},
                     {"y0", {1, 1}},
                     {"k", {1e8}},
                     {"r", {"y[1]*y[1]"}},
                     {"f", nlohmann::json::array({"-(k[0]+2)*y[0]+k[0]*r[0]", "y[0]-y[1]-r[0]"})},
                     {"y_end", {std::exp(-4), std::exp(-2)}}});
  const char* shared = std::getenv("LAMINA_SHARED");
  if (shared == nullptr || *shared == 0) return;
  const auto problems = nlohmann::json::parse(
      std::ifstream(shared + std::string("/data/stiff_ode/ivp_test_set.json")))["problems"];
  EXPECT_EQ(problems.size(), 5);
  for (const auto& entry : problems.items()) {
    SCOPED_TRACE(entry.key());
    expect_six_digits(entry.value());
  }
}

}  // namespace
}  // namespace lamina::test
