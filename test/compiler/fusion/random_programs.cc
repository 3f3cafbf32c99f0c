#include "lamina/test/compiler/fusion/random_programs.h"

#include <random>

namespace lamina::test {
namespace {

// `d` and `e` are dims of `a`, and `raw` holds integers from which indices are made.
struct Operands {
  Tensor a, b, c, raw;
  int64_t d, e;

  Tensor index() const { return remainder(raw, a.size(d)); }
};

struct Statement {
  const char* text;
  Tensor (*run)(const Operands&);
};

Tensor written(const Tensor& a, const std::function<void(const Tensor&)>& write) {
  Tensor copy = a.clone();
  write(copy);
  return copy;
}

Tensor laplacian(const Tensor& a, int64_t d, int64_t e) {
  return roll(a, 1, d) + roll(a, -2, e) + pad(a, {1, 0}).slice(-1, 0, -1) - 3 * a;
}

// A well-conditioned stack of positive definite matrices, of side up to 15.
Tensor definite(const Tensor& a, int64_t side) {
  const Tensor rows = a.slice(-2, 0, side);
  return matmul(rows, rows.mT()) / (100 * a.size(-1)) + eye(rows.size(-2), a.options());
}

// The same with its rows out of order, so that elimination has to pivot.
Tensor shuffled(const Tensor& a, int64_t side) { return roll(definite(a, side), 1, -2); }

Tensor leapfrog(const Operands& o) {
  const auto step = [&](const std::tuple<Tensor, Tensor>& levels, const Tensor& kick) {
    const auto& [before, now] = levels;
    Tensor next = now - before / 2 + laplacian(now, o.d, o.e) * o.a / 100;
    next.select(o.d, 0).add_(kick);
    return std::tuple(std::tuple(now, next), std::tuple());
  };
  return std::get<1>(
      std::get<0>(scan(step, std::tuple(o.a, sin(o.a)), linspace(0, 0.1, 4, o.a.options()))));
}

// Each step of the outer loop changes one entry, by an inner loop whose length depends on the
// index.
Tensor relaxed_entries(const Operands& o) {
  const auto step = [](const Tensor& table, const Tensor& i) {
    const auto halve = [](const Tensor& left, const Tensor& x) {
      return std::tuple(left - 1, sin(x) / 2);
    };
    const auto goes = [](const Tensor& left, const Tensor&) { return left > 0; };
    const Tensor entry = dynamic_slice(table, {i}, {1});
    const Tensor next = std::get<1>(while_loop(goes, halve, std::tuple(remainder(i, 3), entry)));
    return std::tuple(
        cond(
            i > 0, [&] { return dynamic_update_slice(table, next, {i}); }, [&] { return table; }),
        entry);
  };
  const auto [table, entries] = scan(step, o.a, remainder(o.raw.slice(0, 0, 5), o.a.size(0)));
  return table + mean(entries);
}

// Each is continuous or decides on exact values, so rounding cannot change a result by much.
// clang-format off
#define STATEMENT(...) {#__VA_ARGS__, [](const Operands& o) -> Tensor { \
    [[maybe_unused]] const auto& [a, b, c, raw, d, e] = o; return __VA_ARGS__; }}
