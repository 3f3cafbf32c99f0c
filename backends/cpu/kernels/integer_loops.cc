// The inner loops of bool and the integers.
#include "lamina/backends/cpu/loops/element_loop.h"
#include "lamina/backends/cpu/kernels/op_loops.h"
#include "lamina/backends/cpu/loops/wrapping.h"
#include "lamina/core/base/error.h"

namespace lamina::internal::cpu {
namespace {

template <class T>
struct IntegerOps {
  static T neg(T x) { return wrapping_sub<T>(0, x); }
  static T abs(T x) { return x > 0 || std::is_unsigned_v<T> ? x : neg(x); }
  static T maximum(T a, T b) { return a > b ? a : b; }
  static T minimum(T a, T b) { return a < b ? a : b; }
  static T bit_and(T a, T b) { return a & b; }
  static T bit_or(T a, T b) { return a | b; }
  static T bit_xor(T a, T b) { return a ^ b; }

  // The hardware traps on the lowest value divided by -1.
  static bool is_minus_one(T x) { return std::is_signed_v<T> && x == static_cast<T>(-1); }

  static T quotient(T a, T b) {
    if (b == 0) fail("div: integer division by zero");
    return is_minus_one(b) ? neg(a) : static_cast<T>(a / b);
  }
  static T fmod(T a, T b) {
    if (b == 0) fail("fmod: integer division by zero");
    return is_minus_one(b) ? 0 : static_cast<T>(a % b);
  }

  static T pow(T base, T exponent) {
    if constexpr (std::is_signed_v<T>) {
      if (exponent < 0 && base != 1 && base != -1) return 0;
    }
    T result = 1;
    for (auto bits = static_cast<std::make_unsigned_t<T>>(exponent); bits != 0; bits >>= 1) {
      if ((bits & 1) != 0) result = wrapping_mul(result, base);
      base = wrapping_mul(base, base);
    }
    return result;
  }

  template <T (*kCombine)(T, T)>
  static void reduce(void* out_memory, const void* in_memory, int64_t count, int64_t step,
                     int64_t n, int64_t stride) {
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

  static constexpr OpLoops loops() {
    OpLoops loops;
    CommonOps<T>::add_to(loops);
    loops.map[Op::kNeg] = kElementLoop<neg>;
    loops.map[Op::kAbs] = kElementLoop<abs>;
    loops.map[Op::kAdd] = kElementLoop<wrapping_add<T>>;
    loops.map[Op::kSub] = kElementLoop<wrapping_sub<T>>;
    loops.map[Op::kMul] = kElementLoop<wrapping_mul<T>>;
    loops.map[Op::kMaximum] = kElementLoop<maximum>;
    loops.map[Op::kMinimum] = kElementLoop<minimum>;
    loops.map[Op::kPow] = kElementLoop<pow>;
    loops.map[Op::kFmod] = kElementLoop<fmod>;
    loops.map[Op::kQuotient] = kElementLoop<quotient>;
    loops.map[Op::kAnd] = kElementLoop<bit_and>;
    loops.map[Op::kOr] = kElementLoop<bit_or>;
    loops.map[Op::kXor] = kElementLoop<bit_xor>;
    loops.reduce[Op::kAdd] = reduce<wrapping_add<T>>;
    loops.reduce[Op::kMul] = reduce<wrapping_mul<T>>;
    loops.reduce[Op::kMaximum] = reduce<maximum>;
    loops.reduce[Op::kMinimum] = reduce<minimum>;
    return loops;
  }
};

template <uint8_t (*kFunction)(uint8_t, uint8_t)>
uint8_t of_truths(uint8_t a, uint8_t b) {
  return kFunction(a != 0 ? 1 : 0, b != 0 ? 1 : 0);
}

// Memory that another library wrote may hold any byte but 0 for true. The other loops of uint8
// keep whether a byte is 0.
constexpr OpLoops bool_loops() {
  using Bytes = IntegerOps<uint8_t>;
  OpLoops loops = Bytes::loops();
  loops.map[Op::kAdd] = loops.map[Op::kMaximum];
  loops.map[Op::kMul] = loops.map[Op::kMinimum];
  loops.map[Op::kAnd] = loops.map[Op::kMinimum];
  loops.map[Op::kXor] = kElementLoop<of_truths<Bytes::bit_xor>>;
  loops.map[Op::kEq] = kElementLoop<of_truths<CommonOps<uint8_t>::eq>>;
  loops.map[Op::kNe] = loops.map[Op::kXor];
  loops.map[Op::kLt] = kElementLoop<of_truths<CommonOps<uint8_t>::lt>>;
  loops.map[Op::kLe] = kElementLoop<of_truths<CommonOps<uint8_t>::le>>;
  loops.map[Op::kPow] = kElementLoop<of_truths<Bytes::pow>>;
  loops.map[Op::kFmod] = kElementLoop<of_truths<Bytes::fmod>>;
  loops.map[Op::kQuotient] = kElementLoop<of_truths<Bytes::quotient>>;
  loops.reduce[Op::kAdd] = loops.reduce[Op::kMaximum];
  loops.reduce[Op::kMul] = loops.reduce[Op::kMinimum];
  return loops;
}

// In the order of DType.
constexpr OpLoops kLoops[] = {
    bool_loops(),
    IntegerOps<uint8_t>::loops(),
    IntegerOps<int8_t>::loops(),
    IntegerOps<int16_t>::loops(),
    IntegerOps<int32_t>::loops(),
    IntegerOps<int64_t>::loops(),
};

}  // namespace

const OpLoops& integer_loops(DType dtype) { return kLoops[static_cast<size_t>(dtype)]; }

}  // namespace lamina::internal::cpu
