// Products by cuBLAS and cuBLASLt, and CUB.
#include <cstring>
#include <map>
#include <vector>

#include "lamina/backends/cuda/calls/cub.h"
#include "lamina/core/types/half.h"
#include "lamina/test/cuda/stand_in/matrix.h"

namespace lamina::stand_in {
namespace {

template <class Visit>
auto with_elements(void* first, cudaDataType type, Visit visit) {
  if (type == CUDA_R_16F) return visit(static_cast<Float16*>(first));
  if (type == CUDA_R_16BF) return visit(static_cast<BFloat16*>(first));
  if (type == CUDA_R_32F) return visit(static_cast<float*>(first));
  require(type == CUDA_R_64F, "the type of the elements");
  return visit(static_cast<double*>(first));
}

struct Factor {
  // As it is stored.
  Matrix matrix;
  int64_t stride;
  bool is_transposed = false;

  int64_t size(int dim) const { return (dim == 0) != is_transposed ? matrix.rows : matrix.columns; }
};

void gemm(CUstream stream, const Factor& a, const Factor& b, const Factor& c, int64_t batch) {
  require(a.size(0) == c.size(0) && a.size(1) == b.size(0) && b.size(1) == c.size(1),
          "the sizes differ");
  require(batch == 1 || c.stride >= c.size(0) * c.size(1), "the products overlap");
  factor_bytes = a.matrix.element_bytes();
  submit(stream, [=] {
    for (int64_t t = 0; t < batch; ++t) {
      const Matrix x = a.matrix.moved(t * a.stride);
      const Matrix y = b.matrix.moved(t * b.stride);
      for (int64_t i = 0; i < c.size(0); ++i) {
        for (int64_t j = 0; j < c.size(1); ++j) {
          double total = 0;
          for (int64_t l = 0; l < a.size(1); ++l) {
            total += (a.is_transposed ? x(l, i) : x(i, l)) * (b.is_transposed ? y(j, l) : y(l, j));
          }
          c.matrix.moved(t * c.stride).set(i, j, total);
        }
      }
    }
  });
}

void provide_blas() {
  PROVIDE(cublasGetStatusString) = [](cublasStatus_t) { return "a failure"; };
  PROVIDE(cublasCreate) = [](cublasHandle_t* handle) { *handle = new cublasContext; };
  PROVIDE(cublasSetStream) = [](cublasHandle_t handle, CUstream stream) {
    handle->stream = stream;
  };
  PROVIDE(cublasSetWorkspace) = [](cublasHandle_t handle, void* memory, size_t bytes) {
    // Spoiling all of it for each product would take too long.
    submit(handle->stream, [=] { locate(memory, bytes, true); });
  };
  PROVIDE(cublasSetMathMode) = [](cublasHandle_t handle, cublasMath_t mode) {
    handle->mode = mode;
  };
  PROVIDE(cublasGemmStridedBatchedEx_64) =
      [](cublasHandle_t handle, cublasOperation_t a_op, cublasOperation_t b_op, int64_t m,
         int64_t n, int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
         int64_t a_stride, const void* b, cudaDataType b_type, int64_t ldb, int64_t b_stride,
         const void* beta, void* c, cudaDataType type, int64_t ldc, int64_t c_stride, int64_t batch,
         cublasComputeType_t compute, cublasGemmAlgo_t) {
        rounds_to_tf32 = compute == CUBLAS_COMPUTE_32F_FAST_TF32;
        const bool widens = type == CUDA_R_32F && !rounds_to_tf32 &&
                            (a_type == CUDA_R_16F || a_type == CUDA_R_16BF);
        require(a_type == b_type && (a_type == type || widens) &&
                    (rounds_to_tf32 ? type == CUDA_R_32F
                                    : compute == (type == CUDA_R_64F ? CUBLAS_COMPUTE_64F
                                                                     : CUBLAS_COMPUTE_32F)),
                "the types do not go together");
        require(handle->mode == CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION,
                "sums may lose precision");
        require_plain_product(alpha, beta, type == CUDA_R_64F);
        const bool at = a_op != CUBLAS_OP_N;
        const bool bt = b_op != CUBLAS_OP_N;
        gemm(handle->stream, {{a, at ? k : m, at ? m : k, lda, a_type}, a_stride, at},
             {{b, bt ? n : k, bt ? k : n, ldb, b_type}, b_stride, bt},
             {{c, m, n, ldc, type}, c_stride}, batch);
      };
}

// What any of cuBLASLt's handles points at.
struct LtObject {
  int64_t operator[](int attribute) const {
    return attributes.contains(attribute) ? attributes.at(attribute) : 0;
  }

