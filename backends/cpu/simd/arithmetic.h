// The floating-point ops that IEEE 754 defines exactly, on packets of any width.
#pragma once

#include "lamina/backends/cpu/simd/packet.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

using Identity = decltype([](auto x) { return x; });
using Neg = decltype([](auto x) { return -x; });
using Abs = decltype([](auto x) { return eigen::pabs(x); });
using Sqrt = decltype([](auto x) { return eigen::psqrt(x); });

// Without SSE4.1, Eigen's rounding drops the sign of a zero.
using Floor = decltype([](auto x) { return with_sign(eigen::pfloor(x), x); });
using Ceil = decltype([](auto x) { return with_sign(eigen::pceil(x), x); });
using Round = decltype([](auto x) { return with_sign(eigen::print(x), x); });

using Square = decltype([](auto x) { return x * x; });
using Cube = decltype([](auto x) { return x * x * x; });
using Inverse = decltype([](auto x) { return 1 / x; });
using InverseSquare = decltype([](auto x) { return 1 / (x * x); });
using InverseSqrt = decltype([](auto x) { return 1 / eigen::psqrt(x); });

using Add = decltype([](auto a, auto b) { return a + b; });
using Sub = decltype([](auto a, auto b) { return a - b; });
using Mul = decltype([](auto a, auto b) { return a * b; });
using Div = decltype([](auto a, auto b) { return a / b; });
using Copysign = decltype([](auto a, auto b) { return with_sign(a, b); });

using Scale = decltype([](auto a, auto b) { return a != 0 && b != 0 ? a * b : decltype(a){}; });
using Chain = decltype([](auto a, auto b) { return a != 0 ? a * b : decltype(a){}; });
using Unscale = decltype([](auto a, auto b) { return a != 0 ? a / b : decltype(a){}; });

// NOLINTBEGIN(misc-redundant-expression): `a != a` finds NaN in a packet.
using Maximum = decltype([](auto a, auto b) { return a != a ? a : (a > b ? a : b); });
using Minimum = decltype([](auto a, auto b) { return a != a ? a : (a < b ? a : b); });
// NOLINTEND(misc-redundant-expression)

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
