// The kernels that rest on Gaussian elimination: Cholesky, LU, linear systems and determinants.
//
// Small matrices are interleaved, so that vectors run across the batch. Large ones are blocked.
#include <atomic>
#include <cmath>
#include <numeric>

#include "lamina/backends/cpu/linalg/batch.h"
#include "lamina/backends/cpu/linalg/blocked.h"
#include "lamina/backends/cpu/linalg/workspace.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/backends/portable/wide_product.h"

namespace lamina::internal::cpu {
namespace {

double cube(int64_t n) { return static_cast<double>(n) * static_cast<double>(n * n); }

// The first matrix of a batch that any thread found fault with.
class FirstFailure {
 public:
  explicit FirstFailure(const MatrixBatch& batch) : size_(batch.size()), first_(size_) {}

  void note(int64_t i) {
    int64_t seen = first_;
    while (i < seen && !first_.compare_exchange_weak(seen, i)) continue;
  }
  bool happened() const { return first_ < size_; }
  int64_t position() const { return first_; }

 private:
  const int64_t size_;
  std::atomic<int64_t> first_;
};

// Calls `body(first, a, b, pivots)` on interleaved groups of the batch. `a` holds operand 0, and
// `b` holds operand 1 if `sides`, its number of columns, is positive.
template <class Body>
void for_small_groups(const MatrixBatch& batch, int64_t sides, Body body) {
  const int64_t m = batch.rows();
  const int64_t n = batch.columns();
  const int64_t area = m * (n + sides);
  const int64_t count = batch.size() < 3                  ? 1
                        : area <= 64 && batch.size() > 64 ? 4 * kPadding
                                                          : kPadding;
  const auto flops = static_cast<double>(count * area * (n + 16)) / 8;
  MatrixBatch::share((batch.size() + count - 1) / count, flops, [&](int64_t begin, int64_t end) {
    const Scratch<double> memory((area + m) * count);
    const Interleaved a = {memory.data(), m, n, count};
    const Interleaved b = {a.data + m * n * count, m, sides, count};
    for (int64_t first = begin * count; first < end * count; first += count) {
      batch.load_group(first, 0, a);
      if (sides > 0) batch.load_group(first, 1, b);
      body(first, a, b, a.data + area * count);
    }
  });
}

// Calls `body(i, a)` on a row-major copy of each matrix of operand 0.
template <class Body>
void for_copies(const MatrixBatch& batch, Body body) {
  const int64_t m = batch.rows();
  const int64_t n = batch.columns();
  MatrixBatch::share(batch.size(), cube(std::max(m, n)) / 4, [&](int64_t begin, int64_t end) {
    const Scratch<double> memory(m * stride_for(n));
    const Rows a = {memory.data(), m, n, stride_for(n)};
    for (int64_t i = begin; i < end; ++i) {
      batch.load_rows(i, 0, a.data, a.stride);
      body(i, a);
    }
  });
}

bool is_small(const MatrixBatch& batch) {
  return std::max(batch.rows(), batch.columns()) <= kSmallSide;
}

// ---- Factorisations.

void cholesky_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  const int64_t n = batch.rows();
  if (call.output().numel == 0) return;
  // A failure makes the last element NaN.
  FirstFailure failure(batch);
  if (is_small(batch)) {
    for_small_groups(batch, 0, [&](int64_t first, const Interleaved& a, auto&, double*) {
      all_loops().elimination->cholesky(a);
      for (int64_t i = 0; i < a.count; ++i) {
        if (std::isnan(a.data[(n * n - 1) * a.count + i])) failure.note(first + i);
      }
      batch.store_group(first, 0, a);
    });
  } else {
    for_copies(batch, [&](int64_t i, const Rows& a) {
      factor_cholesky(a);
      if (std::isnan(a.row(n - 1)[n - 1])) failure.note(i);
      for (int64_t r = 0; r < n; ++r) std::fill(a.row(r) + r + 1, a.row(r) + n, 0.0);
      batch.store(i, 0, a.ref());
    });
  }
  if (failure.happened() && &call.primitive() == &kCholesky)
    fail("cholesky: ", batch.name(failure.position()), " is not positive definite");
}

void lu_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  if (call.output().numel == 0) return;
  const int64_t steps = std::min(batch.rows(), batch.columns());
  auto* const out = call.output(1).data<int32_t>();
  if (!is_small(batch)) {
    return for_copies(batch, [&](int64_t i, const Rows& a) {
      factor_lu(a, out + i * steps);
      for (int64_t k = 0; k < steps; ++k) ++out[i * steps + k];
      batch.store(i, 0, a.ref());
    });
  }
  for_small_groups(batch, 0, [&](int64_t first, const Interleaved& a, auto& b, double* pivots) {
    all_loops().elimination->lu(a, b, pivots);
    batch.store_group(first, 0, a);
    for (int64_t i = 0; i < std::min(a.count, batch.size() - first); ++i) {
      for (int64_t k = 0; k < steps; ++k)
        out[(first + i) * steps + k] = static_cast<int32_t>(pivots[k * a.count + i]) + 1;
    }
  });
}

