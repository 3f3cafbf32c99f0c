#include "lamina/backends/cuda/calls/solver.h"

#include "lamina/backends/cuda/calls/blas.h"
#include "lamina/backends/cuda/calls/libraries.h"
#include "lamina/backends/cuda/calls/translation.h"
#include "lamina/backends/cuda/kernels/map.h"
#include "lamina/backends/cuda/runtime/stream.h"

namespace lamina::internal::gpu {
namespace {

constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
// The batched Jacobi methods count their workspace in an int, and need thousands for each matrix.
constexpr int kLongestJacobiBatch = 1 << 15;

const Solver& solver() { return loaded<Solver>(); }

cusolverDnHandle_t solver_handle() {
  Stream& stream = active_stream();
  if (stream.solver == nullptr) solver().cusolverDnCreate(&stream.solver);
  solver().cusolverDnSetStream(stream.solver, stream.queue());
  return stream.solver;
}

template <class T = double>
T* entry(const Array& x, int64_t i) {
  return x.data == nullptr ? nullptr : x.elements<T>() + i * x.stride(0);
}

// The address of each matrix that `which` names, in the device's memory.
Array addresses(const Array& stack, const Array& which) {
  return mapped("a * b + c", DType::kInt64,
                {which, Array::number(stack.stride(0) * element_size(stack.dtype)),
                 Array::number(reinterpret_cast<intptr_t>(stack.data))});
}

Array addresses(const Array& stack) { return addresses(stack, positions({stack.size(0)})); }

Array make_info(int count) { return Array::make({count}, DType::kInt32); }

// cuSOLVER counts it in elements.
struct Workspace {
  template <class Function, class... Arguments>
  static Workspace of(const Function& query, Arguments... arguments) {
    int size = 0;
    query(arguments..., &size);
    return Workspace(size);
  }
  explicit Workspace(int size) : size(size), memory(Array::make({size}, DType::kFloat64)) {}

  double* data() const { return memory.elements<double>(); }

