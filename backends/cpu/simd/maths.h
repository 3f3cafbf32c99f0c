// The transcendental functions.
#pragma once

#include <cmath>
#include <numbers>

#include "lamina/backends/cpu/loops/element_loop.h"
#include "lamina/backends/cpu/loops/libmvec.h"
#include "lamina/backends/cpu/simd/map.h"
#include "lamina/core/base/fork.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

// A function of <math.h> on packets: libmvec's version, or without one, libm's on each lane.
template <class T, class... More>
class LibraryFunction {
 public:
  using P = Packet<T>;

  LibraryFunction(const char* name, T (*scalar)(T, More...))
      : vector_(reinterpret_cast<Vector>(
            find_vector_function(name, 1 + sizeof...(More), kLanes<P>, std::is_same_v<T, float>))),
        scalar_(scalar) {}

  P operator()(P x, Packet<More>... more) const {
    return vector_ != nullptr ? vector_(x, more...) : by_lane(x, more...);
  }

 private:
  using Vector = P (*)(P, Packet<More>...);

  static T lane(P x, int64_t i) {
    T lanes[kLanes<P>];
    store(lanes, x);
    return lanes[i];
  }
  [[gnu::noinline]] P by_lane(P x, Packet<More>... more) const {
    T lanes[kLanes<P>];
    for (int64_t i = 0; i < kLanes<P>; ++i) lanes[i] = scalar_(lane(x, i), lane(more, i)...);
    return load<P>(lanes);
  }

  Vector vector_;
  T (*scalar_)(T, More...);
};

template <class T, class... More>
struct LibraryEntry {
  Op op;
  const char* name;
  T (*scalar)(T, More...);
};

template <class T>
inline constexpr LibraryEntry<T> kUnaryLibrary[] = {
    {Op::kExpm1, "expm1", [](T x) { return std::expm1(x); }},
    {Op::kLog, "log", [](T x) { return std::log(x); }},
    {Op::kLog1p, "log1p", [](T x) { return std::log1p(x); }},
    {Op::kLog2, "log2", [](T x) { return std::log2(x); }},
    {Op::kLog10, "log10", [](T x) { return std::log10(x); }},
    {Op::kSin, "sin", [](T x) { return std::sin(x); }},
    {Op::kCos, "cos", [](T x) { return std::cos(x); }},
    {Op::kTan, "tan", [](T x) { return std::tan(x); }},
    {Op::kAsin, "asin", [](T x) { return std::asin(x); }},
    {Op::kAcos, "acos", [](T x) { return std::acos(x); }},
    {Op::kAtan, "atan", [](T x) { return std::atan(x); }},
    {Op::kSinh, "sinh", [](T x) { return std::sinh(x); }},
    {Op::kCosh, "cosh", [](T x) { return std::cosh(x); }},
    {Op::kTanh, "tanh", [](T x) { return std::tanh(x); }},
    {Op::kAsinh, "asinh", [](T x) { return std::asinh(x); }},
    {Op::kAcosh, "acosh", [](T x) { return std::acosh(x); }},
    {Op::kAtanh, "atanh", [](T x) { return std::atanh(x); }},
    {Op::kErf, "erf", [](T x) { return std::erf(x); }},
    {Op::kErfc, "erfc", [](T x) { return std::erfc(x); }},
};

template <class T>
inline constexpr LibraryEntry<T, T> kBinaryLibrary[] = {
    {Op::kPow, "pow", [](T a, T b) { return std::pow(a, b); }},
    {Op::kAtan2, "atan2", [](T a, T b) { return std::atan2(a, b); }},
    {Op::kHypot, "hypot", [](T a, T b) { return std::hypot(a, b); }},
};

// The MapLoop of one entry of such a table.
template <const auto& kTable, size_t kIndex, class T, class... More>
void map_library(void* out, const Source* in, int64_t rows, int64_t n) {
  const auto& function = lasting(
      [] { return LibraryFunction<T, More...>(kTable[kIndex].name, kTable[kIndex].scalar); });
  map_padded<Packet<T>, 1 + sizeof...(More)>(out, in, rows, n, function);
}

// The library takes lanes that underflow one at a time, and a masked softmax is full of them.
template <class T>
class Exponential {
 public:
  using P = Packet<T>;

  P operator()(P x) const {
    const auto vanishes = x < T{sizeof(T) == 4 ? -104 : -746};
    const P y = exp_(vanishes ? P{} : x);
    return vanishes ? P{} : y;
  }

 private:
  LibraryFunction<T> exp_{"exp", [](T x) { return std::exp(x); }};
};

// It works from exp(-|x|), which cannot overflow, so both tails keep their relative accuracy.
template <class T>
class Sigmoid {
 public:
  using P = Packet<T>;

  P operator()(P x) const {
    const P small = exp_(-eigen::pabs(x));
    return (x < 0 ? small : splat<P>(1)) / (1 + small);
  }

 private:
  Exponential<T> exp_;
};

// The derivative of kRate * sigmoid(kRate * x), which for a rate of 2 is that of tanh.
template <class T, int kRate>
class SigmoidSlope {
 public:
  using P = Packet<T>;

  P operator()(P x) const {
    const P small = exp_(-kRate * eigen::pabs(x));
    return kRate * kRate * small / (1 + small * (2 + small));
  }

 private:
  Exponential<T> exp_;
};

#ifdef __FMA__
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

template <class Function>
void map_function(void* out, const Source* in, int64_t rows, int64_t n) {
  const Function& function = lasting([] { return Function(); });
  map_padded<typename Function::P, 1>(out, in, rows, n, function);
}

// std::lgamma writes the sign to a global, which threads would race on.
inline float log_gamma(float x) {
  int sign = 0;
  return lgammaf_r(x, &sign);
}
inline double log_gamma(double x) {
  int sign = 0;
  return lgamma_r(x, &sign);
}

template <class T>
T truncated_remainder(T a, T b) {
  return std::fmod(a, b);
}

template <class T>
constexpr void add_maths(OpLoops& loops) {
  const auto set = [&](Op op, MapLoop loop) { loops.map[op] = loop; };
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    (set(kUnaryLibrary<T>[kIndex].op, map_library<kUnaryLibrary<T>, kIndex, T>), ...);
  }
  (std::make_index_sequence<std::size(kUnaryLibrary<T>)>());
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    (set(kBinaryLibrary<T>[kIndex].op, map_library<kBinaryLibrary<T>, kIndex, T, T>), ...);
  }
  (std::make_index_sequence<std::size(kBinaryLibrary<T>)>());
  set(Op::kExp, map_function<Exponential<T>>);
  set(Op::kSigmoid, map_function<Sigmoid<T>>);
  set(Op::kSigmoidSlope, map_function<SigmoidSlope<T, 1>>);
  set(Op::kTanhSlope, map_function<SigmoidSlope<T, 2>>);
#ifdef __FMA__
  if constexpr (std::is_same_v<T, float>) set(Op::kTanh, map_function<FloatTanh>);
#endif
  set(Op::kLgamma, kElementLoop<static_cast<T (*)(T)>(log_gamma)>);
  set(Op::kFmod, kElementLoop<truncated_remainder<T>>);
}

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