void permutation_kernel(const KernelCall& call) {
  const Tensor copy = Dense::allocate(call.input().type);
  const Dense& pivots = *as_dense(copy);
  if (pivots.numel > 0) store(pivots, call.input());
  const Dense& out = call.output();
  const int64_t rows = out.size(out.dim() - 1);
  const int64_t* pivot = pivots.data<int64_t>();
  for (int64_t* order = out.data<int64_t>(); order < out.data<int64_t>() + out.numel;
       order += rows) {
    std::iota(order, order + rows, 0);
    for (int64_t k = 0; k < pivots.size(out.dim() - 1); ++k, ++pivot) {
      if (*pivot >= 0 && *pivot < rows) std::swap(order[k], order[*pivot]);
    }
  }
}

// ---- Linear systems.

Triangle triangle_of(SolveAttributes::Part part) {
  return part == SolveAttributes::kLower ? Triangle::kLower : Triangle::kUpper;
}

// Notes a matrix with a pivot of zero, unless it is not finite, and so has no answer to refuse.
void note_singular(const MatrixBatch& batch, int64_t i, FirstFailure& failure) {
  if (i < batch.size() && batch.is_finite(i)) failure.note(i);
}

void solve_small(const MatrixBatch& batch, SolveAttributes::Part part, FirstFailure& failure) {
  const EliminationLoops& loops = *all_loops().elimination;
  const auto solve = [&](int64_t first, const Interleaved& a, auto& b, double* pivots) {
    if (part == SolveAttributes::kWhole) {
      loops.lu(a, b, pivots);
      loops.substitute(a, Triangle::kUnitLower, b);
    }
    loops.substitute(a, triangle_of(part), b);
    for (int64_t i = 0; i < a.count && part == SolveAttributes::kWhole; ++i) {
      // The first unknown is found last, and a division by zero leaves it infinite or NaN.
      if (std::isfinite(b.data[i])) continue;
      for (int64_t k = 0; k < a.rows; ++k) {
        if (a.data[k * (a.rows + 1) * a.count + i] == 0) note_singular(batch, first + i, failure);
      }
    }
    batch.store_group(first, 0, b);
  };
  for_small_groups(batch, batch.columns(1), solve);
}

// LU of a square matrix, by the same arithmetic wherever it is small.
void factor_square(const Rows& a, int32_t* pivots) {
  if (a.count > kSmallSide) return factor_lu(a, pivots);
  double rows[kSmallSide];
  all_loops().elimination->lu({a.data, a.count, a.count, 1}, {}, rows);
  std::copy_n(rows, a.count, pivots);
}

// Solves for the `run` matrices from `first` of operand 1, as the columns of one.
void solve_run(const MatrixBatch& batch, int64_t first, int64_t run, SolveAttributes::Part part,
               MatrixRef<double> a, const int32_t* pivots) {
  const int64_t sides = batch.columns(1);
  for_strips(batch.rows(), run * sides, [&](int64_t left, const Rows& strip) {
    const auto for_parts = [&](auto copy) {
      for (int64_t done = 0; done < strip.columns;) {
        const int64_t column = (left + done) % sides;
        const int64_t count = std::min(sides - column, strip.columns - done);
        copy(first + (left + done) / sides, column, count, strip.data + done);
        done += count;
      }
    };
    for_parts([&](int64_t i, int64_t column, int64_t count, double* to) {
      batch.load_part(i, 1, column, count, to, strip.stride);
    });
    if (part == SolveAttributes::kWhole) {
      for (int64_t k = 0; k < strip.count; ++k) {
        if (pivots[k] != k) std::swap_ranges(strip.row(k), strip.row(k + 1), strip.row(pivots[k]));
      }
      substitute(a, Triangle::kUnitLower, strip);
    }
    substitute(a, triangle_of(part), strip);
    for_parts([&](int64_t i, int64_t column, int64_t count, const double* from) {
      batch.store_part(i, 0, column, count, {from, strip.stride, 1});
    });
  });
}

