#include "lamina/test/compiler/ir/maths_kernel.h"

#include <bit>
#include <cmath>
#include <limits>
#include <numbers>
#include <stdexcept>

#include "lamina/compiler/ir/maths.h"

namespace lamina::internal::ir {

const std::vector<MathsFunction>& maths_functions() {
  const auto entry = [](Library function, double ulps, double low, double high, auto reference) {
    return MathsFunction{function, ulps, low, high, reference, reference};
  };
  static const std::vector<MathsFunction> functions = {
      entry(Library::kExp, 2, -10, 10, [](auto x, auto) { return std::exp(x); }),
      entry(Library::kExpm1, 2, -2, 2, [](auto x, auto) { return std::expm1(x); }),
      entry(Library::kLog, 2, 0, 4, [](auto x, auto) { return std::log(x); }),
      entry(Library::kLog1p, 2, -1, 3, [](auto x, auto) { return std::log1p(x); }),
      entry(Library::kSin, 2, -10, 10, [](auto x, auto) { return std::sin(x); }),
      entry(Library::kCos, 2, -10, 10, [](auto x, auto) { return std::cos(x); }),
      entry(Library::kTanh, 3, -4, 4, [](auto x, auto) { return std::tanh(x); }),
      entry(Library::kErf, 3, -3, 3, [](auto x, auto) { return std::erf(x); }),
      entry(Library::kErfc, 8, -3, 9, [](auto x, auto) { return std::erfc(x); }),
      entry(Library::kPow, 3, 0, 4, [](auto x, auto y) { return std::pow(x, y); }),
  };
  return functions;
}

std::vector<cpu::InstructionSet> available_instruction_sets() {
  std::vector<cpu::InstructionSet> sets;
  for (int set = 0; set <= static_cast<int>(cpu::best_instruction_set()); ++set) {
    sets.push_back(static_cast<cpu::InstructionSet>(set));
  }
  return sets;
}

template <class T>
MathsKernel<T>::MathsKernel(const std::function<Ref(Ref, Ref)>& body, int64_t size) : size_(size) {
  const std::optional<Target> target = jit_target();
  if (!target) throw std::runtime_error("this needs generated code, and so LLVM");
  Nest nest;
  nest.extents = {size};
  for (int id = 0; id < 3; ++id)
    nest.accesses.push_back({nest.place({Argument::kBuffer, id}), {1}});
  Builder builder(*target);
  const Type type = {sizeof(T) == 4 ? Kind::kFloat32 : Kind::kFloat64};
  const Ref here = builder.integer(0);
  const Ref x = builder.add(Op::kRead, type, here, {}, {}, 0);
  const Ref y = builder.add(Op::kRead, type, here, {}, {}, 1);
  builder.add(Op::kWrite, {}, here, body(x, y), {}, 2);
  nest.body = builder.function();
  fast_ = lower(nest, *target, /*fast=*/true).function;
  const Function exact = lower(nest, *target, /*fast=*/false).function;
  code_ = std::make_unique<MachineCode>(std::vector<const Function*>{&fast_, &exact}, *target);
}

template <class T>
MathsKernel<T>::MathsKernel(Library function, int64_t size)
    : MathsKernel(
          [=](Ref x, Ref y) {
            return elementary(function, x, function == Library::kPow ? y : Ref());
          },
          size) {}

template <class T>
bool MathsKernel<T>::run(const T* x, const T* y, T* out) const {
  const int64_t arguments[] = {reinterpret_cast<intptr_t>(x), reinterpret_cast<intptr_t>(y),
                               reinterpret_cast<intptr_t>(out)};
  if (((*code_)[0](arguments, 0, 0, size_, nullptr) & kInexact) == 0) return false;
  (*code_)[1](arguments, 0, 0, size_, nullptr);
  return true;
}

template <class T>
double error_of(const MathsFunction& function, T x, T y, T result) {
  using Limits = std::numeric_limits<T>;
  const auto truth = [&] {
    if constexpr (sizeof(T) == 4) {
      return function.in_double(x, y);
    } else {
      return function.in_long_double(x, y);
    }
  }();
  if (std::isnan(truth) || std::isnan(result)) {
    return std::isnan(truth) && std::isnan(result) ? 0 : HUGE_VAL;
  }
  if (std::signbit(truth) != std::signbit(result)) return HUGE_VAL;
  if (std::isinf(result) && result == static_cast<T>(truth)) return 0;
  if (std::isinf(truth) || (truth == 0 && result != 0)) return HUGE_VAL;
  // An infinity stands for the number after the largest.
  using Wide = std::remove_const_t<decltype(truth)>;
  const Wide size =
      std::isinf(result) ? std::ldexp(Wide{1}, Limits::max_exponent) : std::abs(result);
  const int exponent =
      std::clamp(std::ilogb(truth), Limits::min_exponent - 1, Limits::max_exponent - 1);
  return static_cast<double>(
      std::ldexp(std::abs(size - std::abs(truth)), Limits::digits - 1 - exponent));
}

template <class T>
void draw_arguments(const MathsFunction& function, std::mt19937_64& random, std::vector<T>& x,
                    std::vector<T>& y) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto uniform = [&](long double low, long double high) {
    return low + (high - low) * 0x1p-64L * random();
  };
  const auto any = [&] { return std::bit_cast<T>(static_cast<Bits>(random())); };
  const auto up_to = [&](double least_power, double most_power) {
    return uniform(-1, 1) * std::exp2(static_cast<double>(uniform(least_power, most_power)));
  };
  const bool periodic = function.function == Library::kSin || function.function == Library::kCos;
  // One huge argument sends a whole array to the exact form, so arrays differ in their reach.
  const auto reach = static_cast<double>(uniform(0, sizeof(T) == 4 ? 24 : 48));
  const bool wild = !periodic || random() % 8 == 0;
  const double range = -std::log(std::numeric_limits<T>::denorm_min()) + 2;
  for (size_t i = 0; i < x.size(); ++i) {
    long double value = uniform(function.low, function.high);
    const uint64_t choice = random() % 8;
    if (choice == 0 && wild) value = any();
    if (choice == 1) value = up_to(-60, 0);
    if (choice == 2) value = up_to(-4, 6);
    if (choice == 3) value = periodic ? up_to(0, reach) : uniform(-range, range);
    if (choice == 4) {
      value = periodic ? std::round(up_to(0, reach)) * std::numbers::pi_v<long double> / 2
                       : 1 + up_to(-50, 0);
    }
    x[i] = static_cast<T>(value);
    if (function.function != Library::kPow) continue;
    // Mostly powers that spread over all finite numbers, and whole ones for a negative base.
    value = random() % 2 == 0 ? uniform(-range, range) / std::log(std::abs(x[i])) : up_to(-4, 6);
    y[i] = random() % 16 == 0 ? any() : static_cast<T>(x[i] < 0 ? std::round(value) : value);
  }
}

template class MathsKernel<float>;
template class MathsKernel<double>;
template double error_of(const MathsFunction&, float, float, float);
template double error_of(const MathsFunction&, double, double, double);
template void draw_arguments(const MathsFunction&, std::mt19937_64&, std::vector<float>&,
                             std::vector<float>&);
template void draw_arguments(const MathsFunction&, std::mt19937_64&, std::vector<double>&,
                             std::vector<double>&);

}  // namespace lamina::internal::ir
