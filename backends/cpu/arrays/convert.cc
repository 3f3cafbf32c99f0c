#include "lamina/backends/cpu/arrays/convert.h"

#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/arrays/map.h"
#include "lamina/backends/cpu/loops/element_loop.h"
#include "lamina/backends/cpu/loops/instruction_set.h"

namespace lamina::internal::cpu {
namespace {

// Memory that another library wrote may hold any byte but 0 for true.
template <class To>
To from_bool(uint8_t byte) {
  return static_cast<To>(byte != 0);
}

// Null for a pair of dtypes that converts by way of float32.
MapLoop find_conversion(DType to, DType from) {
  if (to == DType::kFloat32 && from == DType::kFloat16) return all_loops().from_float16;
  if (to == DType::kFloat32 && from == DType::kBFloat16) return all_loops().from_bfloat16;
  if (from == DType::kFloat32 && to == DType::kFloat16) return all_loops().to_float16;
  if (from == DType::kFloat32 && to == DType::kBFloat16) return all_loops().to_bfloat16;
  return visit_dtype(to, [&]<class To>(To) {
    return visit_dtype(from, []<class From>(From) -> MapLoop {
      constexpr bool kFloat8 = (std::is_floating_point_v<From> && sizeof(To) == 1) ||
                               (std::is_same_v<To, float> && sizeof(From) == 1);
      if constexpr (std::is_same_v<To, From> ||
                    ((std::is_class_v<To> || std::is_class_v<From>)&&!kFloat8)) {
        return nullptr;
      } else if constexpr (std::is_same_v<From, bool>) {
        return kElementLoop<from_bool<To>>;
      } else {
        return kElementLoop<convert_element<To, From>>;
      }
    });
  });
}

}  // namespace

void convert_into(const Dense& out, const Dense& in) {
  if (out.numel == 0) return;
  if (out.dtype() == in.dtype()) return copy_into(out, in);
  if (const MapLoop loop = find_conversion(out.dtype(), in.dtype())) return map(loop, out, {{&in}});
  convert_into(out, *Input(in, DType::kFloat32));
}

Tensor allocate_like(const Dense& x, DType dtype) {
  return Dense::allocate({x.type.shape, dtype, x.type.device});
}

void Input::copy(DType dtype) {
  copy_ = allocate_like(*dense_, dtype);
  convert_into(*as_dense(copy_), *dense_);
  dense_ = as_dense(copy_);
}

}  // namespace lamina::internal::cpu
