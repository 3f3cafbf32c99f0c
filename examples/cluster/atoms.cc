#include "lamina/examples/cluster/atoms.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <numbers>
#include <ostream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace examples {
namespace {

using Point = std::array<double, 3>;

// Whether the line could be the count that starts a frame, with perhaps a remark after it.
bool starts_frame(const Line& line) {
  return line.words.size() < 4 &&
         line.words[0].find_first_not_of("0123456789") == std::string::npos;
}

Point read_position(const TextFile& file, const Line& line) {
  if (line.words.size() < 4) {
    file.fail(line,
              absl::StrCat("expected 4 columns, \"element x y z\", with spaces between them, ",
                           "but found ", line.words.size()));
  }
  return {file.number(line, 1, "the x coordinate"), file.number(line, 2, "the y coordinate"),
          file.number(line, 3, "the z coordinate")};
}

}  // namespace

Atoms read_xyz(const TextFile& file) {
  const Line& header = file.lines().front();
  const size_t count = file.count(header, 0, "the number of atoms");
  const std::string promise = absl::StrCat("line ", header.number, " gives a count of ", count);

  std::vector<std::string> elements;
  std::vector<double> coordinates;
  std::map<Point, int64_t> line_at;
  bool comment_could_be_atom = false;
  for (const Line& line : file.lines()) {
    if (line.number == header.number + 1) comment_could_be_atom = line.words.size() >= 4;
    if (line.number <= header.number + 1 || line.words[0].starts_with('#')) continue;
    if (elements.size() == count) {
      if (starts_frame(line)) break;
      file.fail(line, "there is more after the last atom: " + promise);
    }
    const Point position = read_position(file, line);
    if (const auto [other, is_new] = line_at.emplace(position, line.number); !is_new) {
      file.fail(line, absl::StrCat("this atom is on top of the one on line ", other->second));
    }
    elements.push_back(line.words[0]);
    coordinates.insert(coordinates.end(), position.begin(), position.end());
  }
  if (elements.size() < count) {
    file.fail(file.lines().back(),
              absl::StrCat("the file ends before atom ", elements.size() + 1, ", but ", promise,
                           comment_could_be_atom && elements.size() + 1 == count
                               ? ". The line after the count is a comment: is that missing?"
                               : ""));
  }
  return {elements, lamina::tensor(coordinates).reshape({-1, 3})};
}

void write_xyz(std::ostream& out, const Atoms& atoms, const std::string& comment) {
  out << atoms.elements.size() << '\n' << comment << '\n';
  const std::vector<double> x = atoms.positions.to_vector<double>();
  for (size_t i = 0; i < atoms.elements.size(); ++i) {
    out << absl::StrFormat("%-2s %17.12f %17.12f %17.12f\n", atoms.elements[i], x[3 * i],
                           x[3 * i + 1], x[3 * i + 2]);
  }
}

Atoms icosahedron(int shells) {
  // The 12 vertices are the cyclic permutations of (0, ±1, ±φ).
  constexpr double kPhi = std::numbers::phi;
  std::vector<Point> vertices;
  for (Point vertex : {Point{0, 1, kPhi}, {0, 1, -kPhi}, {0, -1, kPhi}, {0, -1, -kPhi}}) {
    for (int turn = 0; turn < 3; ++turn) {
      vertices.push_back(vertex);
      std::rotate(vertex.begin(), vertex.begin() + 1, vertex.end());
    }
  }
  const auto touch = [&](int i, int j) {
    const Point &a = vertices[i], &b = vertices[j];
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2] > 0;
  };

  // An atom of shell k is a sum of k vertices, with repeats, that all belong to one face.
  std::vector<std::vector<int>> sums = {{}};
  for (size_t i = 0; static_cast<int>(sums[i].size()) < shells; ++i) {
    for (int next = sums[i].empty() ? 0 : sums[i].back(); next < 12; ++next) {
      std::vector<int> sum = sums[i];
      if (!std::all_of(sum.begin(), sum.end(), [&](int v) { return touch(v, next); })) continue;
      sum.push_back(next);
      sums.push_back(sum);
    }
  }

  const double scale = 1.08 / std::hypot(1, kPhi);  // Shells are a little closer than a free pair.
  std::vector<double> coordinates;
  for (const std::vector<int>& sum : sums) {
    for (int axis = 0; axis < 3; ++axis) {
      coordinates.push_back(0);
      for (const int vertex : sum) coordinates.back() += scale * vertices[vertex][axis];
    }
  }
  return {std::vector<std::string>(sums.size(), "Ar"),
          lamina::tensor(coordinates).reshape({-1, 3})};
}

}  // namespace examples
