// Each kernel that uses the threads gives the bits that one thread gives. The tensors are large
// enough to be shared, and their sizes divide badly.
#include <cstring>

#include "lamina/test/support/support.h"

namespace lamina::test {
namespace {

Tensor noise(const Shape& shape, DType dtype = DType::kFloat32) {
  static const Generator generator(7);
  return rand(shape, generator, dtype) - 0.3;
}

bool same_bits(const Tensor& a, const Tensor& b) {
  const auto bytes = [](const Tensor& x) {
    return internal::visit_dtype(x.dtype(), [&]<class T>(T) {
      return std::string(reinterpret_cast<const char*>(x.data_ptr<const T>()),
                         x.numel() * sizeof(T));
    });
  };
  return a.type() == b.type() && bytes(a.contiguous()) == bytes(b.contiguous());
}

void expect_same_bits(const std::function<Tensors()>& run) {
  set_num_threads(1);
  const Tensors expected = run();
  for (const int threads : {2, 3, 8}) {
    set_num_threads(threads);
    const Tensors actual = run();
    set_num_threads(1);
    for (size_t i = 0; i < expected.size(); ++i) {
      EXPECT_TRUE(same_bits(actual[i], expected[i]))
          << "result " << i << ", " << expected[i].type() << ", on " << threads << " threads";
    }
  }
}

const Shape kShapes[] = {{1, 1, 150001}, {3, 1, 50021}, {7, 131, 203},
                         {50021, 1, 3},  {5003, 11, 3}, {97, 2, 1001}};

TEST(SameBits, ElementwiseOpsAndCopies) {
  for (const Shape& shape : kShapes) {
    const Tensor x = noise(shape);
    const Tensor turned = noise({shape[2], shape[1], shape[0]}).permute({2, 1, 0});
    const Tensor row = noise({shape[2]});
    const Tensor column = noise({shape[0], shape[1], 1});
    expect_same_bits([&] {
      const Tensor written = x.clone();
      written.slice(2, 0, {}, 2) = 1.5;
      return Tensors{x * 3,
                     tanh(x),
                     x / row,
                     x - column,
                     atan2(x, row),
                     x + turned,
                     exp(turned),
                     where(x < row, turned, column),
                     x.clone().mul_(column),
                     turned.clone(),
                     written,
                     x.to(DType::kFloat16) * 3,
                     (x * 100).to(DType::kInt16),
                     flip(x, {0, 2}),
                     cat({x, turned}, 2),
                     full(shape, 2.5),
                     zeros(shape)};
    });
  }
}

TEST(SameBits, ReductionsScansAndSorts) {
  for (const Shape& shape : kShapes) {
    for (const Tensor& x : {noise(shape), noise(shape, DType::kFloat64).permute({2, 0, 1})}) {
      expect_same_bits([&] {
        Tensors results = {x.sum(), x.sum({0, 1}), x.sum({0, 2}), x.sum({1, 2})};
        for (const int dim : {0, 1, 2}) {
          results.insert(results.end(), {x.sum(dim), x.amax(dim), x.argmax(dim), x.cumsum(dim)});
        }
        results.push_back(argsort(x, 1));
        return results;
      });
    }
  }
}

TEST(SameBits, GathersScattersAndDraws) {
  for (const int width : {1, 5, 45, 300}) {
    const int rows = 120000 / width;
    const Tensor table = noise({2, 211, width});
    const Tensor updates = noise({2, rows, width});
    const Tensor index = randint(211, {rows}, DType::kInt64);
    const Tensor each = randint(211, {2, rows, width}, DType::kInt64);
    expect_same_bits([&] {
      return Tensors{index_select(table, 1, index),
                     gather(table, 1, each),
                     index_add(table, 1, index, updates),
                     index_copy(table, 1, index, updates),
                     scatter_add(table, 1, each, updates),
                     scatter(table, 1, each, updates),
                     searchsorted(linspace(0, 1, 50), updates),
                     randn({rows + 1, width}, Generator(3))};
    });
  }
}

TEST(SameBits, AnErrorNamesTheFirstBadIndexAndTheCallersTransforms) {
  set_num_threads(4);
  const Tensor index = zeros({200000}, DType::kInt64);
  index[150000] = 11;
  index[190000] = 12;
  const auto run = [&] { vmap([&](const Tensor& x) { return x[index]; })(ones({2, 5})); };
  EXPECT_TRUE(throws(run, "index 11 is out of range"));
  EXPECT_TRUE(throws(run, "inside vmap"));
}

TEST(SameBits, Products) {
  const int sizes[][4] = {{1, 203, 301, 555}, {1, 5003, 8, 33}, {1, 5003, 33, 7},  {1, 9, 9001, 31},
                          {1, 1, 700, 501},   {1, 503, 700, 1}, {1, 1, 200001, 1}, {1, 8, 300, 700},
                          {1, 701, 1, 301},   {1, 403, 300, 3}, {3, 131, 70, 131}, {2001, 6, 7, 5},
                          {37, 65, 1, 67},    {9001, 3, 3, 3}};
  for (const auto& [count, m, k, n] : sizes) {
    for (const DType dtype : {DType::kFloat32, DType::kFloat64}) {
      const Tensors lefts = {noise({count, m, k}, dtype), noise({count, k, m}, dtype).mT()};
      const Tensors rights = {noise({count, k, n}, dtype), noise({count, n, k}, dtype).mT()};
      expect_same_bits([&] {
        Tensors results;
        for (const Tensor& a : lefts) {
          for (const Tensor& b : rights) results.push_back(matmul(a, b));
        }
        return results;
      });
    }
  }
  const Tensor heads = noise({3, 70, 5, 40}).transpose(1, 2);
  expect_same_bits([&] { return Tensors{matmul(heads, heads.mT())}; });
}

TEST(SameBits, ConvolutionsAndTheirGradients) {
  const struct {
    Shape x;
    Shape w;
    ConvOptions options;
  } cases[] = {
      {{5, 7, 33, 29}, {19, 7, 3, 3}, {.padding = 1}},
      {{1, 40, 13, 13}, {70, 40, 3, 3}, {.padding = 1}},
      {{2, 16, 61, 37}, {20, 16, 3, 3}, {.padding = 1}},
      {{3, 6, 70, 61}, {10, 3, 5, 3}, {.stride = 2, .groups = 2}},
      {{1, 150, 7, 7}, {200, 150, 3, 3}, {.padding = 1}},
      {{1, 3, 131, 97}, {77, 3, 7, 7}, {.stride = 2, .padding = 3}},
      {{1, 40, 30, 30}, {100, 20, 3, 3}, {.stride = 2, .groups = 2}},
      {{3, 24, 31, 31}, {24, 1, 3, 3}, {.groups = 24}},
      {{3, 50, 19, 19}, {60, 50, 1, 1}, {}},
  };
  for (const auto& test : cases) {
    const Tensor x = noise(test.x);
    const Tensor w = noise(test.w);
    expect_same_bits([&] {
      const auto [y, pullback] = vjp(
          [&](const Tensor& x, const Tensor& w) { return conv2d(x, w, {}, test.options); }, x, w);
      const auto [dx, dw] = pullback(y);
      return Tensors{y, dx, dw};
    });
  }
}

}  // namespace
}  // namespace lamina::test