const Statement kStatements[] = {
    STATEMENT(a + b), STATEMENT(a - b), STATEMENT(a * b), STATEMENT(a * b + c), STATEMENT(c - a * b),
    STATEMENT(a / (2 + b * b)), STATEMENT(0.5 * a - 1), STATEMENT(-a), STATEMENT(pow(tanh(a), 3)),
    STATEMENT(sin(a)), STATEMENT(cos(a) * b), STATEMENT(tanh(a)), STATEMENT(sigmoid(a)),
    STATEMENT(exp(-a * a)), STATEMENT(log(1 + a * a)), STATEMENT(sqrt(1 + a * a)), STATEMENT(erf(a)),
    STATEMENT(cbrt(1 + a * a)),
    STATEMENT(atan(a)), STATEMENT(pow(1.5 + sin(a), tanh(b))), STATEMENT(lgamma(3 + sin(a))),
    STATEMENT(a + b.unsqueeze(-1)), STATEMENT(a.unsqueeze(d) * a.unsqueeze(d + 1)),
    STATEMENT(a * a.size(d) / 50), STATEMENT(a + arange(a.size(-1), a.options()) / 50),
    STATEMENT(where(remainder(arange(a.size(-1), a.device()), 3) == 1, a, b)), STATEMENT(tril(a, 1)),
    STATEMENT(mean(a, d)), STATEMENT(mean(a, d, true)), STATEMENT(mean(a, {d, e})), STATEMENT(mean(a)),
    STATEMENT(a - mean(a, -1, true)), STATEMENT(a * mean(a, d, true)), STATEMENT(softmax(a, d)),
    STATEMENT(log_softmax(a, -1)), STATEMENT(logsumexp(a, d)), STATEMENT(amax(detach(a), d)),
    STATEMENT(a - amin(detach(a), -1, true)), STATEMENT(prod(1 + sin(a) / 50, d)),
    STATEMENT(cumsum(a, d) / a.size(d)), STATEMENT(a / sqrt(var(a, -1, 0, true) + 1)),
    STATEMENT(a.transpose(d, e)), STATEMENT(a.transpose(d, e).contiguous()), STATEMENT(a.flatten(d)),
    STATEMENT(a.unflatten(d, {2, -1})), STATEMENT(a.slice(d, 1)), STATEMENT(a.slice(d, 0, -1)),
    STATEMENT(a.slice(d, 0, std::nullopt, 2)), STATEMENT(a.select(d, -1)), STATEMENT(a.select(d, 0)),
    STATEMENT(a.expand(b.shape())), STATEMENT(diagonal(a, 0, d, e)), STATEMENT(unfold(a, d, 2, 1)),
    STATEMENT(flip(a, d)), STATEMENT(roll(a, 1, d)), STATEMENT(cat({a, b}, d)), STATEMENT(stack({a, b}, d + 1)),
    STATEMENT(pad(a, {1, 2})), STATEMENT(matmul(a, b) / a.size(-1)), STATEMENT(matmul(a, b.mT()) / a.size(-1)),
    STATEMENT(index_select(a, d, o.index())), STATEMENT(index_select(a, d, tensor({0, 0}).to(a.device()))),
    STATEMENT(index_add(a, d, o.index(), sin(index_select(a, d, flip(o.index(), 0))) / 8)),
    STATEMENT(index_add(zeros_like(a), d, o.index(), index_select(a, d, o.index())) / 8),
    STATEMENT(index_fill(a, d, o.index().slice(0, 0, 2), 0.5)),
    STATEMENT(take_along_dim(a, argmax(detach(a), d, true), d).detach()),
    STATEMENT(a + argmin(remainder(raw.unsqueeze(1) * arange(1, 1 + a.size(-1), a.device()) + 3, 11), 1)[0] / 50),
    STATEMENT(a * sum(raw > 500) / 50), STATEMENT(a + argmax(raw) / 50),
    STATEMENT(mean(masked_select(a, remainder(arange(a.size(-1), a.device()), 2) == 0)) * b),
    STATEMENT(written(a, [&](const Tensor& t) { t.select(o.d, 0).mul_(2); })),
    STATEMENT(written(a, [&](const Tensor& t) { t.slice(o.d, 1).copy_(o.a.slice(o.d, 0, -1)); })),
    STATEMENT(laplacian(a, d, e) / 4), STATEMENT(laplacian(laplacian(a * b, d, e), e, d) / 16),
    STATEMENT(pad(a, {2, 1, 1, 1}, "reflect")), STATEMENT(pad(1 / (2 + a * a), {0, 3}, "constant", 0.5).slice(-1, 1, std::nullopt, 2)),
    STATEMENT(written(a, [&](const Tensor& t) {
      t.slice(o.d, 1, -1).slice(o.e, 1).copy_((o.a.slice(o.d, 2) - sin(o.a.slice(o.d, 0, -2))).slice(o.e, 0, -1)); })),
    STATEMENT(leapfrog(o)), STATEMENT(relaxed_entries(o)),
    STATEMENT(cholesky(definite(a, 3 + 6 * d))), STATEMENT(solve(shuffled(a, 4 + 5 * d), a.slice(-2, 0, 4 + 5 * d))),
    STATEMENT(inv(shuffled(a, 2 + 6 * d))), STATEMENT(det(shuffled(a, 3 + 5 * d))),
    STATEMENT(std::get<1>(slogdet(shuffled(a, 5 + 5 * d)))), STATEMENT(std::get<0>(lu_factor(shuffled(a, 3 + 5 * d).slice(-2, e)))),
    STATEMENT(solve_triangular(definite(a, 15 - 6 * d), a.slice(-2, 0, 15 - 6 * d), e == 0)),
    STATEMENT(cond(sum(raw) > 5000, [&] { return sin(o.a); }, [&] { return o.a * 0.5; })),
    STATEMENT(std::get<1>(scan([](const Tensor& h, const Tensor& x) { return std::tuple(tanh(h / 2 + x), h * x); },
                               a[0], a, {.reverse = d == 1}))),
};
// clang-format on

