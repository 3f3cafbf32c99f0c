#include "test/accuracy/oracle.h"

#include <cmath>
#include <random>
#include <sstream>

#include "lamina/lamina.h"

namespace lamina::test {
namespace {

using Numbers = std::vector<double>;
using enum Judged::Domain;

struct Format {
  explicit Format(DType dtype)
      : dtype(dtype),
        digits(dtype == DType::kFloat64 ? 53 : (dtype == DType::kFloat32 ? 24 : 11)),
        top(dtype == DType::kFloat64 ? 1024 : (dtype == DType::kFloat32 ? 128 : 16)),
        bottom(3 - top - digits) {}

  double rounded(double x) const { return tensor(x, DType::kFloat64).to(dtype).item<double>(); }
  double largest() const { return std::ldexp(1 - std::ldexp(1, -digits), top); }

  double least_normal() const { return std::ldexp(1, bottom + digits - 1); }

  DType dtype;
  int digits;
  // The positive numbers run from 2^bottom to just below 2^top.
  int top;
  int bottom;
};

// ---- Points.

class Sampler {
 public:
  Sampler(const Format& format, uint64_t seed) : format_(format), random_(seed) {}

  Numbers draw(const Judged& function, bool moderate) {
    for (;;) {
      Numbers point = function.domain >= kRow ? row(function, moderate) : Numbers();
      if (function.domain == kGamma || function.domain == kBeta)
        point = in_distribution(function.domain == kBeta, moderate);
      while (std::ssize(point) < function.arity) point.push_back(number(function.domain, moderate));
      for (double& x : point) x = format_.rounded(x);
      const auto fits = [&](double x) { return is_inside(function.domain, x); };
      // Corners lie at zeros, at ties, and where two numbers are 1 apart.
      const double gap = std::abs(point.front() - point.back());
      if (std::all_of(point.begin(), point.end(), fits) &&
          (function.domain != kBeta || point.back() < 1) &&
          (point.size() == 1 || (gap != 0 && gap != 1)))
        return point;
    }
  }

 private:
  static bool is_inside(Judged::Domain domain, double x) {
    if (!std::isfinite(x) || x == 0) return false;
    if (domain == kModerate)
      return std::abs(x) < 0x1p20 && (x > 0 || (x > -100 && x != std::floor(x)));
    if (domain == kUnit) return std::abs(x) < 1;
    if (domain == kProbability) return x > 0 && x < 1;
    if (domain == kGamma || domain == kBeta) return x > 0;
    if (domain == kAboveOne) return x > 1;
    if (domain == kAboveMinusOne) return x > -1;
    return domain != kPositive || x > 0;
  }

  double uniform(double low, double high) {
    return low + (high - low) * std::ldexp(static_cast<double>(random_() >> 11), -53);
  }
  double sign() { return random_() % 2 == 0 ? 1 : -1; }
  double between_powers(double low, double high) { return std::exp2(uniform(low, high)); }

  // Any size, the subnormal ones, the largest, and the tails of exp and of erfc.
  double magnitude() {
    const double tail = -format_.bottom * std::numbers::ln2;
    switch (random_() % 8) {
      case 0:
        return between_powers(format_.bottom, format_.bottom + format_.digits + 2);
      case 1:
        return between_powers(format_.top - 3, format_.top);
      case 2:
        return uniform(0, 1.05 * tail);
      case 3:
        return uniform(0, 1.5 * std::sqrt(tail));
      case 4:
        return between_powers(-format_.digits, format_.digits);
      default:
        return between_powers(format_.bottom, format_.top);
    }
  }

  double number(Judged::Domain domain, bool moderate) {
    if (moderate) return sign() * between_powers(-5, 3);
    const bool is_near_one = domain == kAboveOne ? random_() % 2 == 0 : random_() % 5 == 0;
    return sign() * (is_near_one ? 1 + sign() * between_powers(-format_.digits, -1) : magnitude());
  }

  Numbers in_distribution(bool is_beta, bool moderate) {
    const auto parameter = [&] {
      return moderate ? between_powers(-3, 6) : between_powers(-24, 14);
    };
    const double a = parameter();
    const double b = parameter();
    const double mean = is_beta ? a / (a + b) : a;
    const double variance = is_beta ? mean * (1 - mean) / (a + b + 1) : a;
    const double x = random_() % 2 == 0 ? mean + std::sqrt(variance) * sign() *
                                                     between_powers(-4, moderate ? 2 : 5)
                                        : number(kPositive, moderate);
    return is_beta ? Numbers{a, b, x} : Numbers{a, x};
  }

