// The sparsity rules of matrix products, convolutions and linear algebra.
#include <numeric>

#include "lamina/ops/assemble.h"
#include "lamina/ops/linalg/primitives.h"
#include "lamina/ops/nn/primitives.h"
#include "lamina/ops/support/rules.h"
#include "lamina/sparse/rules.h"

namespace lamina::internal::sparse {
namespace {

// The rows of the matrices on one side of a product, with the batch that they broadcast to.
struct Rows {
  Rows(Sets& sets, const Tensor& matrices, const Shape& batch)
      : held(contiguous(matrices)),
        all(elements(held)),
        per_matrix(static_cast<int>(int64_t{held.size(-2)})),
        nonzeros{static_cast<int>(int64_t{held.size(-1)})} {
    const Tensor own = new_sets(subshape(held.shape(), 0, rank(batch)));
    std::iota(elements(own).begin(), elements(own).end(), 0);
    numbers = contiguous(expanded(own, batch));
    const int64_t count = own.numel() * per_matrix;
    for (int i = 0; i < count; ++i) {
      for (int k = 0; k < nonzeros.width; ++k) {
        if (row(i)[k] != kZero) nonzeros.indices.push_back(k);
      }
      nonzeros.end_line();
      whole.push_back(is_full(i) ? sets.join(row(i)) : kZero);
    }
  }

  absl::Span<const Set> row(int i) const {
    return all.subspan(static_cast<size_t>(i) * nonzeros.width, nonzeros.width);
  }
  bool is_full(int i) const { return nonzeros.length(i) == nonzeros.width; }
  int first_of(int64_t matrix) const { return elements(numbers)[matrix] * per_matrix; }

  Tensor held;
  absl::Span<const Set> all;
  int per_matrix;
  // Which matrix stands at each place of the batch.
  Tensor numbers;
  Pattern nonzeros;
  // The join of each row that is full.
  std::vector<Set> whole;
};

// The elements of a tensor of rank 4.
struct Grid {
  explicit Grid(const Tensor& x) : held(contiguous(x)), data(elements(held).data()) {
    for (size_t d = 0; d < 4; ++d) sizes[d] = x.shape()[d];
  }
  Set& at(int64_t a, int64_t b, int64_t c, int64_t d) const {
    return data[((a * sizes[1] + b) * sizes[2] + c) * sizes[3] + d];
  }

