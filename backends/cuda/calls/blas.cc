#include "lamina/backends/cuda/calls/blas.h"

#include "lamina/backends/cuda/arrays/map.h"
#include "lamina/backends/cuda/calls/libraries.h"
#include "lamina/backends/cuda/calls/translation.h"
#include "lamina/backends/cuda/runtime/memory.h"

namespace lamina::internal::gpu {
namespace {

// What NVIDIA recommends for Hopper.
constexpr uint64_t kWorkspaceBytes = uint64_t{32} << 20;

// Without a workspace, cuBLAS would add an allocation to each CUDA graph that captures a product.
void* workspace() {
  Stream& stream = active_stream();
  if (stream.blas_workspace == nullptr)
    stream.blas_workspace = allocate_for_stream(kWorkspaceBytes);
  return stream.blas_workspace;
}

struct Factor {
  Array array;
  BlasOperand operand;
};

// Copies `x` only if cuBLAS cannot take its strides, and materialises its broadcast only if a plain
// copy is not enough.
Factor factor_of(Array x, const Dims& out) {
  Dims shape = out;
  std::copy(x.shape.end() - 2, x.shape.end(), shape.end() - 2);
  if (!blas_operand(shape, x.broadcast(shape).strides)) {
    const Array if_packed = x.restrided(x.shape, Dims(contiguous_strides(Shape(x.shape))));
    x = contiguous(blas_operand(shape, if_packed.broadcast(shape).strides) ? x
                                                                           : x.broadcast(shape));
  }
  return {x, blas_operand(shape, x.broadcast(shape).strides).value()};
}

cudaDataType type_of(DType dtype) {
  if (is_narrow(dtype)) return dtype == DType::kFloat16 ? CUDA_R_16F : CUDA_R_16BF;
  return dtype == DType::kFloat32 ? CUDA_R_32F : CUDA_R_64F;
}

cublasOperation_t operation_of(const BlasOperand& x) {
  return x.transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

// Returns false if cuBLASLt has no algorithm that keeps every partial sum in float32.
bool multiply_by_lt(const Gemm& g, const Array& a, const Array& b, const Array& c) {
  const BlasLt& lt = loaded<BlasLt>();
  Stream& stream = active_stream();
  if (stream.blas_lt == nullptr) lt.cublasLtCreate(&stream.blas_lt);

  Owned product(lt.cublasLtMatmulDescDestroy);
  lt.cublasLtMatmulDescCreate(product.place(), CUBLAS_COMPUTE_32F, CUDA_R_32F);
  const auto set = [](const auto& function, const auto& object, auto attribute, auto value) {
    function(object, attribute, &value, sizeof value);
  };
  set(lt.cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSA,
      int32_t{operation_of(g.a)});
  set(lt.cublasLtMatmulDescSetAttribute, product, CUBLASLT_MATMUL_DESC_TRANSB,
      int32_t{operation_of(g.b)});

  // A layout has the sizes of the matrix as it is stored.
  const auto describe = [&](auto& layout, DType dtype, const BlasOperand& x, int64_t rows,
                            int64_t columns) {
    if (x.transposed) std::swap(rows, columns);
    lt.cublasLtMatrixLayoutCreate(layout.place(), type_of(dtype), rows, columns, x.leading);
    if (g.batch == 1) return;
    set(lt.cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
        static_cast<int32_t>(g.batch));
    set(lt.cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        x.batch_stride);
  };
  Owned a_layout(lt.cublasLtMatrixLayoutDestroy);
  Owned b_layout(lt.cublasLtMatrixLayoutDestroy);
  Owned c_layout(lt.cublasLtMatrixLayoutDestroy);
  describe(a_layout, a.dtype, g.a, g.m, g.k);
  describe(b_layout, b.dtype, g.b, g.k, g.n);
  describe(c_layout, c.dtype, g.c, g.m, g.n);

  Owned wishes(lt.cublasLtMatmulPreferenceDestroy);
  lt.cublasLtMatmulPreferenceCreate(wishes.place());
  const auto wish = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    set(lt.cublasLtMatmulPreferenceSetAttribute, wishes, attribute, value);
  };
  wish(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kWorkspaceBytes);
  wish(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
       uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
       alignment_of(a.data, g.a, element_size(a.dtype)));
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
       alignment_of(b.data, g.b, element_size(b.dtype)));
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
       alignment_of(c.data, g.c, element_size(c.dtype)));
  wish(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
       alignment_of(c.data, g.c, element_size(c.dtype)));

  cublasLtMatmulHeuristicResult_t choice = {};
  int found = 0;
  const cublasStatus_t status = lt.cublasLtMatmulAlgoGetHeuristic.unchecked(
      stream.blas_lt, product, a_layout, b_layout, c_layout, c_layout, wishes, 1, &choice, &found);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return false;
  lt.cublasLtMatmulAlgoGetHeuristic.check(status);
  if (found == 0) return false;
  const float one = 1;
  const float zero = 0;
  lt.cublasLtMatmul(stream.blas_lt, product, &one, a.data, a_layout, b.data, b_layout, &zero,
                    c.data, c_layout, c.data, c_layout, &choice.algo, workspace(),
                    choice.workspaceSize, stream.queue());
  return true;
}

template <class Real>
void multiply_by_blas(const Gemm& g, const Array& a, const Array& b, const Array& c,
                      cublasComputeType_t compute) {
  const Real one = 1;
  const Real zero = 0;
  const cudaDataType type = type_of(a.dtype);
  loaded<Blas>().cublasGemmStridedBatchedEx_64(
      blas_handle(), operation_of(g.a), operation_of(g.b), g.m, g.n, g.k, &one, a.data, type,
      g.a.leading, g.a.batch_stride, b.data, type, g.b.leading, g.b.batch_stride, &zero, c.data,
      type_of(c.dtype), g.c.leading, g.c.batch_stride, g.batch, compute, CUBLAS_GEMM_DEFAULT);
}

}  // namespace

cublasHandle_t blas_handle() {
  const Blas& blas = loaded<Blas>();
  Stream& stream = active_stream();
  if (stream.blas == nullptr) {
    blas.cublasCreate(&stream.blas);
    blas.cublasSetMathMode(stream.blas, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  }
  blas.cublasSetStream(stream.blas, stream.queue());
  // Setting the stream resets the workspace.
  blas.cublasSetWorkspace(stream.blas, workspace(), kWorkspaceBytes);
  return stream.blas;
}

void multiply(const Array& out, const Array& left, const Array& right) {
  if (left.size(-1) == 0) return fill(out, 0);
  const Factor b = factor_of(left, out.shape);
  const Factor a = factor_of(right, out.shape);
  const Gemm g = gemm_of(out.shape, left.size(-1), b.operand, a.operand);
  if (out.dtype == DType::kFloat64)
    return multiply_by_blas<double>(g, a.array, b.array, out, CUBLAS_COMPUTE_64F);
  if (is_narrow(left.dtype) && g.is_small() && multiply_by_lt(g, a.array, b.array, out)) return;
  const bool rounds = left.dtype == DType::kFloat32 && is_tf32_allowed();
  multiply_by_blas<float>(g, a.array, b.array, out,
                          rounds ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F);
}

}  // namespace lamina::internal::gpu
