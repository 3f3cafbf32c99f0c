// Long chains, long runs, large tensors, and the limits past which Lamina refuses.
#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>

#include "test/support/support.h"
#include "test/support/sweep.h"

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define LAMINA_SANITIZER_ALLOCATES
extern "C" size_t __sanitizer_get_current_allocated_bytes();  // g++ has no header for it.
#endif

namespace lamina::test {
namespace {

constexpr int kMillion = 1000000;

// A thread of a simulator may have no more.
void on_small_stack(std::function<void()> run) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
#ifndef LAMINA_SANITIZER_ALLOCATES
  pthread_attr_setstacksize(&attributes, 1 << 20);
#endif
  const auto start = [](void* function) -> void* {
    (*static_cast<std::function<void()>*>(function))();
    return nullptr;
  };
  pthread_t thread;
  ASSERT_EQ(pthread_create(&thread, &attributes, start, &run), 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&attributes);
}

// Its derivative at 0 is 1.
Tensor chain(Tensor x) {
  for (int64_t left = sweep(kMillion); left > 0; left -= 2) x = -sin(x);
  return x;
}

TEST(Scale, AMillionOpsNeedNoDeepStack) {
  on_small_stack([] {
    const Tensor x = f64(0);
    EXPECT_EQ(grad(chain)(x).item<double>(), 1);
    EXPECT_EQ(std::get<1>(jvp(chain, x, f64(2))).item<double>(), 2);
    const auto traced = make_fx(chain)(x);
    EXPECT_EQ(traced.graph().nodes().size(), sweep(kMillion));
    EXPECT_EQ(traced(f64(1)).item<double>(), chain(f64(1)).item<double>());
    const Tensor leaf = f64(0).requires_grad_();
    EXPECT_EQ(autograd::grad(chain(leaf), leaf).item<double>(), 1);
  });
}

size_t bytes_in_use() {
#ifdef LAMINA_SANITIZER_ALLOCATES
  return __sanitizer_get_current_allocated_bytes();
#else
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
#endif
}

TEST(Scale, AMillionCallsKeepMemoryFlat) {
  const Tensor weight = f64({1, 2, 3}).requires_grad_();
  const Tensor x = f64({4, 5, 6});
  const auto f = [](const Tensor& y) { return sum(y * y); };
  const auto fixed = compile(grad(f));
  const auto symbolic =
      compile([&](const Tensor& y) { return f(y) * x; }, {.dynamic = Dynamic::kAlways});
  const std::function<void()> calls[] = {[&] { fixed(x); }, [&] { symbolic(x); },
                                         [&] { grad(f)(x); }, [&] { f(weight).backward(); }};
  for (const auto& call : calls) {
    for (int i = 0; i < 100; ++i) call();
    const size_t before = bytes_in_use();
    for (int64_t left = sweep(kMillion); left > 0; --left) call();
    EXPECT_LT(bytes_in_use(), before + sweep(100000));
  }
}

TEST(Scale, TensorsMayHaveMoreThanTwoBillionElements) {
#ifdef __SANITIZE_THREAD__
  GTEST_SKIP() << "ThreadSanitizer's shadow would add 16 GiB to the 4 GiB of these tensors";
#endif
  constexpr int64_t kRow = 1 << 16;
  constexpr int64_t kCount = (int64_t{1} << 31) + kRow;
  const Tensor x = ones({kCount}, DType::kUInt8);
  x[-2] = 7;
  x.index_add_(0, tensor({kCount - 3}), tensor({2}, DType::kUInt8));
  EXPECT_EQ(index_select(x, 0, tensor({kCount - 3})).item<int64_t>(), 3);
  EXPECT_EQ(argmax(x).item<int64_t>(), kCount - 2);
  EXPECT_EQ(amax(x + x).item<int64_t>(), 14);
  EXPECT_EQ(x.flip(0)[1].item<int64_t>(), 7);
  EXPECT_EQ(amax(x.view({-1, kRow}), 1)[-1].item<int64_t>(), 7);
  // Floating point and generated code, on views that repeat their memory.
  const Tensor rows = arange(kCount / kRow, DType::kFloat64).unsqueeze(1).expand({-1, kRow});
  const double total = 32768.0 * 32769 / 2 * kRow;
  EXPECT_EQ(sum(rows).item<double>(), total);
  EXPECT_EQ(compile([](const Tensor& y) { return sum(2 * y); })(rows).item<double>(), 2 * total);
  const auto positive = compile([](const Tensor& y) { return y > 32767; });
  EXPECT_TRUE(
      close(positive(rows).view({-1}).slice(0, -kRow - 1, -kRow + 1), tensor({false, true})));
  // No op has made a wider copy, which would take 16 GiB.
  rusage usage = {};
  getrusage(RUSAGE_SELF, &usage);
  EXPECT_LT(usage.ru_maxrss, int64_t{12} << 20);
}

TEST(Scale, NarrowIntegersAddAndCompareAsWideOnesDo) {
  for (const DType dtype : {DType::kUInt8, DType::kInt8, DType::kInt16, DType::kInt32}) {
    const Tensor base = (arange(6) * 1234567891).view({2, 3}).t().to(dtype);
    const Tensor terms = (arange(8) * -987654321).view({4, 2}).to(dtype);
    const Tensor rows = tensor({2, 0, 2, 2});
    const Tensor wide = index_add(base.to(DType::kInt64), 0, rows, terms.to(DType::kInt64));
    EXPECT_TRUE(equal(index_add(base, 0, rows, terms), wide.to(dtype))) << dtype;
    EXPECT_TRUE(equal(argmin(terms, 0), argmin(terms.to(DType::kInt64), 0))) << dtype;
    EXPECT_TRUE(equal(base.contiguous().index_add_(0, rows, terms), wide.to(dtype))) << dtype;
  }
}

TEST(Limits, OnRankAndElements) {
  Shape shape(64, 1);
  shape[40] = shape[63] = 2;
  const Tensor x = wave(shape, 1);
  const auto f = [](const Tensor& y) { return sum(y.transpose(40, 63) * y, 40).flip(-1); };
  EXPECT_TRUE(close(compile(f)(x), f(x)));
  EXPECT_TRUE(close(f(x).flatten(), sum(x.squeeze().t() * x.squeeze(), 0).flip(0)));
  EXPECT_TRUE(refuses_everywhere([](const Tensor& y) { return y.view(Shape(65, 1)); }, {1},
                                 "the limit is 64"));
  EXPECT_TRUE(throws([] { zeros({int64_t{1} << 49}); }, "the limit is 2^48"));
  EXPECT_TRUE(throws([] { ones({1}).expand({int64_t{1} << 49}); }, "the limit is 2^48"));
  EXPECT_TRUE(throws([] { zeros({int64_t{1} << 40, int64_t{1} << 40}); }, "too large"));
}

Tensor nested(int depth, const Tensor& x) {
  if (depth == 0) return x * x;
  const auto inner = [&](const Tensor& y) { return nested(depth - 1, y); };
  return depth % 2 == 0 ? functionalize(inner)(x)
                        : std::get<0>(jvp([&](const Tensor&) { return inner(x); }, x, x));
}

TEST(Limits, OnTheDepthOfTransforms) {
  on_small_stack([] {
    EXPECT_EQ(nested(128, f64(3)).item<double>(), 9);
    EXPECT_TRUE(throws([] { nested(kMillion, f64(3)); }, "The limit is 128 levels"));
    std::function<Tensor(const Tensor&)> endless;
    endless = [&](const Tensor& x) {
      return cond(
          x > 0, [&] { return endless(x - 1); }, [&] { return x; });
    };
    EXPECT_TRUE(throws([&] { compile(endless)(f64(3)); }, "nested too deeply"));
    EXPECT_TRUE(active_levels().empty());
  });
}

struct Branch {
  Tensor value;
  std::vector<Branch> children;
};
LAMINA_TREE(Branch, value, children);

TEST(Limits, OnTheDepthOfTrees) {
  on_small_stack([] {
    Branch tree = {f64(1)};
    for (int depth = 1; depth < 250; ++depth) tree = {f64(1), {tree}};
    const auto total = [](const Branch& root) { return sum(stack(tree_leaves(root))); };
    EXPECT_EQ(total(compile(grad(total))(tree)).item<double>(), 250);
    for (int depth = 250; depth < 257; ++depth) tree = {f64(1), {tree}};
    EXPECT_TRUE(throws([&] { grad(total)(tree); }, "the limit is 256"));
  });
}

}  // namespace
}  // namespace lamina::test
