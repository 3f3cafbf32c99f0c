// Discrete Fourier transforms of any size, in O(n log n) time.
//
// The input is first cut, or padded with zeros, to the length `n`, or to the lengths `s`, where
// those are given. A -1 in `s` keeps that length. `norm` says where the division by the number of
// points is: "backward" puts it in the inverse transform, "forward" in the forward one, and "ortho"
// divides each by its root. Integers become the default dtype, and 16-bit floats float32.
#pragma once

#include <optional>
#include <string_view>

#include "lamina/core/tensor.h"

namespace lamina {

// X[k] = Σ x[j] exp(-2πi j k / n), and its inverse.
Tensor fft(const Tensor& x, std::optional<SymInt> n = {}, int64_t dim = -1,
           std::string_view norm = "backward");
Tensor ifft(const Tensor& x, std::optional<SymInt> n = {}, int64_t dim = -1,
            std::string_view norm = "backward");
// The first n / 2 + 1 entries of the transform of a real signal, and the signal that has such
// entries. Give `irfft` the length: by default it is 2 (m - 1) for m entries, which is even.
Tensor rfft(const Tensor& x, std::optional<SymInt> n = {}, int64_t dim = -1,
            std::string_view norm = "backward");
Tensor irfft(const Tensor& x, std::optional<SymInt> n = {}, int64_t dim = -1,
             std::string_view norm = "backward");
// The real transform of a Hermitian signal that is given by its first half, and the inverse.
Tensor hfft(const Tensor& x, std::optional<SymInt> n = {}, int64_t dim = -1,
            std::string_view norm = "backward");
Tensor ihfft(const Tensor& x, std::optional<SymInt> n = {}, int64_t dim = -1,
             std::string_view norm = "backward");

// The same over two dims. A real transform halves the last of them.
Tensor fft2(const Tensor& x, const Shape& s = {}, const Dims& dim = {-2, -1},
            std::string_view norm = "backward");
Tensor ifft2(const Tensor& x, const Shape& s = {}, const Dims& dim = {-2, -1},
             std::string_view norm = "backward");
Tensor rfft2(const Tensor& x, const Shape& s = {}, const Dims& dim = {-2, -1},
             std::string_view norm = "backward");
Tensor irfft2(const Tensor& x, const Shape& s = {}, const Dims& dim = {-2, -1},
              std::string_view norm = "backward");
Tensor hfft2(const Tensor& x, const Shape& s = {}, const Dims& dim = {-2, -1},
             std::string_view norm = "backward");
Tensor ihfft2(const Tensor& x, const Shape& s = {}, const Dims& dim = {-2, -1},
              std::string_view norm = "backward");

// The same over any dims. No dims means the last s.size() of them, or with no `s`, all.
Tensor fftn(const Tensor& x, const Shape& s = {}, const Dims& dim = {},
            std::string_view norm = "backward");
Tensor ifftn(const Tensor& x, const Shape& s = {}, const Dims& dim = {},
             std::string_view norm = "backward");
Tensor rfftn(const Tensor& x, const Shape& s = {}, const Dims& dim = {},
             std::string_view norm = "backward");
Tensor irfftn(const Tensor& x, const Shape& s = {}, const Dims& dim = {},
              std::string_view norm = "backward");
Tensor hfftn(const Tensor& x, const Shape& s = {}, const Dims& dim = {},
             std::string_view norm = "backward");
Tensor ihfftn(const Tensor& x, const Shape& s = {}, const Dims& dim = {},
              std::string_view norm = "backward");

// The frequency of each entry of `fft` and of `rfft`, in cycles per unit, for samples `d` apart.
Tensor fftfreq(SymInt n, double d = 1.0, const TensorOptions& options = {});
Tensor rfftfreq(SymInt n, double d = 1.0, const TensorOptions& options = {});

// Moves the frequency 0 to the middle of each dim, and back. No dims means all of them.
Tensor fftshift(const Tensor& x, const Dims& dim = {});
Tensor ifftshift(const Tensor& x, const Dims& dim = {});

}  // namespace lamina
