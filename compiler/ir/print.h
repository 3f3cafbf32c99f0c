// The IR as text for people, which LAMINA_LOG=ir shows.
#pragma once

#include <string>

#include "lamina/compiler/ir/nest.h"

namespace lamina::internal::ir {

const char* name_of(Op op);

// A line for each instruction, with constants in their users' lines.
std::string to_text(const Function& function);
// Its loops, and its body with the accesses and the boxes spelled out.
std::string to_text(const Nest& nest);

}  // namespace lamina::internal::ir
