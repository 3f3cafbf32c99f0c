// Choosing which dims are unrolled.
//
// A short dim is, where the program slices, joins, contracts or reduces it, and so are the dims
// that are tied to it. Those ops then cost nothing, and the loop that remains, such as a batch, is
// the one that is vectorised.
#pragma once

#include "lamina/compiler/fusion/geometry.h"

namespace lamina::internal::fusion {

// How far to go. Each of the first four gives much less code than the one before. The last is for
// matrices that are too large for scalars and small enough for the cache: vectors run along their
// rows.
enum class Unrolling : uint8_t { kFree, kFreeWhereLarge, kSparing, kLeast, kRowsAsVectors };

// One entry for each term.
Geometries unroll_short_dims(const Flow& flow, Unrolling unrolling);

// With no loop at all. A term that is too large for that has no geometry.
Geometries unroll_everything(const Flow& flow, const std::vector<bool>& in_memory = {});

}  // namespace lamina::internal::fusion
