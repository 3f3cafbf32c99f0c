// Index maps: a strided view as a function from its own indices to those of the tensor that it
// views.
#pragma once

#include "lamina/compiler/fusion/flow.h"

namespace lamina::internal::fusion {

// The index along one dim of the base is start + step * (the view's index along `from`).
struct DimMap {
  int from = kNone;
  int64_t step = 0;
  SymInt start = 0;
};
using IndexMap = absl::InlinedVector<DimMap, 4>;

// For a view with this layout over a packed base. Absent unless each dim of the view stays within a
// dim of its own in the base, for all values of the symbols. So a flattening or a diagonal has
// none.
std::optional<IndexMap> index_map(const Shape& base, const Shape& view, const Layout& layout);

// Where the update of a kStridedScatter lies in its packed base.
Layout update_layout(const Flow& flow, const Term& term);
// The same as an index map, if the update fills a box.
std::optional<IndexMap> update_box(const Flow& flow, const Term& term);

}  // namespace lamina::internal::fusion
