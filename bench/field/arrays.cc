// Ops on large arrays: factorisations, layers of networks, sorting and complex numbers.
#include <numbers>

#include "bench/field/harness.h"

namespace lamina {
namespace {

void factorisations(int64_t batch, int64_t n) {
  const std::string size = "_" + std::to_string(batch) + "x" + std::to_string(n);
  const Tensor a = noise({batch, n, n}, 1, f64), b = noise({batch, n, 1}, 2, f64);
  const Tensor spd = matmul(a, a.mT()) + eye(n, f64), l = cholesky(spd);
  bench("cholesky" + size, [&] { return cholesky(spd); });
  bench("solve" + size, [&] { return solve(spd, b); });
  bench("trisolve" + size, [&] { return solve_triangular(l, a, false); });
  bench("eigh" + size, [&] { return eigh(spd); });
  bench("svd" + size, [&] { return svd(a); });
  bench("qr" + size, [&] { return qr(a); });
}

// The log-likelihood of a Gaussian process.
Tensor gp(const Tensor& theta, const Tensor& x, const Tensor& y) {
  const Tensor d2 = sum(square(x.unsqueeze(1) - x), -1);
  const Tensor l =
      cholesky(exp(theta[0] - 0.5 * d2 * exp(-theta[1])) + exp(theta[2]) * eye(x.size(0), f64));
  const Tensor z = solve_triangular(l, y.unsqueeze(1), false);
  return -0.5 * sum(z * z) - sum(log(diagonal(l)));
}

void gaussian_process() {
  const Tensor theta = tensor({0.0, 0.0, -2.0}, f64);
  const Tensor x = 3 * noise({2000, 3}, 4, f64), y = noise({2000}, 5, f64);
  bench_compiled("gp_2000", gp, theta, x, y);
  bench_compiled("gp_grad_2000", value_and_grad(gp), theta, x, y);
}

void attention(const std::string& name, bool causal) {
  const Shape shape = {1, 8, 2048, 64};
  const Tensor q = noise(shape, 1), k = noise(shape, 2), v = noise(shape, 3);
  const auto f = [=](const Tensor& q, const Tensor& k, const Tensor& v) {
    return scaled_dot_product_attention(q, k, v, {.is_causal = causal});
  };
  const auto loss = [=](const Tensor& q, const Tensor& k, const Tensor& v) {
    return sum(square(f(q, k, v)));
  };
  bench(name, [&] { return f(q, k, v); });
  bench_compiled(name + "_grad", grad<0, 1, 2>(loss), q, k, v);
}

// A 3 x 3 convolution of four images, with both of its gradients.
void convolution(const std::string& name, int64_t channels, int64_t side, int64_t stride,
                 int64_t groups) {
  const Tensor x = noise({4, channels, side, side}, 1);
  const Tensor w = noise({channels, channels / groups, 3, 3}, 2);
  const auto loss = [=](const Tensor& x, const Tensor& w) {
    return sum(square(conv2d(x, w, {}, {.stride = stride, .padding = 1, .groups = groups})));
  };
  bench(name, [&] { return grad<0, 1>(loss)(x, w); });
}

void products() {
  const auto narrow = [](const Shape& shape, int seed) {
    return noise(shape, seed).to(DType::kBFloat16);
  };
  const Tensor a = narrow({1024, 1024}, 1), b = narrow({1024, 1024}, 2);
  const Tensor w = narrow({4096, 4096}, 3), x = narrow({1, 4096}, 4);
  bench("bf16_matmul", [&] { return matmul(a, b); });
  bench("bf16_linear", [&] { return linear(x, w); });
}

void large() {
  constexpr int kCount = 10'000'000;
  const Tensor x = noise({kCount}, 1), edges = std::get<0>(sort(noise({1000}, 3)));
  const Tensor bins = ((noise({kCount}, 2, f64) + 1) * 500).to(DType::kInt64);
  bench("large_sort", [&] { return std::get<0>(sort(x)); });
  bench("large_topk", [&] { return std::get<0>(topk(x, 100)); });
  bench("large_scatter_add", [&] { return scatter_add(zeros({1000}), 0, bins, x); });
  bench("large_searchsorted", [&] { return searchsorted(edges, x); });
  bench("large_randn", [&] { return randn({kCount}); });
}

// Solves (1 - lap) x = b on a periodic grid.
void spectral(int64_t n) {
  const Tensor e = 2 - 2 * cos(arange(n, f64) * (2 * std::numbers::pi / static_cast<double>(n)));
  const Tensor symbol = (1 + e + e.unsqueeze(1)).slice(1, 0, n / 2 + 1).contiguous();
  const auto f = [](const Tensor& b, const Tensor& symbol) { return irfft2(rfft2(b) / symbol); };
  bench_compiled("spectral_" + std::to_string(n), f, noise({n, n}, 4, f64), symbol);
}

void complex_numbers() {
  const auto draw = [](const Shape& shape, int seed) {
    return complex(noise(shape, seed, f64), noise(shape, seed + 1, f64));
  };
  const Tensor a = draw({512, 512}, 1), b = draw({512, 512}, 3), prime = draw({10007}, 5);
  const Tensor c = draw({128, 128}, 7), hermitian = c + conj(c.mT());
  bench("complex_fft_rows", [&] { return fft(a); });
  bench("complex_fft2", [&] { return fft2(a); });
  bench("complex_fft_long", [&] { return fft(a.flatten()); });
  bench("complex_fft_prime", [&] { return fft(prime); });
  bench("complex_matmul", [&] { return matmul(a, b); });
  bench("complex_solve", [&] { return solve(a, b); });
  bench("complex_exp", [&] { return exp(a); });
  bench("complex_mul", [&] { return a * b; });
  bench_compiled(
      "complex_mul_compiled", [](const Tensor& a, const Tensor& b) { return a * b; }, a, b);
  bench("complex_div", [&] { return a / b; });
  bench("complex_qr", [&] { return qr(c); });
  bench("complex_eigh", [&] { return eigh(hermitian); });
  bench("complex_svd", [&] { return svd(c); });
  bench("complex_eig", [&] { return eig(c); });
}

}  // namespace
}  // namespace lamina

int main(int argc, char** argv) {
  using namespace lamina;
  start(argc, argv);
  factorisations(10000, 4);
  factorisations(200, 32);
  factorisations(1, 512);
  gaussian_process();
  attention("attention", false);
  attention("attention_causal", true);
  convolution("conv_wide", 64, 56, 1, 1);
  convolution("conv_deep", 512, 7, 1, 1);
  convolution("conv_strided", 256, 14, 2, 1);
  convolution("conv_depthwise", 96, 28, 1, 96);
  products();
  large();
  spectral(256);
  spectral(1024);
  complex_numbers();
}
