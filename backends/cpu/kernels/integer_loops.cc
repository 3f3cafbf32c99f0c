// The inner loops of bool and the integers.
#include "lamina/backends/cpu/kernels/op_loops.h"
#include "lamina/backends/cpu/loops/element_loop.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::cpu {
namespace {

struct IntegerOperations : formulas::PlainOperations {
  template <class T>
  static T quotient(T a, T b) {
    if (b == 0) fail("div: integer division by zero");
    return truncated_quotient(a, b);
  }
  template <class T>
  static T remainder(T a, T b) {
    if (b == 0) fail("fmod: integer division by zero");
    return truncated_remainder(a, b);
  }
};

template <class T, T (*kCombine)(T, T)>
void reduce(void* out_memory, const void* in_memory, int64_t count, int64_t step, int64_t n,
            int64_t stride) {
  auto* out = static_cast<T*>(out_memory);
  const auto* in = static_cast<const T*>(in_memory);
  if (step == 1 && count >= 8) {
    for (int64_t i = 0; i < count; ++i) out[i] = in[i];
    for (int64_t j = 1; j < n; ++j) {
      for (int64_t i = 0; i < count; ++i) out[i] = kCombine(out[i], in[j * stride + i]);
    }
    return;
  }
  for (int64_t i = 0; i < count; ++i) {
    T total = in[i * step];
    for (int64_t j = 1; j < n; ++j) total = kCombine(total, in[i * step + j * stride]);
    out[i] = total;
  }
}

template <class T>
constexpr OpLoops kLoops = [] {
  constexpr int kDomain = std::is_same_v<T, bool> ? formulas::kBools : formulas::kIntegers;
  OpLoops loops;
  formulas::for_each([&]<class Formula>(Formula) {
    if constexpr ((Formula::kDomain & kDomain) != 0) {
      using Elements = OnElements<Formula, T, IntegerOperations>;
      loops.map[Formula::kPosition] = Elements::loop();
      if constexpr (kReduces<Formula>)
        loops.reduce[Formula::kPosition] =
            reduce<typename Elements::template Stored<T>, Elements::two>;
    }
  });
  return loops;
}();

}  // namespace

const OpLoops& integer_loops(DType dtype) {
  return visit_dtype(dtype, [&]<class T>(T) -> const OpLoops& {
    if constexpr (std::is_integral_v<T>) {
      return kLoops<T>;
    } else {
      fail("there are no integer loops for ", dtype);
    }
  });
}

}  // namespace lamina::internal::cpu
