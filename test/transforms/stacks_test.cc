// Every stack of up to three transforms. Each transform is held against a loop or finite
// differences of the stack below it, which was checked before, down to the plain function.
#include <string>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

Tensor direction(X x) { return wave(x.shape(), 5, x.dtype()); }
Tensor examples(X x) { return stack({x, 0.5 * x + 0.1}, -1); }

Tensor difference(const Function& f, X x, X step) {
  constexpr double kStep = 1e-5;
  return (f(x + kStep * step) - f(x - kStep * step)) / (2 * kStep);
}

Tensor differences(const Function& f, X x) {
  Tensors columns;
  for (const Tensor& step : eye(x.numel(), x.options()).unbind()) {
    columns.push_back(difference(f, x, step.reshape(x.shape())));
  }
  return stack(columns, -1).reshape(internal::joined(columns[0].shape(), x.shape()));
}

Function to_number(const Function& f) {
  return [f](X x) {
    const Tensor y = f(x);
    return sum(y * direction(y));
  };
}

struct Transform {
  const char* name;
  Function (*apply)(const Function& f);
  Tensor (*expected)(const Function& f, X x);
};

Tensor unchanged(const Function& f, X x) { return f(x); }

const Transform kTransforms[] = {
    {"vmap",
     [](const Function& f) -> Function {
       return [f](X x) { return vmap(f, {.in_dims = {-1}})(examples(x)); };
     },
     [](const Function& f, X x) {
       return stack({f(examples(x).select(-1, 0)), f(examples(x).select(-1, 1))});
     }},
    {"jvp",
     [](const Function& f) -> Function {
       return [f](X x) { return std::get<1>(jvp(f, x, direction(x))); };
     },
     [](const Function& f, X x) { return difference(f, x, direction(x)); }},
    {"grad", [](const Function& f) -> Function { return grad(to_number(f)); },
     [](const Function& f, X x) { return differences(to_number(f), x); }},
    {"jacfwd", [](const Function& f) -> Function { return jacfwd(f); }, differences},
    {"jacrev", [](const Function& f) -> Function { return jacrev(f); }, differences},
    {"make_fx",
     [](const Function& f) -> Function { return [f](X x) { return make_fx(f)(x + 1)(x); }; },
     unchanged},
    {"compile", [](const Function& f) -> Function { return compile(f, {.fullgraph = true}); },
     unchanged},
};

// Returns how many stacks it checked.
int check_stacks(const Function& f, const std::string& name, X x, int depth) {
  int count = 0;
  for (const Transform& transform : kTransforms) {
    const Function g = transform.apply(f);
    const std::string stack = std::string(transform.name) + "(" + name + ")";
    const Tensor actual = g(x);
    EXPECT_TRUE(close(actual, transform.expected(f, x), 1e-6)) << stack;
    EXPECT_TRUE(close(g(x.to(DType::kFloat32)), actual.to(DType::kFloat32), 1e-3)) << stack;
    count += 1 + (depth > 1 ? check_stacks(g, stack, x, depth - 1) : 0);
  }
  return count;
}

void check(const Function& f, const Shape& shape) {
  EXPECT_EQ(check_stacks(f, "f", wave(shape, 1), 3), 7 + 7 * 7 + 7 * 7 * 7);
}

TEST(Stacks, OverNumbers) {
  check([](X x) { return 2.0 * sin(x) / 3 + pow(x, 3) - 1.0 / (2 + x); }, {3});
}

TEST(Stacks, OverAZeroDimTensor) {
  check([](X x) { return 0.5 * exp(x) * x + 1; }, {});
}

TEST(Stacks, OverInnerConstants) {
  check(
      [](X x) {
        return tanh(matmul(tensor({{1.0, -2.0}, {0.5, 3.0}}, x.options()), x) * arange(1, 3));
      },
      {2});
}

TEST(Stacks, OverACapturedTensor) {
  const Tensor w = wave({2, 3}, 2);
  check([&](X x) { return softmax(matmul(x, w.to(x.dtype())), -1)[0]; }, {1, 2});
}

TEST(Stacks, OverViewsAndWrites) {
  check(
      [](X x) {
        Tensor out = ones({2, 2}, x.options());
        const Tensor row = out[0];
        out.diagonal() *= sin(x);
        out[1] += row * x[1];
        return out.t();
      },
      {2});
}

}  // namespace
}  // namespace lamina::test
