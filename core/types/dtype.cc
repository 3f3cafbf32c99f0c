#include "lamina/core/types/dtype.h"

#include <algorithm>
#include <ostream>

#include "lamina/core/base/error.h"

namespace lamina {
using namespace internal;

namespace {

static_assert(std::ranges::all_of(kDTypes,
                                  [](const DTypeInfo& row) { return &info_of(row.dtype) == &row; }),
              "each row of kDTypes must stand at its dtype's position");

// For each dtype, a bit for each dtype that holds it: the transitive closure of `promotes_to`.
constexpr auto kHolders = [] {
  std::array<uint32_t, kDTypes.size()> holders = {};
  for (size_t round = 0; round < holders.size(); ++round) {
    for (size_t i = 0; i < holders.size(); ++i) {
      for (const DType next : kDTypes[i].promotes_to)
        holders[i] |= 1U << i | holders[static_cast<size_t>(next)];
    }
  }
  return holders;
}();

constexpr bool holds(DType wide, DType narrow) {
  return (kHolders[static_cast<size_t>(narrow)] >> static_cast<int>(wide) & 1) != 0;
}

// The least dtype that holds both. Of two incomparable candidates, the more precise wins.
constexpr DType join(DType a, DType b) {
  DType least = DType::kComplex128;
  for (const DTypeInfo& row : kDTypes) {
    if (!holds(row.dtype, a) || !holds(row.dtype, b) || holds(row.dtype, least)) continue;
    if (holds(least, row.dtype) || row.epsilon < epsilon(least)) least = row.dtype;
  }
  return least;
}

constexpr auto kJoins = [] {
  std::array<std::array<DType, kDTypes.size()>, kDTypes.size()> table = {};
  for (size_t a = 0; a < table.size(); ++a) {
    for (size_t b = 0; b < table.size(); ++b)
      table[a][b] = join(kDTypes[a].dtype, kDTypes[b].dtype);
  }
  return table;
}();

}  // namespace

DType promote_types(DType a, DType b) {
  return kJoins[static_cast<size_t>(a)][static_cast<size_t>(b)];
}

std::ostream& operator<<(std::ostream& out, DType dtype) { return out << info_of(dtype).name; }

void internal::fail_not_real(DType dtype) {
  fail("a real number is needed here, and this one is ", dtype, ". Take its real() or abs().");
}

std::optional<DType> internal::dtype_spelled(const char* DTypeInfo::*column,
                                             std::string_view spelling) {
  for (const DTypeInfo& row : kDTypes) {
    if (row.*column != nullptr && row.*column == spelling) return row.dtype;
  }
  return std::nullopt;
}

}  // namespace lamina
