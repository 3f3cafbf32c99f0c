#include "lamina/io/tensors/elements.h"

#include <algorithm>

#include "lamina/dispatch/dispatch.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/io/blob.h"
#include "lamina/ops/primitives.h"
#include "lamina/ops/support/promotion.h"

namespace lamina::internal {

Tensor adopt_memory(void* data, DType dtype, const Shape& shape,
                    const std::optional<Shape>& strides, bool read_only,
                    std::shared_ptr<void> owner, Device device) {
  const Tensor checked = borrow(data, dtype, shape, strides, read_only);
  Tensor x = Dense::borrow({shape, dtype, device}, checked.strides(), data, std::move(owner));
  as_dense(x)->storage->read_only = read_only;
  return x;
}

bool is_read_only(const Tensor& x) {
  const Dense* dense = as_dense(in_scope(x));
  return dense != nullptr && dense->storage->read_only;
}

namespace stored {
namespace {

template <class Word, class Swap>
void swap_each(const Dense& x, Swap swap) {
  std::transform(x.data<Word>(), x.data<Word>() + x.numel, x.data<Word>(), swap);
}

void swap_bytes(const Dense& x) {
  if (is_complex(x.dtype())) return swap_bytes(*as_dense(x.pairs()));
  const int64_t width = element_size(x.dtype());
  if (width == 2) swap_each<uint16_t>(x, [](uint16_t word) { return __builtin_bswap16(word); });
  if (width == 4) swap_each<uint32_t>(x, [](uint32_t word) { return __builtin_bswap32(word); });
  if (width == 8) swap_each<uint64_t>(x, [](uint64_t word) { return __builtin_bswap64(word); });
}

template <class From, class To>
Tensor widened(const Dense& x) {
  Tensor wide = Dense::allocate({x.type.shape, dtype_of<To>()});
  std::copy_n(x.data<From>(), x.numel, as_dense(wide)->data<To>());
  return wide;
}

}  // namespace

Shape checked_shape(const std::vector<int64_t>& sizes) {
  if (std::ssize(sizes) > kMaxRank) fail("it has ", sizes.size(), " dims: the limit is ", kMaxRank);
  for (const int64_t size : sizes) {
    if (size < 0) fail("the size ", size, " is negative");
  }
  Shape shape(sizes);
  check_sizes("no tensor can hold it", shape);
  return shape;
}

DType loaded_dtype(const Encoding& encoding) {
  if (!encoding.is_unsigned) return encoding.dtype;
  return encoding.dtype == DType::kInt16 ? DType::kInt32 : DType::kInt64;
}

Tensor decoded(Tensor raw, const Encoding& encoding) {
  const Dense& x = *as_dense(raw);
  if (encoding.big_endian) swap_bytes(x);
  if (x.dtype() == DType::kBool) {
    // A page that needs no change is not written, and so stays shared with the file.
    std::replace_if(
        x.data<uint8_t>(), x.data<uint8_t>() + x.numel, [](uint8_t byte) { return byte > 1; }, 1);
  }
  if (!encoding.is_unsigned) return raw;
  if (x.dtype() == DType::kInt16) return widened<uint16_t, int32_t>(x);
  if (x.dtype() == DType::kInt32) return widened<uint32_t, int64_t>(x);
  for (const uint64_t value : absl::MakeConstSpan(x.data<uint64_t>(), x.numel)) {
    if (value <= INT64_MAX) continue;
    fail<NoDTypeError>("uint64 loads as int64, which does not hold the value ", value);
  }
  return raw;
}

Tensor on_host(const Tensor& x) {
  Tensor dense = readable("save", x, "Return the tensor, and save it outside.");
  const TensorType type = {dense.shape(), dense.dtype(), Device::cpu()};
  const bool is_there = dense.device() == type.device;
  // Another library may have written any byte for true, and the formats want 1.
  if (is_there && as_dense(dense)->contiguous && type.dtype != DType::kBool) return dense;
  return decoded(
      is_there ? execute({kClone, {dense}, {}}, type)
               : execute({kConvert, {dense}, ConvertAttributes{type.dtype, type.device}}, type),
      {type.dtype});
}

}  // namespace stored
}  // namespace lamina::internal