void solve_in_strips(const MatrixBatch& batch, SolveAttributes::Part part, FirstFailure& failure) {
  const int64_t n = batch.rows();
  const int64_t run = batch.run_length();
  const bool whole = part == SolveAttributes::kWhole;
  const bool copies = whole || batch.in_place(0, 0).data == nullptr;
  const double flops =
      (cube(n) + static_cast<double>(n * n) * static_cast<double>(run * batch.columns(1))) / 4;
  MatrixBatch::share(batch.size() / run, flops, [&](int64_t begin, int64_t end) {
    const int64_t stride = n <= kSmallSide ? n : stride_for(n);
    const Scratch<double> memory(copies ? n * stride : 0);
    const Scratch<int32_t> pivots(n);
    const Rows copy = {memory.data(), n, n, stride};
    for (int64_t first = begin * run; first < end * run; first += run) {
      if (copies) batch.load_rows(first, 0, copy.data, stride);
      if (whole) {
        factor_square(copy, pivots.data());
        bool singular = false;
        for (int64_t k = 0; k < n; ++k) singular = singular || copy.row(k)[k] == 0;
        if (singular) note_singular(batch, first, failure);
      }
      solve_run(batch, first, run, part, copies ? copy.ref() : batch.in_place(first, 0),
                pivots.data());
    }
  });
}

void solve_kernel(const KernelCall& call) {
  const auto& how = call.get<SolveAttributes>();
  const MatrixBatch batch(call);
  if (call.output().numel == 0) return;
  FirstFailure failure(batch);
  // Vectors run across the batch unless each matrix has enough right-hand sides to fill them.
  const int64_t enough = batch.rows() <= kPadding ? 4 * kPadding : kPadding;
  if (is_small(batch) && batch.run_length() * batch.columns(1) < enough) {
    solve_small(batch, how.part, failure);
  } else {
    solve_in_strips(batch, how.part, failure);
  }
  if (failure.happened() && how.checked_by != nullptr) {
    fail(how.checked_by, ": ", batch.name(failure.position()),
         " is singular. lstsq() and pinv() accept that.");
  }
}

// ---- Determinants.

// `lu(k)` is element k of the diagonal of the factors of matrix `i`.
template <class Element, class Pivot>
void set_determinant(const KernelCall& call, const MatrixBatch& batch, int64_t i, Element lu,
                     Pivot pivot) {
  portable::WideProduct det;
  for (int64_t k = 0; k < batch.rows(); ++k) det *= pivot(k) == k ? lu(k) : -lu(k);
  if (&call.primitive() == &kDet) {
    batch.fill(i, 0, det.value() + 0.0);  // The sign of a zero would only tell of the pivoting.
  } else {
    batch.fill(i, 0, det.sign());
    batch.fill(i, 1, det.log_magnitude());
  }
}

// Elimination carries a NaN from any element to the diagonal.
void determinant_kernel(const KernelCall& call) {
  const MatrixBatch batch(call);
  const int64_t n = batch.rows();
  if (!is_small(batch)) {
    return for_copies(batch, [&](int64_t i, const Rows& a) {
      const Scratch<int32_t> pivots(n);
      factor_lu(a, pivots.data());
      set_determinant(
          call, batch, i, [&](int64_t k) { return a.row(k)[k]; },
          [&](int64_t k) { return pivots.data()[k]; });
    });
  }
  for_small_groups(batch, 0, [&](int64_t first, const Interleaved& a, auto& b, double* pivots) {
    all_loops().elimination->lu(a, b, pivots);
    for (int64_t i = 0; i < std::min(a.count, batch.size() - first); ++i) {
      set_determinant(
          call, batch, first + i, [&](int64_t k) { return a.data[k * (n + 1) * a.count + i]; },
          [&](int64_t k) { return static_cast<int64_t>(pivots[k * a.count + i]); });
    }
  });
}

LAMINA_REGISTERS_KERNELS void register_elimination_kernels() {
  register_kernel(DeviceType::kCpu, kCholesky, cholesky_kernel);
  register_kernel(DeviceType::kCpu, kCholeskyEx, cholesky_kernel);
  register_kernel(DeviceType::kCpu, kLu, lu_kernel);
  register_kernel(DeviceType::kCpu, kPermutation, permutation_kernel);
  register_kernel(DeviceType::kCpu, kSolve, solve_kernel);
  register_kernel(DeviceType::kCpu, kDet, determinant_kernel);
  register_kernel(DeviceType::kCpu, kSlogdet, determinant_kernel);
}

}  // namespace
}  // namespace lamina::internal::cpu
