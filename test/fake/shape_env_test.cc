// Symbolic integers against brute force over small signed integers.
#include "lamina/fake/symbolic/shape_env.h"

#include <array>
#include <cmath>
#include <random>
#include <sstream>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using internal::Interval;
using internal::ShapeEnv;
using internal::SymbolScope;
using internal::SymOp;

constexpr int64_t kReach = 4;
using Point = std::array<int64_t, 3>;

// Plain integer arithmetic, written apart from SymInt's. It is empty for a divisor of zero.
std::optional<int64_t> reference(SymOp op, int64_t a, int64_t b) {
  const auto floor = [&] {
    return static_cast<int64_t>(
        std::floor(static_cast<long double>(a) / static_cast<long double>(b)));
  };
  switch (op) {
    case SymOp::kAdd:
      return a + b;
    case SymOp::kSub:
      return a - b;
    case SymOp::kMul:
      return a * b;
    case SymOp::kMin:
      return std::min(a, b);
    case SymOp::kMax:
      return std::max(a, b);
    default:
      break;
  }
  if (b == 0) return std::nullopt;
  if (op == SymOp::kQuotient || op == SymOp::kRemainder)
    return op == SymOp::kQuotient ? a / b : a % b;
  return op == SymOp::kFloorDiv ? floor() : a - b * floor();
}

SymInt apply(SymOp op, SymInt a, SymInt b) {
  switch (op) {
    case SymOp::kAdd:
      return a + b;
    case SymOp::kSub:
      return a - b;
    case SymOp::kMul:
      return a * b;
    case SymOp::kQuotient:
      return a / b;
    case SymOp::kRemainder:
      return a % b;
    case SymOp::kFloorDiv:
      return floordiv(a, b);
    case SymOp::kMod:
      return mod(a, b);
    case SymOp::kMin:
      return sym_min(a, b);
    case SymOp::kMax:
      break;
  }
  return sym_max(a, b);
}

TEST(Interval, EachRuleHoldsEveryResult) {
  std::vector<Interval> intervals;
  for (int64_t low = -kReach - 1; low <= kReach; ++low) {
    for (int64_t high = std::max(low, -kReach); high <= kReach + 1; ++high) {
      intervals.push_back({low < -kReach ? -Interval::kUnbounded : low,
                           high > kReach ? Interval::kUnbounded : high});
    }
  }
  const std::vector<int64_t> samples = {-1000, -9, -4, -3, -2, -1, 0, 1, 2, 3, 4, 7, 1000};
  for (const SymOp op :
       {SymOp::kAdd, SymOp::kMul, SymOp::kFloorDiv, SymOp::kMod, SymOp::kMin, SymOp::kMax}) {
    for (const Interval& a : intervals) {
      for (const Interval& b : intervals) {
        const Interval range = range_of(op, a, b);
        for (const int64_t x : samples) {
          for (size_t j = 0; j < samples.size() && a.holds(x); ++j) {
            const auto value = reference(op, x, samples[j]);
            if (!value || !b.holds(samples[j]) || range.holds(*value)) continue;
            FAIL() << "op " << static_cast<int>(op) << " on " << x << " and " << samples[j];
          }
        }
      }
    }
  }
}

// A random straight-line program on three integers, with the comparisons that it made.
class RandomProgram {
 public:
  explicit RandomProgram(uint64_t seed) : random_(seed) {
    const SymbolScope scope(env_);
    for (size_t i = 0; i < hints_.size(); ++i) {
      lows_[i] = pick(-kReach, 1);
      hints_[i] = pick(lows_[i], kReach);
      symbolic_.push_back(env_->add_input('k', hints_[i], lows_[i], i == 0 ? kReach : INT64_MAX));
    }
    for (int i = 0; i < 3; ++i)
      symbolic_.emplace_back(constants_.emplace_back(pick(-kReach, kReach)));
    while (steps_.size() < 7) add_step();
  }

  // Wherever the guards hold, each value and each comparison must be the plain program's. Returns
  // at how many points they held.
  int check() const {
    int held = 0;
    for (int64_t a = lows_[0]; a <= kReach; ++a) {
      for (int64_t b = lows_[1]; b <= kReach; ++b) {
        for (int64_t c = lows_[2]; c <= kReach; ++c) held += static_cast<int>(check_at({a, b, c}));
      }
    }
    EXPECT_TRUE(check_at(hints_));
    return held;
  }

 private:
  struct Step {
    SymOp op;
    size_t a;
    size_t b;
    // The result's comparison with an earlier value, if one was made.
    std::optional<size_t> other;
    bool equality;
    bool answer;
  };

  int64_t pick(int64_t low, int64_t high) {
    return std::uniform_int_distribution(low, high)(random_);
  }
  size_t pick_value() { return pick(0, std::ssize(symbolic_) - 1); }

