#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "test/support/support.h"

namespace lamina::test {
namespace {

using In = const Tensor&;
using Of = const Tensors&;

constexpr DType kF64 = DType::kFloat64;
constexpr double kInf = INFINITY;

Tensor f64(const Literal& values) { return tensor(values, kF64); }

// Of full rank, which `wave` alone is not.
Tensor generic(const Shape& shape, int seed = 1) { return sin(1e4 * exp(wave(shape, seed))); }

Tensor identity(In a) { return eye(a.size(-1), a.options()).expand(a.shape()); }
Tensor gram(In a) { return matmul(a.mT(), a); }
Tensor positive_definite(const Shape& shape) { return gram(generic(shape)) + eye(shape.back()); }
Tensor product(In left, In values, In right) { return matmul(left * values.unsqueeze(-2), right); }

Tensor orthogonal(int64_t rows, int64_t columns, int seed) {
  return std::get<0>(qr(generic({rows, columns}, seed)));
}
Tensor with_eigenvalues(In values) {
  const Tensor q = orthogonal(values.size(0), values.size(0), 1);
  return product(q, values, q.mT());
}
Tensor with_singular_values(int64_t m, int64_t n, In values) {
  return product(orthogonal(m, values.size(0), 1), values, orthogonal(n, values.size(0), 2).mT());
}

testing::AssertionResult smooth(const std::function<Tensor(In)>& f, In at) {
  return derivatives_agree([&](Of x) { return Tensors{f(x[0])}; }, {at});
}

// Beside a tie, a first derivative has a rounding error of epsilon / gap. So the finite differences
// of it need a longer step than usual.
bool smooth_at_a_tie(const std::function<Tensors(Of)>& f, In at, int order = 2) {
  return gradcheck(f, Tensors{at}, {.eps = 1e-4, .atol = 1e-6, .rtol = 1e-5, .order = order});
}

// Along one direction, the first two derivatives of each element are NaN or agree with differences.
bool right_or_nan_at_a_tie(const std::function<Tensors(Of)>& f, In at) {
  const Function along = [&](In t) {
    Tensors parts = f({at + t * generic(at.shape())});
    for (Tensor& part : parts) part = part.flatten();
    return cat(parts);
  };
  const double h = 1e-4;
  const Tensor slope = (along(f64(h)) - along(f64(-h))) / (2 * h);
  const Tensor curvature = (along(f64(h)) - 2 * along(f64(0.0)) + along(f64(-h))) / (h * h);
  const auto agrees = [](const Function& derivative, In expected) {
    const Tensor actual = derivative(f64(0.0));
    return all(isnan(actual) | isclose(actual, expected, 1e-5, 1e-6)).item<bool>();
  };
  for (const Function& first : {Function(jacfwd(along)), Function(jacrev(along))}) {
    if (!agrees(first, slope) || !agrees(jacfwd(first), curvature) ||
        !agrees(jacrev(first), curvature)) {
      return false;
    }
  }
  return true;
}

// Tall, wide, batched and empty, and large enough for the blocked algorithms.
std::vector<Shape> rectangles() {
  return {{1, 1}, {4, 1}, {1, 4}, {2, 3, 5, 3}, {2, 3, 5}, {70, 60}, {0, 3}, {3, 0}, {0, 2, 2}};
}
std::vector<Shape> squares() { return {{1, 1}, {2, 3, 4, 4}, {60, 60}, {2, 0, 0}, {0, 2, 2}}; }

// ---- Values.

TEST(Cholesky, ReadsOneTriangleAndReconstructs) {
  for (const Shape& shape : squares()) {
    const Tensor a = positive_definite(shape);
    const Tensor l = cholesky(tril(a));
    EXPECT_TRUE(close(gram(l.mT()), a));
    EXPECT_TRUE(close(l, tril(l)));
    EXPECT_TRUE(close(cholesky(triu(a), /*upper=*/true), l.mT()));
    EXPECT_TRUE(close(cholesky_solve(a, l), identity(a)));
  }
}

TEST(Cholesky, NamesTheMatrixThatIsNotPositiveDefinite) {
  EXPECT_TRUE(throws(
      [] {
        cholesky(f64({{{1}}, {{-1}}}));
      },
      "at [1] in the batch is not positive"));
  EXPECT_TRUE(throws([] { cholesky(f64({{NAN}})); }, "not positive definite"));
}

TEST(Eigh, ReadsOneTriangleAndReconstructs) {
  for (const Shape& shape : squares()) {
    const Tensor a = generic(shape) + generic(shape).mT();
    const auto [values, vectors] = eigh(tril(a));
    EXPECT_TRUE(close(product(vectors, values, vectors.mT()), a));
    EXPECT_TRUE(close(gram(vectors), identity(a)));
    EXPECT_TRUE(close(eigvalsh(triu(a), "U"), values));
  }
  EXPECT_TRUE(close(eigvalsh(f64({{2, NAN}, {1, 2}})), f64({1, 3})));
}

TEST(Qr, ReconstructsInEveryMode) {
  for (const Shape& shape : rectangles()) {
    const Tensor a = generic(shape);
    for (const char* mode : {"reduced", "complete"}) {
      const auto [q, r] = qr(a, mode);
      EXPECT_TRUE(close(matmul(q, r), a)) << shape;
      EXPECT_TRUE(close(gram(q), identity(gram(q))));
      EXPECT_TRUE(close(r, triu(r)));
    }
    EXPECT_TRUE(close(std::get<1>(qr(a, "r")), std::get<1>(qr(a))));
  }
}

void expect_svd_reconstructs(In a) {
  for (const bool full : {false, true}) {
    const auto [u, s, vh] = svd(a, full);
    const SymInt k = s.size(-1);
    EXPECT_TRUE(close(product(u.slice(-1, 0, k), s, vh.slice(-2, 0, k)), a, 1e-12)) << a;
    EXPECT_TRUE(close(gram(u), identity(gram(u)), 1e-12)) << a;
    EXPECT_TRUE(close(gram(vh.mT()), identity(gram(vh.mT())), 1e-12)) << a;
    EXPECT_TRUE(all(s >= 0) && all(s.slice(-1, 0, -1) >= s.slice(-1, 1))) << s;
    EXPECT_TRUE(close(svdvals(a), s));
  }
}

TEST(Svd, Reconstructs) {
  for (const Shape& shape : rectangles()) expect_svd_reconstructs(generic(shape));
}

TEST(Svd, ReconstructsSparseSingularAndGradedMatrices) {
  const Tensor sparse = trunc(1.1 * generic({500, 6, 5}));
  expect_svd_reconstructs(sparse);
  expect_svd_reconstructs(ones({40, 40}, kF64));
  expect_svd_reconstructs(generic({20, 9, 9}) * pow(1e-40, arange(9, kF64)));
  expect_svd_reconstructs(generic({200, 5, 5}) * pow(10, -150 * abs(generic({200, 5, 5}, 2))));
  const Tensor values = f64({3, 3, 3, 1e-3, 0});
  EXPECT_TRUE(close(svdvals(with_singular_values(7, 5, values)), values, 1e-13));
}

TEST(Factorisations, DoNotOverflowOrUnderflow) {
  const Tensor a = positive_definite({3, 3});
  for (const double scale : {1e-250, 1e250}) {
    EXPECT_TRUE(close(svdvals(a * scale) / scale, svdvals(a)));
    EXPECT_TRUE(close(eigvalsh(a * scale) / scale, eigvalsh(a)));
    EXPECT_TRUE(close(std::get<1>(qr(a * scale)) / scale, std::get<1>(qr(a))));
    EXPECT_TRUE(close(std::get<1>(slogdet(a * scale)), log(det(a)) + 3 * std::log(scale)));
  }
  EXPECT_TRUE(close(det(diag(f64({1e200, 1e200, 1e-200, -1e-200}))), f64(-1)));
}

TEST(Factorisations, AMatrixThatIsNotFiniteSpoilsOnlyItsOwnResult) {
  const Tensor good = positive_definite({2, 2});
  const std::function<Tensor(In)> ops[] = {svdvals, matrix_exp, [](In a) { return eigvalsh(a); },
                                           [](In a) { return pinv(a); },
                                           [](In a) { return std::get<1>(qr(a)); }};
  for (const auto& op : ops) {
    for (const double bad : {kInf, std::nan("")}) {
      const Tensor result = op(stack({f64({{1, 0}, {bad, 1}}), good}));
      EXPECT_TRUE(all(isnan(result[0])));
      EXPECT_TRUE(close(result[1], op(good)));
    }
  }
  EXPECT_TRUE(isnan(det(f64({{0, 1}, {NAN, 1}}))));
  EXPECT_TRUE(any(isnan(inv(f64({{0, 1}, {NAN, 1}})))));
}

TEST(Factorisations, TakeFloat32AndAnyStrides) {
  const Tensor a = generic({3, 2, 6}).permute({1, 2, 0}).slice(1, 0, 6, 2);
  for (const auto op : {svdvals, matrix_exp, det, inv}) {
    EXPECT_TRUE(close(op(a), op(clone(a))));
    const Tensor single = a.to(DType::kFloat32);
    EXPECT_TRUE(close(op(single), op(single.to(kF64)).to(DType::kFloat32)));
  }
}

TEST(Solve, SatisfiesTheSystem) {
  for (const Shape& shape : squares()) {
    const Tensor a = generic(shape) + 2 * eye(shape.back());
    const Tensor b = generic({shape.back(), 5}, 2);
    const Tensor x = solve(a, b);
    EXPECT_TRUE(close(matmul(a, x), b.expand_as(x)));
    EXPECT_TRUE(close(solve(a.mT(), b.mT(), /*left=*/false), x.mT()));
    EXPECT_TRUE(close(solve(a, b.select(1, 0)), x.select(-1, 0)));
    EXPECT_TRUE(close(matmul(a, inv(a)), identity(a)));
  }
}

TEST(Solve, BroadcastsBothSides) {
  const Tensor a = generic({2, 1, 3, 3});
  const Tensor b = generic({4, 3, 2}, 2);
  EXPECT_TRUE(close(matmul(a, solve(a, b)), b.expand({2, 4, 3, 2})));
}

TEST(Solve, RefusesASingularMatrix) {
  const Tensor a = f64({{1, 2}, {2, 4}});
  EXPECT_TRUE(throws([&] { solve(a, a); }, "solve: the matrix is singular"));
  EXPECT_TRUE(throws([&] { inv(a); }, "inv: the matrix is singular"));
}

TEST(SolveTriangular, ReadsOnlyItsTriangle) {
  for (const int n : {3, 20}) {
    const Tensor a = generic({n, n}) / n + 2 * eye(n);
    const Tensor b = generic({2, n, n}, 2);
    for (int flags = 0; flags < 8; ++flags) {
      const bool upper = (flags & 1) != 0, left = (flags & 2) != 0, unit = (flags & 4) != 0;
      const Tensor t = (upper ? triu(a, 1) : tril(a, -1)) + (unit ? eye(n) : a * eye(n));
      const Tensor x = solve_triangular(a, b, upper, left, unit);
      EXPECT_TRUE(close(left ? matmul(t, x) : matmul(x, t), b));
    }
  }
}

TEST(Pinv, MeetsPenrosesConditions) {
  for (const Shape& shape : rectangles()) {
    for (In a : {generic(shape), ones(shape, kF64)}) {
      const Tensor p = pinv(a);
      EXPECT_TRUE(close(matmul(matmul(a, p), a), a));
      EXPECT_TRUE(close(matmul(matmul(p, a), p), p));
      EXPECT_TRUE(close(matmul(a, p), matmul(a, p).mT()));
      EXPECT_TRUE(close(matmul(p, a), matmul(p, a).mT()));
    }
  }
}

TEST(Pinv, DropsValuesUpToTheTolerance) {
  const Tensor a = diag(f64({4, 0.5}));
  EXPECT_TRUE(close(pinv(a, 0.5), diag(f64({0.25, 0}))));
  EXPECT_TRUE(close(pinv(a.expand({2, 2, 2}), {}, f64({0.1, 0.2})),
                    diag_embed(f64({{0.25, 2}, {0.25, 0}}))));
  EXPECT_TRUE(close(pinv(a + f64({{0, 9}, {0, 0}}), {}, {}, /*hermitian=*/true), inv(a)));
}

TEST(Lstsq, FitsALineAndTakesTheShortestSolution) {
  const auto [line, residuals, rank, values] =
      lstsq(f64({{1, -1}, {1, 0}, {1, 1}}), f64({0, 0, 3}));
  EXPECT_TRUE(close(line, f64({1, 1.5})));
  EXPECT_TRUE(close(residuals, f64({1.5})));
  EXPECT_EQ(rank.item<int64_t>(), 2);
  EXPECT_TRUE(close(values, sqrt(f64({3, 2}))));
  EXPECT_TRUE(close(std::get<0>(lstsq(f64({{1, 1}, {2, 2}}), f64({2, 4}))), f64({1, 1})));
}

TEST(Det, HasTheSignOfThePermutation) {
  const Tensor a = f64({{{0, 2}, {3, 0}}, {{1, 2}, {2, 4}}, {{2, 1}, {1, 2}}});
  EXPECT_TRUE(close(det(a), f64({-6, 0, 3})));
  EXPECT_TRUE(close(std::get<0>(slogdet(a)), f64({-1, 0, 1})));
  EXPECT_TRUE(close(std::get<1>(slogdet(a)), log(f64({6, 0, 3}))));
  EXPECT_TRUE(close(det(zeros({2, 0, 0}, kF64)), f64({1, 1})));
}

TEST(MatrixExp, MatchesClosedForms) {
  for (const double t : {0.0, 1e-9, 1.0, 100.0}) {
    const double c = std::cos(t), s = std::sin(t);
    EXPECT_TRUE(close(matrix_exp(f64({{0, -t}, {t, 0}})), f64({{c, -s}, {s, c}}), 1e-13));
  }
  const double e = std::exp(1);
  EXPECT_TRUE(close(matrix_exp(f64({{1, 1e9}, {0, -1}})),
                    f64({{e, 1e9 * std::sinh(1)}, {0, 1 / e}}), 1e-12));
  EXPECT_TRUE(close(log(matrix_exp(f64({{-300}}))), f64({{-300}})));
  EXPECT_EQ(matrix_exp(zeros({2, 0, 0}, DType::kBFloat16)).dtype(), DType::kBFloat16);
}

TEST(Norms, MatchTheirDefinitions) {
  const Tensor x = f64({3, -4, 0});
  const std::pair<double, double> of_vector[] = {
      {2, 5}, {1, 7}, {0, 2}, {kInf, 4}, {-kInf, 0}, {3, std::cbrt(91)}, {-1, 0}};
  for (const auto& [ord, norm] : of_vector)
    EXPECT_TRUE(close(vector_norm(x, ord), f64(norm))) << ord;
  const Tensor a = f64({{3, 0}, {4, 5}});  // Its singular values are 3 √5 and √5.
  const double root = std::sqrt(5);
  const std::pair<double, double> of_matrix[] = {{1, 7},     {-1, 5},       {kInf, 9},
                                                 {-kInf, 3}, {2, 3 * root}, {-2, root}};
  for (const auto& [ord, norm] : of_matrix)
    EXPECT_TRUE(close(matrix_norm(a, ord), f64(norm))) << ord;
  EXPECT_TRUE(close(matrix_norm(a), f64(std::sqrt(50))));
  EXPECT_TRUE(close(matrix_norm(a, "nuc", {1, 0}, /*keepdim=*/true), f64({{4 * root}})));
}

TEST(Einsum, MatchesTheOpsThatItSpells) {
  const Tensor a = generic({2, 3, 3});
  const Tensor b = generic({3, 4}, 2);
  EXPECT_TRUE(close(einsum("...ij,jk", a, b), matmul(a, b)));
  EXPECT_TRUE(close(einsum("bii->b", a), a.diagonal(0, 1, 2).sum(-1)));
  EXPECT_TRUE(close(einsum("ji", b), b.mT()));
  EXPECT_TRUE(close(einsum("ij,kl,jk->il", a[0], b, a[1]), matmul(matmul(a[0], a[1]), b)));
  EXPECT_TRUE(close(einsum("ij,ij->j", b, b.slice(0, 0, 1)), (b * b[0]).sum(0)));
  EXPECT_TRUE(close(einsum("ij,jk", b.slice(1, 0, 0), b.slice(0, 0, 0)), zeros_like(b)));
  EXPECT_TRUE(close(tensordot(a, b, 1), matmul(a, b)));
  EXPECT_TRUE(close(tensordot(b, a, {0}, {-1}), matmul(a, b).movedim(2, 0)));
}

// ---- Derivatives.

TEST(Det, HasTheAdjugateAsItsDerivativeAtASingularMatrix) {
  const Tensor a = f64({{1, 2}, {2, 4}});
  const Tensor expected = f64({{4, -2}, {-2, 1}});
  EXPECT_TRUE(close(grad(det)(a), expected));
  EXPECT_TRUE(close(jacfwd(det)(a), expected));
  EXPECT_TRUE(close(make_fx(grad(det))(a + 1)(a), expected));
  EXPECT_TRUE(close(compile(jacfwd(det))(a), expected));
}

TEST(Det, HasTheSameSecondDerivativeInEveryPairing) {
  const auto f = [](In t) { return det(t * f64({{1, 0}, {0, 2}}) + f64({{2, 1}, {1, 3}})); };
  const Tensor t = f64(0.7);
  for (In second : {grad(grad(f))(t), jacfwd(grad(f))(t), grad(jacfwd(f))(t), jacfwd(jacfwd(f))(t),
                    compile(hessian(f))(t), make_fx(hessian(f))(t + 1)(t)}) {
    EXPECT_TRUE(close(second, f64(4)));
  }
}

TEST(Det, IsSmoothAtEveryRank) {
  for (In values :
       {f64({3, 2, 1}), f64({2, 2, 2}), f64({2, 1, 0}), f64({1, 0, 0}), f64({0, 0, 0})}) {
    const Tensor a = with_singular_values(3, 3, values);
    EXPECT_TRUE(smooth(det, a)) << values;
    EXPECT_TRUE(smooth(grad(det), a)) << values;
  }
  EXPECT_TRUE(smooth(det, generic({2, 1, 1})));
  EXPECT_TRUE(smooth([](In a) { return std::get<1>(slogdet(a)); }, positive_definite({2, 3, 3})));
}

TEST(MatrixExp, IsSmoothAtRepeatedAndDefectiveEigenvalues) {
  for (In a : {generic({2, 3, 3}), zeros({2, 2}, kF64), f64({{2, 5}, {0, 2}})}) {
    EXPECT_TRUE(smooth(matrix_exp, a));
  }
}

TEST(Cholesky, IsSmooth) {
  EXPECT_TRUE(smooth([](In a) { return cholesky(a); }, positive_definite({2, 3, 3})));
  EXPECT_TRUE(smooth([](In a) { return cholesky(a, /*upper=*/true); }, eye(3, kF64)));
}

TEST(Cholesky, OfALargeMatrixHasTheDerivativesOfItsDefinition) {
  const Tensor a = positive_definite({2, 203, 203});
  const Tensor da = generic(a.shape(), 2);
  const Tensor weights = generic(a.shape(), 3);
  const Function f = [](In x) { return cholesky(x); };
  const Function slope = [&](In x) { return std::get<1>(jvp(f, x, da)); };
  const Tensor l = f(a);
  const Tensor dl = slope(a);
  const auto doubled = [](In x) { return x + x.mT(); };
  EXPECT_TRUE(close(dl, tril(dl), 0));
  EXPECT_TRUE(close(tril(doubled(matmul(dl, l.mT()))), tril(da), 1e-11));
  const Tensor curve = std::get<1>(jvp(slope, a, da));
  EXPECT_TRUE(close(doubled(matmul(curve, l.mT())), -2 * gram(dl.mT()), 1e-10));

  const auto loss = [&](In x, In w) { return sum(f(x) * w); };
  const Tensor gradient = grad(loss)(a, weights);
  EXPECT_TRUE(close(sum(gradient * da), sum(dl * weights)));
  EXPECT_TRUE(close(gradient, tril(gradient), 0));
  EXPECT_TRUE(close(compile(vmap(grad(loss)))(a, weights), gradient));
  const auto any_size = compile(grad(loss), {.fullgraph = true, .dynamic = Dynamic::kAlways});
  for (const int n : {203, 150, 5, 2}) {
    const auto corner = [&](In x) { return clone(x[0].slice(0, 0, n).slice(1, 0, n)); };
    EXPECT_TRUE(
        close(any_size(corner(a), corner(weights)), grad(loss)(corner(a), corner(weights))));
  }
}

TEST(Solve, IsSmoothInBothOperands) {
  const auto f = [](Of x) {
    return Tensors{solve(x[0], x[1]), inv(x[0]), solve_triangular(x[0], x[1], /*upper=*/true),
                   solve_triangular(x[0], x[1].mT(), false, false, /*unitriangular=*/true)};
  };
  EXPECT_TRUE(derivatives_agree(f, {generic({2, 1, 3, 3}) + 3 * eye(3), generic({2, 3, 2})}));
  EXPECT_TRUE(derivatives_agree(f, {eye(2, kF64), generic({2, 1})}));
}

TEST(Qr, IsSmooth) {
  const auto f = [](Of x) {
    const auto [q, r] = qr(x[0]);
    const auto [whole_q, whole_r] = qr(x[0], "complete");
    return Tensors{q, r, whole_r, gram(whole_q.slice(-1, q.size(-1)).mT())};
  };
  for (In a : {generic({2, 3, 3}), generic({4, 2}), generic({2, 4}), f64({{1, 2}, {2, 4}})}) {
    EXPECT_TRUE(derivatives_agree(f, {a})) << a;
  }
}

TEST(Eigh, IsSmoothAtDistinctValues) {
  const auto f = [](Of x) {
    const auto [values, vectors] = eigh(x[0], "U");
    return Tensors{values, vectors, eigvalsh(x[0])};
  };
  EXPECT_TRUE(derivatives_agree(f, {with_eigenvalues(f64({-1, 0, 2}))}));
}

TEST(Eigh, KeepsWhatIsSmoothAtRepeatedValues) {
  const auto f = [](Of x) {
    const auto [values, vectors] = eigh(x[0]);
    return Tensors{values[2], vectors.select(1, 2), values[0] + values[1]};
  };
  const Tensor a = with_eigenvalues(f64({1, 1, 3}));
  EXPECT_TRUE(smooth_at_a_tie(f, a, /*order=*/1));
  EXPECT_TRUE(smooth_at_a_tie([](Of x) { return Tensors{eigvalsh(x[0])[2]}; }, a));
  EXPECT_TRUE(right_or_nan_at_a_tie(
      [](Of x) {
        const auto [values, vectors] = eigh(x[0]);
        return Tensors{vectors.select(1, 2), values[0] + values[1],
                       gram(vectors.slice(1, 0, 2).mT())};
      },
      a));
  EXPECT_TRUE(
      close(grad([](In m) { return sum(exp(eigvalsh((m + m.mT()) / 2))); })(a), matrix_exp(a)));
}

TEST(Svd, IsSmoothAtDistinctValues) {
  const auto f = [](Of x) {
    const auto [u, s, vh] = svd(x[0], /*full_matrices=*/false);
    const auto [whole_u, same, whole_vh] = svd(x[0]);
    return Tensors{
        u, s, vh, svdvals(x[0]), gram(whole_u.slice(1, 2).mT()), gram(whole_vh.slice(0, 2))};
  };
  for (const auto& [m, n] : {std::pair(2, 2), {4, 2}, {2, 4}}) {
    EXPECT_TRUE(derivatives_agree(f, {with_singular_values(m, n, f64({2, 1}))}));
  }
}

TEST(Svd, KeepsWhatIsSmoothAtRepeatedValues) {
  const auto lone = [](Of x) {
    const auto [u, s, vh] = svd(x[0], /*full_matrices=*/false);
    return Tensors{s[0], u.select(1, 0), s[1] + s[2]};
  };
  const auto tied = [](Of x) {
    const auto [u, s, vh] = svd(x[0], /*full_matrices=*/false);
    return Tensors{u.select(1, 0), s[1] + s[2], matmul(u, vh), matrix_norm(x[0], "nuc")};
  };
  for (const int rows : {3, 4}) {
    const Tensor a = with_singular_values(rows, 3, f64({3, 1, 1}));
    EXPECT_TRUE(smooth_at_a_tie(lone, a, /*order=*/1));
    EXPECT_TRUE(smooth_at_a_tie(
        [](Of x) {
          return Tensors{svdvals(x[0])[0], polar_factor(x[0])};
        },
        a));
    EXPECT_TRUE(right_or_nan_at_a_tie(tied, a));
    EXPECT_TRUE(close(grad([](In m) { return matrix_norm(m, "nuc"); })(a), polar_factor(a)));
  }
}

TEST(Svd, ALoneValueIsSmoothBesideZeros) {
  const auto lone = [](Of x) {
    const auto [u, s, vh] = svd(x[0]);
    return Tensors{svdvals(x[0])[0], u.select(1, 0), vh[0]};
  };
  const auto rest = [](Of x) { return Tensors{gram(std::get<0>(svd(x[0])).slice(1, 1).mT())}; };
  for (const auto& [m, n] : {std::pair(3, 3), {4, 3}, {3, 4}}) {
    const Tensor a = with_singular_values(m, n, f64({2, 0, 0}));
    EXPECT_TRUE(smooth_at_a_tie(lone, a, /*order=*/1));
    EXPECT_TRUE(right_or_nan_at_a_tie(lone, a));
    EXPECT_TRUE(right_or_nan_at_a_tie(rest, a));
  }
}

TEST(Pinv, IsSmoothAtRepeatedValuesAndAlongAConstantRank) {
  const auto f = [](Of x) { return Tensors{pinv(x[0]), std::get<0>(lstsq(x[0], x[1]))}; };
  for (const auto& [m, n] : {std::pair(2, 2), {4, 2}, {2, 4}}) {
    EXPECT_TRUE(derivatives_agree(f, {with_singular_values(m, n, f64({2, 2})), generic({m})}));
  }
  EXPECT_TRUE(derivatives_agree([](Of x) { return Tensors{pinv(outer(x[0], x[1]), 1e-9)}; },
                                {f64({1, 2, 3}), f64({1, -2})}));
}

TEST(Norms, AreSmoothAwayFromZeroAndFiniteAtIt) {
  for (const double ord : {2.0, 4.0, 1.5, -1.0, kInf}) {
    EXPECT_TRUE(smooth([&](In x) { return vector_norm(x, ord); }, f64({1, -2, 0.5})));
  }
  EXPECT_TRUE(smooth([](In x) { return vector_norm(x); }, f64({1, 0})));
  const auto f = [](In x) { return square(vector_norm(x)); };
  const Tensor origin = f64({0, 0});
  const Tensor first = jacfwd(jacfwd(f))(origin);
  EXPECT_TRUE(all(isfinite(first)));
  for (In other : {jacfwd(jacrev(f))(origin), jacrev(jacfwd(f))(origin), jacrev(jacrev(f))(origin),
                   compile(hessian(f))(origin)}) {
    EXPECT_TRUE(close(other, first));
  }
}

TEST(Derivatives, OfEmptyMatricesAreEmpty) {
  const auto f = [](In a) {
    return sum(det(a)) + sum(cholesky(a)) + sum(eigvalsh(a)) + sum(svdvals(a)) + sum(inv(a)) +
           sum(pinv(a)) + sum(matrix_exp(a)) + sum(std::get<0>(qr(a))) +
           sum(std::get<1>(slogdet(a)));
  };
  for (const Shape& shape : {Shape{0, 0}, Shape{0, 2, 2}}) {
    EXPECT_EQ(grad(f)(zeros(shape)).shape(), shape);
    EXPECT_EQ(jacfwd(f)(zeros(shape)).shape(), shape);
  }
}

// ---- Errors.

TEST(LinalgErrors, AreTheSameInEagerFakeAndBatchedRuns) {
  const std::pair<std::function<void(In)>, std::string> cases[] = {
      {det, "det: expected square matrices, but got float32[2, 3]"},
      {slogdet, "slogdet: expected square matrices, but got float32[2, 3]"},
      {inv, "inv: expected square matrices, but got float32[2, 3]"},
      {matrix_exp, "matrix_exp: expected square matrices, but got float32[2, 3]"},
      {[](In a) { cholesky(a); }, "cholesky: expected square matrices, but got float32[2, 3]"},
      {[](In a) { eigvalsh(a); }, "eigvalsh: expected square matrices, but got float32[2, 3]"},
      {[](In a) { eigh(gram(a), "X"); }, "eigh: uplo must be"},
      {[](In a) { qr(a, "full"); }, "qr: mode must be"},
      {[](In a) { svd(a[0]); },
       "svd: expected a matrix or a batch of matrices, but got float32[3]"},
      {[](In a) { pinv(a.to(DType::kInt64)); },
       "pinv: expected float32, float64 or a complex dtype, but got int64[2, 3]"},
      {[](In a) { pinv(a, a[0]); }, "pinv: the tolerance float32[3] does not broadcast"},
      {[](In a) { solve(gram(a), a); },
       "a = float32[3, 3] and b = float32[2, 3]: the sizes 3 and 2"},
      {[](In a) { solve(gram(a), a[0].to(kF64)); }, "float64[3]"},
      {[](In a) { solve_triangular(gram(a), a[0], true); }, "solve_triangular: expected a matrix"},
      {[](In a) { lstsq(a, a[0]); }, "lstsq: cannot solve a x = b for a = float32[2, 3]"},
      {[](In a) { vector_norm(a, 2, 2); }, "vector_norm: "},
      {[](In a) { vector_norm(a.slice(0, 0, 0), kInf); }, "over an empty dim of float32[0, 3]"},
      {[](In a) { matrix_norm(a, 3); }, "matrix_norm: ord must be"},
      {[](In a) { einsum("ij,jk", a, a); }, "'j' has size 2 in operand 1, float32[2, 3]"},
      {[](In a) { einsum("ijk", a); }, "names 3 dims, but operand 0 is float32[2, 3]"},
      {[](In a) { einsum("ij->k", a); }, "the output has 'k', but no operand does"},
      {[](In a) { tensordot(a, a, 1); }, "tensordot: cannot contract dims [1] of float32[2, 3]"},
  };
  for (const auto& bad : cases) {
    const auto f = [&](In a) {
      bad.first(a);
      return a;
    };
    EXPECT_TRUE(throws([&] { f(ones({2, 3})); }, bad.second));
    EXPECT_TRUE(throws([&] { make_fx(f, {.mode = TraceMode::kFake})(ones({2, 3})); }, bad.second));
    EXPECT_TRUE(throws([&] { vmap(f)(ones({5, 2, 3})); }, bad.second));
  }
}

TEST(LuFactor, GivesLapacksFactorsAndPivots) {
  const auto [lu, pivots] = lu_factor(f64({{1, 2}, {4, 2}, {2, 9}}));
  EXPECT_TRUE(close(lu, f64({{4, 2}, {0.5, 8}, {0.25, 0.1875}})));
  EXPECT_TRUE(close(pivots, tensor({2, 3}, DType::kInt32)));
}

TEST(LuFactor, RebuildsMatricesOfAnyShape) {
  for (const auto& [m, n] : {std::pair(40, 40), {50, 23}, {23, 50}}) {
    manual_seed(1);
    const Tensor a = randn({m, n}, DType::kFloat64), moved = a.clone();
    const auto [lu, pivots] = lu_factor(a);
    const int k = std::min(m, n);
    for (int i = 0; i < k; ++i) {
      const Tensor rows = tensor({i, pivots[i].item<int>() - 1});
      moved[rows] = moved[rows.flip(0)];
    }
    const Tensor l = tril(lu.slice(1, 0, k), -1);
    EXPECT_TRUE(
        close(matmul(l + eye(m, a.options()).slice(1, 0, k), triu(lu.slice(0, 0, k))), moved));
    EXPECT_LE(amax(abs(l)).item<double>(), 1);
  }
}

TEST(LuFactor, HasDerivatives) {
  for (const Shape& shape : {Shape{3, 3}, {2, 4, 2}, {2, 4}})
    EXPECT_TRUE(derivatives_agree(
        [](const Tensors& x) { return Tensors{std::get<0>(lu_factor(x[0]))}; }, {wave(shape, 3)}));
}

TEST(LuSolve, SolvesFromEitherSide) {
  const Tensor a = wave({2, 4, 4}, 1) + 2 * roll(eye(4, DType::kFloat64), 1, 0),
               b = wave({3, 1, 4, 4}, 2);
  const auto [lu, pivots] = lu_factor(a);
  for (const bool left : {true, false}) {
    EXPECT_TRUE(close(lu_solve(lu, pivots, b, left), solve(a, b, left)));
    EXPECT_TRUE(close(lu_solve(lu, pivots, b, left, true), solve(a.mT(), b, left)));
  }
  const Tensor factors = lu, rows = pivots;
  EXPECT_TRUE(throws([&] { lu_solve(factors, rows + 4, b); }, "lu_solve: index"));
  EXPECT_TRUE(throws([&] { lu_solve(factors, rows[0], b); }, "do not go with the factors"));
}

TEST(FactorisationsWithInfo, LeaveTheOtherMatricesAndTheirDerivativesAlone) {
  const Tensor a = f64({{{4, 2}, {2, 5}}, {{4, 2}, {2, 1}}}), b = f64({8, 12});
  const Tensor second_fails = tensor({0, 2}, DType::kInt32);
  const auto [l, info] = cholesky_ex(a);
  EXPECT_TRUE(close(l, f64({{{2, 0}, {1, 2}}, {{2, 0}, {1, NAN}}})));
  EXPECT_TRUE(close(info, second_fails));
  EXPECT_TRUE(close(std::get<0>(cholesky_ex(a, true)), l.mT()));
  EXPECT_TRUE(close(std::get<0>(solve_ex(a, b))[0], f64({1, 2})));
  EXPECT_TRUE(close(std::get<1>(solve_ex(a, b)), second_fails));
  EXPECT_TRUE(close(std::get<1>(inv_ex(a)), second_fails));
  const auto first = [&](const Tensor& m) {
    return sum(std::get<0>(cholesky_ex(m))[0]) + sum(std::get<0>(solve_ex(m, b))[0]);
  };
  const auto alone = [&](const Tensor& m) { return sum(cholesky(m)) + sum(solve(m, b)); };
  EXPECT_TRUE(close(grad(first)(a)[0], grad(alone)(a[0])));
}

}  // namespace
}  // namespace lamina::test