struct Step {
  const Statement* statement;
  size_t a, b, c;
  int64_t d, e;

  Tensor run(const Tensors& values, const Tensor& raw) const {
    return statement->run({values[a], values[b], values[c], raw, d, e});
  }
};

class Trial {
 public:
  explicit Trial(uint64_t seed) : random_(seed) {
    dtype_ = below(3) == 0 ? DType::kFloat32 : DType::kFloat64;
    for (size_t count = 1 + below(3); count > 0; --count) {
      std::vector<size_t>& dims = input_dims_.emplace_back();
      const size_t first = below(3);
      for (size_t d = first; d < 3; ++d) dims.push_back(below(8) == 0 ? below(3) : d);
      if (below(6) == 0) dims.pop_back();
      transposed_.push_back(below(5) == 0);
    }
    resize();
    Tensors values = inputs_;
    for (size_t tries = 3 + below(30); tries > 0; --tries) try_step(values);
    outputs_ = {values.size() - 1, below(std::ssize(values))};
    transform_ = below(6);
  }

  testing::AssertionResult run(Device device, int& calls) {
    const bool symbolic = below(3) == 0;
    const auto f = [this](const Tensors& x, const Tensor& raw) { return transformed(x, raw); };
    const auto compiled = compile(f, {.dynamic = symbolic ? Dynamic::kAlways : Dynamic::kNever});
    for (int call = 0; call < (symbolic ? 3 : 1); ++call, resize()) {
      Tensors expected;
      try {
        expected = f(inputs_, raw_);
      } catch (const Error&) {
        continue;
      }
      ++calls;
      const auto moved = [](Device to) { return [=](const Tensor& x) { return x.to(to); }; };
      const Tensors actual = tree_map(moved(Device::cpu()),
                                      compiled(tree_map(moved(device), inputs_), raw_.to(device)));
      for (size_t i = 0; i < expected.size(); ++i) {
        const Tensor scale = expected[i].numel() == 0 ? tensor(1.0) : 1 + amax(abs(expected[i]));
        auto result =
            close(actual[i] / scale, expected[i] / scale, dtype_ == DType::kFloat32 ? 2e-4 : 1e-11);
        if (!result) return result << "\nresult " << i << " of\n" << source() << compiled.explain();
      }
    }
    return testing::AssertionSuccess();
  }

 private:
  size_t below(int64_t count) { return random_() % count; }

