// The order of sorting and searching, as unsigned numbers.
#pragma once

#include <bit>
#include <cmath>
#include <cstdint>
#include <type_traits>

namespace lamina::internal::cpu {

template <class T>
using KeyOf = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;

// A number that orders as the value does, with the zeros equal and NaN last.
template <class T>
KeyOf<T> key_of(T value) {
  using Key = KeyOf<T>;
  constexpr Key kSign = Key{1} << (8 * sizeof(T) - 1);
  const auto bits = std::bit_cast<Key>(value);
  if constexpr (std::is_integral_v<T>) {
    return bits ^ kSign;
  } else {
    const Key size = bits & ~kSign;
    const Key flip = Key{0} - (bits >> (8 * sizeof(T) - 1));
    return std::isnan(value) ? ~Key{0} : kSign + ((size ^ flip) - flip);
  }
}

}  // namespace lamina::internal::cpu
