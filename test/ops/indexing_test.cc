#include <limits>

#include "test/support/support.h"

namespace lamina::test {
namespace {

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// Element [i, j, k] is 12 i + 4 j + k.
Tensor cube() { return arange(24).reshape({2, 3, 4}); }

TEST(Gather, TakesACornerWhenTheIndexIsSmaller) {
  EXPECT_TRUE(close(gather(cube()[0], 1, tensor({{3, 0}, {1, 1}})), tensor({{3, 0}, {5, 5}})));
  EXPECT_TRUE(close(take(cube()[0].t(), tensor({{1, -1}})), tensor({{4, 11}})));
  EXPECT_TRUE(close(take_along_dim(cube()[0], tensor({{-1}}), 1), tensor({{3}, {7}, {11}})));
  EXPECT_TRUE(
      close(index_select(cube()[0], 0, tensor({2}, DType::kInt32)), tensor({{8, 9, 10, 11}})));
}

TEST(Scatter, LeavesWhatTheIndexDoesNotCover) {
  const Tensor x = zeros({2, 3}, DType::kInt64);
  EXPECT_TRUE(close(scatter(x, 0, tensor({{1, 0}}), 7), tensor({{0, 7, 0}, {7, 0, 0}})));
  EXPECT_TRUE(close(scatter_add(x, 1, tensor({{2, 2}}), tensor({{1, 2, 9}, {9, 9, 9}})),
                    tensor({{0, 0, 3}, {0, 0, 0}})));
  EXPECT_TRUE(close(index_fill(x, 1, tensor({-1}), 4), tensor({{0, 0, 4}, {0, 0, 4}})));
}

TEST(Scatter, CountsEveryWriteWhenItReduces) {
  const Tensor x = full({2, 3}, 2);
  const Tensor index = tensor({{2, 0, 2}});
  const Tensor source = tensor({{3, 5, 7, 9}});
  EXPECT_TRUE(close(scatter(x, 1, index, source, "add"), tensor({{7, 2, 12}, {2, 2, 2}})));
  EXPECT_TRUE(close(scatter(x, 1, index, source, "multiply"), tensor({{10, 2, 42}, {2, 2, 2}})));
  EXPECT_TRUE(close(scatter(x, -1, index, 3, "multiply"), tensor({{6, 2, 18}, {2, 2, 2}})));
  EXPECT_TRUE(throws([&] { scatter(x, 1, index, 3, "max"); }, "reduce must be"));
  const auto f = [&](const Tensors& in) -> Tensors {
    return {scatter(in[0], 1, index, in[1], "multiply")};
  };
  EXPECT_TRUE(derivatives_agree(f, {wave({2, 3}, 1), wave({1, 3}, 2)}));
}

TEST(Scatter, GivesTheDerivativeToTheLastWriteOnly) {
  const auto f = [](const Tensor& v) {
    const Tensor x = zeros({2}, v.options());
    x[tensor({0, 0})] = v;
    return sum(x);
  };
  const Tensor v = f64({5, 7});
  EXPECT_TRUE(close(f(v), f64(7)));
  EXPECT_TRUE(close(grad(f)(v), f64({0, 1})));
  EXPECT_TRUE(close(jacfwd(f)(v), f64({0, 1})));
}

TEST(Indexing, HasDerivativesToSecondOrder) {
  const Tensor index = tensor({{2, 0, 2}, {1, 1, 0}});
  const Tensor rows = tensor({1, 1, 0});
  const auto f = [&](const Tensors& in) -> Tensors {
    const Tensor x = sin(in[0]);
    const Tensor u = cos(in[1]);
    return {square(gather(x, 0, index)),
            square(take_along_dim(x[0].unsqueeze(0), index, 1)),
            square(scatter(x, 1, index, u)),
            square(scatter_add(x, 0, index, u)),
            square(index_add(x, 0, rows.slice(0, 0, 2), u, 0.5)),
            square(index_copy(x, 0, rows.slice(0, 0, 2), u)),
            square(index_put(x, {rows, tensor({{0}, {2}})}, u, true)),
            square(x[{Slice({}, {}, -2), rows}]),
            square(std::get<0>(sort(x, 0, true))),
            square(std::get<0>(topk(x, 2)))};
  };
  EXPECT_TRUE(derivatives_agree(f, {wave({3, 3}, 1), wave({2, 3}, 2)}));
}

TEST(Indexing, MapsOverIndicesAloneAndWithValues) {
  const Tensor xs = wave({2, 4, 3}, 1);
  const Tensor indices = tensor({{3, 0, 3}, {1, 2, 2}});
  const auto f = [](const Tensor& x, const Tensor& index) {
    const auto loss = [&](const Tensor& v) {
      const Tensor y = clone(v);
      y[index] = square(v[{Slice(0, 3)}]);
      return sum(sin(index_add(y, 0, index, v[index])));
    };
    return grad(loss)(x);
  };
  EXPECT_TRUE(close(vmap(f)(xs, indices), stack({f(xs[0], indices[0]), f(xs[1], indices[1])})));
  EXPECT_TRUE(close(vmap(f, {.in_dims = {std::nullopt, 0}})(xs[0], indices),
                    stack({f(xs[0], indices[0]), f(xs[0], indices[1])})));
}

TEST(Indexing, ReportsBadArgumentsInTheShapesThatTheUserSees) {
  const std::pair<Function, const char*> cases[] = {
      {[](const Tensor& x) { return gather(x, 2, tensor({{0}})); },
       "gather: dim 2 is out of range for float32[2, 3]"},
      {[](const Tensor& x) { return gather(x, 0, tensor({0})); },
       "gather: the index int64[1] must have as many dims as the input float32[2, 3]"},
      {[](const Tensor& x) { return index_select(x, 0, x[0]); },
       "index_select: indices must be int64 or int32, not float32[3]"},
      {[](const Tensor& x) { return index_add(x, 0, tensor({0}), x); },
       "the source must have the shape [1, 3], but it is float32[2, 3]"},
      {[](const Tensor& x) {
         return x.index({0, 0, 0});
       },
       "3 dims, and float32[2, 3] has 2"},
      {[](const Tensor& x) {
         return x.index({0, 3});
       },
       "index 3 is out of range for dim 1 of float32[2, 3]"},
      {[](const Tensor& x) { return x.index({x[0] > 0}); },
       "the mask bool[3] does not match the sizes [2]"},
      {[](const Tensor& x) {
         return x.index({tensor({0, 1}), tensor({0, 1, 2})});
       },
       "indices of the shapes [2] and [3] do not broadcast"},
      {[](const Tensor& x) { return index_put(x, {tensor({0})}, x); },
       "cannot broadcast the value float32[2, 3] to the shape [1, 3]"},
      {[](const Tensor& x) { return std::get<0>(topk(x, 4)); },
       "topk: cannot take 4 entries along dim 1 of float32[2, 3]"},
  };
  for (const auto& [op, message] : cases) EXPECT_TRUE(refuses_everywhere(op, {2, 3}, message));
}

TEST(Indexing, ReportsAnIndexOutOfRangeUnderTransforms) {
  const Tensor x = wave({2, 3}, 1);
  const auto f = [&](const Tensor& index) { return x.index({0, index}); };
  const char* message = "index: index -4 is out of range for dim 1 of size 3";
  EXPECT_THROW(f(tensor({3})), IndexError);
  EXPECT_TRUE(throws([&] { f(tensor({-4})); }, message));
  EXPECT_TRUE(throws([&] { vmap(f)(tensor({{0}, {-4}})); }, message));
  EXPECT_TRUE(throws([&] { compile(f)(tensor({-4})); }, message));
}

TEST(Indexing, ChangesNothingWhenAWriteFails) {
  const Tensor x = zeros({3});
  EXPECT_THROW(x.index_put_({tensor({0, 3})}, 1), IndexError);
  EXPECT_THROW(x.index_add_(0, tensor({0, 3}), ones({2})), IndexError);
  EXPECT_THROW(x.scatter_(0, tensor({0, -1}), 1), IndexError);
  EXPECT_TRUE(close(x, zeros({3})));
}

TEST(Indexing, ReadsItsSourceBeforeWritingOverIt) {
  const Tensor x = arange(4);
  x.index_copy_(0, tensor({1, 2, 3}), x.slice(0, 0, 3));
  EXPECT_TRUE(close(x, tensor({0, 0, 1, 2})));
  const Tensor order = tensor({1, 2, 0});
  order.index_add_(0, order, tensor({5, 6, 7}));
  EXPECT_TRUE(close(order, tensor({8, 7, 6})));
}

TEST(Indexing, WritesInPlaceThroughStridesAndSparesSavedValues) {
  const Tensor x = zeros({2, 3}, DType::kInt64);
  x.t().index_add_(0, tensor({2, 2}), tensor({{1, 2}, {3, 4}}));
  x.scatter_(1, tensor({{0}}), 9);
  EXPECT_TRUE(close(x, tensor({{9, 0, 4}, {0, 0, 6}})));
  EXPECT_TRUE(throws([&] { x[0].expand({2, 3})[tensor({0})] = 1; }, "several places"));

  const Tensor factor = ones({4096});
  const auto [y, pullback] = vjp([&](const Tensor& v) { return v * factor; }, ones({4096}));
  factor[tensor({0})] = 5;
  EXPECT_TRUE(close(pullback(y), y));
}

TEST(Subscript, GivesViewsForIntegersSlicesAndNewAxes) {
  const Tensor x = cube();
  const Tensor part = x[{-1, kNewAxis, kEllipsis, Slice(1, {}, 2)}];
  EXPECT_TRUE(close(part, tensor({{{13, 15}, {17, 19}, {21, 23}}})));
  part.zero_();
  EXPECT_TRUE(close(x[1][0], tensor({12, 0, 14, 0})));
}

TEST(Subscript, ClipsBackwardSlicesAsPythonDoes) {
  const Tensor x = arange(6);
  EXPECT_TRUE(close(x[{Slice({}, {}, -2)}], tensor({5, 3, 1})));
  EXPECT_TRUE(close(x[{Slice(9, -5, -3)}], tensor({5, 2})));
  EXPECT_TRUE(close(x[{Slice(2, -9, -1)}], tensor({2, 1, 0})));
  EXPECT_EQ(x[{Slice(1, 3, -1)}].numel(), 0);
  x[{Slice(4, 0, -3)}] = tensor({-1, -2});
  EXPECT_TRUE(close(x, tensor({0, -2, 2, 3, -1, 5})));
}

TEST(Subscript, PutsSeparatedIndicesFirst) {
  const Tensor x = cube();
  const Tensor pair = tensor({1, 0});
  EXPECT_TRUE(close(x[{Slice(), pair, pair}], tensor({{5, 0}, {17, 12}})));
  EXPECT_TRUE(close(x[{pair, Slice(), pair}], tensor({{13, 17, 21}, {0, 4, 8}})));
  EXPECT_TRUE(close(x[{1, Slice(), pair}], tensor({{13, 12}, {17, 16}, {21, 20}})));
  EXPECT_TRUE(close(x[{tensor(1), Slice(), pair}], x[{1, Slice(), pair}]));
  x[{pair, Slice(), pair}] = tensor({{-1}, {-2}});
  EXPECT_TRUE(close(x[{Slice(), 2}], tensor({{-2, 9, 10, 11}, {20, -1, 22, 23}})));
}

TEST(Subscript, TakesAMaskForItsCoordinates) {
  const Tensor x = cube();
  const Tensor mask = tensor({{true, false, false}, {false, false, true}});
  EXPECT_TRUE(close(x[{mask, Slice(0, 2)}], tensor({{0, 1}, {20, 21}})));
  EXPECT_TRUE(close(x[{mask, tensor({3, 0})}], tensor({3, 20})));
  EXPECT_EQ(x[tensor(false)].shape(), Shape({0, 2, 3, 4}));
  x[{mask, 0}] = tensor({-1, -2});
  x[{mask, Slice(1, 3)}] = tensor({-3, -4});
  EXPECT_TRUE(close(x[mask], tensor({{-1, -3, -4, 3}, {-2, -3, -4, 23}})));
}

TEST(Subscript, WritesThroughATemporaryButNotThroughAName) {
  const Tensor x = zeros({3, 2}, DType::kInt64);
  const Tensor rows = tensor({2, 0});
  x[rows] += 1;
  x[rows][0].mul_(5);
  x[rows][{Slice(), tensor({1})}] -= 2;
  auto named = x[rows];
  named.zero_();
  named = named + 1;
  EXPECT_TRUE(close(x, tensor({{1, -1}, {0, 0}, {5, 3}})));
}

TEST(Mask, WritesUnderVmapAndTracing) {
  const auto f = [](const Tensor& x) {
    Tensor y = clone(x);
    y[y < 0] = 0;
    y[y > 1] *= x[0];
    return y;
  };
  const Tensor xs = f64({{3, -1, 1}, {-2, 2, 0.5}});
  const Tensor expected = f64({{9, 0, 1}, {0, -4, 0.5}});
  EXPECT_TRUE(close(f(xs[1]), expected[1]));
  EXPECT_TRUE(close(vmap(f)(xs), expected));
  EXPECT_TRUE(close(make_fx(f)(xs[0])(xs[1]), expected[1]));
  EXPECT_TRUE(close(compile(f, {.fullgraph = true})(xs[0]), expected[0]));
}

TEST(Mask, ReadsUnderDifferentiation) {
  const auto f = [](const Tensor& x) {
    return sum(pow(x[x > 0], 3)) + sum(masked_select(x, x < 0)) * nonzero(x).size(0);
  };
  const Tensor x = f64({2, -1, 0});
  EXPECT_TRUE(close(grad(f)(x), f64({12, 2, 0})));
  EXPECT_TRUE(close(jacfwd(f)(x), f64({12, 2, 0})));
  EXPECT_TRUE(close(hessian(f)(x), diag(f64({12, 0, 0}))));
  EXPECT_TRUE(close(compile(f)(x), f64(6)));
}

TEST(Mask, NamesTheWayOutUnderVmap) {
  const Function ops[] = {
      [](const Tensor& x) { return nonzero(x); },
      [](const Tensor& x) { return masked_select(x, x > 0); },
      [](const Tensor& x) -> Tensor { return x[x > 0]; },
      [](const Tensor& x) { return sum(x[x > 0]); },
      [](const Tensor& x) { return x * x[x > 0].size(0); },
      [](const Tensor& x) { return index_put(x, {x > 0}, x); },
      [](const Tensor& x) -> Tensor { return clone(x)[x > 0].zero_(); },
  };
  for (const Function& op : ops)
    EXPECT_TRUE(throws([&] { vmap(op)(wave({2, 3}, 1)); }, "nonzero_static"));
  EXPECT_TRUE(throws(
      [&] {
        vmap([](const Tensor& x) { return x[x > 0]; })(wave({2, 3}, 1));
      },
      "nonzero_static"));
}

TEST(Counts, NeedNoHostWhenTheyAreStated) {
  const Tensor xs = tensor({{0, 2, 1}, {3, 0, 0}});
  EXPECT_TRUE(close(vmap([](const Tensor& x) { return nonzero_static(x, 2); })(xs),
                    tensor({{{1}, {2}}, {{0}, {-1}}})));
  const auto repeat = [](const Tensor& x) { return repeat_interleave(arange(3), x, 0, 3); };
  EXPECT_TRUE(close(vmap(repeat)(xs), tensor({{1, 1, 2}, {0, 0, 0}})));
  EXPECT_TRUE(close(vmap([](const Tensor& x) { return one_hot(x, 3); })(xs[0]),
                    tensor({{1, 0, 0}, {0, 0, 1}, {0, 1, 0}})));
  const auto traced = make_fx(repeat)(xs[0]);
  EXPECT_TRUE(throws([&] { traced(tensor({1, 1, 2})); }, "do not add up to output_size"));
  EXPECT_TRUE(throws([] { repeat_interleave(tensor({2, -1})); }, "a count is negative"));
}

TEST(Sort, IsStableAndTakesNanForTheLargest) {
  const Tensor x = f64({1, kNan, -1, 1});
  EXPECT_TRUE(close(argsort(x), tensor({2, 0, 3, 1})));
  EXPECT_TRUE(close(argsort(x, 0, true), tensor({1, 0, 3, 2})));
  EXPECT_TRUE(close(std::get<1>(topk(x, 2, 0, false)), tensor({2, 0})));
}

TEST(Topk, IsTheStartOfASortAlongAnyDim) {
  const Tensor x = round(wave({2, 40, 3}, 1) * 4);
  for (const int k : {0, 3, 30}) {
    EXPECT_TRUE(close(std::get<1>(topk(x, k, 1)), argsort(x, 1, true).slice(1, 0, k)));
  }
}

TEST(Max, GivesTheDerivativeToTheFirstOfEquals) {
  const auto f = [](const Tensor& x) { return std::get<0>(max(x, 0)); };
  EXPECT_TRUE(close(grad(f)(f64({3, 3, 1})), f64({1, 0, 0})));
  EXPECT_TRUE(close(jacfwd(f)(f64({3, 3, 1})), f64({1, 0, 0})));
}

TEST(Searchsorted, TakesASorterNumbersAndBatches) {
  const Tensor unsorted = tensor({5, 1, 3});
  EXPECT_TRUE(
      close(searchsorted(unsorted, 3, {.side = "right", .sorter = argsort(unsorted)}), tensor(2)));
  const auto f = [](const Tensor& row) { return searchsorted(row, tensor({2.5, 9.0})); };
  EXPECT_TRUE(close(vmap(f)(tensor({{1, 2, 3}, {3, 9, 9}})), tensor({{2, 3}, {0, 1}})));
}

TEST(DynamicSlice, ReadsAndReplacesABlock) {
  const Tensor x = wave({5, 6, 2}, 1), block = wave({2, 3, 2}, 2), expected = x.clone();
  EXPECT_TRUE(
      close(dynamic_slice(x, {tensor(3), tensor(1)}, {2, 3}), x.slice(0, 3, 5).slice(1, 1, 4)));
  expected.slice(0, 3, 5).slice(1, 1, 4) = block;
  EXPECT_TRUE(close(dynamic_update_slice(x, block, {tensor(3), tensor(1)}), expected));
  const auto windows = vmap([](const Tensor& i) { return dynamic_slice(arange(5), {i}, {2}); });
  EXPECT_TRUE(close(windows(tensor({3, 0})), tensor({{3, 4}, {0, 1}})));
  const ListFunction both = [](const Tensors& t) {
    return Tensors{dynamic_update_slice(t[0], sin(dynamic_slice(t[0], {t[1]}, {2})), {t[1] + 1})};
  };
  EXPECT_TRUE(derivatives_agree(both, {wave({4, 2}, 1), tensor(1)}));
}

TEST(DynamicSlice, RefusesABlockThatIsNotInside) {
  const Tensor x = wave({5, 6}, 1);
  EXPECT_TRUE(throws(
      [&] {
        dynamic_slice(x, {tensor(0), tensor(5)}, {1, 2});
      },
      "dynamic_slice: index 6 is out of range for dim 1"));
  EXPECT_TRUE(throws([&] { dynamic_slice(x, {tensor(-1)}, {1}); }, "dynamic_slice: index -1"));
  EXPECT_TRUE(throws([&] { dynamic_slice(x, {tensor(0)}, {6}); }, "does not fit"));
  EXPECT_TRUE(throws([&] { dynamic_slice(x, {arange(2)}, {1}); }, "one element"));
  EXPECT_TRUE(throws([&] { dynamic_update_slice(x, x.t(), {tensor(0)}); }, "cannot put"));
}

TEST(Scatter, MultipliesEveryFactorOfAPosition) {
  const Tensor index = remainder(arange(37) * 5, 3), factors = 1 + wave({37}, 1) / 2;
  const Tensor products = scatter(ones({4}, factors.options()), 0, index, factors, "multiply");
  for (int i = 0; i < 4; ++i) EXPECT_TRUE(close(products[i], prod(where(index == i, factors, 1))));
}

}  // namespace
}  // namespace lamina::test