  void resize() {
    constexpr int64_t kSizes[] = {1, 2, 3, 3, 4, 5, 8, 12, 16, 17, 31, 32, 50, 67, 130, 300};
    int64_t sizes[3];
    do {
      for (int64_t& size : sizes) size = kSizes[below(std::size(kSizes))];
    } while (sizes[0] * sizes[1] * sizes[2] > 20000);
    inputs_.clear();
    for (size_t i = 0; i < input_dims_.size(); ++i) {
      Shape shape;
      for (const size_t dim : input_dims_[i]) shape.push_back(sizes[dim]);
      if (internal::product(shape) > kMostElements) shape[0] = 2;
      const Tensor x = wave(shape, static_cast<double>(below(100)), dtype_);
      inputs_.push_back(transposed_[i] && x.dim() > 1 ? x.mT().contiguous().mT() : x);
    }
    raw_ = (abs(wave({sizes[below(3)]}, 7)) * 1000).to(DType::kInt64);
  }

  void try_step(Tensors& values) {
    const auto pick = [&] {
      return values.size() - 1 -
             below(below(3) == 0 ? std::ssize(values) : std::min<int64_t>(2, std::ssize(values)));
    };
    Step step = {&kStatements[below(std::size(kStatements))], pick(), pick(), pick()};
    const int64_t rank = std::max<int64_t>(values[step.a].dim(), 1);
    step.d = static_cast<int64_t>(below(rank));
    step.e = static_cast<int64_t>(below(rank));
    if (values[step.a].numel() * std::max(values[step.b].numel(), raw_.numel()) >
            400 * kMostElements &&
        values[step.a].shape() != values[step.b].shape()) {
      return;
    }
    try {
      const Tensor value = step.run(values, raw_);
      if (value.numel() > kMostElements || value.numel() == 0 || value.dim() > 5 ||
          value.dtype() != dtype_ || !(amax(abs(value)).item<double>() < 20)) {
        return;
      }
      values.push_back(value);
      steps_.push_back(step);
    } catch (const Error&) {
      // The operands do not suit the statement.
    }
  }

  Tensors program(Tensors values, const Tensor& raw) const {
    for (const Step& step : steps_) {
      values.push_back(step.run(values, raw));
      if (values.back().numel() == 0) throw Error("an empty value has no mean");
    }
    return {values[outputs_[0]], values[outputs_[1]]};
  }

  Tensors transformed(const Tensors& inputs, const Tensor& raw) const {
    const auto f = [&](const Tensors& x) { return program(x, raw); };
    const auto loss = [&](const Tensors& x) { return sum(sin(f(x)[0])); };
    if (transform_ == 0) return grad(loss)(inputs);
    if (transform_ == 1) return std::get<1>(jvp(grad(loss), inputs, inputs));
    if (transform_ == 2 && inputs[0].numel() <= 40) {
      const auto of_first = [&](const Tensor& x) {
        Tensors all = inputs;
        all[0] = x;
        return Tensors{f(all)[0].flatten().slice(0, 0, 50)};
      };
      return vmap(jacfwd(of_first))(
          stack(Tensors(19, inputs[0])) *
          linspace(0, 1, 19, inputs[0].options())
              .reshape(internal::with_size(Shape(inputs[0].dim() + 1, 1), 0, 19)));
    }
    return f(inputs);
  }

  std::string source() const {
    std::string text = internal::text("transform ", transform_, ", raw ", raw_.type(), "\n");
    size_t next = 0;
    for (const Tensor& x : inputs_)
      text += internal::text(next++, ": ", x.type(), " strides ", x.strides(), "\n");
    for (const auto& [statement, a, b, c, d, e] : steps_) {
      text += internal::text(next++, ": ", statement->text, " with a, b, c = ", a, ", ", b, ", ", c,
                             "; d, e = ", d, ", ", e, "\n");
    }
    return text;
  }

  static constexpr int64_t kMostElements = 50000;

  std::mt19937_64 random_;
  DType dtype_;
  std::vector<std::vector<size_t>> input_dims_;
  std::vector<bool> transposed_;
  Tensors inputs_;
  Tensor raw_;
  std::vector<Step> steps_;
  std::vector<size_t> outputs_;
  size_t transform_ = 0;
};

}  // namespace

testing::AssertionResult random_program_agrees(uint64_t seed, Device device, int& calls) {
  return Trial(seed).run(device, calls);
}

}  // namespace lamina::test
