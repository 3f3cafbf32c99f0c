// The constants that Fourier transforms multiply by, which are kept between calls.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"

namespace lamina::internal::cpu {

// Complex numbers, as pairs.
template <class T>
using Table = std::shared_ptr<const std::vector<T>>;

enum class TableKind : uint8_t { kRoots, kTwiddles, kChirp, kChirpSpectrum };

// The table of this kind for a length of `n`. `make` is called unless it has been kept. All are
// dropped when they come to hold 256 MiB.
template <class T>
Table<T> kept_table(TableKind kind, int64_t n, absl::FunctionRef<std::vector<T>()> make);

// exp(-2πi turn(k) / n) for k < count, where 0 <= turn(k) < n. Quarter turns are exact.
template <class T>
std::vector<T> roots_of_unity(int64_t n, int64_t count, absl::FunctionRef<int64_t(int64_t)> turn);

}  // namespace lamina::internal::cpu
