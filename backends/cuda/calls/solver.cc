#include "lamina/backends/cuda/calls/solver.h"

#include "lamina/backends/cuda/arrays/map.h"
#include "lamina/backends/cuda/calls/blas.h"
#include "lamina/backends/cuda/calls/libraries.h"
#include "lamina/backends/cuda/calls/translation.h"
#include "lamina/backends/cuda/runtime/driver.h"
#include "lamina/backends/cuda/runtime/stream.h"

namespace lamina::internal::gpu {
namespace {

constexpr cublasFillMode_t kLower = CUBLAS_FILL_MODE_LOWER;
constexpr cudaDataType kReal = CUDA_R_64F;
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

// For the functions that have only a 32-bit form, which count their workspace in elements.
Array make_workspace(int size) { return Array::make({size}, DType::kFloat64); }

// A function of cuSOLVER's 64-bit interface, with its workspaces. The 32-bit forms cannot count the
// workspace of a large matrix: that of the eigenvectors overflows from about 26,700 rows.
template <class Function>
class Routine {
 public:
  template <class Query, class... Arguments>
  Routine(const Function& function, const Query& size_workspaces, Arguments... arguments)
      : function_(function) {
    if (stream_.solver_settings == nullptr)
      solver().cusolverDnCreateParams(&stream_.solver_settings);
    size_t host_bytes = 0;
    size_workspaces(handle_, stream_.solver_settings, arguments..., &device_bytes_, &host_bytes);
    device_ = Array::make({static_cast<int64_t>(device_bytes_)}, DType::kUInt8);
    host_.resize(host_bytes);
  }

  template <class... Arguments>
  void operator()(int* info, Arguments... arguments) {
    function_(handle_, stream_.solver_settings, arguments..., device_.data, device_bytes_,
              host_.data(), host_.size(), info);
    // The queued work may still read the host workspace.
    if (!host_.empty()) driver().cuStreamSynchronize(stream_.queue());
  }

