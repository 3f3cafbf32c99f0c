// Common ops, and their derivatives, put no needless guard on a size: the graph that is traced at
// one length serves others.
#include "test/support/support.h"

namespace lamina::test {
namespace {

using X = const Tensor&;

struct Example {
  const char* name;
  // Of an [n, m] matrix.
  Function f;
  // The least sizes that one graph serves.
  int64_t least = 0;
};

Tensor rows_of(X x) { return arange(x.size(0)); }
Tensor images_of(X x) { return x.expand({2, 1, x.size(0), x.size(1)}); }
Tensor filters() { return wave({3, 1, 2, 2}, 7); }

#define EXAMPLE(code, ...)                                 \
  Example {                                                \
#code, [](X x) -> Tensor { return code; }, __VA_ARGS__ \
  }

std::vector<Example> examples() {
  return {
      EXAMPLE(where(x > 0, tanh(x), x * x) + sum(x, 0)),
      EXAMPLE(x / x.size(0) + mean(x, 1, true)),
      EXAMPLE(var(x, 0, 0)),
      EXAMPLE(prod(x, 1)),
      EXAMPLE(cumsum(x, 0) * cumprod(x, 1)),
      EXAMPLE(amax(x, 0), 1),
      EXAMPLE(softmax(x, 1) + log_softmax(x, 0), 1),
      EXAMPLE(logsumexp(x, 1), 1),
      EXAMPLE(std::get<0>(sort(x, 0))),
      EXAMPLE(std::get<0>(topk(x, x.size(0) - 1, 0)), 1),
      EXAMPLE(vector_norm(x)),

      EXAMPLE(x.flatten().reshape({x.size(1), x.size(0)})),
      EXAMPLE(squeeze(x.unsqueeze(0), 0).t()),
      EXAMPLE(x.slice(0, 1) - x.slice(0, 0, -1)),
      EXAMPLE(x.slice(1, 0, {}, 2)),
      EXAMPLE(x[-1], 1),
      EXAMPLE(diagonal(x, 1)),
      EXAMPLE(unfold(x, 1, 2, 2), 2),
      EXAMPLE(cat({x, x}, 1) * stack({x, x}, 2).flatten(1)),
      EXAMPLE(cat({sum(x, 0), sum(x, 1)})),
      EXAMPLE(roll(flip(x, 0), 2, 1)),
      EXAMPLE(tile(tril(x), {2, 1})),
      EXAMPLE(constant_pad_nd(x, {1, 2})),
      EXAMPLE(diag_embed(x)),

      EXAMPLE(index_select(x, 0, flip(rows_of(x), 0))),
      EXAMPLE(Tensor(x[rows_of(x)])),
      EXAMPLE(index_add(x, 0, rows_of(x) * 0, x)),
      EXAMPLE(gather(x, 1, argsort(x, 1))),
      EXAMPLE(scatter(x, 1, argsort(x, 1), x * x)),
      EXAMPLE(embedding(rows_of(x), x)),
      EXAMPLE(masked_select(x, x > 0)),
      EXAMPLE(x.clone().masked_fill_(x > 0, 1).mul_(x), 1),

      EXAMPLE(matmul(x, x.t())),
      EXAMPLE(matmul(x.unsqueeze(1), x.unsqueeze(2))),
      EXAMPLE(einsum("ij,kj->ik", x, x)),
      EXAMPLE(einsum("ij,kj,kl->il", x, x, x)),
      EXAMPLE(solve(matmul(x, x.t()) + eye(x.size(0), x.options()), x)),
      EXAMPLE(cholesky(matmul(x, x.t()) + eye(x.size(0), x.options()))),

      EXAMPLE(linear(x, x, sum(x, 1))),
      EXAMPLE(layer_norm(x, {x.size(1)})),
      EXAMPLE(scaled_dot_product_attention(x, x, x, {.is_causal = true}), 1),
      EXAMPLE(cross_entropy(x, rows_of(x) * 0), 1),
      EXAMPLE(cross_entropy(x, softmax(x, 1), {.label_smoothing = 0.1}), 1),
      EXAMPLE(conv2d(images_of(x), filters(), {}, {.stride = 2}), 2),
      EXAMPLE(max_pool2d(images_of(x), 2, {.ceil_mode = true}), 2),
      EXAMPLE(avg_pool2d(images_of(x), 2), 2),
  };
}

#undef EXAMPLE

void expect_serves_other_sizes(const char* what, const Function& f, const Example& example) {
  SCOPED_TRACE(testing::Message() << what << " of " << example.name);
  const auto traced = make_fx(f, {.mode = TraceMode::kSymbolic})(wave({4, 5}, 1));
  for (const int64_t n : {0, 1, 2, 5, 7}) {
    for (const int64_t m : {0, 1, 2, 4, 7}) {
      if (n < example.least || m < example.least) continue;
      const Tensor x = wave({n, m}, 2);
      try {
        ASSERT_TRUE(close(traced(x), f(x)));
      } catch (const Error& error) {
        FAIL() << error.what();
      }
    }
  }
}

TEST(Guards, LeaveCommonOpsAndTheirDerivativesFreeToServeOtherSizes) {
  for (const Example& example : examples()) {
    const Function slope = grad([&](X x) { return sum(sin(example.f(x))); });
    expect_serves_other_sizes("the value", example.f, example);
    expect_serves_other_sizes("the gradient", slope, example);
    expect_serves_other_sizes(
        "a second derivative", [&](X x) { return std::get<1>(jvp(slope, x, cos(x))); }, example);
  }
}

TEST(Guards, LeaveTheBatchSizeOfPerExampleGradientsFree) {
  const auto loss = [](X w, X x) { return logsumexp(tanh(matmul(w, x)) * cumprod(x, 0)); };
  const auto each = vmap(grad(loss), {.in_dims = {std::nullopt, 0}});
  const auto fast = compile(each, {.fullgraph = true, .dynamic = Dynamic::kAlways});
  const Tensor w = wave({3, 3}, 1);
  for (const int64_t n : {4, 0, 1, 3, 9}) {
    EXPECT_TRUE(close(fast(w, wave({n, 3}, 2)), each(w, wave({n, 3}, 2))));
  }
  EXPECT_EQ(fast.stats().compilations, 1) << fast.explain();
}

}  // namespace
}  // namespace lamina::test
