#include "lamina/compiler/ir/boxes.h"

#include <algorithm>

#include "lamina/core/types/symbols.h"

namespace lamina::internal::ir {

bool holds_interior(const Nest& nest, const Box& box) {
  for (size_t axis = 0; axis < nest.extents.size(); ++axis) {
    if (2 * (hinted(box.last[axis]) - hinted(box.first[axis])) <= hinted(nest.extents[axis]))
      return false;
  }
  return true;
}

bool pays_to_peel(const Nest& nest, absl::Span<const Box* const> boxes, int lanes) {
  const auto cuts_rows = [&](const Box* box) {
    return nest.restricts(*box, rank(nest.extents) - 1);
  };
  const int64_t fewest = int64_t{3} * lanes;
  return !boxes.empty() && hinted_count(nest.extents) >= static_cast<double>(4 * fewest) &&
         (hinted(nest.extents.back()) >= fewest || std::ranges::none_of(boxes, cuts_rows));
}

Ref row_is_inside(Nest& nest, Builder& builder, const Box& box, absl::Span<const Ref> counters) {
  Ref holds = builder.constant({Kind::kBool}, 1);
  for (size_t axis = 0; axis + 1 < counters.size(); ++axis) {
    if (!identical(box.first[axis], 0))
      holds = holds & (counters[axis] >= nest.size(builder, box.first[axis]));
    if (!identical(box.last[axis], nest.extents[axis]))
      holds = holds & (counters[axis] < nest.size(builder, box.last[axis]));
  }
  return holds;
}

Interior interior_of_row(Nest& nest, Builder& builder, absl::Span<const Box* const> boxes,
                         absl::Span<const Ref> counters) {
  const SymInt extent = nest.extents.back();
  Interior range = {builder.integer(0), nest.size(builder, extent)};
  Ref has_any = builder.constant({Kind::kBool}, 1);
  // The boxes that hold the interior come first, since their bounds are the same for every row.
  for (const bool holds : {true, false}) {
    for (const Box* box : boxes) {
      if (holds_interior(nest, *box) != holds) continue;
      const Ref meets = row_is_inside(nest, builder, *box, counters);
      const Ref first = nest.size(builder, box->first.back());
      const Ref last = nest.size(builder, box->last.back());
      if (holds) {
        has_any = has_any & meets;
        range = {maximum(range.first, first), minimum(range.last, last)};
      } else if (hinted(box->first.back()) < hinted(extent) - hinted(box->last.back())) {
        range.first = select(meets, maximum(range.first, last), range.first);
      } else {
        range.last = select(meets, minimum(range.last, first), range.last);
      }
    }
  }
  return {range.first, select(has_any, range.last, builder.integer(0))};
}

}  // namespace lamina::internal::ir
