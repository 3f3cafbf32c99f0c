// What a plan promises beyond equal values.
#include <atomic>
#include <cerrno>
#include <cmath>
#include <cstdlib>
#include <new>
#include <sstream>

#include "gmock/gmock.h"
#include "lamina/compiler/codegen/llvm/jit.h"
#include "test/support/support.h"

namespace {
std::atomic<int64_t> allocations = 0;
}  // namespace

// Lamina's pools get their memory from these too.
// NOLINTBEGIN(misc-new-delete-overloads,bugprone-reserved-identifier,readability-identifier-naming)
#if defined(__GLIBC__) && !defined(__SANITIZE_ADDRESS__) && !defined(__SANITIZE_THREAD__)
#define LAMINA_COUNTS_ALLOCATIONS
extern "C" {
void* __libc_malloc(size_t);
void* __libc_memalign(size_t, size_t);
void* malloc(size_t size) noexcept {
  ++allocations;
  return __libc_malloc(size);
}
int posix_memalign(void** memory, size_t alignment, size_t size) noexcept {
  ++allocations;
  *memory = __libc_memalign(alignment, size);
  return *memory != nullptr ? 0 : ENOMEM;
}
}
#endif
// NOLINTEND(misc-new-delete-overloads,bugprone-reserved-identifier,readability-identifier-naming)