  Tensor held;
  Set* data;
  std::array<int64_t, 4> sizes;
};

template <class Visit>
void for_each_position(const std::array<int64_t, 4>& sizes, Visit visit) {
  for (int64_t a = 0; a < sizes[0]; ++a) {
    for (int64_t b = 0; b < sizes[1]; ++b) {
      for (int64_t c = 0; c < sizes[2]; ++c) {
        for (int64_t d = 0; d < sizes[3]; ++d) visit(a, b, c, d);
      }
    }
  }
}

}  // namespace

// Two lines with no zeros cost one join. Others cost the non-zeros of the sparser.
Tensor matrix_product(const Step& step, size_t /*output*/) {
  Sets& sets = step.analysis.sets;
  const Shape batch = subshape(step.shape(), 0, rank(step.shape()) - 2);
  const Rows a(sets, step.factors(), batch);
  const Rows b(sets, step.factors(1).mT(), batch);
  std::vector<Set> terms;
  const auto inner_product = [&](int i, int j) {
    if (a.is_full(i) && b.is_full(j)) return sets.join(a.whole[i], b.whole[j]);
    terms.clear();
    const absl::Span<const Set> left = a.row(i);
    const absl::Span<const Set> right = b.row(j);
    for (const int k :
         a.nonzeros.length(i) < b.nonzeros.length(j) ? a.nonzeros[i] : b.nonzeros[j]) {
      if (left[k] != kZero && right[k] != kZero) terms.insert(terms.end(), {left[k], right[k]});
    }
    return sets.join(terms);
  };
  Tensor result = new_sets(step.shape());
  Set* next = elements(result).data();
  for (int64_t matrix = 0, count = product(batch); matrix < count; ++matrix) {
    const int row = a.first_of(matrix);
    const int column = b.first_of(matrix);
    for (int i = 0; i < a.per_matrix; ++i) {
      for (int j = 0; j < b.per_matrix; ++j) *next++ = inner_product(row + i, column + j);
    }
  }
  return result;
}

// The names are those of ops/nn/primitives.h.
Tensor convolution(const Step& step, size_t /*output*/) {
  const Primitive* primitive = &step.node.primitive();
  const auto& conv = step.get<ConvAttributes>();
  const Grid first(step.factors());
  const Grid second(step.factors(1));
  const Grid result(new_sets(step.shape()));
  const Grid& x = primitive == &kConvInput ? result : first;
  const Grid& w = primitive == &kConvWeight ? result : second;
  const Grid& y = primitive == &kConv ? result : primitive == &kConvInput ? first : second;
  const int64_t inputs = w.sizes[1];
  const int64_t outputs = w.sizes[0] / int64_t{conv.groups};

  // Along dim 0 or 1 of the image, x's coordinate given y's, and y's given x's. -1 for none.
  const auto in_x = [&](size_t d, int64_t i, int64_t p) {
    const int64_t at = i * conv.stride[d] + p * conv.dilation[d] - conv.padding[d];
    return at >= 0 && at < x.sizes[2 + d] ? at : -1;
  };
  const auto in_y = [&](size_t d, int64_t at, int64_t p) {
    const int64_t scaled = at + conv.padding[d] - p * conv.dilation[d];
    const int64_t i = scaled / conv.stride[d];
    return scaled >= 0 && scaled % conv.stride[d] == 0 && i < y.sizes[2 + d] ? i : -1;
  };
  std::vector<Set> terms;
  const auto add = [&](Set a, Set b) {
    if (a != kZero && b != kZero) terms.insert(terms.end(), {a, b});
  };
  const auto add_with_x = [&](Set other, int64_t n, int64_t channel, int64_t row, int64_t column) {
    if (row >= 0 && column >= 0) add(x.at(n, channel, row, column), other);
  };
  using I = int64_t;
  const auto terms_of_y = [&](I n, I o, I i, I j) {
    for_each_position({1, inputs, w.sizes[2], w.sizes[3]}, [&](I, I c, I p, I q) {
      add_with_x(w.at(o, c, p, q), n, o / outputs * inputs + c, in_x(0, i, p), in_x(1, j, q));
    });
  };
  const auto terms_of_w = [&](I o, I c, I p, I q) {
    for_each_position({y.sizes[0], 1, y.sizes[2], y.sizes[3]}, [&](I n, I, I i, I j) {
      add_with_x(y.at(n, o, i, j), n, o / outputs * inputs + c, in_x(0, i, p), in_x(1, j, q));
    });
  };
  const auto terms_of_x = [&](I n, I channel, I row, I column) {
    for_each_position({outputs, 1, w.sizes[2], w.sizes[3]}, [&](I k, I, I p, I q) {
      const I o = channel / inputs * outputs + k;
      const I i = in_y(0, row, p);
      const I j = in_y(1, column, q);
      if (i >= 0 && j >= 0) add(y.at(n, o, i, j), w.at(o, channel % inputs, p, q));
    });
  };
  for_each_position(result.sizes, [&](I a, I b, I c, I d) {
    terms.clear();
    if (primitive == &kConv) terms_of_y(a, b, c, d);
    if (primitive == &kConvWeight) terms_of_w(a, b, c, d);
    if (primitive == &kConvInput) terms_of_x(a, b, c, d);
    result.at(a, b, c, d) = step.analysis.sets.join(terms);
  });
  return result.held;
}

Tensor per_matrix(const Step& step, size_t output) {
  Analysis& analysis = step.analysis;
  const int64_t batch_dims = rank(step.operands[0].shape()) - 2;
  Tensor all = analysis.parameter({}).sets;
  for (size_t i = 0; i < step.operands.size(); ++i) {
    all = analysis.joined(all, analysis.reduced(step.sets(i), {batch_dims, batch_dims + 1}));
  }
  Shape shape = subshape(all.shape(), 0, batch_dims);
  shape.resize(step.shape(output).size(), 1);
  return reshaped(all, shape);
}

// Entry (i, j) comes from the leading block that ends at (j, j), and from row i as far as j.
Tensor cholesky_factor(const Step& step, size_t /*output*/) {
  Analysis& analysis = step.analysis;
  const int64_t row_dim = rank(step.shape()) - 2;
  const Tensor lower = tril(step.sets());
  const Tensor blocks = analysis.accumulated(analysis.reduced(lower, {row_dim + 1}), row_dim);
  return tril(never_zero(analysis.joined(blocks.mT(), analysis.accumulated(lower, row_dim + 1))));
}

// The right-hand sides are solved apart, and a triangular system from one end.
Tensor linear_system(const Step& step, size_t /*output*/) {
  Analysis& analysis = step.analysis;
  const SolveAttributes::Part part = step.get<SolveAttributes>().part;
  const int64_t row_dim = rank(step.shape()) - 2;
  const Tensor a = part == SolveAttributes::kWhole   ? step.sets()
                   : part == SolveAttributes::kLower ? tril(step.sets())
                                                     : triu(step.sets());
  const Tensor equations =
      never_zero(analysis.joined(analysis.reduced(a, {row_dim + 1}), step.sets(1)));
  if (part == SolveAttributes::kWhole) return analysis.reduced(equations, {row_dim});
  return analysis.accumulated(equations, row_dim, part == SolveAttributes::kUpper);
}

}  // namespace lamina::internal::sparse
