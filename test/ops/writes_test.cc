// Views and writes under every level.
#include "test/support/ways.h"

namespace lamina::test {
namespace {

using X = const Tensor&;
using Xs = const Tensors&;

LAMINA_IN_EVERY_WAY(Writes);

TEST_P(Writes, ABufferMadeInsideBecomesBatchedOrTracked) {
  const auto f = [](X x) {
    Tensor b = zeros({2});
    const Tensor early_view = b.slice(0, 0, 1);
    b[0] = x[1];
    return b * early_view;
  };
  EXPECT_TRUE(
      close(run(vmap(f), tensor({{1.0, 2.0}, {3.0, 4.0}})), tensor({{4.0, 0.0}, {16.0, 0.0}})));
  EXPECT_TRUE(has_jacobian(f, tensor({1.0, 2.0}), tensor({{0.0, 4.0}, {0.0, 0.0}})));
  const auto copy = [](X x) {
    Tensor b = zeros({2}, x.options());
    b[0] = x[1];
    return b;
  };
  EXPECT_TRUE(close(run(vmap(copy), tensor({{1, 2}, {3, 4}})), tensor({{2, 0}, {4, 0}})));
}

TEST_P(Writes, ACapturedCounterRisesOncePerCall) {
  const Tensor counter = tensor(0);
  const Function f = [&](X x) {
    counter += 1;
    return sum(x * x);
  };
  EXPECT_TRUE(close(run(grad(f), tensor({1.0, 2.0})), tensor({2.0, 4.0})));
  EXPECT_TRUE(close(counter, tensor(1)));
  run(vmap(hessian(f)), ones({3, 2}));
  EXPECT_TRUE(close(counter, tensor(2)));
}

TEST_P(Writes, AWriteThroughAnyViewReachesTheArgument) {
  const auto doubled = [](const Function& view) {
    const Function f = [&](X x) {
      view(x) *= 2;
      return x;
    };
    Tensor x = f64({1.0, 2.0, 3.0, 4.0, 5.0});
    const Tensor batch = stack({x, x}, 1);
    const Tensor factors = f(ones_like(x));
    EXPECT_TRUE(has_jacobian(f, x, diag(factors)));
    EXPECT_TRUE(close(run(f, x), x));
    run(vmap(f, {.in_dims = {1}}), batch);
    EXPECT_TRUE(close(batch, stack({x, x}, 1)));
    return x;
  };
  EXPECT_TRUE(
      close(doubled([](X x) { return unfold(x, 0, 1, 3); }), f64({2.0, 2.0, 3.0, 8.0, 5.0})));
  EXPECT_TRUE(close(doubled([](X x) {
                      return x.slice(0, 1).view({2, 2}).diagonal();
                    }),
                    f64({1.0, 4.0, 3.0, 4.0, 10.0})));
  EXPECT_TRUE(close(doubled([](X x) {
                      return x.expand({3, 5})[1].split(2)[2];
                    }),
                    f64({1.0, 2.0, 3.0, 4.0, 10.0})));
  EXPECT_TRUE(close(doubled([](X x) {
                      return x.slice(0, 1).view({2, 2}).t().flatten();
                    }),
                    f64({1.0, 2.0, 3.0, 4.0, 5.0})));
}

TEST_P(Writes, AViewSeesTheTangentThatIsCopiedIntoItsBase) {
  const auto f = [](Xs in) {
    const auto example = [](X x, X y, X dy) {
      const auto overwrite = [&](X source) {
        const Tensor c = clone(x);
        const Tensor v = c[0];
        c.copy_(source);
        return Tensors{v, c};
      };
      return std::get<1>(jvp(overwrite, y, dy));
    };
    return vmap(example, {.in_dims = {0, 1, 2}})(in[0], in[1], in[2]);
  };
  const Tensor dy = wave({2, 3, 4}, 3);
  const Tensors tangents = run(f, {wave({4, 2, 3}, 1), wave({2, 4, 3}, 2), dy});
  EXPECT_TRUE(close(tangents[1], dy.movedim(2, 0)));
  EXPECT_TRUE(close(tangents[0], dy[0].t()));
}

TEST_P(Writes, ASavedValueIsUnharmedByALaterWrite) {
  const auto f = [](X x) {
    const Tensor y = exp(x);
    const Tensor z = y * y;
    y += 1;
    return sum(z);
  };
  EXPECT_TRUE(has_jacobian(f, f64({0.0}), f64({2.0})));
  for (const int64_t size : {2, 2000}) {
    const auto by_constant = [&](X x) {
      const Tensor c = full_like(x, 3);
      const Tensor mask = c > 0;
      const Tensor z = where(mask, x * c, 0);
      c.zero_();
      mask.zero_();
      return sum(z);
    };
    EXPECT_TRUE(close(run(grad(by_constant), ones({size})), full({size}, 3.0)));
  }
}

TEST(Grad, BorrowedMemoryKeepsItsAddress) {
  std::vector<double> memory(1000, 3.0);
  const Tensor c = from_blob(memory.data(), {1000});
  const auto f = [&](X x) {
    Tensor z = sum(x * c);
    c.fill_(7);
    return z;
  };
  EXPECT_TRUE(close(grad(f)(ones_like(c)), full_like(c, 3)));
  EXPECT_EQ(memory[999], 7);
}

TEST_P(Writes, OverlappingInputsAreViewsOfOneBase) {
  const Tensor base = f64({1.0, 2.0, 3.0, 4.0});
  const Tensor captured = base.slice(0, 2);
  const auto f = [&](Xs in) {
    in[0] *= 10;
    return Tensors{in[1] + 0, captured + 0};
  };
  const Tensors out = run(f, {base.slice(0, 0, 3), base.slice(0, 1, {}, 2)});
  EXPECT_TRUE(close(out[0], f64({20.0, 4.0})));
  EXPECT_TRUE(close(out[1], f64({30.0, 4.0})));
  EXPECT_TRUE(close(base, f64({10.0, 20.0, 30.0, 4.0})));
}

TEST_P(Writes, TwoInputsCanBeSwapped) {
  const Tensors in = {f64({1.0}), f64({2.0})};
  run(
      [](Xs x) {
        const Tensor first = x[0].clone();
        x[0].copy_(x[1]);
        x[1].copy_(first);
        return Tensors{};
      },
      in);
  EXPECT_TRUE(close(cat(in), f64({2.0, 1.0})));
}

TEST_P(Writes, AnOutputStaysAViewOfAnInputOrOfAnotherOutput) {
  const Tensor x = zeros({2, 2});
  const auto f = [](Xs in) {
    const Tensor y = in[0] + 0;
    const Tensor z = in[0].flatten() + 0;
    return Tensors{in[0].t()[1], y[1], y, z.slice(0, 1, 3), z.slice(0, 2, 4)};
  };
  const Tensors out = run(f, {x});
  out[0] += 1;
  out[1] += 2;
  out[3] += 3;
  EXPECT_TRUE(close(x, tensor({{0.0, 1.0}, {0.0, 1.0}})));
  EXPECT_TRUE(close(out[2], tensor({{0.0, 0.0}, {2.0, 2.0}})));
  EXPECT_TRUE(close(out[4], tensor({3.0, 0.0})));
}

TEST_P(Writes, AWriteThatCannotBeKeptIsRefusedAndChangesNothing) {
  const Tensor state = zeros({2});
  const Tensor x = ones({2, 2});
  const Function leak = [&](X y) { return sum(state += y); };
  EXPECT_TRUE(throws([&] { run(vmap(leak), x); },
                     "belongs to vmap into a float32[2] tensor that was made outside"));
  EXPECT_TRUE(throws([&] { run(grad(leak), x[0]); }, "belongs to grad"));
  EXPECT_TRUE(throws(
      [&] {
        run([](X y) { return y.expand({3, 2}) += 1; }, state);
      },
      "several places"));
  const auto first = [](X a, X b) { return sum((a += 1) * b); };
  const auto second = [](X a, X b) { return sum(a * (b += 1)); };
  EXPECT_TRUE(
      throws([&] { run([&](X y) { return grad(first)(y, y); }, state); }, "overlaps another"));
  EXPECT_TRUE(
      throws([&] { run([&](X y) { return grad(second)(y, y[0]); }, state); }, "overlaps another"));
  EXPECT_TRUE(
      throws([&] { run([&](X y) { return vmap(second)(y, y); }, state); }, "overlaps another"));
}

TEST_P(Writes, InterleavedArgumentsThatShareNoElementMayBeWritten) {
  const Tensor x = ones({2, 2});
  run([](X y) { return vmap([](X a, X b) { return a += b; })(y.select(1, 0), y.select(1, 1)); }, x);
  EXPECT_TRUE(close(x, tensor({{2.0, 1.0}, {2.0, 1.0}})));
}

TEST(Functionalize, LeavesOnlyTheFinalCopyInAGraph) {
  const auto f = functionalize([](X x, X y) {
    Tensor scratch = y.clone();
    scratch[0] += 1;
    x[1] = scratch[0];
    x *= 2;
    return scratch;
  });
  const Tensor x = zeros({2});
  const auto traced = make_fx(f)(x, ones({2}));
  ASSERT_EQ(traced.graph().writes().size(), 1);
  EXPECT_EQ(traced.graph().writes()[0].target, traced.graph().inputs()[0]);
  EXPECT_TRUE(close(traced(x, ones({2})), tensor({2.0, 1.0})));
  EXPECT_TRUE(close(x, tensor({0.0, 4.0})));
}

TEST(Functionalize, ChangesNothingIfTheFunctionThrows) {
  const Tensor x = zeros({2});
  EXPECT_THROW(functionalize([](X y) { return (y += 1)[5]; })(x), IndexError);
  EXPECT_TRUE(close(x, zeros({2})));
}

TEST(Compile, TracesAgainWhenWrittenInputsOverlapOtherwise) {
  const auto fast = compile([](X a, X b) { return (a += 1) + b; });
  const Tensor x = zeros({3});
  EXPECT_TRUE(close(fast(zeros({2}), zeros({2})), tensor({1.0, 1.0})));
  EXPECT_TRUE(close(fast(x.slice(0, 0, 2), x.slice(0, 1)), tensor({2.0, 1.0})));
  x.zero_();
  EXPECT_TRUE(close(fast(x.slice(0, 1), x.slice(0, 0, 2)), tensor({1.0, 2.0})));
  EXPECT_EQ(fast.stats().compilations, 3);
}

}  // namespace
}  // namespace lamina::test
