// Random programs whose captures, containers, modes and generators change between calls. Each has a
// twin that runs eagerly, and the two must agree in their results and in all their state.
#include <random>

#include "lamina/nn/nn.h"
#include "test/support/support.h"
#include "test/support/sweep.h"

namespace lamina::test {
namespace {

using X = const Tensor&;
using Random = std::mt19937_64;

constexpr int64_t kWidth = 3;

int below(Random& random, int limit) { return static_cast<int>(random() % limit); }

// All that a program captures.
struct World {
  explicit World(uint64_t seed) : generator(seed) { nn::to(norm, DType::kFloat64); }

  Tensors state() const {
    Tensors all = {total, last, norm.running_mean, tensor(calls), rand({2}, generator), rand({2})};
    all.insert(all.end(), buffers.begin(), buffers.end());
    return all;
  }

  double numbers[2] = {0.5, 1.5};
  int repeats = 1;
  bool flag = false;
  Tensors buffers = {wave({kWidth}, 1), wave({kWidth}, 2)};
  Tensor total = zeros({kWidth}, DType::kFloat64);
  Tensor last = zeros({kWidth}, DType::kFloat64);
  nn::BatchNorm1d norm{kWidth};
  nn::Dropout dropout{0.25};
  Generator generator;
  int64_t calls = 0;
};

void change(World& world, Random& random) {
  const double value = 0.25 * (1 + below(random, 8));
  // clang-format off
  switch (below(random, 12)) {
    case 0: world.numbers[below(random, 2)] = value; break;
    case 1: world.repeats = below(random, 3); break;
    case 2: world.flag = !world.flag; break;
    case 3: std::swap(world.buffers.front(), world.buffers.back()); break;
    case 4: world.buffers.resize(1 + below(random, 3), world.buffers[0]); break;
    case 5: world.buffers.back() = wave({kWidth, 2}, value).select(1, below(random, 2)); break;
    case 6: world.buffers[0] *= 0.5; break;
    case 7: nn::train(world.norm, below(random, 2) == 0); break;
    case 8: world.dropout.training = !world.dropout.training; break;
    case 9: world.generator = Generator(below(random, 3)); break;
    case 10: world.generator.manual_seed(below(random, 3)); break;
    default: break;
  }
  // clang-format on
}

// A statement takes and gives [rows, kWidth].
using Statement = std::function<Tensor(World&, X)>;

// Inside a transform or a loop, a statement may not write to the world.
Statement draw_statement(Random& random, int depth, bool writes) {
  const int which = below(random, 2);
  const auto inner = [&] { return draw_statement(random, depth + 1, false); };
  switch (below(random, depth >= 2 ? 8 : writes ? 21 : 16)) {
    case 0:
      return [=](World& w, X x) { return sin(x * w.numbers[which]) + w.numbers[1 - which]; };
    case 1:
      return [](World& w, Tensor x) {
        for (int i = 0; i < w.repeats; ++i) x = tanh(x) * 1.5;
        return x;
      };
    case 2:
      return [](World& w, X x) { return w.flag ? cos(x) : x.flip(1) / w.numbers[0]; };
    case 3:
      return [](World& w, Tensor x) {
        for (const Tensor& buffer : w.buffers) x = x * 0.5 + buffer;
        return x;
      };
    case 4:
      return [](World& w, X x) { return w.dropout(x); };
    case 5:
      return [](World& w, X x) { return x + rand_like(x, w.generator); };
    case 6:
      return [](World& w, X x) { return x + 0.01 * static_cast<double>(++w.calls % 7); };
    case 7:
      return [](World& w, X x) {
        Tensor copy = x.clone();
        copy.select(1, w.repeats) *= tensor(w.numbers[1], x.options());
        return copy;
      };
    case 8:
      return
          [f = inner()](World& w, X x) { return grad([&](X y) { return sum(f(w, y) * y); })(x); };
    case 9:
      return [f = inner()](World& w, X x) {
        return std::get<1>(jvp([&](X y) { return f(w, y); }, x, x));
      };
    case 10:
      return [f = inner()](World& w, X x) {
        return std::get<1>(vjp([&](X y) { return f(w, y); }, x))(x);
      };
    case 11:
      return [f = inner()](World& w, X x) {
        return vmap([&](X row) { return f(w, row.unsqueeze(0))[0]; },
                    {.randomness = Randomness::kDifferent})(x);
      };
    case 12:
      return [f = inner()](World& w, X x) {
        const auto step = [&](X carry, X row) {
          return std::tuple(tanh(f(w, carry + row)), carry[0]);
        };
        return std::get<1>(scan(step, x.slice(0, 0, 1), x));
      };
    case 13:
      return [f = inner(), g = inner()](World& w, X x) {
        return cond(
            x[0][0] > 0.1, [&] { return f(w, x); }, [&] { return g(w, x); });
      };
    case 14:
      return [f = inner()](World& w, X x) { return checkpoint([&](X y) { return f(w, y); }, x); };
    case 15:
      return [f = inner()](World& w, X x) {
        const auto row = [&](X y) { return f(w, y.unsqueeze(0))[0]; };
        return matmul(x, jacfwd(row, {.randomness = Randomness::kSame})(x[0]));
      };
    case 16:
      return [](World& w, X x) { return w.norm(x); };
    case 17:
      return [](World& w, X x) { return x + (w.total += x[0] * 0.1); };
    case 18:
      return [](World& w, X x) { return x + std::exchange(w.last, sin(x[0])); };
    case 19:
      return [](World& w, X x) {
        w.buffers.back() *= 0.9;
        return x + w.buffers.front();
      };
    default:
      return [](World& w, X x) {
        if (w.flag) w.generator.manual_seed(w.repeats);
        return x * randn_like(x, w.generator);
      };
  }
}

// Gives the results of all calls, and then the state of the world.
Tensors history_of(uint64_t seed, bool compiled, CompileStats& stats) {
  Random random(seed);
  std::vector<Statement> program(2 + below(random, 4));
  for (Statement& statement : program) statement = draw_statement(random, 0, true);
  World world(seed);
  const auto f = [&](Tensor x) {
    for (const Statement& statement : program) x = statement(world, x);
    return x;
  };
  // Most run op by op, since the plans are not in question and take most of the time.
  const auto fast = compile(
      f, {.fullgraph = true, .backend = seed % 10 == 0 ? Backend::kDefault : Backend::kEager});
  const bool resizes = below(random, 3) == 0;
  manual_seed(seed);
  Tensors history;
  for (int call = 0; call < 20; ++call) {
    const Tensor x = wave({resizes ? 2 + below(random, 4) : 2, kWidth}, call);
    history.push_back(compiled ? fast(x) : f(x));
    change(world, random);
  }
  const Tensors state = world.state();
  history.insert(history.end(), state.begin(), state.end());
  stats = fast.stats();
  return history;
}

TEST(ChangingState, CompiledProgramsEqualTheirEagerTwins) {
  CompileStats total;
  for (int64_t seed = 0; seed < sweep(400); ++seed) {
    CompileStats stats;
    const Tensors expected = history_of(seed, false, stats);
    const Tensors actual = history_of(seed, true, stats);
    ASSERT_EQ(actual.size(), expected.size()) << "seed " << seed;
    for (size_t i = 0; i < actual.size(); ++i) {
      ASSERT_TRUE(close(actual[i], expected[i])) << "seed " << seed << ", entry " << i;
    }
    total.compilations += stats.compilations;
    total.hits += stats.hits;
    total.fallbacks += stats.fallbacks;
  }
  EXPECT_GT(total.hits, 2 * total.compilations);
  EXPECT_EQ(total.fallbacks, 0);
}

}  // namespace
}  // namespace lamina::test
