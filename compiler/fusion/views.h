// The layouts of views, worked out with no guard. Where sizes are symbolic, the answer may be
// "none" although a view exists.
#pragma once

#include "lamina/compiler/fusion/flow.h"

namespace lamina::internal::fusion {

// Whether the layout is row-major, whatever its offset.
bool is_packed(const Shape& shape, const Layout& layout);

// That of `view`, given the shape and layout of its parent.
std::optional<Layout> view_layout(const Datum& view, const Shape& shape, const Layout& layout);

using Layouts = std::vector<std::optional<Layout>>;

// Fills in the views of each base that has a layout.
void lay_out_views(const Flow& flow, Layouts& layouts);

}  // namespace lamina::internal::fusion
