// One compiled function per random program, called again and again with other shapes, strides,
// overlaps, SymInts and numbers. Every call must do what the eager call does.
#include <gtest/gtest.h>

#include <map>

#include "lamina/lamina.h"
#include "lamina/test/property/program.h"
#include "lamina/test/property/search.h"
#include "test/support/support.h"
#include "test/support/sweep.h"

namespace lamina::property {
namespace {

using test::close;

const uint64_t kPrograms = test::sweep(300);
constexpr int kCallsOfEach = 24;

struct Arguments {
  Values tensors;
  SymInt step;
  double factor;
};
LAMINA_TREE(Arguments, tensors, step, factor);

// What the arguments are made from, so that each side of a comparison gets memory of its own.
struct Recipe {
  Arguments make() const {
    Values tensors = strided ? strided_samples(shapes, seed, {.repeats = true, .overlaps = true})
                             : samples(shapes, seed);
    if (passes_one_twice && shapes.front() == shapes.back()) tensors.back() = tensors.front();
    return {tensors, step, factor};
  }

  Shapes shapes;
  uint64_t seed;
  bool strided;
  bool passes_one_twice;
  int64_t step;
  double factor;
};

// Sizes that were equal mostly stay so, which lets most calls run.
Recipe random_recipe(Shapes shapes, Random& random) {
  std::map<int64_t, int64_t> sizes = {{1, random.one_in(6) ? 2 : 1}};
  for (Shape& shape : shapes) {
    for (SymInt& size : shape) {
      const int64_t other = random.pick({0, 1, 2, 3, 3, 4, 4, 5});
      size = random.one_in(16) ? other : sizes.try_emplace(size, other).first->second;
    }
  }
  return {.shapes = shapes,
          .seed = random.bits(),
          .strided = random.one_in(3),
          .passes_one_twice = random.one_in(4),
          .step = random.between(-4, 4),
          .factor = random.pick({0.5, 0.5, 0.5, 0.5, 0.5, 0.0, -0.0})};
}

// The program, and then uses of the host values: as numbers, as a bound and in a branch.
auto with_host_values(const ListFunction& program) {
  return [program](Arguments& given) {
    Values results = program(given.tensors);
    const Tensor first = results.front();
    results.push_back(first * given.factor + mod(given.step, 3));
    results.push_back(1 / full({}, given.factor));
    if (first.dim() > 0) results.push_back(first.slice(0, given.step));
    given.step += given.step > 2 ? SymInt(-7) : first.numel();
    return results;
  };
}

template <class F>
std::optional<Values> unless_it_throws(const F& f, Arguments& arguments, std::string& message) {
  try {
    return f(arguments);
  } catch (const Error& error) {
    message = error.what();
    return std::nullopt;
  }
}

testing::AssertionResult all_close(const Values& actual, const Values& expected) {
  if (actual.size() != expected.size()) return testing::AssertionFailure() << "another count";
  for (size_t i = 0; i < actual.size(); ++i) {
    if (auto same = close(actual[i], expected[i]); !same) return same << " in tensor " << i;
  }
  return testing::AssertionSuccess();
}

// Shows which of the results share memory with one another and with the arguments.
void write_to_both(const Values& actual, const Values& expected) {
  for (size_t i = 0; i < expected.size(); ++i) {
    try {
      expected[i] += i + 1;
    } catch (const Error&) {
      continue;  // It is an expanded view.
    }
    actual[i] += i + 1;
  }
}

template <class F>
void expect_same_call(const Compiled<F>& fast, const F& f, const Recipe& recipe) {
  Arguments plain = recipe.make();
  Arguments given = recipe.make();
  const int64_t fallbacks = fast.stats().fallbacks;
  std::string error;
  const std::optional<Values> expected = unless_it_throws(f, plain, error);
  const std::optional<Values> actual = unless_it_throws(fast, given, error);
  if (!expected && actual) {
    // An unused op may go with an error that its values cause, but not with one of its shapes.
    Arguments fake = recipe.make();
    const FakeMode mode;
    ASSERT_TRUE(unless_it_throws(f, fake, error)) << "only the eager call throws: " << error;
  } else if (!expected) {
    const Arguments after = fast.stats().fallbacks > fallbacks ? plain : recipe.make();
    ASSERT_TRUE(all_close(given.tensors, after.tensors)) << "after an error";
    ASSERT_EQ(given.step, after.step);
  } else {
    ASSERT_TRUE(actual) << "only the compiled call throws: " << error;
    ASSERT_TRUE(all_close(*actual, *expected)) << "of the results";
    ASSERT_TRUE(all_close(given.tensors, plain.tensors)) << "of the arguments";
    ASSERT_EQ(given.step, plain.step);
    write_to_both(*actual, *expected);
    ASSERT_TRUE(all_close(*actual, *expected)) << "of the results, after writes to them";
    ASSERT_TRUE(all_close(given.tensors, plain.tensors)) << "of the arguments, after those writes";
  }
}

TEST(ChangingCalls, EqualTheEagerCalls) {
  CompileStats total;
  for (uint64_t seed = 0; seed < kPrograms; ++seed) {
    const Program program = random_experiment(seed).program;
    Random random(seed);
    const auto f = with_host_values(subject_of(program).value().function);
    const auto fast = compile(f, {.dynamic = random.pick({Dynamic::kAuto, Dynamic::kAlways,
                                                          Dynamic::kAlways, Dynamic::kNever}),
                                  .backend = random.pick({Backend::kDefault, Backend::kEager})});
    for (int call = 0; call < kCallsOfEach; ++call) {
      const Recipe recipe = random_recipe(program.inputs, random);
      ASSERT_NO_FATAL_FAILURE(expect_same_call(fast, f, recipe))
          << "call " << call << " of seed " << seed << ", on "
          << testing::PrintToString(recipe.shapes) << " with the step " << recipe.step << "\n"
          << source_of(program);
    }
    total.compilations += fast.stats().compilations;
    total.hits += fast.stats().hits;
    total.fallbacks += fast.stats().fallbacks;
  }
  // A stale answer needs a graph that is used again.
  EXPECT_GT(total.hits, kPrograms * kCallsOfEach / 5);
  EXPECT_LT(total.fallbacks, kPrograms * kCallsOfEach / 20);
}

}  // namespace
}  // namespace lamina::property
