// Extended XYZ files, as ASE writes them. Each frame is a count, a line of keys, and the atoms:
//
//   2
//   Properties=species:S:1:pos:R:3:forces:R:3 energy=-2.5 Lattice="9 0 0 0 9 0 0 0 9" pbc="T T F"
//   Cu 0.0 0.0 0.0  0.4 0.0 0.0
//   Ag 2.5 0.0 0.0 -0.4 0.0 0.0
#pragma once

#include <iosfwd>
#include <vector>

#include "lamina/examples/common/text_file.h"
#include "lamina/examples/potential/structure.h"

namespace examples {

// Every frame. Each needs an energy and forces.
std::vector<Structure> read_frames(const TextFile& file);

// With all the digits, so that it reads back the same.
void write_frame(std::ostream& out, const Structure& structure);

}  // namespace examples
