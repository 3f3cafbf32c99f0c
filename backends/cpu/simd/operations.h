// The basic operations that formulas are made of (ops/formulas.h), on packets.
#pragma once

#include <cmath>
#include <numbers>

#include "lamina/backends/cpu/loops/libmvec.h"
#include "lamina/backends/cpu/simd/packet.h"
#include "lamina/ops/formulas.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

// Those that IEEE 754 defines exactly, so that they give the same bits on packets of any width.
struct ExactOperations : formulas::PlainOperations {
  // clang-format off
  template <class P> static P like(P /*model*/, int number) { return splat<P>(number); }
  template <class P> static P abs(P x) { return eigen::pabs(x); }
  template <class P> static P sqrt(P x) { return eigen::psqrt(x); }
  template <class P> static P copysign(P a, P b) { return with_sign(a, b); }
  // Without SSE4.1, Eigen's rounding drops the sign of a zero.
  template <class P> static P floor(P x) { return with_sign(eigen::pfloor(x), x); }
  template <class P> static P ceil(P x) { return with_sign(eigen::pceil(x), x); }
  template <class P> static P round(P x) { return with_sign(eigen::print(x), x); }
  // clang-format on
};

// A function of <math.h> on the widest packets: libmvec's version, or without one, libm's on each
// lane.
template <class T>
class PacketFunction {
 public:
  using P = Packet<T>;

  PacketFunction(const char* name, T (*scalar)(T))
      : vector_(reinterpret_cast<P (*)(P)>(
            find_vector_function(name, 1, kLanes<P>, std::is_same_v<T, float>))),
        scalar_(scalar) {}

  P operator()(P x) const { return vector_ != nullptr ? vector_(x) : by_lane(x); }

 private:
  [[gnu::noinline]] P by_lane(P x) const {
    T lanes[kLanes<P>];
    store(lanes, x);
    for (T& lane : lanes) lane = scalar_(lane);
    return load<P>(lanes);
  }

  P (*vector_)(P);
  T (*scalar_)(T);
};

#if defined(__FMA__) || defined(__aarch64__)
// tanh |x| = e / (e + 2), where e = expm1(2 |x|). It is several times as fast as the library's.
struct FloatTanh {
  using P = Packet<float>;
  using Words [[gnu::vector_size(sizeof(P))]] = uint32_t;

  P operator()(P x) const {
    const auto fma = [](P a, P b, double c) { return eigen::pmadd(a, b, splat<P>(c)); };
    const P magnitude = eigen::pabs(x);
    const P y = magnitude > 10 ? splat<P>(20) : magnitude + magnitude;
    // y = k log 2 + r. Adding kRounder leaves the whole number k + 127 in the lowest bits.
    constexpr float kRounder = 0x1.8p23F + 127;
    const P rounded = fma(y, splat<P>(std::numbers::log2e), kRounder);
    const P k = rounded - kRounder;
    const P r = eigen::pmadd(k, splat<P>(-std::numbers::ln2), y);
    P series = splat<P>(1.0 / 5040);
    for (const double factorial : {720, 120, 24, 6, 2}) series = fma(series, r, 1 / factorial);
    const P power = (P)((Words)rounded << 23);
    const P e = eigen::pmadd(power, eigen::pmadd(series * r, r, r), power - 1);
    return with_sign(e / (e + 2), x);
  }
};
#endif

// Adds the approximate operations, which work on the widest packets only.
template <class T>
class Approximations : public ExactOperations {
 public:
  using P = Packet<T>;

  // The library takes lanes that underflow one at a time, and a masked softmax is full of them.
  P exp(P x) const {
    const auto vanishes = x < T{sizeof(T) == 4 ? -104 : -746};
    const P y = exp_(vanishes ? P{} : x);
    return vanishes ? P{} : y;
  }

  P tanh(P x) const {
#if defined(__FMA__) || defined(__aarch64__)
    if constexpr (std::is_same_v<T, float>) return FloatTanh()(x);
#endif
    return tanh_(x);
  }

 private:
  PacketFunction<T> exp_{"exp", [](T x) { return std::exp(x); }};
  PacketFunction<T> tanh_{"tanh", [](T x) { return std::tanh(x); }};
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