  void add_step() {
    Step step = {static_cast<SymOp>(pick(0, 8)), pick_value(), pick_value()};
    const auto hint =
        reference(step.op, env_->hint(symbolic_[step.a]), env_->hint(symbolic_[step.b]));
    if (!hint || (step.op == SymOp::kMul && ++products_ > 4)) return;
    const SymInt result = apply(step.op, symbolic_[step.a], symbolic_[step.b]);
    if (pick(0, 3) == 0) {
      step.other = pick_value();
      step.equality = pick(0, 1) == 0;
      step.answer =
          step.equality ? result == symbolic_[*step.other] : result < symbolic_[*step.other];
    }
    symbolic_.push_back(result);
    steps_.push_back(step);
  }

  bool check_at(const Point& point) const {
    SymbolValues sizes(env_.get());
    for (size_t i = 0; i < point.size(); ++i) internal::match_symbol(sizes, symbolic_[i], point[i]);
    if (env_->failed_guard({}, sizes)) return false;
    std::vector<int64_t> values(point.begin(), point.end());
    values.insert(values.end(), constants_.begin(), constants_.end());
    for (const Step& step : steps_) {
      const SymInt expression = symbolic_[values.size()];
      const int64_t value = reference(step.op, values[step.a], values[step.b]).value();
      const bool answer = step.other && (step.equality ? value == values[*step.other]
                                                       : value < values[*step.other]);
      if (sizes(expression) != value || !env_->range(expression).holds(value) ||
          answer != step.answer) {
        ADD_FAILURE() << expression << " should be " << value << " at " << Shape(point);
      }
      values.push_back(value);
    }
    return true;
  }

  std::mt19937_64 random_;
  std::shared_ptr<ShapeEnv> env_ = std::make_shared<ShapeEnv>();
  Point lows_;
  Point hints_;
  std::vector<int64_t> constants_;
  std::vector<SymInt> symbolic_;
  std::vector<Step> steps_;
  int products_ = 0;
};

TEST(ShapeEnv, RandomExpressionsAreRightWhereverTheirGuardsHold) {
  constexpr int kPrograms = 3000;
  int held = 0;
  for (int seed = 0; seed < kPrograms && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    held += RandomProgram(seed).check();
  }
  // Guards that held only at the hints would pass the rest.
  EXPECT_GT(held, 50 * kPrograms);
}

TEST(ShapeEnv, SimplifiesWithNoGuard) {
  const auto env = std::make_shared<ShapeEnv>();
  const SymbolScope scope(env);
  const SymInt n = env->add_input('s', 7, 0, INT64_MAX);
  const SymInt m = env->add_input('s', 3, 1, INT64_MAX);
  EXPECT_TRUE((n + 1) * (m - 1) == m * n + m - n - 1);
  EXPECT_TRUE(floordiv(n * m, m) == n && mod(6 * n + 4, 3) == 1 && (4 * n + 1) / 2 == 2 * n);
  EXPECT_TRUE(sym_max(n, -1) == n && sym_min(n + m, n) == n && mod(n, 4) < 4 && 2 * n != 1);
  EXPECT_EQ(env->guards(), std::vector<std::string>());
  EXPECT_TRUE(2 * n > 5 && n != 0 && n * m > 0 && n + 1 != m + 1);
  EXPECT_EQ(env->guards(), (std::vector<std::string>{"s0 >= 3", "s0 - s1 != 0"}));
}

TEST(ShapeEnv, GivesUpOnAnExpressionThatGrowsTooLarge) {
  const auto env = std::make_shared<ShapeEnv>();
  const SymbolScope scope(env);
  const SymInt k = env->add_input('k', 0, SymInt::kMin, INT64_MAX);
  SymInt power = k + 1;
  for (int i = 0; i < 10; ++i) power *= power;
  EXPECT_FALSE(power.is_symbolic());
  EXPECT_EQ(power, 1);
  EXPECT_EQ(env->guards(), std::vector<std::string>{"k0 == 0"});
}

TEST(SymInt, IsAnErrorAfterItsTrace) {
  const auto env = std::make_shared<ShapeEnv>();
  SymInt escaped;
  {
    const SymbolScope scope(env);
    escaped = 2 * env->add_input('s', 7, 0, INT64_MAX) - 1;
    EXPECT_EQ((std::ostringstream() << escaped).str(), "13");
  }
  EXPECT_EQ((std::ostringstream() << escaped).str(), "2*s0 - 1");
  EXPECT_TRUE(throws([&] { escaped + 1; }, "after its trace had ended"));
  EXPECT_TRUE(throws([&] { zeros({escaped}); }, "after its trace had ended"));
}

TEST(SymInt, ChecksItsArithmetic) {
  EXPECT_TRUE(throws([] { SymInt(INT64_MAX) + 1; }, "overflows"));
  EXPECT_TRUE(throws([] { SymInt(SymInt::kMin) - 1; }, "overflows"));
  EXPECT_TRUE(throws([] { mod(1, 0); }, "divided by zero"));
  EXPECT_EQ(Shape({SymInt(-7) / 2, SymInt(-7) % 2, floordiv(-7, 2), mod(-7, 2)}),
            Shape({-3, -1, -4, 1}));
}

}  // namespace
}  // namespace lamina::test
