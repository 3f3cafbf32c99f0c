// Sharing memory with other libraries through DLPack, with no copy. Bazel: @lamina//io:dlpack.
//
// Both sides see each other's writes, and the memory lives until both are done with it. The
// versioned struct is there if <dlpack/dlpack.h> is of release 1.0 or later.
//
// On a GPU, Lamina finishes its work on the memory before lending or returning it. The other
// library must do the same, or else queue its work on CUDA's legacy default stream.
#pragma once

#include <dlpack/dlpack.h>

#include <memory>
#include <utility>
#include <vector>

#include "lamina/core/device_memory.h"
#include "lamina/io/blob.h"
#include "lamina/ops/complex.h"

namespace lamina {
namespace internal::dlpack {

inline DType dtype_from(DLDataType type) {
  for (const DTypeInfo& row : kDTypes) {
    if (row.dlpack_code == type.code && 8 * row.bytes == type.bits && type.lanes == 1)
      return row.dtype;
  }
  fail("from_dlpack: Lamina has no dtype for DLPack's code ", int{type.code}, " with ",
       int{type.bits}, " bits and ", type.lanes, " lanes");
}

template <class Managed>
Managed* lend(const Tensor& x) {
  struct Loan {
    Tensor tensor;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
    Managed managed = {};
  };
  auto loan = std::make_unique<Loan>();
  DLTensor& to = loan->managed.dl_tensor;
  const Tensor reals = real_view(x);
  to.data = visit_dtype(reals.dtype(), [&]<class T>(T) -> void* {
    return is_read_only(x) ? const_cast<T*>(reals.data_ptr<const T>()) : reals.data_ptr<T>();
  });
  const Shape strides = x.strides();
  loan->tensor = x;
  loan->shape.assign(x.shape().begin(), x.shape().end());
  loan->strides.assign(strides.begin(), strides.end());
  to.device = {x.device() == Device::cpu() ? kDLCPU : kDLCUDA, x.device().index()};
  wait_for(x.device());
  to.ndim = static_cast<int>(x.dim());
  to.dtype = {info_of(x.dtype()).dlpack_code, static_cast<uint8_t>(8 * element_size(x.dtype())), 1};
  to.shape = loan->shape.data();
  to.strides = loan->strides.data();
  loan->managed.manager_ctx = loan.get();
  loan->managed.deleter = [](Managed* self) { delete static_cast<Loan*>(self->manager_ctx); };
  return &loan.release()->managed;
}

template <class Managed>
std::shared_ptr<void> take(Managed* managed) {
  if (managed == nullptr) fail("from_dlpack: the pointer is null");
  return std::shared_ptr<Managed>(managed, [](Managed* self) {
    if (self->deleter != nullptr) self->deleter(self);
  });
}

inline Device device_from(DLDevice device) {
  if (device.device_type == kDLCUDA) return Device::cuda(device.device_id);
  if (device.device_type != kDLCPU && device.device_type != kDLCUDAHost) {
    fail("from_dlpack: needs CPU or CUDA memory, and got DLPack's device type ",
         static_cast<int>(device.device_type));
  }
  return Device::cpu();
}

// Keeps `owner` until the work that is queued on the memory has run.
inline std::shared_ptr<void> outlasting_work(Device device, void* memory,
                                             std::shared_ptr<void> owner) {
  claim_on(device, memory, /*writing=*/false);  // It throws if the device cannot be used.
  return {memory, [device, owner = std::move(owner)](void* used) mutable {
            const std::shared_ptr<void> released = std::move(owner);
            try {
              claim_on(device, used, /*writing=*/true);
              wait_for(device);
            } catch (const Error&) {
              // A device that has failed runs nothing more, and says so at its next use.
            }
          }};
}

inline Tensor tensor_over(const DLTensor& from, bool read_only, std::shared_ptr<void> owner) {
  const Device device = device_from(from.device);
  const DType dtype = dtype_from(from.dtype);
  if (from.ndim < 0 || (from.ndim > 0 && from.shape == nullptr)) {
    fail("from_dlpack: the tensor has ", from.ndim, " dims and no shape");
  }
  const Shape shape(from.shape, from.shape + from.ndim);
  std::optional<Shape> strides;
  if (from.strides != nullptr && product(shape) != 0) {
    strides.emplace();
    for (int d = 0; d < from.ndim; ++d) {
      if (from.strides[d] < 0 && shape[d] > 1) {
        fail("from_dlpack: dim ", d, " has a negative stride. Have its owner make a copy.");
      }
      strides->push_back(std::max<int64_t>(from.strides[d], 0));
    }
  }
  char* const first =
      from.data == nullptr ? nullptr : static_cast<char*>(from.data) + from.byte_offset;
  if (device != Device::cpu()) owner = outlasting_work(device, first, std::move(owner));
  return adopt_memory(first, dtype, shape, strides, read_only, std::move(owner), device);
}

}  // namespace internal::dlpack

namespace io {

// Lends the memory of `x`, which no transform may hold. Whoever gets the result calls its deleter.
// Throws if the memory is read-only, which this struct cannot say.
[[nodiscard]] inline DLManagedTensor* to_dlpack(const Tensor& x) {
  if (internal::is_read_only(x)) {
    internal::fail("to_dlpack: this ", x.type(),
                   " tensor is over read-only memory, which a DLManagedTensor cannot say.\n"
                   "  Use to_dlpack_versioned, or lend a clone() of it.");
  }
  return internal::dlpack::lend<DLManagedTensor>(x);
}

// A tensor over the memory of `managed`. It calls the deleter when the tensor and its views are
// gone, or at once if it throws.
inline Tensor from_dlpack(DLManagedTensor* managed) {
  std::shared_ptr<void> owner = internal::dlpack::take(managed);
  return internal::dlpack::tensor_over(managed->dl_tensor, /*read_only=*/false, std::move(owner));
}

#ifdef DLPACK_MAJOR_VERSION

// As to_dlpack, in the struct that has a version and a flag for read-only memory.
[[nodiscard]] inline DLManagedTensorVersioned* to_dlpack_versioned(const Tensor& x) {
  auto* const managed = internal::dlpack::lend<DLManagedTensorVersioned>(x);
  managed->version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  managed->flags = internal::is_read_only(x) ? DLPACK_FLAG_BITMASK_READ_ONLY : 0;
  return managed;
}

// As above. If `managed` is marked read-only, a write to the tensor or a view of it throws.
inline Tensor from_dlpack(DLManagedTensorVersioned* managed) {
  std::shared_ptr<void> owner = internal::dlpack::take(managed);
  if (managed->version.major != DLPACK_MAJOR_VERSION) {
    internal::fail("from_dlpack: the tensor is of DLPack ", managed->version.major,
                   ", and this program knows ", DLPACK_MAJOR_VERSION);
  }
  const bool read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  return internal::dlpack::tensor_over(managed->dl_tensor, read_only, std::move(owner));
}

#endif

}  // namespace io
}  // namespace lamina