  std::map<int, int64_t> attributes;
  // For a layout.
  cudaDataType type = {};
  int64_t rows = 0, columns = 0, leading = 0;
};

const LtObject& lt(const void* handle) { return *static_cast<const LtObject*>(handle); }

template <class Handle>
void create(Handle* handle, LtObject object = {}) {
  *handle = reinterpret_cast<Handle>(new LtObject(std::move(object)));
}

void set_attribute(void* handle, int attribute, const void* value, size_t bytes, bool is_wide) {
  require(bytes == (is_wide ? 8 : 4), "the size of an attribute");
  std::memcpy(&(static_cast<LtObject*>(handle)->attributes[attribute] = 0), value, bytes);
}

Factor lt_factor(const void* first, const LtObject& layout, int64_t operation, uint64_t alignment) {
  const int64_t stride = layout[CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET];
  const Matrix matrix(first, layout.rows, layout.columns, layout.leading, layout.type);
  require((reinterpret_cast<uintptr_t>(first) | matrix.element_bytes() * stride) % alignment == 0,
          "an operand is less aligned than the algorithm was told");
  return {matrix, stride, operation != CUBLAS_OP_N};
}

void provide_blas_lt() {
  PROVIDE(cublasLtCreate) = [](auto* handle) { create(handle); };
  PROVIDE(cublasLtMatmulDescCreate) = [](auto* handle, cublasComputeType_t compute,
                                         cudaDataType scale) {
    require(compute == CUBLAS_COMPUTE_32F && scale == CUDA_R_32F, "the types");
    create(handle);
  };
  PROVIDE(cublasLtMatrixLayoutCreate) = [](auto* handle, cudaDataType type, int64_t rows,
                                           int64_t columns, int64_t ld) {
    create(handle, {{{CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1}}, type, rows, columns, ld});
  };
  PROVIDE(cublasLtMatmulPreferenceCreate) = [](auto* handle) { create(handle); };
  PROVIDE(cublasLtMatmulDescDestroy) = [](auto handle) { delete &lt(handle); };
  PROVIDE(cublasLtMatrixLayoutDestroy) = [](auto handle) { delete &lt(handle); };
  PROVIDE(cublasLtMatmulPreferenceDestroy) = [](auto handle) { delete &lt(handle); };
  PROVIDE(cublasLtMatmulDescSetAttribute) = [](auto... arguments) {
    set_attribute(arguments..., false);
  };
  PROVIDE(cublasLtMatrixLayoutSetAttribute) = [](auto handle, auto which, auto... value) {
    set_attribute(handle, which, value..., which == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET);
  };
  PROVIDE(cublasLtMatmulPreferenceSetAttribute) = [](auto handle, auto which, auto... value) {
    set_attribute(handle, which, value..., which == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  };
  // Its algorithm needs all the alignment that it is offered, which by default is 256.
  PROVIDE(cublasLtMatmulAlgoGetHeuristic) = [](auto, auto, auto, auto, auto, auto, auto preference,
                                               int, cublasLtMatmulHeuristicResult_t* choice,
                                               int* found) {
    const LtObject& wishes = lt(preference);
    require(wishes[CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK] ==
                CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE,
            "sums may lose precision");
    for (int k = 0; k < 4; ++k) {
      const int64_t alignment = wishes[CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + k];
      choice->algo.data[k] = alignment != 0 ? alignment : 256;
    }
    choice->workspaceSize =
        std::min<size_t>(kWorkspaceBytes, wishes[CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES]);
    *found = 1;
  };
  PROVIDE(cublasLtMatmul) = [](auto, auto how, const void* alpha, const void* a, auto a_layout,
                               const void* b, auto b_layout, const void* beta, const void*, auto,
                               void* d, auto d_layout, const cublasLtMatmulAlgo_t* algorithm,
                               void* workspace, size_t bytes, CUstream stream) {
    require_plain_product(alpha, beta, false);
    constexpr int kCount = CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT;
    const int64_t batch = lt(d_layout)[kCount];
    require(lt(a_layout)[kCount] == batch && lt(b_layout)[kCount] == batch, "the batches differ");
    require(bytes >= kWorkspaceBytes && reinterpret_cast<uintptr_t>(workspace) % 256 == 0,
            "the workspace");
    submit(stream, [=] { use_workspace(workspace, bytes); });
    gemm(stream,
         lt_factor(a, lt(a_layout), lt(how)[CUBLASLT_MATMUL_DESC_TRANSA], algorithm->data[0]),
         lt_factor(b, lt(b_layout), lt(how)[CUBLASLT_MATMUL_DESC_TRANSB], algorithm->data[1]),
         lt_factor(d, lt(d_layout), CUBLAS_OP_N, algorithm->data[3]), batch);
  };
}

void with_cub_workspace(void* workspace, size_t* bytes, CUstream stream,
                        const std::function<void()>& work) {
  if (workspace == nullptr) {
    *bytes = kWorkspaceBytes;
    return;
  }
  submit(stream, [=] { use_workspace(workspace, kWorkspaceBytes); });
  submit(stream, work);
}

void provide_cub() {
  PROVIDE(lamina_cub_sort_pairs) = [](void* workspace, size_t* bytes, auto keys, auto sorted_keys,
                                      auto values, auto sorted_values, int64_t count, int bits,
                                      CUstream stream) {
    require(bits > 0 && bits <= 64 && keys != sorted_keys && values != sorted_values,
            "the bits, or a sort in place");
    with_cub_workspace(workspace, bytes, stream, [=] {
      std::vector<std::pair<uint64_t, int64_t>> order(count);
      for (int64_t i = 0; i < count; ++i) order[i] = {get(keys, i) << (64 - bits), i};
      std::sort(order.begin(), order.end());
      for (int64_t i = 0; i < count; ++i) {
        put(sorted_keys, i, get(keys, order[i].second));
        put(sorted_values, i, get(values, order[i].second));
      }
    });
  };
  PROVIDE(lamina_cub_inclusive_sum) = [](void* workspace, size_t* bytes, auto terms, auto sums,
                                         int64_t count, CUstream stream) {
    with_cub_workspace(workspace, bytes, stream, [=] {
      uint64_t total = 0;
      for (int64_t i = 0; i < count; ++i) put(sums, i, total += get(terms, i));
    });
  };
}

}  // namespace

double Matrix::operator()(int64_t row, int64_t column) const {
  return with_elements(
      first_, type_, [&](auto* p) { return static_cast<double>(get(p, row + column * leading_)); });
}

void Matrix::set(int64_t row, int64_t column, double value) const {
  with_elements(first_, type_, [&]<class T>(T* p) {
    put(p, row + column * leading_,
        T(static_cast<std::conditional_t<sizeof(T) == 8, double, float>>(value)));
  });
}

Matrix Matrix::moved(int64_t elements) const {
  return {with_elements(first_, type_, [&](auto* p) -> void* { return p + elements; }), rows,
          columns, leading_, type_};
}

void provide_products() {
  provide_blas();
  provide_blas_lt();
  provide_cub();
}

}  // namespace lamina::stand_in
