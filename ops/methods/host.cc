// Reading a tensor's values on the host.
#include <algorithm>
#include <ostream>

#include "lamina/core/device_memory.h"
#include "lamina/core/exact_literal.h"
#include "lamina/core/format.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

constexpr const char* kBranchRemedy = "To branch on it, use where() or cond().";

// A dense tensor as `dtype` on the CPU, contiguous if asked. No level sees the copy.
Tensor host_copy(const Tensor& dense, DType dtype, bool contiguous) {
  const TensorType type = {dense.shape(), dtype, Device::cpu()};
  if (dense.is_complex() && !is_complex(dtype)) fail_not_real(dense.dtype());
  if (is_complex(dtype) && !dense.is_complex()) {
    const Suspend plain(nullptr);
    const Tensor parts = host_copy(dense, real_dtype(dtype), false);
    return as_dense(parts)->snapshot().to(dtype);
  }
  // In a tensor any byte but 0 is true. A C++ bool may hold only 0 or 1.
  if (dense.dtype() == DType::kBool && dtype == DType::kBool) {
    return host_copy(host_copy(dense, DType::kUInt8, false), dtype, contiguous);
  }
  // Read a literal's stored float32 values, not the doubles that it also keeps.
  if (has_exact_values(*as_dense(dense)) && dtype == DType::kFloat64) {
    return host_copy(execute({kClone, {dense}, {}}, dense.type()), dtype, contiguous);
  }
  if (dense.type() != type)
    return execute({kConvert, {dense}, ConvertAttributes{dtype, type.device}}, type);
  return contiguous && !as_dense(dense)->contiguous ? execute({kClone, {dense}, {}}, type) : dense;
}

void print_dense(std::ostream& out, const Tensor& dense, const std::string& opening) {
  out << opening
      << format_values(*as_dense(host_copy(dense, dense.dtype(), false)), opening.size());
  out << ", " << dense.dtype();
  if (dense.numel() == 0 || dense.numel() > kLargestShownWhole) out << dense.shape();
  if (dense.device() != Device::cpu()) out << " on " << dense.device();
  out << (is_tracked(dense) ? ", requires_grad)" : ")");
}

}  // namespace

Scalar Tensor::item() const {
  if (!is_integral(dtype()) || numel() != 1 || live_symbols() == nullptr) return read_item();
  return read_integer("item", *this, kBranchRemedy, SymInt::kMin, INT64_MAX);
}

Scalar Tensor::read_item() const {
  if (numel() != 1) fail("item: needs a tensor of one element, and got ", type());
  const Tensor dense = readable("item", *this, kBranchRemedy);
  if (dtype() == DType::kBool) return read_from(device(), as_dense(dense)->data<uint8_t>()) != 0;
  const Tensor value = host_copy(dense, dtype(), false);
  if (is_complex()) {
    const Tensor wide = host_copy(value, DType::kComplex128, false);
    const double* const parts = as_dense(wide)->data<double>();
    return Scalar::complex(parts[0], parts[1]);
  }
  return visit_dtype(dtype(), [&]<class T>(T) -> Scalar {
    return static_cast<std::conditional_t<std::is_class_v<T>, float, T>>(
        *as_dense(value)->data<T>());
  });
}

std::pair<Tensor, const void*> Tensor::on_host(DType dtype) const {
  const Tensor values = host_copy(
      readable("to_vector", *this, "Return the tensor, and read it outside."), dtype, true);
  return {values, as_dense(values)->bytes()};
}

void* Tensor::address(DType wanted, bool writable) const {
  if (wanted != dtype()) fail("data_ptr: asked for ", wanted, " elements of ", type());
  const Dense* dense = as_dense(in_scope(*this));
  if (dense == nullptr) {
    fail<TraceError>(
        "data_ptr: this ", type(),
        " tensor is held by a transform, and has no memory of its own.\n"
        "  Read it with item() or to_vector(), or return it and take its address outside.");
  }
  if (writable && dense->storage->read_only) {
    fail("data_ptr: this ", type(), " tensor is over read-only memory.\n",
         "  Ask for a pointer to const, or take a clone() of it.");
  }
  if (writable) {
    prepare_write(*dense);
    dense->storage->exposed = true;
  }
  claim_on(device(), dense->bytes(), writable);
  return dense->bytes();
}

std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.defined()) return out << "tensor(undefined)";
  // Printing is for debugging, so it shows what each level has and never abandons a trace.
  std::string levels;
  const Tensor value = through_levels(tensor, [&](const Level& owner, const Tensor& /*wrapper*/) {
    levels += text(owner.kind(), " ");
    return true;
  });
  if (!value.defined()) return out << levels << "tensor(" << tensor.type() << ')';
  print_dense(out, value, levels + "tensor(");
  return out;
}

}  // namespace lamina
