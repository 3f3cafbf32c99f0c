// Where a cluster's atoms come from: an XYZ file, or an icosahedron.
#pragma once

#include <iosfwd>
#include <string>
#include <vector>

#include "lamina/examples/common/text_file.h"
#include "lamina/lamina.h"

namespace examples {

struct Atoms {
  std::vector<std::string> elements;
  lamina::Tensor positions;  // float64 [atoms, 3]
};

// The format is a line with the number of atoms, a line of comment, and "element x y z" for each
// atom. Further columns are ignored, and so are the frames after the first.
Atoms read_xyz(const TextFile& file);
void write_xyz(std::ostream& out, const Atoms& atoms, const std::string& comment);

// Mackay's icosahedron, in units of sigma: 13, 55, 147, ... atoms for 1, 2, 3, ... shells.
Atoms icosahedron(int shells);

}  // namespace examples