namespace lamina::test {
namespace {

using internal::ir::MachineCode;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::StartsWith;

constexpr DType kFloat32 = DType::kFloat32;

// The names of the kernels that a call runs, in order.
template <class F, class... Args>
std::vector<std::string> kernels_of(const F& f, const Args&... args) {
  const auto compiled = compile(f, {.fullgraph = true});
  compiled(args...);
  const std::string report = compiled.explain();
  std::istringstream lines(report.substr(report.find("kernels:\n") + 9));
  std::vector<std::string> names;
  for (std::string line; std::getline(lines, line) && !line.empty();) {
    names.push_back(line.substr(2, line.find(" of (") - 2));
  }
  return names;
}

Tensor normalised(const Tensor& x) {
  const Tensor centred = x - mean(x, -1, true);
  return centred / sqrt(mean(centred * centred, -1, true) + 1e-5);
}

TEST(Fusion, TakesRowAndColumnReductionsAndSeveralOutputsInOneKernel) {
  const auto f = [](const Tensor& x, const Tensor& w) {
    const Tensor y = tanh(normalised(x)) * w;
    return Tensors{y, sum(y, 0), amax(y, 1)};
  };
  const Tensor x = wave({300, 77}, 1);
  const Tensor w = wave({77}, 2);
  EXPECT_THAT(kernels_of(f, x, w), ElementsAre(HasSubstr("over [300, 77]")));
  for (size_t i = 0; i < 3; ++i) EXPECT_TRUE(close(compile(f)(x, w)[i], f(x, w)[i]));
}

TEST(Fusion, TakesGathersSmallProductsAndScatterAddsInOneKernel) {
  const auto f = [](const Tensor& h, const Tensor& index, const Tensor& basis, const Tensor& w) {
    return index_add(zeros_like(h), 0, tensor(49) - index, h[index] * matmul(basis, w));
  };
  const Tensor index = remainder(arange(700) * 7, 50);
  const std::tuple args(wave({50, 40}, 1), index, wave({700, 6}, 2), wave({6, 40}, 3));
  const auto names = std::apply([&](const auto&... x) { return kernels_of(f, x...); }, args);
  EXPECT_THAT(names, ElementsAre(HasSubstr("over [700]"), HasSubstr("over [700, 40]")));
  EXPECT_TRUE(close(std::apply(compile(f), args), std::apply(f, args)));
}

TEST(Fusion, TakesTheGradientOfAStencilInTwoKernels) {
  const auto f =
      grad([](const Tensor& x) { return sum(square(x.slice(0, 1) - sin(x.slice(0, 0, -1)))); });
  const Tensor x = wave({10001}, 1);
  EXPECT_THAT(kernels_of(f, x), ElementsAre(HasSubstr("over [10000]"), HasSubstr("over [10001]")));
  EXPECT_TRUE(close(compile(f)(x), f(x)));
}

TEST(Fusion, MakesASmallProgramOneLineAndVectorisesABatchOfThem) {
  const Tensor turn = wave({3, 3}, 5);
  const auto f = jacfwd([&](const Tensor& p) {
    const Tensor q = matmul(turn, cross(p.slice(0, 0, 3), sin(p.slice(0, 2, 5))));
    return stack({q[0] / (2 + q[2] * q[2]), sum(q * q)});
  });
  EXPECT_THAT(kernels_of(f, wave({5}, 1)), ElementsAre(testing::Not(HasSubstr("over"))));
  const Tensor batch = wave({1001, 5}, 1);
  EXPECT_THAT(kernels_of(vmap(f), batch), testing::Contains(HasSubstr("over [1001]")).Times(1));
  EXPECT_TRUE(close(compile(vmap(f))(batch), vmap(f)(batch)));
}

TEST(Fusion, MakesLoopsAndBranchesPartOfTheCode) {
  const auto collatz = [](const Tensor& start) {
    const auto step = [](const Tensor& n, const Tensor& count) {
      return std::tuple(
          cond(
              remainder(n, 2) == 0, [&] { return floor_divide(n, 2); }, [&] { return 3 * n + 1; }),
          count + 1);
    };
    return std::get<1>(while_loop([](const Tensor& n, const Tensor&) { return n != 1; }, step,
                                  std::tuple(start, tensor(0))));
  };
  EXPECT_THAT(kernels_of(collatz, tensor(27)),
              ElementsAre(StartsWith("fused("), "fused(while_loop)"));
  EXPECT_EQ(compile(collatz)(tensor(27)).item<int64_t>(), 111);
}

TEST(Fusion, EndsALoopAtAnIndexError) {
  const Tensor table = arange(100, DType::kFloat64) + 1;
  const auto walk = compile([&](const Tensor& i) {
    return while_loop([&](const Tensor& j) { return table[j] > 0; },
                      [](const Tensor& j) { return j + 1; }, i);
  });
  EXPECT_TRUE(throws([&] { walk(tensor(0)); }, "index 100 is out of range"));
}

TEST(Fusion, KeepsTheErrorOfABadIndex) {
  const auto f = [](const Tensor& x, const Tensor& index) {
    return sin(x[index]) + rand({40}, x.options());
  };
  const auto compiled = compile(f);
  const Tensor x = wave({30}, 1);
  const Tensor index = remainder(arange(40), 30);
  compiled(x, index);
  index[33] = tensor(-31);
  EXPECT_TRUE(
      throws([&] { compiled(x, index); }, "index -31 is out of range for dim 0 of size 30"));
}

TEST(Fusion, LetsAZeroWinInOneLaneOfMany) {
  const auto f = grad([](const Tensor& x) { return sum(where(x > 0, sqrt(x) * log(x), x * x)); });
  const Tensor x = 2 + wave({1000}, 1);
  x[777] = f64(-1.0);
  x[778] = f64(0.0);
  const Tensor slopes = compile(f)(x);
  EXPECT_EQ(slopes[777].item<double>(), -2);
  EXPECT_TRUE(close(slopes, f(x)));
}

TEST(Fusion, KeepsWhatIeeeSaysOfAUsersZeros) {
  const auto f = [](const Tensor& x) {
    return Tensors{x * zeros_like(x), matmul(eye(3, x.options()), x), 1 / (x + 0.0), x - x.clone()};
  };
  const Tensor x = f64({HUGE_VAL, -0.0, 1.0});
  for (size_t i = 0; i < 4; ++i) EXPECT_TRUE(close(compile(f)(x)[i], f(x)[i])) << i;
}

TEST(Fusion, FindsTheFirstExtremeOrNanOfARow) {
  const Tensor x = round(wave({3, 77}, 1) * 2);
  for (const int column : {50, 75}) x[1][column] = f64(NAN);
  const auto f = [](const Tensor& y) {
    return stack({argmax(y + 1, 1), argmin(y + 1, 1), argmax(y > 5, 1)});
  };
  EXPECT_TRUE(close(compile(f)(x), f(x)));
  EXPECT_EQ(compile(f)(x)[0][1].item<int64_t>(), 50);
}

TEST(Fusion, PacksMathsFunctionsWithALargeArgumentAmongThem) {
  const auto f = [](const Tensor& q) {
    Tensor total = q[0];
    for (int i = 0; i < 7; ++i)
      total = total * cos(q[i]) + sin(q[i]) + pow(2 + sin(q[i]), q[i % 2]);
    return total;
  };
  const Tensor q = wave({7}, 1);
  const auto compiled = compile(f);
  EXPECT_TRUE(close(compiled(q), f(q), 1e-14));
  q[5] = f64(1e22);
  EXPECT_TRUE(close(compiled(q), f(q), 1e-14));
}

TEST(Fusion, SumsManyFloatsAccurately) {
  const Tensor x = full({3000, 1000}, 0.1, kFloat32);
  const auto f = [](const Tensor& y) {
    return Tensors{sum(y * 2), sum(y * 2, 0), sum((y * 2).view({2, -1}), 1)};
  };
  const Tensors sums = compile(f)(x);
  EXPECT_TRUE(close(sums[0], full({}, 6e5, kFloat32), 2e-7));
  EXPECT_TRUE(close(sums[1], full({1000}, 600, kFloat32), 2e-7));
  EXPECT_TRUE(close(sums[2], full({2}, 3e5, kFloat32), 2e-7));
}

TEST(Fusion, GivesTheSameBitsAtEveryThreadCount) {
  const auto f = compile([](const Tensor& x, const Tensor& index) {
    const Tensor y = sin(x);
    return Tensors{normalised(y), sum(y), sum(y, 0), index_add(zeros({7, 301}), 0, index, y)};
  });
  const Tensor x = wave({2003, 301}, 1, kFloat32);
  const Tensor index = remainder(arange(2003), 7);
  const int before = get_num_threads();
  set_num_threads(1);
  const Tensors alone = f(x, index);
  for (const int threads : {2, 3, 8}) {
    set_num_threads(threads);
    const Tensors shared = f(x, index);
    for (size_t i = 0; i < alone.size(); ++i) EXPECT_TRUE(close(shared[i], alone[i], 0));
  }
  set_num_threads(before);
}

TEST(Plan, NoticesEachChangeAfterManyEqualCalls) {
  const auto f = [](const Tensor& x, const Tensor& i, double gain) { return sin(x)[i] * gain; };
  const Tensor x = wave({4, 4}, 1);
  const Tensor i = tensor({1});
  const std::tuple<Tensor, double> changes[] = {{x, 3.0},
                                                {x.t(), 2.0},
                                                {x.to(kFloat32), 2.0},
                                                {x.view({2, 8}), 2.0},
                                                {wave({5, 4}, 2).slice(0, 1), 2.0}};
  for (const auto& [other, gain] : changes) {
    const auto compiled = compile(f);
    for (int call = 0; call < 5; ++call) EXPECT_TRUE(close(compiled(x, i, 2.0), f(x, i, 2.0)));
    EXPECT_EQ(compiled.stats().hits, 4);
    EXPECT_TRUE(throws([&] { compiled(x, i + 3, 2.0); }, "index 4 is out of range"));
    const auto slope = [&](const auto& g) {
      return grad([&](const Tensor& y) { return sum(g(y, i, 2.0)); })(x);
    };
    EXPECT_TRUE(close(slope(compiled), slope(f)));
    EXPECT_TRUE(close(compiled(other, i, gain), f(other, i, gain)));
  }
}

TEST(Plan, FreesItsMachineCode) {
  const int64_t before = MachineCode::live_count();
  {
    const auto f = compile([](const Tensor& x) { return sin(x) + 1; });
    f(ones({100}));
    grad([&](const Tensor& x) { return sum(f(x)); })(ones({100}));
    EXPECT_GT(MachineCode::live_count(), before);
  }
  EXPECT_EQ(MachineCode::live_count(), before);
}

TEST(Plan, RunsOnThePrebuiltKernelsWithNoJit) {
  const auto f = [](const Tensor& x) { return sum(sin(x.t()) * 2, 1); };
  const Tensor x = wave({20, 30}, 1);
  internal::ir::set_jit_enabled(false);
  EXPECT_THAT(kernels_of(f, x), ElementsAre("sin", "mul", "sum"));
  EXPECT_TRUE(close(compile(f)(x), f(x), 0));
  internal::ir::set_jit_enabled(true);
}

TEST(PlanDeathTest, SaysOnceThatLlvmIsMissing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    setenv("LAMINA_LLVM", "no-such-library.so", 1);
    const Tensor x = wave({50}, 1);
    std::exit(close(compile(sin)(x), sin(x)) && close(compile(cos)(x), cos(x)) ? 0 : 1);
  };
  EXPECT_EXIT(run(), testing::ExitedWithCode(0),
              "^[^\n]*prebuilt kernels[^\n]*no-such-library[^\n]*\n$");
}

TEST(Plan, RunsGeneratedCodeUnderTransforms) {
  const auto f = [](const Tensor& x) { return sum(sin(x) * exp(x)); };
  const auto compiled = compile(f);
  const Tensor x = wave({7, 100}, 1);
  const Tensor expected = vmap(grad(f))(x);
  const Profiler profiler;
  const Tensor actual = vmap(grad(compiled))(x);
  EXPECT_THAT(profiler.table(), HasSubstr("fused("));
  EXPECT_THAT(profiler.table(), testing::Not(testing::ContainsRegex("(^|\n) *(sin|cos|exp) ")));
  const int64_t modules = MachineCode::live_count();
  vmap(grad(compiled))(x);
  EXPECT_EQ(MachineCode::live_count(), modules);
  EXPECT_TRUE(close(actual, expected));
}

TEST(Plan, DifferentiatesTheDrawsThatItMade) {
  const auto f = compile([](const Tensor& x) { return x * rand(x.shape(), x.options()); });
  const Tensor x = ones({50}, DType::kFloat64);
  const auto [y, pullback] = vjp(f, x);
  EXPECT_TRUE(close(pullback(x), y));
  EXPECT_FALSE(close(f(x), y));
}

// Checks compile(f) against `f` on views of a matrix, and returns how many final copies a call
// makes.
template <class F>
int64_t copies_to_write(const F& f, const std::function<Tensors(const Tensor&)>& arguments) {
  const auto fast = compile(f, {.fullgraph = true});
  const Tensor memory = wave({40, 50}, 1), eager_memory = memory.clone();
  for (SymInt step = 2; step < 5; step += 1) {
    EXPECT_TRUE(close(fast(arguments(memory), step), f(arguments(eager_memory), step)));
    EXPECT_TRUE(close(memory, eager_memory));
  }
  const Profiler profiler;
  fast(arguments(memory), SymInt(5));
  for (const Profiler::Entry& entry : profiler.entries()) {
    if (entry.name == "copy_") return entry.calls;
  }
  return 0;
}

using Writer = Tensor (*)(const Tensors&, SymInt);

Tensors alone(const Tensor& x) { return {x}; }

TEST(PartialWrite, IsMadeInPlace) {
  const Writer f = [](const Tensors& x, SymInt step) {
    x[0].slice(1, step, step + 1) = x[0].sum(1, true);
    x[0].index_copy_(0, arange(20) + step, x[0].slice(0, 0, 20) * 0.5);
    x[0][step] += 1;
    return x[0].slice(1, 0, step + 1).sum(0);
  };
  EXPECT_EQ(copies_to_write(f, alone), 0);
}

TEST(PartialWrite, LeavesTheOldValueToWhatStillNeedsIt) {
  const Writer reads_later = [](const Tensors& x, SymInt step) {
    const Tensor old = x[0] * 1;
    x[0][step] = 7;
    return matmul(x[0], old.mT());
  };
  EXPECT_EQ(copies_to_write(reads_later, alone), 1);
  const Writer overlaps = [](const Tensors& x, SymInt step) {
    const Tensor old = x[1].sum();
    x[0][step] = 7;
    return old + x[1];
  };
  copies_to_write(overlaps, [](const Tensor& x) { return Tensors{x, x[3]}; });

  const Tensor x = wave({100, 100}, 1), before = x.clone();
  const auto [y, product] = vjp([&](const Tensor& w) { return w * x; }, before);
  compile([](const Tensor& x) { x[5] = 0; })(x);
  EXPECT_TRUE(close(product(ones_like(x)), before));
}

TEST(PartialWrite, IsTakenBackIfALaterOpFails) {
  // The look-up is a fused kernel for the first, and a prebuilt one for the second.
  for (const DType dtype : {kFloat32, DType::kFloat8E5M2}) {
    const auto fast = compile([](const Tensor& x, const Tensor& rows) {
      x[13] += 100;
      x.index_copy_(0, rows, x.slice(0, 0, 20) + 1);
      return index_select(x, 0, rows + x[30][0].to(DType::kInt64));
    });
    const Tensor x = wave({40, 50}, 1, dtype), before = x.clone();
    EXPECT_TRUE(throws([&] { fast(x, arange(20) % 10 + 27); }, "out of range"));
    EXPECT_TRUE(close(x, before, 0));
  }
}

TEST(Into, WritesTheCallersTensors) {
  const auto f = [](const Tensor& x) { return std::tuple(sin(x), x[0], matmul(x, x)); };
  const auto compiled = compile(f);
  const Tensor x = wave({20, 20}, 1);
  const auto [sine, row, square] = f(x);
  for (const bool transposed : {false, true}) {
    const auto blank = [&] { return transposed ? zeros_like(x).t() : zeros_like(x); };
    const std::tuple out(blank(), blank()[1], blank());
    compiled.into(out, x);
    EXPECT_TRUE(close(std::get<0>(out), sine));
    EXPECT_TRUE(close(std::get<1>(out), row));
    EXPECT_TRUE(close(std::get<2>(out), square));
  }
}

TEST(Into, MayOverwriteAnArgument) {
  const auto f = [](const Tensor& x) { return x + flip(x, 0) * 2; };
  const Tensor x = wave({101}, 1);
  const Tensor expected = f(x);
  compile(f).into(x, x);
  EXPECT_TRUE(close(x, expected));
}

TEST(Into, ChangesNothingIfItFails) {
  const auto f = compile([](const Tensor& x, const Tensor& i) { return Tensors{x * 2, x[i]}; });
  const Tensor x = wave({40}, 1);
  const Tensors out = {zeros_like(x), zeros_like(x)};
  EXPECT_TRUE(throws([&] { f.into(out, x, arange(40) + 1); }, "index 40 is out of range"));
  EXPECT_TRUE(throws(
      [&] {
        f.into(Tensors{out[0], zeros({40})}, x, arange(40));
      },
      "result 1 is float64[40], and the tensor given for it is float32[40]"));
  EXPECT_TRUE(throws([&] { f.into(out[0], x, arange(40)); }, "gives 2 tensors, and 1 were given"));
  for (const Tensor& y : out) EXPECT_TRUE(close(y, zeros_like(x)));
}

TEST(Into, LeavesASavedValueAlone) {
  const Tensor x = wave({1000}, 1);
  const Tensor expected = cos(x);
  const auto [y, product] = vjp([&](const Tensor& w) { return w * x; }, expected);
  const Tensor before = x.clone();
  compile([](const Tensor& w) { return w + 5; }).into(x, expected);
  EXPECT_TRUE(close(product(ones_like(x)), before));
}

TEST(Into, AllocatesNothingInASteadyState) {
#ifndef LAMINA_COUNTS_ALLOCATIONS
  GTEST_SKIP() << "it counts calls of glibc's malloc, which this program does not use";
#endif
  const auto step = compile([](const Tensor& q, const Tensor& w, const Tensor& a, const Tensor& b,
                               const Tensor& c, double rate) {
    const Tensor h = normalised(tanh(matmul(q, w)));
    return std::tuple(q - rate * matmul(h, w) * a + b, sum(h * c, 0));
  });
  const Tensor q = wave({64, 64}, 1);
  const std::tuple out(zeros_like(q), zeros_like(q[0]));
  const int64_t cold = allocations;
  for (int i = 0; i < 3; ++i) step.into(out, q, q, q, q, q, 0.1);
  const int64_t warm = allocations;
  for (int i = 0; i < 100; ++i) step.into(out, q, q, q, q, q, 0.1);
  EXPECT_EQ(allocations - warm, 0);
  EXPECT_GT(warm, cold);
}

}  // namespace
}  // namespace lamina::test
