#include "lamina/examples/potential/structure.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <string>

namespace examples {
namespace {

struct Element {
  std::string_view symbol;
  double mass;
};

// clang-format off
constexpr Element kElements[kLastElement] = {
    {"H", 1.008}, {"He", 4.003}, {"Li", 6.94}, {"Be", 9.012}, {"B", 10.81}, {"C", 12.01},
    {"N", 14.01}, {"O", 16.00}, {"F", 19.00}, {"Ne", 20.18}, {"Na", 22.99}, {"Mg", 24.31},
    {"Al", 26.98}, {"Si", 28.09}, {"P", 30.97}, {"S", 32.06}, {"Cl", 35.45}, {"Ar", 39.95},
    {"K", 39.10}, {"Ca", 40.08}, {"Sc", 44.96}, {"Ti", 47.87}, {"V", 50.94}, {"Cr", 52.00},
    {"Mn", 54.94}, {"Fe", 55.85}, {"Co", 58.93}, {"Ni", 58.69}, {"Cu", 63.55}, {"Zn", 65.38},
    {"Ga", 69.72}, {"Ge", 72.63}, {"As", 74.92}, {"Se", 78.97}, {"Br", 79.90}, {"Kr", 83.80},
    {"Rb", 85.47}, {"Sr", 87.62}, {"Y", 88.91}, {"Zr", 91.22}, {"Nb", 92.91}, {"Mo", 95.95},
    {"Tc", 98}, {"Ru", 101.1}, {"Rh", 102.9}, {"Pd", 106.4}, {"Ag", 107.9}, {"Cd", 112.4},
    {"In", 114.8}, {"Sn", 118.7}, {"Sb", 121.8}, {"Te", 127.6}, {"I", 126.9}, {"Xe", 131.3},
    {"Cs", 132.9}, {"Ba", 137.3}, {"La", 138.9}, {"Ce", 140.1}, {"Pr", 140.9}, {"Nd", 144.2},
    {"Pm", 145}, {"Sm", 150.4}, {"Eu", 152.0}, {"Gd", 157.3}, {"Tb", 158.9}, {"Dy", 162.5},
    {"Ho", 164.9}, {"Er", 167.3}, {"Tm", 168.9}, {"Yb", 173.0}, {"Lu", 175.0}, {"Hf", 178.5},
    {"Ta", 180.9}, {"W", 183.8}, {"Re", 186.2}, {"Os", 190.2}, {"Ir", 192.2}, {"Pt", 195.1},
    {"Au", 197.0}, {"Hg", 200.6}, {"Tl", 204.4}, {"Pb", 207.2}, {"Bi", 209.0}, {"Po", 209},
    {"At", 210}, {"Rn", 222}, {"Fr", 223}, {"Ra", 226}, {"Ac", 227}, {"Th", 232.0},
    {"Pa", 231.0}, {"U", 238.0}, {"Np", 237}, {"Pu", 244}, {"Am", 243}, {"Cm", 247},
    {"Bk", 247}, {"Cf", 251}, {"Es", 252}, {"Fm", 257}, {"Md", 258}, {"No", 259}, {"Lr", 262}};
// clang-format on

double dot(const Vector& a, const Vector& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

// a + factor * b.
Vector moved(const Vector& a, double factor, const Vector& b) {
  return {a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]};
}

// For each periodic row of the cell, the vector whose product with a displacement counts its steps
// along that row: the row's part that is square to the others, over its length squared.
std::array<Vector, 3> dual_rows(const Structure& structure) {
  std::array<Vector, 3> duals = {};
  for (int row = 0; row < 3; ++row) {
    if (!structure.periodic[row]) continue;
    std::vector<Vector> square;
    for (const int k : {(row + 1) % 3, (row + 2) % 3, row}) {
      if (!structure.periodic[k]) continue;
      Vector rest = structure.cell[k];
      for (const Vector& b : square) rest = moved(rest, -dot(rest, b) / dot(b, b), b);
      if (!(dot(rest, rest) > 1e-12)) throw std::runtime_error("the periodic cell is flat");
      square.push_back(rest);
    }
    duals[row] = moved({}, 1 / dot(square.back(), square.back()), square.back());
  }
  return duals;
}

}  // namespace

std::optional<int64_t> atomic_number(std::string_view name) {
  int64_t number = 0;
  const bool digits = std::from_chars(name.begin(), name.end(), number).ptr == name.end();
  for (int64_t i = 1; i <= kLastElement; ++i) {
    const std::string_view symbol = element_symbol(i);
    if ((digits && number == i) ||
        std::equal(name.begin(), name.end(), symbol.begin(), symbol.end(),
                   [](char a, char b) { return (a | ' ') == (b | ' '); })) {
      return i;
    }
  }
  return std::nullopt;
}

std::string_view element_symbol(int64_t number) { return kElements[number - 1].symbol; }
double atomic_mass(int64_t number) { return kElements[number - 1].mass; }

std::vector<Pair> neighbours(const Structure& structure, double cutoff) {
  const std::array<Vector, 3> duals = dual_rows(structure);
  Vector reach;
  for (int k = 0; k < 3; ++k) reach[k] = cutoff * std::sqrt(dot(duals[k], duals[k]));
  if ((2 * reach[0] + 1) * (2 * reach[1] + 1) * (2 * reach[2] + 1) > 1e4) {
    throw std::runtime_error("the cutoff spans over 10000 images of the cell. Is it in angstroms?");
  }

  std::vector<Pair> pairs;
  const std::vector<Vector>& x = structure.positions;
  for (int64_t i = 0; i < std::ssize(x); ++i) {
    for (int64_t j = i; j < std::ssize(x); ++j) {
      const Vector gap = moved(x[j], -1, x[i]);
      std::array<int64_t, 3> least = {};
      std::array<int64_t, 3> most = {};
      for (int k = 0; k < 3; ++k) {
        const double steps = dot(gap, duals[k]);
        if (!(std::abs(steps) < 1e9)) throw std::runtime_error("an atom is absurdly far away");
        least[k] = static_cast<int64_t>(std::ceil(-steps - reach[k]));
        most[k] = static_cast<int64_t>(std::floor(-steps + reach[k]));
      }
      const auto consider = [&](const std::array<int64_t, 3>& image) {
        // An atom meets its own images in opposite pairs.
        if (i == j && image <= std::array<int64_t, 3>{}) return;
        Vector shift = {};
        for (int k = 0; k < 3; ++k) {
          shift = moved(shift, static_cast<double>(image[k]), structure.cell[k]);
        }
        const Vector bond = moved(gap, 1, shift);
        if (dot(bond, bond) < 1e-12) {
          throw std::runtime_error("atoms " + std::to_string(i + 1) + " and " +
                                   std::to_string(j + 1) + " are in the same place");
        }
        if (dot(bond, bond) < cutoff * cutoff) pairs.push_back({i, j, shift});
      };
      for (int64_t a = least[0]; a <= most[0]; ++a) {
        for (int64_t b = least[1]; b <= most[1]; ++b) {
          for (int64_t c = least[2]; c <= most[2]; ++c) consider({a, b, c});
        }
      }
    }
  }
  return pairs;
}

}  // namespace examples
