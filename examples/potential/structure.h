// Atoms in space, and which of them are near one another. The units are angstroms, electronvolts
// and daltons.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace examples {

using Vector = std::array<double, 3>;

// Atomic numbers go from 1 to this.
inline constexpr int64_t kLastElement = 103;

// From a symbol in any case, or from the number's digits.
std::optional<int64_t> atomic_number(std::string_view name);
std::string_view element_symbol(int64_t number);
double atomic_mass(int64_t number);

struct Structure {
  std::vector<int64_t> elements;
  std::vector<Vector> positions;
  // It repeats along each row of `cell` that is `periodic`.
  std::array<Vector, 3> cell = {};
  std::array<bool, 3> periodic = {};

  double energy = 0;
  std::vector<Vector> forces;
};

// Atom `first`, and the image of atom `second` that is `shift` away from it.
struct Pair {
  int64_t first;
  int64_t second;
  Vector shift;
};

// Each pair that is nearer than `cutoff`, once. It takes time quadratic in the number of atoms, and
// throws if two are in one place, or if the cell is flat or far smaller than the cutoff.
std::vector<Pair> neighbours(const Structure& structure, double cutoff);

}  // namespace examples