  int size;
  Array memory;
};

Array copy_of(const Array& stack) {
  Array same = make_stack(stack.size(0), stack.size(1), stack.size(2));
  copy(same.transposed(), stack.transposed());
  return same;
}

bool has_failure(const Array& info) { return first_true(info).has_value(); }

}  // namespace

Array make_stack(int64_t count, int64_t rows, int64_t columns) {
  return Array::make({count, columns, rows}, DType::kFloat64).transposed();
}

Array factor_cholesky(const Array& stack) {
  const SolverStack s = solver_stack(stack.shape);
  cusolverDnContext* const handle = solver_handle();
  Array info = make_info(s.count);
  if (suits_batched_lu(s)) {
    solver().cusolverDnDpotrfBatched(handle, kLower, s.rows, addresses(stack).elements<double*>(),
                                     s.leading, entry<int>(info, 0), s.count);
    return info;
  }
  const auto work = Workspace::of(solver().cusolverDnDpotrf_bufferSize, handle, kLower, s.rows,
                                  entry(stack, 0), s.leading);
  for (int i = 0; i < s.count; ++i) {
    solver().cusolverDnDpotrf(handle, kLower, s.rows, entry(stack, i), s.leading, work.data(),
                              work.size, entry<int>(info, i));
  }
  return info;
}

// Its info tells only of the first zero on the diagonal, which the factors show too.
Array factor_lu(const Array& stack) {
  const SolverStack s = solver_stack(stack.shape);
  Array pivots = Array::make({s.count, s.rows}, DType::kInt32);
  const Array info = make_info(s.count);
  if (suits_batched_lu(s)) {
    loaded<Blas>().cublasDgetrfBatched(blas_handle(), s.rows, addresses(stack).elements<double*>(),
                                       s.leading, entry<int>(pivots, 0), entry<int>(info, 0),
                                       s.count);
    return pivots;
  }
  cusolverDnContext* const handle = solver_handle();
  const auto work = Workspace::of(solver().cusolverDnDgetrf_bufferSize, handle, s.rows, s.rows,
                                  entry(stack, 0), s.leading);
  for (int i = 0; i < s.count; ++i) {
    solver().cusolverDnDgetrf(handle, s.rows, s.rows, entry(stack, i), s.leading, work.data(),
                              entry<int>(pivots, i), entry<int>(info, i));
  }
  return pivots;
}

void solve_triangular(const Array& a, Triangle triangle, const Array& which, const Array& b) {
  const int leading = solver_stack(a.shape).leading;
  const SolverStack s = solver_stack(b.shape);
  const cublasFillMode_t part = triangle == Triangle::kUpper ? CUBLAS_FILL_MODE_UPPER : kLower;
  const cublasDiagType_t diagonal =
      triangle == Triangle::kUnitLower ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  const double one = 1;
  if (a.size(0) == 1) {
    // Side by side, the matrices of `b` are one.
    const int columns = solver_stack({1, 1, int64_t{s.count} * s.columns}).columns;
    return loaded<Blas>().cublasDtrsm(blas_handle(), CUBLAS_SIDE_LEFT, part, CUBLAS_OP_N, diagonal,
                                      s.rows, columns, &one, entry(a, 0), leading, entry(b, 0),
                                      s.leading);
  }
  loaded<Blas>().cublasDtrsmBatched(blas_handle(), CUBLAS_SIDE_LEFT, part, CUBLAS_OP_N, diagonal,
                                    s.rows, s.columns, &one,
                                    addresses(a, which).elements<double*>(), leading,
                                    addresses(b).elements<double*>(), s.leading, s.count);
}

Array factor_qr(const Array& stack, int64_t columns) {
  const SolverStack s = solver_stack(stack.shape);
  const int reflections = std::min(s.rows, s.columns);
  const int wanted = solver_stack({s.count, s.rows, columns}).columns;
  cusolverDnContext* const handle = solver_handle();
  const Array scales = Array::make({s.count, reflections}, DType::kFloat64);
  // These two fail only on a bad argument, which their status reports too.
  const Array info = make_info(1);
  const auto work = Workspace::of(solver().cusolverDnDgeqrf_bufferSize, handle, s.rows, s.columns,
                                  entry(stack, 0), s.leading);
  for (int i = 0; i < s.count; ++i) {
    solver().cusolverDnDgeqrf(handle, s.rows, s.columns, entry(stack, i), s.leading,
                              entry(scales, i), work.data(), work.size, entry<int>(info, 0));
  }
  Array q = make_stack(s.count, s.rows, columns);
  fill(q.narrowed(2, reflections, columns - reflections), 0);
  copy(q.narrowed(2, 0, reflections), stack.narrowed(2, 0, reflections));
  const auto more = Workspace::of(solver().cusolverDnDorgqr_bufferSize, handle, s.rows, wanted,
                                  reflections, entry(q, 0), s.leading, entry(scales, 0));
  for (int i = 0; i < s.count; ++i) {
    solver().cusolverDnDorgqr(handle, s.rows, wanted, reflections, entry(q, i), s.leading,
                              entry(scales, i), more.data(), more.size, entry<int>(info, 0));
  }
  return q;
}

Spectrum factor_eigen(const Array& stack, bool with_vectors) {
  const SolverStack s = solver_stack(stack.shape);
  cusolverDnContext* const handle = solver_handle();
  const cusolverEigMode_t job =
      with_vectors ? CUSOLVER_EIG_MODE_VECTOR : CUSOLVER_EIG_MODE_NOVECTOR;
  const Array values = Array::make({s.count, 1, s.rows}, DType::kFloat64);
  const Array info = make_info(s.count);
  if (suits_batched_jacobi(s)) {
    // If it does not converge, the other method starts afresh.
    const Array vectors = copy_of(stack);
    Owned settings(solver().cusolverDnDestroySyevjInfo);
    solver().cusolverDnCreateSyevjInfo(settings.place());
    for (int64_t i = 0; i < s.count; i += kLongestJacobiBatch) {
      const auto batch = static_cast<int>(std::min<int64_t>(s.count - i, kLongestJacobiBatch));
      int size = 0;
      solver().cusolverDnDsyevjBatched_bufferSize(handle, job, kLower, s.rows, entry(vectors, i),
                                                  s.leading, entry(values, i), &size, settings,
                                                  batch);
      solver().cusolverDnDsyevjBatched(handle, job, kLower, s.rows, entry(vectors, i), s.leading,
                                       entry(values, i), Workspace(size).data(), size,
                                       entry<int>(info, i), settings, batch);
    }
    if (!has_failure(info)) return {values, vectors, {}, info};
  }
  const auto work = Workspace::of(solver().cusolverDnDsyevd_bufferSize, handle, job, kLower, s.rows,
                                  entry(stack, 0), s.leading, entry(values, 0));
  for (int i = 0; i < s.count; ++i) {
    solver().cusolverDnDsyevd(handle, job, kLower, s.rows, entry(stack, i), s.leading,
                              entry(values, i), work.data(), work.size, entry<int>(info, i));
  }
  return {values, stack, {}, info};
}

Spectrum factor_singular(const Array& stack, Factors factors) {
  const SolverStack s = solver_stack(stack.shape);
  const int m = s.rows;
  const int n = s.columns;
  const int kept = factors == Factors::kComplete ? m : n;
  solver_stack({s.count, m, kept});
  cusolverDnContext* const handle = solver_handle();
  const Array values = Array::make({s.count, 1, n}, DType::kFloat64);
  const Array info = make_info(s.count);
  if (suits_batched_jacobi(s)) {
    // It has no reduced form.
    const Array a = copy_of(stack);
    const Array u = make_stack(s.count, m, m);
    const Array v = make_stack(s.count, n, n);
    const auto job =
        factors == Factors::kNone ? CUSOLVER_EIG_MODE_NOVECTOR : CUSOLVER_EIG_MODE_VECTOR;
    Owned settings(solver().cusolverDnDestroyGesvdjInfo);
    solver().cusolverDnCreateGesvdjInfo(settings.place());
    for (int64_t i = 0; i < s.count; i += kLongestJacobiBatch) {
      const auto batch = static_cast<int>(std::min<int64_t>(s.count - i, kLongestJacobiBatch));
      int size = 0;
      solver().cusolverDnDgesvdjBatched_bufferSize(handle, job, m, n, entry(a, i), m,
                                                   entry(values, i), entry(u, i), m, entry(v, i), n,
                                                   &size, settings, batch);
      solver().cusolverDnDgesvdjBatched(handle, job, m, n, entry(a, i), m, entry(values, i),
                                        entry(u, i), m, entry(v, i), n, Workspace(size).data(),
                                        size, entry<int>(info, i), settings, batch);
    }
    if (!has_failure(info)) return {values, u.narrowed(2, 0, kept), v, info};
  }
  const bool with_vectors = factors != Factors::kNone;
  const Array u = with_vectors ? make_stack(s.count, m, kept) : Array();
  const Array vt = with_vectors ? make_stack(s.count, n, n) : Array();
  // For V, which is square, both letters ask for all of it.
  const signed char vectors_job = with_vectors ? (factors == Factors::kComplete ? 'A' : 'S') : 'N';
  const auto work = Workspace::of(solver().cusolverDnDgesvd_bufferSize, handle, m, n);
  const Workspace unconverged(n);
  for (int i = 0; i < s.count; ++i) {
    solver().cusolverDnDgesvd(handle, vectors_job, vectors_job, m, n, entry(stack, i), m,
                              entry(values, i), entry(u, i), m, entry(vt, i), n, work.data(),
                              work.size, unconverged.data(), entry<int>(info, i));
  }
  return {values, u, with_vectors ? vt.transposed() : vt, info};
}

}  // namespace lamina::internal::gpu
