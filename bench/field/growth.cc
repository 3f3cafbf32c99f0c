// Programs whose cost should grow as their size does. Each runs at n and 10 n, eagerly and
// compiled. It falls short if a time grows over 20-fold, or if compiling takes longer than 50
// trivial compilations plus 30 eager calls.
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench/field/harness.h"
#include "lamina/nn/nn.h"

using namespace lamina;

using T = const Tensor&;
using List = std::vector<Tensor>;

struct Times {
  double eager, first, run;
};

template <class F>
double milliseconds(F f, int repeats = 1) {
  double best = INFINITY;
  for (int i = 0; i < repeats; ++i) {
    const double begin = cpu_seconds();
    f();
    best = std::min(best, (cpu_seconds() - begin) * 1e3);
  }
  return best;
}

template <class F, class... Args>
Times both(F f, const Args&... args) {
  const auto fast = compile(f, {.fullgraph = true, .captures = Captures::kConstant});
  return {milliseconds([&] { f(args...); }, 2), milliseconds([&] { fast(args...); }),
          milliseconds([&] { fast(args...); }, 3)};
}

Times scalar_code(int n) {
  return both(grad([=](T x) {
                List v = x.unbind();
                for (int i = 0; i < n / 4; ++i)
                  v[i % 8] = sin(v[(i + 1) % 8]) * v[(i + 3) % 8] + 0.5 * v[i % 8];
                return sum(stack(v));
              }),
              rand({8}, f64));
}
Times carry_rows(int n) {
  const auto step = [](T table, T i) {
    return std::tuple(index_put(table, {i}, sin(table[i - 1])), None());
  };
  return both([&](T x) { return std::get<0>(scan(step, x, arange(1, n))); }, rand({n, 64}));
}
Times table_gradient(int n) {
  return both(grad([=](T table) {
                return std::get<0>(scan(
                    [&](T total, T i) { return std::tuple(total + sum(sin(table[i])), None()); },
                    zeros({}), arange(n)));
              }),
              rand({n, 64}));
}
Times written_rows(int n) {
  return both(grad([=](T x) {
                Tensor y = x.clone();
                for (int i = 1; i < n; ++i) y[i] = sin(y[i - 1]) + x[i];
                return sum(y);
              }),
              rand({n, 64}));
}
Times stack_gradient(int n) {
  return both(grad([](const List& parts) { return sum(sin(stack(parts))); }),
              rand({n, 32}).unbind());
}
Times backward_of_reads(int n) {
  const double time = milliseconds([&] {
    Tensor x = rand({n, 64}).requires_grad_(), total = x[0];
    for (int i = 1; i < n; ++i) total = total + x[i] * x[i - 1];
    sum(total).backward();
  });
  return {time, 0, 0};
}
Times many_parameters(int n) {
  List weights, slopes;
  for (int i = 0; i < n; ++i)
    weights.push_back(rand({20 + i % 37})), slopes.push_back(rand({20 + i % 37}));
  optim::AdamW optimizer(weights);
  const auto fast = compile([&] { optimizer.step(weights, slopes); });
  return {milliseconds([&] { optimizer.step(weights, slopes); }, 2), milliseconds(fast),
          milliseconds(fast, 3)};
}
Times small_jacobian(int n) {
  return both(jacfwd([](T x) { return sin(x) * roll(x, {1}, {0}) + sum(x * x); }), rand({n}, f64));
}
Times mapped_loop(int n) {
  const auto count = [](T x, T steps) {
    return std::get<1>(while_loop([&](T i, T) { return i < steps; },
                                  [](T i, T h) { return std::tuple(i + 1, h + 1); },
                                  std::tuple(tensor(0), x)));
  };
  return both(vmap(count), rand({n, 4, 9, 3}, f64), randint(0, 4, {n}));
}
// The loop takes three steps whatever its bound, which grows a hundredfold.
Times loose_bound(int n) {
  return both(grad([=](T x) {
                const auto step = [](T i, T h) { return std::tuple(i + 1, h * h); };
                return sum(std::get<1>(while_loop([](T i, T) { return i < 3; }, step,
                                                  std::tuple(tensor(0), x), {.max_steps = n * n})));
              }),
              rand({10000}, f64));
}
Times einsum_order(int n) {
  const auto side = static_cast<int>(100 * std::sqrt(n));
  return both(
      [](T a, T v) {
        return einsum("ij,jk,k->i", {a, a, v});
      },
      rand({side, side}), rand({side}));
}
Times scatter_product(int n) {
  return both([](T i, T x) { return scatter(ones({10}), 0, i, x, "multiply"); },
              randint(0, 10, {n}), rand({n}));
}

bool holds(const char* name, Times (*program)(int), int n) {
  const double trivial =
      milliseconds([] { compile([](T x) { return cos(x) * x; })(ones({100})); }, 3);
  const Times small = program(n), large = program(10 * n);
  const auto grows = [](double a, double b) { return b > 20 * a && b > 2; };
  const auto slow = [&](const Times& t) { return t.first > 50 * trivial + 30 * t.eager; };
  const bool steep = grows(small.eager, large.eager) || grows(small.first, large.first) ||
                     grows(small.run, large.run);
  std::printf(
      "%-18s n = %-5d ms: eager %.3g to %.3g, first call %.4g to %.4g, later %.3g to %.3g%s%s\n",
      name, n, small.eager, large.eager, small.first, large.first, small.run, large.run,
      steep ? "  STEEP" : "", slow(small) || slow(large) ? "  SLOW TO COMPILE" : "");
  return !steep && !slow(small) && !slow(large);
}

int main(int argc, char** argv) {
  start(argc, argv);
  std::setbuf(stdout, nullptr);
  const std::tuple<const char*, Times (*)(int), int> programs[] = {
      {"scalar_code", scalar_code, 4000},        {"carry_rows", carry_rows, 500},
      {"table_gradient", table_gradient, 500},   {"written_rows", written_rows, 300},
      {"stack_gradient", stack_gradient, 1000},  {"backward_of_reads", backward_of_reads, 1000},
      {"many_parameters", many_parameters, 100}, {"small_jacobian", small_jacobian, 64},
      {"mapped_loop", mapped_loop, 8},           {"loose_bound", loose_bound, 10},
      {"einsum_order", einsum_order, 25},        {"scatter_product", scatter_product, 1000}};
  int met = 0, ran = 0;
  for (const auto& [name, program, n] : programs) {
    if (!wanted(name)) continue;
    if (fork() == 0) {
      const rlimit bytes{8ul << 30, 8ul << 30};
      setrlimit(RLIMIT_AS, &bytes);
      alarm(60);
      _exit(holds(name, program, n) ? 0 : 1);
    }
    int status = 0;
    wait(&status);
    if (WIFSIGNALED(status)) std::printf("%-18s stopped: over 60 s or 8 GiB, or it failed\n", name);
    met += status == 0, ++ran;
  }
  std::printf("passed %d of %d\n", met, ran);
  return met != ran || ran == 0;
}