 private:
  const Function& function_;
  cusolverDnContext* const handle_ = solver_handle();
  Stream& stream_ = active_stream();
  size_t device_bytes_ = 0;
  Array device_;
  std::vector<std::byte> host_;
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
  Array info = make_info(s.count);
  if (suits_batched_lu(s)) {
    solver().cusolverDnDpotrfBatched(solver_handle(), kLower, s.rows,
                                     addresses(stack).elements<double*>(), s.leading,
                                     entry<int>(info, 0), s.count);
    return info;
  }
  Routine potrf(solver().cusolverDnXpotrf, solver().cusolverDnXpotrf_bufferSize, kLower, s.rows,
                kReal, entry(stack, 0), s.leading, kReal);
  for (int i = 0; i < s.count; ++i)
    potrf(entry<int>(info, i), kLower, s.rows, kReal, entry(stack, i), s.leading, kReal);
  return info;
}

// `info` is ignored: it only locates the first zero on the diagonal, which the factors show too.
Array factor_lu(const Array& stack) {
  const SolverStack s = solver_stack(stack.shape);
  const Array info = make_info(s.count);
  if (suits_batched_lu(s)) {
    Array pivots = Array::make({s.count, s.rows}, DType::kInt32);
    loaded<Blas>().cublasDgetrfBatched(blas_handle(), s.rows, addresses(stack).elements<double*>(),
                                       s.leading, entry<int>(pivots, 0), entry<int>(info, 0),
                                       s.count);
    return pivots;
  }
  const Array pivots = Array::make({s.count, s.rows}, DType::kInt64);
  Routine getrf(solver().cusolverDnXgetrf, solver().cusolverDnXgetrf_bufferSize, s.rows, s.rows,
                kReal, entry(stack, 0), s.leading, kReal);
  for (int i = 0; i < s.count; ++i) {
    getrf(entry<int>(info, i), s.rows, s.rows, kReal, entry(stack, i), s.leading,
          entry<int64_t>(pivots, i), kReal);
  }
  return contiguous(pivots, DType::kInt32);
}

void solve_triangular(const Array& a, Triangle triangle, const Array& which, const Array& b) {
  const int leading = solver_stack(a.shape).leading;
  const SolverStack s = solver_stack(b.shape);
  const cublasFillMode_t part = triangle == Triangle::kUpper ? CUBLAS_FILL_MODE_UPPER : kLower;
  const cublasDiagType_t diagonal =
      triangle == Triangle::kUnitLower ? CUBLAS_DIAG_UNIT : CUBLAS_DIAG_NON_UNIT;
  const double one = 1;
  if (a.size(0) == 1) {
    // With a single `a`, the matrices of `b` side by side form one right-hand side.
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
  Routine geqrf(solver().cusolverDnXgeqrf, solver().cusolverDnXgeqrf_bufferSize, s.rows, s.columns,
                kReal, entry(stack, 0), s.leading, kReal, entry(scales, 0), kReal);
  for (int i = 0; i < s.count; ++i) {
    geqrf(entry<int>(info, 0), s.rows, s.columns, kReal, entry(stack, i), s.leading, kReal,
          entry(scales, i), kReal);
  }
  Array q = make_stack(s.count, s.rows, columns);
  fill(q.narrowed(2, reflections, columns - reflections), 0);
  copy(q.narrowed(2, 0, reflections), stack.narrowed(2, 0, reflections));
  int size = 0;
  solver().cusolverDnDorgqr_bufferSize(handle, s.rows, wanted, reflections, entry(q, 0), s.leading,
                                       entry(scales, 0), &size);
  const Array workspace = make_workspace(size);
  for (int i = 0; i < s.count; ++i) {
    solver().cusolverDnDorgqr(handle, s.rows, wanted, reflections, entry(q, i), s.leading,
                              entry(scales, i), entry(workspace, 0), size, entry<int>(info, 0));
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
    // Jacobi works on a copy, so that syevd can start afresh if it does not converge.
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
                                       entry(values, i), entry(make_workspace(size), 0), size,
                                       entry<int>(info, i), settings, batch);
    }
    if (!has_failure(info)) return {values, vectors, {}, info};
  }
  Routine syevd(solver().cusolverDnXsyevd, solver().cusolverDnXsyevd_bufferSize, job, kLower,
                s.rows, kReal, entry(stack, 0), s.leading, kReal, entry(values, 0), kReal);
  for (int i = 0; i < s.count; ++i) {
    syevd(entry<int>(info, i), job, kLower, s.rows, kReal, entry(stack, i), s.leading, kReal,
          entry(values, i), kReal);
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
    // Batched Jacobi has no reduced form.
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
      solver().cusolverDnDgesvdjBatched(
          handle, job, m, n, entry(a, i), m, entry(values, i), entry(u, i), m, entry(v, i), n,
          entry(make_workspace(size), 0), size, entry<int>(info, i), settings, batch);
    }
    if (!has_failure(info)) return {values, u.narrowed(2, 0, kept), v, info};
  }
  const bool with_vectors = factors != Factors::kNone;
  const Array u = with_vectors ? make_stack(s.count, m, kept) : Array();
  const Array vt = with_vectors ? make_stack(s.count, n, n) : Array();
  // For V, which is square, both letters ask for all of it.
  const signed char vectors_job = with_vectors ? (factors == Factors::kComplete ? 'A' : 'S') : 'N';
  Routine gesvd(solver().cusolverDnXgesvd, solver().cusolverDnXgesvd_bufferSize, vectors_job,
                vectors_job, m, n, kReal, entry(stack, 0), m, kReal, entry(values, 0), kReal,
                entry(u, 0), m, kReal, entry(vt, 0), n, kReal);
  for (int i = 0; i < s.count; ++i) {
    gesvd(entry<int>(info, i), vectors_job, vectors_job, m, n, kReal, entry(stack, i), m, kReal,
          entry(values, i), kReal, entry(u, i), m, kReal, entry(vt, i), n, kReal);
  }
  return {values, u, with_vectors ? vt.transposed() : vt, info};
}

}  // namespace lamina::internal::gpu
