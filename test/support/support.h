// What the tests share.
#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "gtest/gtest.h"
#include "lamina/lamina.h"

namespace lamina::test {

using Tensors = std::vector<Tensor>;
using ListFunction = std::function<Tensors(const Tensors&)>;
using Function = std::function<Tensor(const Tensor&)>;

// Equal types, and |actual - expected| <= tolerance * (1 + |expected|), where NaN equals NaN. The
// default tolerance is 1e-9 for float64, 1e-5 for float32, 1e-2 for 16 bits, and otherwise 0.
testing::AssertionResult close(const Tensor& actual, const Tensor& expected,
                               std::optional<double> tolerance = {});

// Whether `run` throws a lamina::Error whose message holds `text`.
testing::AssertionResult throws(const std::function<void()>& run, std::string_view text);

// Whether `f` throws such an error for a float32 tensor of `shape`: plain, fake, and inside vmap.
testing::AssertionResult refuses_everywhere(const Function& f, const Shape& shape,
                                            std::string_view text);

// First and second derivatives, in all four pairings of modes, against finite differences, and vmap
// against a loop. Floating-point inputs must be float64.
testing::AssertionResult derivatives_agree(const ListFunction& f, const Tensors& inputs);

// Irregular values in [-1, 1].
Tensor wave(const Shape& shape, double seed, DType dtype = DType::kFloat64);
// The same for both parts of a complex128 tensor.
Tensor complex_wave(const Shape& shape, double seed);

// The elements of a float16 or bfloat16 tensor, as their bits.
uint16_t* bits_in(const Tensor& x);

inline Tensor f64(const Literal& values) { return tensor(values, DType::kFloat64); }

}  // namespace lamina::test
