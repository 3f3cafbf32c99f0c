// cuSOLVER, and cuBLAS's factorisations and triangular systems.
#include <cmath>
#include <vector>

#include "lamina/dispatch/kernel.h"
#include "lamina/ops/linalg/primitives.h"
#include "lamina/test/cuda/stand_in/matrix.h"

// NOLINTBEGIN(readability-identifier-naming)
struct cusolverDnContext {
  CUstream stream = nullptr;
};
struct cusolverDnParams {};
struct syevjInfo {};
struct gesvdjInfo {};
// NOLINTEND(readability-identifier-naming)

namespace lamina::stand_in {
namespace {

using internal::as_dense;
using internal::Factors;

// In elements.
constexpr int kWorkspace = 100;

void run_with(cusolverDnHandle_t handle, double* workspace, int size,
              const std::function<void()>& work) {
  require(size >= kWorkspace, "the workspace is too small");
  submit(handle->stream, [=] { use_workspace(workspace, size * sizeof(double)); });
  submit(handle->stream, work);
}

// What each function of the 64-bit interface has after its own arguments.
struct Tail {
  cudaDataType computed_in;
  void* on_device;
  size_t device_bytes;
  void* on_host;
  size_t host_bytes;
  int* info;
};

// Only the iterative methods ask for any on the host.
template <size_t kHostBytes>
constexpr auto kSizeWorkspaces = [](auto... arguments) {
  const std::tuple all(arguments...);
  *std::get<sizeof...(arguments) - 2>(all) = kWorkspace * sizeof(double) + extra_workspace;
  *std::get<sizeof...(arguments) - 1>(all) = kHostBytes;
};
constexpr size_t kIterativeHostBytes = 64;

// `work` gives the info.
void run_with(cusolverDnHandle_t handle, cusolverDnParams_t settings,
              std::initializer_list<cudaDataType> types, size_t host_bytes, const Tail& tail,
              const std::function<int()>& work) {
  require(settings != nullptr, "there are no settings");
  require(
      tail.computed_in == CUDA_R_64F && std::ranges::count(types, CUDA_R_64F) == std::ssize(types),
      "only float64 is provided");
  require(tail.host_bytes >= host_bytes, "the host's workspace is too small");
  std::fill_n(static_cast<char*>(tail.on_host), host_bytes, 1);
  run_with(handle, static_cast<double*>(tail.on_device),
           static_cast<int>(tail.device_bytes / sizeof(double)),
           [=] { put(tail.info, 0, work()); });
}

// Each of these two gives LAPACK's info.
int potrf(cublasFillMode_t part, const Matrix& a) {
  require(part == CUBLAS_FILL_MODE_LOWER, "only the lower triangle is provided");
  for (int j = 0; j < a.rows; ++j) {
    for (int i = j; i < a.rows; ++i) {
      double rest = a(i, j);
      for (int k = 0; k < j; ++k) rest -= a(i, k) * a(j, k);
      if (i == j && rest <= 0) return j + 1;
      a.set(i, j, i == j ? std::sqrt(rest) : rest / a(j, j));
      // The batched function may use the other triangle as a workspace.
      if (i != j) a.set(j, i, NAN);
    }
  }
  return 0;
}

template <class Index>
int getrf(const Matrix& a, Index* pivots) {
  for (int64_t i = 0; i < a.rows * a.rows; ++i) {
    require(!std::isnan(a(i % a.rows, i / a.rows)), "cuSOLVER has been seen to take NaN for zero");
  }
  int info = 0;
  for (int k = 0; k < a.rows; ++k) {
    int best = k;
    for (int i = k; i < a.rows; ++i) best = std::abs(a(i, k)) > std::abs(a(best, k)) ? i : best;
    put(pivots, k, best + 1);
    for (int j = 0; j < a.rows; ++j) {
      const double kept = a(k, j);
      a.set(k, j, a(best, j));
      a.set(best, j, kept);
    }
    if (a(k, k) == 0 && info == 0) info = k + 1;
    for (int i = k + 1; i < a.rows; ++i) {
      // Unlike LAPACK, cuSOLVER does not promise to spare a zero pivot the division.
      a.set(i, k, a(i, k) / a(k, k));
      for (int j = k + 1; j < a.rows; ++j) a.set(i, j, a(i, j) - a(i, k) * a(k, j));
    }
  }
  return info;
}

void trsm(cublasFillMode_t part, cublasDiagType_t diagonal, const Matrix& a, const Matrix& b) {
  const auto place = [&](int64_t step) {
    return part == CUBLAS_FILL_MODE_LOWER ? step : a.rows - 1 - step;
  };
  for (int64_t j = 0; j < b.columns; ++j) {
    for (int64_t step = 0; step < a.rows; ++step) {
      const int64_t i = place(step);
      double rest = b(i, j);
      for (int64_t before = 0; before < step; ++before)
        rest -= a(i, place(before)) * b(place(before), j);
      b.set(i, j, diagonal == CUBLAS_DIAG_UNIT ? rest : rest / a(i, i));
    }
  }
}

// Applies I - tau v vᵀ to the columns from `first` on. v is 1 and then what lies below a(k, k).
void reflect(const Matrix& a, int64_t k, double tau, int64_t first) {
  for (int64_t j = first; j < a.columns; ++j) {
    double dot = a(k, j);
    for (int64_t i = k + 1; i < a.rows; ++i) dot += a(i, k) * a(i, j);
    a.set(k, j, a(k, j) - tau * dot);
    for (int64_t i = k + 1; i < a.rows; ++i) a.set(i, j, a(i, j) - tau * dot * a(i, k));
  }
}

void geqrf(const Matrix& a, double* taus) {
  for (int64_t k = 0; k < std::min(a.rows, a.columns); ++k) {
    double below = 0;
    for (int64_t i = k + 1; i < a.rows; ++i) below = std::hypot(below, a(i, k));
    put(taus, k, 0.0);
    if (below == 0) continue;
    const double alpha = a(k, k);
    const double beta = -std::copysign(std::hypot(alpha, below), alpha);
    for (int64_t i = k + 1; i < a.rows; ++i) a.set(i, k, a(i, k) / (alpha - beta));
    a.set(k, k, beta);
    put(taus, k, (beta - alpha) / beta);
    reflect(a, k, get(taus, k), k + 1);
  }
}

void orgqr(const Matrix& a, int reflections, const double* taus) {
  require(a.rows >= a.columns && a.columns >= reflections, "m >= n >= k does not hold");
  for (int64_t k = a.columns; k-- > 0;) {
    const double tau = k < reflections ? get(taus, k) : 0;
    if (k < reflections) reflect(a, k, tau, k + 1);
    for (int64_t i = 0; i < a.rows; ++i) {
      a.set(i, k, i == k ? 1 - tau : (i > k && k < reflections ? -tau * a(i, k) : 0));
    }
  }
}

// The CPU's kernels stand in for the iterative methods. Outputs are of these shapes.
internal::TensorList decompose(const internal::Primitive& primitive, const Matrix& a,
                               bool lower_only, std::initializer_list<Shape> shapes) {
  const Tensor x = internal::Dense::allocate({{a.rows, a.columns}, DType::kFloat64});
  for (int64_t i = 0; i < a.rows; ++i) {
    for (int64_t j = 0; j < a.columns; ++j) {
      const double value = lower_only && j > i ? 0 : a(i, j);
      require(std::isfinite(value),
              "the documents do not say what becomes of a matrix that is not finite");
      as_dense(x)->data<double>()[i * a.columns + j] = value;
      a.set(i, j, NAN);
    }
  }
  internal::TypeList types;
  for (const Shape& shape : shapes) types.push_back({shape, DType::kFloat64});
  return internal::execute_all({primitive, {x}, internal::FactorAttributes{Factors::kComplete}},
                               types);
}

// A vector may have either sign, so every other one is negated.
void set_vectors(const Matrix& to, const Tensor& vectors, bool as_rows = false) {
  for (int64_t i = 0; i < to.rows; ++i) {
    for (int64_t j = 0; j < to.columns; ++j) {
      const double value =
          as_dense(vectors)->data<double>()[i * vectors.size(1) + j] * (j % 2 == 0 ? -1 : 1);
      as_rows ? to.set(j, i, value) : to.set(i, j, value);
    }
  }
}

void set_values(double* to, const Tensor& values) {
  for (int64_t i = 0; i < values.numel(); ++i) put(to, i, as_dense(values)->data<double>()[i]);
}

void syev(cusolverEigMode_t job, cublasFillMode_t part, const Matrix& a, double* values) {
  require(part == CUBLAS_FILL_MODE_LOWER, "only the lower triangle is provided");
  const auto results = decompose(internal::kEigh, a, true, {{a.rows}, {a.rows, a.rows}});
  set_values(values, results[0]);
  if (job == CUSOLVER_EIG_MODE_VECTOR) set_vectors(a, results[1]);
}

// Sets the values, and gives {S, U, V}.
internal::TensorList gesvd(const Matrix& a, double* values) {
  require(a.rows >= a.columns, "m >= n does not hold");
  auto results =
      decompose(internal::kSvd, a, false, {{a.columns}, {a.rows, a.rows}, {a.columns, a.columns}});
  set_values(values, results[0]);
  return results;
}

void provide_eliminations() {
  PROVIDE(cublasDtrsm) = [](auto handle, auto side, auto part, auto operation, auto diagonal, int m,
                            int n, const double* alpha, const double* a, int lda, double* b,
                            int ldb) {
    require(side == CUBLAS_SIDE_LEFT && operation == CUBLAS_OP_N && *alpha == 1,
            "only a x = b is provided");
    submit(handle->stream, [=] { trsm(part, diagonal, {a, m, m, lda}, {b, m, n, ldb}); });
  };
  PROVIDE(cublasDtrsmBatched) = [](auto handle, auto side, auto part, auto operation, auto diagonal,
                                   int m, int n, const double* alpha, auto a, int lda, auto b,
                                   int ldb, int batch) {
    require(side == CUBLAS_SIDE_LEFT && operation == CUBLAS_OP_N && *alpha == 1,
            "only a x = b is provided");
    submit(handle->stream, [=] {
      for (int t = 0; t < batch; ++t)
        trsm(part, diagonal, {get(a, t), m, m, lda}, {get(b, t), m, n, ldb});
    });
  };
  PROVIDE(cublasDgetrfBatched) = [](auto handle, int n, auto a, int lda, int* pivots, int* info,
                                    int batch) {
    submit(handle->stream, [=] {
      for (int64_t t = 0; t < batch; ++t)
        put(info, t, getrf({get(a, t), n, n, lda}, pivots + t * n));
    });
  };
  PROVIDE(cusolverDnXgetrf) = [](auto handle, auto settings, int64_t m, int64_t n, auto type,
                                 void* a, int64_t lda, int64_t* pivots, auto... tail) {
    run_with(handle, settings, {type}, 0, {tail...}, [=] { return getrf({a, m, n, lda}, pivots); });
  };
  PROVIDE(cusolverDnXpotrf) = [](auto handle, auto settings, auto part, int64_t n, auto type,
                                 void* a, int64_t lda, auto... tail) {
    run_with(handle, settings, {type}, 0, {tail...}, [=] { return potrf(part, {a, n, n, lda}); });
  };
  PROVIDE(cusolverDnDpotrfBatched) = [](auto handle, auto part, int n, auto a, int lda, int* info,
                                        int batch) {
    submit(handle->stream, [=] {
      for (int t = 0; t < batch; ++t) put(info, t, potrf(part, {get(a, t), n, n, lda}));
    });
  };
}

void provide_orthogonal() {
  PROVIDE(cusolverDnXgeqrf) = [](auto handle, auto settings, int64_t m, int64_t n, auto type,
                                 void* a, int64_t lda, auto tau_type, void* taus, auto... tail) {
    run_with(handle, settings, {type, tau_type}, 0, {tail...}, [=] {
      geqrf({a, m, n, lda}, static_cast<double*>(taus));
      return 0;
    });
  };
  PROVIDE(cusolverDnDorgqr) = [](auto handle, int m, int n, int k, double* a, int lda,
                                 const double* taus, double* work, int size, int* info) {
    run_with(handle, work, size, [=] {
      orgqr({a, m, n, lda}, k, taus);
      put(info, 0, 0);
    });
  };
  PROVIDE(cusolverDnXsyevd) = [](auto handle, auto settings, auto job, auto part, int64_t n,
                                 auto type, void* a, int64_t lda, auto value_type, void* values,
                                 auto... tail) {
    run_with(handle, settings, {type, value_type}, kIterativeHostBytes, {tail...}, [=] {
      syev(job, part, {a, n, n, lda}, static_cast<double*>(values));
      return 0;
    });
  };
  PROVIDE(cusolverDnDsyevjBatched) = [](auto handle, auto job, auto part, int n, double* a, int lda,
                                        double* values, double* work, int size, int* info, auto,
                                        int batch) {
    run_with(handle, work, size, [=] {
      for (int64_t t = 0; t < batch; ++t) {
        syev(job, part, {a + t * lda * n, n, n, lda}, values + t * n);
        put(info, t, 0);
      }
    });
  };
  PROVIDE(cusolverDnXgesvd) = [](auto handle, auto settings, char u_job, char vt_job, int64_t m,
                                 int64_t n, auto type, void* a, int64_t lda, auto value_type,
                                 void* values, auto u_type, void* u, int64_t ldu, auto vt_type,
                                 void* vt, int64_t ldvt, auto... tail) {
    require(ldu >= m && ldvt >= n, "a leading dimension is less than the number of rows");
    run_with(handle, settings, {type, value_type, u_type, vt_type}, kIterativeHostBytes, {tail...},
             [=] {
               const auto results = gesvd({a, m, n, lda}, static_cast<double*>(values));
               if (u_job != 'N') set_vectors({u, m, u_job == 'A' ? m : n, ldu}, results[1]);
               if (vt_job != 'N') set_vectors({vt, n, n, ldvt}, results[2], true);
               return 0;
             });
  };
  PROVIDE(cusolverDnDgesvdjBatched) = [](auto handle, auto job, int m, int n, double* a, int lda,
                                         double* values, double* u, int ldu, double* v, int ldv,
                                         double* work, int size, int* info, auto, int batch) {
    require(m <= 32 && n <= 32, "a matrix is larger than 32 by 32");
    run_with(handle, work, size, [=] {
      for (int64_t t = 0; t < batch; ++t) {
        const auto results = gesvd({a + t * lda * n, m, n, lda}, values + t * n);
        put(info, t, 0);
        if (job != CUSOLVER_EIG_MODE_VECTOR) continue;
        set_vectors({u + t * ldu * m, m, m, ldu}, results[1]);
        set_vectors({v + t * ldv * n, n, n, ldv}, results[2]);
      }
    });
  };
}

// Of the arguments of a 32-bit function that sizes a workspace, the only int* is the answer.
template <class T>
void answer(T argument) {
  if constexpr (std::is_same_v<T, int*>) *argument = kWorkspace;
}

}  // namespace

void provide_solvers() {
  PROVIDE(cusolverDnCreate) = [](auto* handle) { *handle = new cusolverDnContext; };
  PROVIDE(cusolverDnSetStream) = [](auto handle, CUstream stream) { handle->stream = stream; };
  PROVIDE(cusolverDnCreateParams) = [](auto* settings) { *settings = new cusolverDnParams; };
  PROVIDE(cusolverDnCreateSyevjInfo) = [](auto* handle) { *handle = new syevjInfo; };
  PROVIDE(cusolverDnCreateGesvdjInfo) = [](auto* handle) { *handle = new gesvdjInfo; };
  PROVIDE(cusolverDnDestroySyevjInfo) = [](auto handle) { delete handle; };
  PROVIDE(cusolverDnDestroyGesvdjInfo) = [](auto handle) { delete handle; };
  const auto size_workspace = [](auto... arguments) { (answer(arguments), ...); };
  PROVIDE(cusolverDnXpotrf_bufferSize) = kSizeWorkspaces<0>;
  PROVIDE(cusolverDnXgetrf_bufferSize) = kSizeWorkspaces<0>;
  PROVIDE(cusolverDnXgeqrf_bufferSize) = kSizeWorkspaces<0>;
  PROVIDE(cusolverDnDorgqr_bufferSize) = size_workspace;
  PROVIDE(cusolverDnXsyevd_bufferSize) = kSizeWorkspaces<kIterativeHostBytes>;
  PROVIDE(cusolverDnXgesvd_bufferSize) = kSizeWorkspaces<kIterativeHostBytes>;
  PROVIDE(cusolverDnDsyevjBatched_bufferSize) = size_workspace;
  PROVIDE(cusolverDnDgesvdjBatched_bufferSize) = size_workspace;
  provide_eliminations();
  provide_orthogonal();
}

}  // namespace lamina::stand_in
