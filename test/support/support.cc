#include "test/support/support.h"

#include <cmath>
#include <string>

namespace lamina::test {
namespace {

double default_tolerance(DType dtype) {
  if (!is_floating_point(dtype)) return 0;
  return dtype == DType::kFloat64 ? 1e-9 : (dtype == DType::kFloat32 ? 1e-5 : 1e-2);
}

Tensors clones(const Tensors& tensors) {
  return tree_map([](const Tensor& x) { return x.clone(); }, tensors);
}

// Maps the input `mapped`, or with none, all. The examples differ by a factor, which keeps a matrix
// symmetric, definite or singular.
testing::AssertionResult vmap_agrees(const ListFunction& f, const Tensors& inputs,
                                     std::optional<size_t> mapped) {
  const auto is_mapped = [&](size_t i) { return !mapped || i == *mapped; };
  Tensors other = inputs;
  Tensors batches;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_mapped(i)) continue;
    if (inputs[i].is_floating_point()) other[i] = inputs[i] * 0.97;
    batches.push_back(stack({inputs[i], other[i]}, -1));
  }
  const auto example = [&](const Tensors& own) {
    Tensors all = clones(inputs);
    for (size_t i = 0, next = 0; i < all.size(); ++i) {
      if (is_mapped(i)) all[i] = own[next++];
    }
    return f(all);
  };
  const Tensors batched = vmap(example, {.in_dims = {-1}})(batches);
  const Tensors first = f(clones(inputs));
  const Tensors second = f(clones(other));
  for (size_t i = 0; i < first.size(); ++i) {
    testing::AssertionResult result = close(batched[i], stack({first[i], second[i]}));
    if (!result) return result << "\nin output " << i << " of vmap";
  }
  return testing::AssertionSuccess();
}

}  // namespace

testing::AssertionResult close(const Tensor& actual, const Tensor& expected,
                               std::optional<double> tolerance) {
  bool same = actual.type() == expected.type();
  if (same && actual.is_complex())
    return close(view_as_real(actual), view_as_real(expected), tolerance);
  if (same && actual.dtype() == DType::kInt64 && !tolerance) {
    same = actual.to_vector<int64_t>() == expected.to_vector<int64_t>();
  } else if (same) {
    const double allowed = tolerance.value_or(default_tolerance(actual.dtype()));
    const std::vector<double> as = actual.to_vector<double>();
    const std::vector<double> es = expected.to_vector<double>();
    for (size_t i = 0; same && i < as.size(); ++i) {
      same = as[i] == es[i] || (std::isnan(as[i]) && std::isnan(es[i])) ||
             (std::isfinite(es[i]) && std::abs(as[i] - es[i]) <= allowed * (1 + std::abs(es[i])));
    }
  }
  if (same) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "got " << actual.type() << "\n"
                                     << actual << "\nexpected " << expected.type() << "\n"
                                     << expected;
}

testing::AssertionResult throws(const std::function<void()>& run, std::string_view text) {
  try {
    run();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(text) != std::string_view::npos) {
      return testing::AssertionSuccess();
    }
    return testing::AssertionFailure() << "the error was: " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

testing::AssertionResult refuses_everywhere(const Function& f, const Shape& shape,
                                            std::string_view text) {
  const std::pair<const char*, std::function<void()>> runs[] = {
      {"eagerly", [&] { f(ones(shape)); }},
      {"on fake tensors",
       [&] {
         const FakeMode mode;
         f(ones(shape));
       }},
      {"inside vmap", [&] { vmap(f)(ones(internal::with_dim(shape, 0, 5))); }}};
  for (const auto& [where, run] : runs) {
    if (auto result = throws(run, text); !result) return result << " (" << where << ")";
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult derivatives_agree(const ListFunction& f, const Tensors& inputs) {
  try {
    gradcheck(f, inputs, {.atol = 1e-6, .rtol = 1e-5, .order = 2});
    for (size_t i = 0; i < inputs.size() && inputs.size() > 1; ++i) {
      testing::AssertionResult result = vmap_agrees(f, inputs, i);
      if (!result) return result << " over input " << i;
    }
    return vmap_agrees(f, inputs, std::nullopt);
  } catch (const Error& error) {
    return testing::AssertionFailure() << error.what();
  }
}

uint16_t* bits_in(const Tensor& x) {
  return x.dtype() == DType::kFloat16 ? &x.data_ptr<Float16>()->bits
                                      : &x.data_ptr<BFloat16>()->bits;
}

Tensor wave(const Shape& shape, double seed, DType dtype) {
  std::vector<double> values(internal::product(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] =
        std::sin(seed + 0.37 * static_cast<double>(i) + 0.001 * static_cast<double>(i * i % 1009));
  }
  return tensor(values, dtype).reshape(shape);
}

Tensor complex_wave(const Shape& shape, double seed) {
  return complex(sin(9 * wave(shape, seed)), sin(7 * wave(shape, seed + 40)));
}

}  // namespace lamina::test
