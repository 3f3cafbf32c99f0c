// A misused op throws the same error eagerly, on fake tensors, in a trace and in a batch.
#include <string>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

std::string first_line(const std::function<void()>& run) {
  try {
    run();
  } catch (const Error& error) {
    const std::string message = error.what();
    return message.substr(0, message.find('\n'));
  }
  return "nothing was thrown";
}

// `f` is called with a float32[2, 3].
void expect_error(const Function& f, const std::string& text) {
  const std::string eager = first_line([&] { f(ones({2, 3})); });
  EXPECT_NE(eager.find(text), std::string::npos) << eager;
  EXPECT_EQ(eager, first_line([&] {
              const FakeMode mode;
              f(ones({2, 3}));
            }));
  EXPECT_EQ(eager, first_line([&] { compile(f)(ones({2, 3})); }));
  EXPECT_EQ(eager, first_line([&] { vmap(f)(ones({7, 2, 3})); }));
  EXPECT_EQ(eager, first_line([&] { vmap(jacfwd(f), {.in_dims = {1}})(ones({2, 7, 3})); }));
}

TEST(Errors, NameShapesThatDoNotFit) {
  expect_error([](X x) { return x + ones({4}); }, "add: ");
  expect_error([](X x) { return x > ones({4}); }, "gt: ");
  expect_error([](X x) { return where(x > 0, x, ones({4})); }, "float32[4]");
  expect_error([](X x) { return matmul(x, x); },
               "matmul: cannot multiply float32[2, 3] by float32[2, 3]");
  expect_error([](X x) { return dot(x, x); }, "dot: ");
  expect_error(
      [](X x) {
        return x.reshape({4, -1});
      },
      "reshape: cannot arrange 6 elements of float32[2, 3]");
  expect_error([](X x) { return x.t().view({6}); }, "view: the strides of this float32[3, 2]");
  expect_error([](X x) { return x.expand({4, 3}); }, "expand: cannot broadcast float32[2, 3]");
  expect_error(
      [](X x) {
        return cat({x, x.t()});
      },
      "cat: cannot join float32[2, 3] and float32[3, 2]");
  expect_error([](X x) { return stack({x, x[0]}); }, "stack: ");
  expect_error([](X x) { return x[0].copy_(x); }, "copy_: cannot broadcast float32[2, 3]");
  expect_error([](X x) { return amax(x.slice(1, 0, 0), 1); },
               "dims [1] of float32[2, 0] hold no element");
  expect_error([](X x) { return x * zeros({-1}); }, "zeros: ");
  expect_error(
      [](X x) {
        return x[0].expand({int64_t{1} << 40, int64_t{1} << 40, 3});
      },
      "expand: ");
}

TEST(Errors, NameDtypesThatDoNotFit) {
  expect_error([](X x) { return matmul(x, x.t().to(DType::kFloat64)); }, "the dtypes differ");
  expect_error([](X x) { return where(x, x, x); }, "must be a bool tensor");
  expect_error([](X x) { return x & -x; }, "bitwise_and: ");
  expect_error([](X x) { return -(x > 0); }, "neg: ");
  expect_error([](X x) { return mean(x.to(DType::kInt64)); }, "mean: ");
  expect_error([](X x) { return x.to(DType::kInt64) += 0.5; }, "add_: the result is float32");
}

TEST(Errors, NameDimsAndIndicesOutOfRange) {
  expect_error([](X x) { return sum(x, 2); }, "sum: dim 2 is out of range for float32[2, 3]");
  expect_error([](X x) { return softmax(x, -3); }, "softmax: dim -3 is out of range");
  expect_error([](X x) { return sum(x, {0, -2}); }, "twice");
  expect_error([](X x) { return x.permute({0}); }, "permute: ");
  expect_error([](X x) { return x.unsqueeze(3); }, "unsqueeze: dim 3");
  expect_error([](X x) { return x[2]; }, "index 2 is out of range for dim 0");
  expect_error([](X x) { return x.select(1, -4); }, "index -4 is out of range for dim 1");
  expect_error([](X x) { return x.narrow(1, 2, 2); }, "narrow: ");
  expect_error([](X x) { return x.slice(0, 0, 2, 0); }, "slice: ");
  expect_error([](X x) { return x.unfold(1, 4, 1); }, "unfold: ");
}

TEST(Errors, IntegerDivisionByZeroIsOne) {
  EXPECT_TRUE(throws([] { floor_divide(tensor({1}), 0); }, "zero"));
  EXPECT_TRUE(throws([] { vmap([](X x) { return 5 % x; })(tensor({1, 0})); }, "zero"));
}

}  // namespace
}  // namespace lamina::test
