// Each rule is sound, and as tight as documented. The dense derivatives are the judge.
#include "lamina/dispatch/kernel.h"
#include "lamina/sparse/rules.h"
#include "lamina/test/property/program.h"
#include "test/sparse/compare.h"

namespace lamina::test {
namespace {

enum class Order { kFirst, kSecond };
enum class Fit { kSound, kTight };

// One object serves all the points, of which the first is zero. A tight pattern has no entry that
// is zero, to rounding, at all of them.
void expect_matrices(Order order, Fit fit, const Function& f, const Shape& shape, int points) {
  const auto sparse = order == Order::kFirst ? sparse_jacobian(f) : sparse_hessian(f);
  const auto dense = order == Order::kFirst ? dense_jacobian : dense_hessian;
  Matrix matrix = sparse(zeros(shape, DType::kFloat64));
  Tensor seen = zeros({matrix.rows(), matrix.cols()}, DType::kBool);
  for (int seed = 1; seed <= points; ++seed) {
    const Tensor x = property::sample(shape, seed);
    const Tensor expected = dense(f, x);
    if (!isfinite(expected).all().item<bool>()) continue;
    EXPECT_FALSE(sparse.into(matrix, x));
    ASSERT_TRUE(close(dense_of(matrix), expected, 1e-7)) << make_fx(f)(x).graph();
    seen = seen | (abs(expected) > 1e-13);
  }
  if (fit == Fit::kTight) {
    EXPECT_TRUE(close(dense_of(sparse.pattern()) != 0, seen))
        << make_fx(f)(property::sample(shape, 1)).graph();
  }
}

void expect_tight(const Shape& shape, const std::vector<Function>& functions) {
  for (const Function& f : functions) expect_matrices(Order::kFirst, Fit::kTight, f, shape, 24);
}

Tensor gram(X x) { return property::gram(x); }

TEST(Patterns, EveryPrimitiveHasARule) {
  for (const internal::Primitive* primitive : internal::registered_primitives()) {
    EXPECT_NE(internal::sparse::find_rule(*primitive), internal::sparse::everything)
        << primitive->name;
  }
  EXPECT_FALSE(internal::registered_primitives().empty());
}

TEST(Patterns, PassThroughComplexNumbersAndSpectra) {
  expect_tight({3, 5}, {[](X x) { return abs(exp(complex(x, x.flip(1) * x)) + 3); },
                        [](X x) { return irfft(square(rfft(x)), 5); }});
  EXPECT_TRUE(throws([] { sparse_jacobian([](X x) { return fft(x); })(wave({3}, 1)); }, "real()"));
}

TEST(Patterns, AFunctionThatIsNotZeroAtZeroIsNotTakenForZero) {
  const Function f = [](X x) {
    const Tensor padded = pad(x.slice(0, 0, 1), {0, 1});
    Tensors parts = {padded * x,
                     pow(padded, 0) * x,
                     pow(2, padded) * x,
                     atan2(padded, -1) * x,
                     prod(padded.slice(0, 0, 0)) * x,
                     (padded == 0)[1] * x,
                     (padded <= 0) * x};
    for (const auto unary :
         std::initializer_list<Tensor (*)(X)>{exp, expm1, log1p, sigmoid, sin, cos, tan, atan, sinh,
                                              cosh, tanh, asinh, erf, erfc, abs, ceil}) {
      parts.push_back(unary(padded) * x);
    }
    parts.push_back(acos(padded / 2) * x);
    parts.push_back(cbrt(padded) * x);
    return cat(parts);
  };
  expect_tight({2}, {f});
}

TEST(Patterns, MovingElementsIsTight) {
  expect_tight(
      {3, 4},
      {[](X x) {
         return cat({x.slice(1, 1, 4, 2).t().flatten(), roll(x, 1, 0)[1] * x[2].flip(0)});
       },
       [](X x) {
         return pad(x, {1, 2}) * pad(x, {2, 1}, "reflect");
       },
       [](X x) { return x.flatten().unfold(0, 3, 2).prod(1) + x.diagonal().sum(); },
       [](X x) { return grad([](X y) { return y.flatten().unfold(0, 3, 2).prod(1).sum(); })(x); },
       [](X x) {
         const Tensor y = x * x;
         y[0] = 1.0;
         y.diagonal() *= x[2].slice(0, 1);
         return Tensor(y);
       }});
}

TEST(Patterns, ConstantIndicesAndMasksAreTight) {
  const Tensor from = tensor({0, 1, 2, 4, 4});
  const Tensor to = tensor({1, 2, 3, 5, 0});
  const Tensor mask = tensor({true, false, false, true, true, false});
  expect_tight(
      {6}, {[&](X x) { return index_add(zeros_like(x), 0, to, sin(x[from] - x[to])); },
            [&](X x) { return index_copy(x, 0, from, exp(x[to])); },
            [&](X x) { return where(mask, x, x.flip(0)) + (~mask).to(x.dtype()) * roll(x, 1) / 2; },
            [&](X x) { return where(mask & (x > 0), roll(x, 1), 0.0); },
            [&](X x) { return x[mask] * x[~mask]; }});
}

TEST(Patterns, AConstantConditionPicksItsBranch) {
  const auto jacobian = sparse_jacobian([](X x, X flipped) {
    return cond(
        flipped, [&] { return x.flip(0); }, [&] { return x * 2; });
  });
  EXPECT_EQ(jacobian(f64({1, 2}), tensor(true)).nonZeros(), 2);
  EXPECT_TRUE(close(dense_of(jacobian(f64({1, 2}), tensor(false))), f64({{2, 0}, {0, 2}})));
}

TEST(Patterns, ReductionsAndScansKeepToTheirLanes) {
  expect_tight({3, 2}, {[](X x) {
                          return cat({x.sum(0), x.prod(1), x.amax(1), softmax(x, 1).flatten()});
                        },
                        [](X x) {
                          return cat({cumsum(x, 0), cumprod(x, 1)});
                        },
                        [](X x) { return grad([](X y) { return exp(cumsum(y, 0)).sum(); })(x); }});
}

TEST(Patterns, HoldForEveryBranchAndComputedIndex) {
  expect_tight({3, 2},
               {[](X x) { return where(x > 0, roll(x, 1, 0), maximum(x, x.flip(1))) + relu(x); },
                [](X x) { return std::get<0>(sort(x, 1)); },
                [](X x) { return gather(x, 1, (x.flip(0) > 0).to(DType::kInt64)); },
                [](X x) { return scatter_add(zeros_like(x), 1, (x > 0).to(DType::kInt64), x * x); },
                [](X x) {
                  return cond(
                      x[0][0] > 0, [&] { return x[1] * 2; }, [&] { return sin(x[2]); });
                }});
}

TEST(Patterns, WhatHasNoDerivativeHasNoEntries) {
  expect_tight({4}, {[](X x) {
                       return x * detach(x.sum()) + floor(x.flip(0)) + roll(x, 1).to(DType::kInt64);
                     },
                     [](X x) {
                       const Tensor scale = [&] {
                         const NoGrad constant;
                         return x.sum();
                       }();
                       return x * scale;
                     },
                     [](X x) { return ones_like(x); }});
}

TEST(Patterns, ProductsSkipTheZerosOfAConstant) {
  const Tensor d = f64({{2, -1, 0}, {0, 0, 0}, {0, 3, 1}});
  expect_tight({3, 3},
               {[&](X x) { return matmul(d, x) + matmul(sin(x), d.t()); },
                [](X x) { return matmul(tril(x), x[0]); }, [](X x) { return matmul(x, x); }});
}

TEST(Patterns, BatchedMatricesStayApart) {
  expect_tight({2, 3, 3}, {[](X x) { return cholesky(x + 6 * eye(3, x.options())); }});
  expect_tight({3, 2, 2},
               {[](X x) { return matmul(x, x[0]); },

                [](X x) { return solve(gram(x), x.flip(0)); },
                [](X x) { return solve_triangular(x + 4, x.flip(0) + 1, /*upper=*/true); },
                [](X x) { return det(x) + std::get<1>(slogdet(gram(x))); },
                [](X x) {
                  return matrix_exp(x) + pinv(gram(x)) +
                         std::get<0>(qr(x + 2 * eye(2, x.options())));
                },
                [](X x) { return svdvals(x) + std::get<0>(eigh(gram(x))); },
                [](X x) { return vmap([](X m) { return m[0] * m[1].sum(); })(x); }});
}

TEST(Patterns, ConvolutionsReachOnlyTheirWindows) {
  const Tensor laplacian = f64({{0, 1, 0}, {1, -4, 1}, {0, 1, 0}}).view({1, 1, 3, 3});
  const Tensor w = wave({4, 1, 2, 2}, 1);
  const ConvOptions odd = {.stride = {2, 1}, .padding = 1, .dilation = {1, 2}, .groups = 2};
  const Tensor y = wave(conv2d(zeros({1, 2, 4, 3}, w.options()), w, {}, odd).shape(), 2);
  const auto weighted = [&](X a, X b) { return sum(square(conv2d(a, b, {}, odd)) * y); };
  expect_tight({1, 2, 4, 3},
               {[&](X x) {
                  return conv2d(x.view({2, 1, 4, 3}), laplacian, {}, {.padding = 1});
                },
                [&](X x) {
                  return conv2d(x, x.flatten().slice(0, 0, 16).view({4, 1, 2, 2}), {}, odd);
                },
                [&](X x) {
                  return conv_transpose2d(x, w.view({2, 2, 2, 2}), {},
                                          {.stride = 2, .padding = 1, .groups = 2});
                },
                [&](X x) { return grad<1>(weighted)(x, w); }});
}

TEST(Patterns, LoopsAreFollowed) {
  const auto diffuse = [](X u) { return u + sin(roll(u, 1)); };
  expect_tight({7},
               {[](X x) {
                  const auto step = [](X last, X now) { return std::tuple(now * 2, last * now); };
                  return std::get<1>(scan(step, x[0], x, {.reverse = true}));
                },
                [](X x) {
                  const auto step = [&](X i, std::tuple<>) { return std::tuple(i + 2, sin(x[i])); };
                  return std::get<1>(scan(step, tensor(0), std::tuple(), {.length = 3}));
                },
                [&](X x) {
                  const auto step = [&](X i, X u) { return std::tuple(i + 1, diffuse(u)); };
                  return std::get<1>(
                      while_loop([](X i, X) { return i < 2; }, step, std::tuple(tensor(0), x)));
                },
                [&](X x) {
                  return while_loop([](X u) { return u[0] < 0.5; }, diffuse, x, {.max_steps = 2});
                },
                [](X x) {
                  const auto step = [&](X u) { return u / 2 + sin(roll(x, 1)) / 1000; };
                  return while_loop([](X u) { return abs(u).amax() > 0.01; }, step, x);
                },
                [&](X x) { return checkpoint(diffuse, x); }});
}

TEST(Patterns, ALoopOfUnknownLengthReachesAllThatItCan) {
  expect_tight({2, 3}, {[](X x) {
                 const auto step = [](X u) { return (u + roll(u, 1, 1)) / 3; };
                 return while_loop([](X u) { return abs(u).amax() > 0.01; }, step, x);
               }});
}

TEST(Patterns, AnErrorInABranchThatIsNotTakenIsNone) {
  const Tensor beyond = tensor({9, 0, 1});
  const Function f = [&](X x) {
    return cond(
        x[0] > 100, [&] { return Tensor(x[beyond]); }, [&] { return sin(x); });
  };
  expect_matrices(Order::kFirst, Fit::kSound, f, {3}, 1);
  EXPECT_TRUE(throws([&] { sparse_jacobian([&](X x) { return x[beyond]; })(wave({3}, 1)); },
                     "out of range"));
}

// Its rule is not the derivative of `forward`.
struct Shifted : lamina::Function<Shifted> {
  static Tensor forward(Context& context, X x) {
    context.save(x);
    return round(x);
  }
  static Tensor backward(const Context& context, X cotangent) {
    return roll(cotangent * cos(context.saved(0)), 1, -1);
  }
};

// It has no forward mode.
struct Clipped : lamina::Function<Clipped> {
  static Tensor forward(Context& /*context*/, X x) { return x * 3; }
  static Tensor backward(const Context& /*context*/, X cotangent) {
    return clamp(cotangent * 3, -2, 2);
  }
};

TEST(Patterns, ACustomFunctionHasThatOfItsRule) {
  const Function f = [](X x) { return Shifted::apply(x); };
  expect_tight({2, 3}, {f, vmap(f)});
  // This one is not symmetric.
  expect_matrices(
      Order::kSecond, Fit::kSound, [&](X x) { return sum(f(x) * x); }, {5}, 2);

  const Function clipped = [](X x) { return Clipped::apply(x); };
  EXPECT_TRUE(close(dense_of(sparse_jacobian(clipped)(wave({3}, 1))), 2 * eye(3, DType::kFloat64)));
}

// No graph can hold its rule.
struct Reading : lamina::Function<Reading> {
  static Tensor forward(Context& context, X x) {
    context.save(x);
    return x * 1;
  }
  static Tensor jvp(const Context& context, X tangent) {
    return roll(tangent, argmax(context.saved(0)).item<int64_t>());
  }
};

// Its rule captures a tensor that the function does not.
struct Reordered : lamina::Function<Reordered> {
  static Tensor forward(Context& /*context*/, X x) { return x * 1; }
  static Tensor jvp(const Context& /*context*/, X tangent) { return tangent[*order]; }
  static inline const Tensor* order = nullptr;
};

TEST(Patterns, ARuleThatReadsOrCapturesIsNotMissed) {
  expect_tight({3}, {[](X x) { return Reading::apply(x); }});

  const Tensor order = tensor({0, 1, 2});
  Reordered::order = &order;
  const Function f = [](X x) { return Reordered::apply(x); };
  const auto jacobian = sparse_jacobian(f);
  const Tensor x = wave({3}, 1);
  EXPECT_EQ(jacobian(x).nonZeros(), 3);
  order.copy_(roll(order, 1));
  EXPECT_TRUE(close(dense_of(jacobian(x)), dense_jacobian(f, x)));
}

TEST(Patterns, HessiansLeaveLinearTermsOut) {
  const Tensor from = tensor({0, 1, 2, 4});
  const Tensor to = tensor({1, 2, 3, 5});
  for (const Function& f : std::vector<Function>{
           [](X x) { return sum(x) + 3 * x[0] * x[4] + sum(sin(x * x.flip(0)).slice(0, 0, 1)); },
           [&](X x) { return mean(exp(x[from] - x[to])); },
           [](X x) {
             return sum(log(det(gram(x.view({2, 1, 3})))));
           },
           [](X x) {
             const auto step = [](X last, X now) { return std::tuple(now, sin(last * now)); };
             return sum(std::get<1>(scan(step, x[0], x)));
           },
           [](X x) { return sum(x); }}) {
    expect_matrices(Order::kSecond, Fit::kTight, f, {6}, 2);
  }
}

// --gtest_repeat goes on to further programs.
TEST(Patterns, HoldForRandomPrograms) {
  static uint64_t seed = 0;
  for (const uint64_t last = seed + 40; seed < last; ++seed) {
    property::Random random(seed);
    const property::Program program = property::random_program(random);
    const std::optional<property::Subject> subject = property::subject_of(program);
    if (!subject) continue;
    SCOPED_TRACE(property::source_of(program));
    Shape sizes;
    SymInt total = 0;
    for (const Shape& shape : subject->inputs)
      total += sizes.emplace_back(property::count_of(shape));
    const Function f = [&](X x) {
      Tensors inputs = split_with_sizes(x, sizes);
      for (size_t i = 0; i < inputs.size(); ++i)
        inputs[i] = inputs[i].reshape(subject->inputs[i]).clone();
      Tensors outputs = subject->function(inputs);
      for (Tensor& output : outputs) output = output.flatten();
      return cat(outputs);
    };
    expect_matrices(Order::kFirst, Fit::kSound, f, {total}, 3);
    expect_matrices(
        Order::kSecond, Fit::kSound, [&](X x) { return sum(sin(f(x))); }, {total}, 3);
  }
}

}  // namespace
}  // namespace lamina::test
