// The check of one node, for graphs that the public ops did not make: edited ones, and stored ones.
#pragma once

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// The types of a call's outputs. It throws unless the call keeps all of its primitive's contract.
TypeList verified_types(const Call& call);

}  // namespace lamina::internal
