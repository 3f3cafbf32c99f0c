// Waves for full-waveform inversion, and a Poisson solve by conjugate gradients.
#include "bench/field/harness.h"

using namespace lamina;

constexpr int N = 256, kSteps = 500;
constexpr double kDt = 0.3;

Tensor lap_pad(const Tensor& u) {
  const Tensor p = pad(u, {1, 1, 1, 1});
  const Slice mid(1, -1), lo({}, -2), hi(2, {});
  return p[{lo, mid}] + p[{hi, mid}] + p[{mid, lo}] + p[{mid, hi}] - 4 * u;
}
Tensor lap_roll(const Tensor& u) {
  return roll(u, {1}, {0}) + roll(u, {-1}, {0}) + roll(u, {1}, {1}) + roll(u, {-1}, {1}) - 4 * u;
}
Tensor lap_interior(const Tensor& u) {  // The NumPy habit: a write to the interior.
  const Slice mid(1, -1), lo({}, -2), hi(2, {});
  Tensor out = zeros_like(u);
  out[{mid, mid}] = u[{lo, mid}] + u[{hi, mid}] + u[{mid, lo}] + u[{mid, hi}] - 4 * u[{mid, mid}];
  return out;
}
using Laplacian = Tensor (*)(const Tensor&);

// The traces [steps, 64] of a row of receivers.
Tensor shot(const Tensor& c, const Tensor& wavelet, Laplacian lap) {
  const Tensor k = square(c * kDt);
  const auto step = [&](const std::tuple<Tensor, Tensor>& state, const Tensor& w) {
    const auto& [before, u] = state;
    Tensor next = 2 * u - before + k * lap(u);
    next[{N / 2, N / 2}] += w;
    return std::tuple(std::tuple(u, next), next[{N / 4, Slice({}, {}, 4)}]);
  };
  const std::tuple rest(zeros_like(c), zeros_like(c));
  return std::get<1>(scan(step, rest, wavelet));
}

// -lap(x) + a x = b, to a relative residual of 1e-8.
Tensor cg(const Tensor& a, const Tensor& b) {
  const Tensor bb = sum(b * b);
  return std::get<0>(
      while_loop([&](const Tensor&, const Tensor&, const Tensor&,
                     const Tensor& rr) { return rr > 1e-16 * bb; },
                 [&](const Tensor& x, const Tensor& r, const Tensor& p, const Tensor& rr) {
                   const Tensor ap = a * p - lap_pad(p), alpha = rr / sum(p * ap);
                   const Tensor r2 = r - alpha * ap, rr2 = sum(r2 * r2);
                   return std::tuple(x + alpha * p, r2, r2 + rr2 / rr * p, rr2);
                 },
                 std::tuple(zeros_like(b), b, b, bb)));
}
struct ImplicitCg : Function<ImplicitCg> {  // jax.lax.custom_linear_solve, by hand.
  static Tensor forward(Context& context, const Tensor& a, const Tensor& b) {
    Tensor x = cg(a, b);
    context.save(a, x);
    return x;
  }
  static std::tuple<Tensor, Tensor> backward(const Context& context, const Tensor& g) {
    const Tensor adjoint = ImplicitCg::apply(context.saved(0), g);
    return {-adjoint * context.saved(1), adjoint};
  }
};

// `shot` with `lap_pad`, as a plain loop.
double shot_by_hand(const float* k, const float* wavelet) {
  constexpr int W = N + 2;
  std::vector<float> before(size_t{W} * W), now(before);
  double total = 0;
  for (int t = 0; t < kSteps; ++t) {
    float* __restrict v = before.data() + W + 1;
    const float* __restrict u = now.data() + W + 1;
    for (int i = 0; i < N; ++i)
      for (int j = 0; j < N; ++j) {
        const int p = i * W + j;
        v[p] =
            2 * u[p] - v[p] + k[i * N + j] * (u[p - W] + u[p + W] + u[p - 1] + u[p + 1] - 4 * u[p]);
      }
    v[N / 2 * W + N / 2] += wavelet[t];
    for (int j = 0; j < N; j += 4) total += std::abs(v[N / 4 * W + j]);
    before.swap(now);
  }
  return total;
}

int main(int argc, char** argv) {
  start(argc, argv);
  const Tensor c = 1.5 + 0.1 * noise({N, N}, 1), k = square(c * kDt);
  const Tensor s = square((arange(kSteps, f64) - 40) * 0.08),
               wavelet = ((1 - 2 * s) * exp(-s)).to(f32);
  for (const auto& [name, lap] : {std::pair<std::string, Laplacian>{"pad", lap_pad},
                                  {"roll", lap_roll},
                                  {"interior", lap_interior}}) {
    const auto traces = [&, lap = lap](const Tensor& c) { return shot(c, wavelet, lap); };
    bench_compiled("wave_" + name, traces, c);
    bench_compiled("wave_" + name + "_grad",
                   grad([&](const Tensor& c) { return sum(square(traces(c))); }), c);
  }
  bench("wave_pad.hand",
        [&] { return shot_by_hand(k.data_ptr<const float>(), wavelet.data_ptr<const float>()); });

  const Tensor a = 0.01 + 0.005 * noise({N, N}, 2, f64), b = noise({N, N}, 3, f64);
  bench_compiled("cg", cg, a, b);
  bench_compiled("cg_grad", grad([](const Tensor& a, const Tensor& b) {
                   return sum(square(ImplicitCg::apply(a, b)));
                 }),
                 a, b);
}