  Numbers row(const Judged& function, bool moderate) {
    double spread = moderate ? between_powers(-2, 2) : magnitude();
    if (function.domain == kLogits && !moderate && random_() % 2 == 0)
      spread = uniform(0, -format_.bottom * 0.4);
    const double offset = moderate || random_() % 2 == 0
                              ? 0
                              : sign() * spread * between_powers(0, format_.digits - 3);
    Numbers point(function.arity);
    for (double& x : point) x = offset + spread * uniform(-1, 1);
    return point;
  }

  const Format format_;
  std::mt19937_64 random_;
};

// ---- Right answers, by central differences with so many bits that they are exact.

constexpr int kStepBits = 100;
constexpr int kNudgeBits = 70;

// By order: the value, the gradient and the Hessian.
using Derivatives = std::array<std::vector<Precise>, 3>;

Derivatives derivatives_at(const Judged& function, const Point& x, const Numbers& near) {
  const size_t n = x.size();
  Point steps;
  for (const double each : near) {
    // A row of large numbers may hold a spread of 1, or one of small numbers a spread of their own
    // size.
    steps.push_back(Precise(std::min(std::abs(each), 1.0)) * std::ldexp(1, -kStepBits));
  }
  const auto at = [&](size_t i, int di, size_t j, int dj) {
    Point moved = x;
    moved[i] = moved[i] + steps[i] * di;
    moved[j] = moved[j] + steps[j] * dj;
    return function.exact(moved);
  };
  const Precise value = function.exact(x);
  Derivatives all = {{{value}, {}, Point(n * n)}};
  Point rises;
  for (size_t i = 0; i < n; ++i) {
    const Precise above = at(i, 1, i, 0);
    const Precise below = at(i, -1, i, 0);
    all[1].push_back((above - below) / (2 * steps[i]));
    rises.push_back(above + below - 2 * value);
    all[2][i * n + i] = rises[i] / (steps[i] * steps[i]);
    for (size_t j = 0; j < i; ++j) {
      const Precise both = at(i, 1, j, 1) + at(i, -1, j, -1) - 2 * value;
      all[2][i * n + j] = all[2][j * n + i] =
          (both - rises[i] - rises[j]) / (2 * steps[i] * steps[j]);
    }
  }
  return all;
}

// Adds the entries of each order, and their units.
void add_answers(const Judged& function, const Format& format, const Numbers& point,
                 std::array<Numbers, 3>& exact, std::array<Numbers, 3>& units) {
  int reach = 0;
  for (const double x : point) reach = std::max({reach, std::ilogb(x), -2 * std::ilogb(x)});
  mpfr_set_default_prec(2 * kStepBits + kNudgeBits + 64 - format.bottom + reach);
  const Point x(point.begin(), point.end());
  const Derivatives here = derivatives_at(function, x, point);
  // An entry's scale is its size, plus what a relative change of 1 in each argument would add to
  // it. A subnormal argument is as coarse as the smallest normal one.
  Derivatives scales = here;
  for (auto& order : scales) std::transform(order.begin(), order.end(), order.begin(), size_of);
  for (size_t i = 0; i < x.size(); ++i) {
    Point nudged = x;
    nudged[i] = x[i] + x[i] * std::ldexp(1, -kNudgeBits);
    const Derivatives there = derivatives_at(function, nudged, point);
    const double coarseness = std::max(1.0, format.least_normal() / std::abs(point[i]));
    for (size_t order = 0; order < 3; ++order) {
      for (size_t k = 0; k < here[order].size(); ++k) {
        scales[order][k] = scales[order][k] + size_of(there[order][k] - here[order][k]) *
                                                  std::ldexp(coarseness, kNudgeBits);
      }
    }
  }
  // The entries of a Hessian share its largest scale, and so do those of a row's gradient.
  for (size_t order = function.domain == kRow ? 1 : 2; order < 3; ++order) {
    Point& own = scales[order];
    std::fill(own.begin(), own.end(), Precise(*std::max_element(own.begin(), own.end())));
  }

  // Where something of a lower order is out of range, a derivative is not judged.
  bool in_range = true;
  for (size_t order = 0; order < 3; ++order) {
    const bool is_judged = in_range;
    for (size_t k = 0; k < here[order].size(); ++k) {
      const Precise& entry = here[order][k];
      in_range = in_range && size_of(entry) <= format.largest();
      exact[order].push_back(is_judged ? entry.rounded() : NAN);
      // A subnormal result has fewer digits. So has such a factor of a second derivative, whose
      // other may be as large as the value.
      const Precise coarse =
          Precise(format.digits > 11 ? 1024 : 1) + (order == 2 ? size_of(here[0][0]) : 0);
      units[order].push_back((scales[order][k] * std::ldexp(1, 1 - format.digits) +
                              coarse * std::ldexp(1, format.bottom))
                                 .rounded());
    }
  }
}

// ---- Lamina's answers.

struct Route {
  const char* name;
  int order;
};
constexpr Route kRoutes[] = {{"value", 0},
                             {"forward", 1},
                             {"reverse", 1},
                             {"forward over forward", 2},
                             {"forward over reverse", 2},
                             {"reverse over forward", 2},
                             {"reverse over reverse", 2}};

std::vector<Tensor> by_every_route(const Judged& function, const Tensor& points) {
  using Function = std::function<Tensor(const Tensor&)>;
  const auto forward = [](const Function& f) -> Function { return jacfwd(f); };
  const auto reverse = [](const Function& f) -> Function { return jacrev(f); };
  const Function& f = function.lamina;
  std::vector<Tensor> results;
  for (const Function& route : {f, forward(f), reverse(f), forward(forward(f)), forward(reverse(f)),
                                reverse(forward(f)), reverse(reverse(f))}) {
    results.push_back(vmap(route)(points));
  }
  return results;
}

}  // namespace

Sweep::Sweep(const Judged& function, DType dtype, int count, uint64_t seed) : dtype(dtype) {
  const Format format(dtype);
  Sampler sampler(format, seed);
  Numbers all;
  std::array<Numbers, 3> entries;
  std::array<Numbers, 3> sizes;
  for (int i = 0; i < count; ++i) {
    const Numbers point = sampler.draw(function, /*moderate=*/i < count / 2);
    all.insert(all.end(), point.begin(), point.end());
    add_answers(function, format, point, entries, sizes);
  }
  points = tensor(all).view({count, -1});
  for (size_t order = 0; order < 3; ++order) {
    exact[order] = tensor(entries[order]).view({count, -1});
    units[order] = tensor(sizes[order]).view({count, -1});
  }
}

std::array<Finding, 3> worst_errors(const Judged& function, const Sweep& sweep) {
  const auto eager = [&](const Tensor& points) { return by_every_route(function, points); };
  const auto compiled = compile(eager, {.fullgraph = true, .captures = Captures::kTrusted});
  const Format format(sweep.dtype);
  std::array<Finding, 3> worst;
  // The halves run apart, so that the moderate points take the fast forms.
  const int64_t half = sweep.points.size(0) / 2;
  for (int run = 0; run < 4; ++run) {
    const auto part = [&](const Tensor& x) { return x.narrow(0, run % 2 * half, half); };
    const Tensor points = part(sweep.points).to(sweep.dtype).clone();
    const Numbers at = points.to_vector<double>();
    const std::vector<Tensor> results = run < 2 ? eager(points) : compiled(points);
    for (size_t r = 0; r < results.size(); ++r) {
      const auto [name, order] = kRoutes[r];
      const Numbers found = results[r].to_vector<double>();
      const Numbers exact = part(sweep.exact[order]).to_vector<double>();
      const Numbers units = part(sweep.units[order]).to_vector<double>();
      const size_t width = found.size() / half;
      for (size_t i = 0; i < found.size(); ++i) {
        if (std::isnan(exact[i]) || found[i] == exact[i] || !std::isfinite(units[i])) continue;
        const Numbers point(&at[i / width * function.arity],
                            &at[i / width * function.arity] + function.arity);
        const auto describe = [&, name = name] {
          std::ostringstream out;
          out.precision(17);
          out << name << (run < 2 ? ", eager" : ", compiled") << ", entry " << i % width << " is "
              << found[i] << " and not " << exact[i] << ", at";
          for (const double x : point) out << ' ' << x;
          return out.str();
        };
        Finding& finding = worst[order];
        if (std::isfinite(found[i])) {
          const double error = std::abs(found[i] - exact[i]) / units[i];
          if (error > finding.error)
            std::tie(finding.error, finding.where) = std::pair(error, describe());
        } else if (std::abs(exact[i]) + 4 * units[i] <= format.largest()) {
          finding.lost_points.insert(run % 2 * half + static_cast<int64_t>(i / width));
          const auto is_subnormal = [&](double x) { return std::abs(x) < format.least_normal(); };
          if (std::none_of(point.begin(), point.end(), is_subnormal) &&
              std::abs(exact[i]) + units[i] < format.largest() / 256) {
            finding.lost_inside_range = describe();
          }
        }
      }
    }
  }
  return worst;
}

}  // namespace lamina::test
