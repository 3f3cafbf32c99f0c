#include "lamina/compiler/fusion/index_map.h"

#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

bool is_surely_at_least(SymInt value, int64_t least) {
  return !value.is_symbolic() && value >= least;
}

// The traced sizes suggest each coordinate, and the symbols then have to agree. The last entry of a
// dim is taken to be the last at every size.
bool find_starts(const Shape& base, const Shape& strides, SymInt offset, IndexMap& map) {
  for (size_t b = 0; b < base.size(); ++b) {
    if (hinted(strides[b]) == 0) return false;
    if (identical(base[b], 1)) continue;
    const int64_t start = hinted(offset) / hinted(strides[b]);
    map[b].start = start > 0 && start == hinted(base[b]) - 1 ? base[b] - 1 : SymInt(start);
    offset -= map[b].start * strides[b];
  }
  return identical(offset, 0);
}

}  // namespace

std::optional<IndexMap> index_map(const Shape& base, const Shape& view, const Layout& layout) {
  const Shape strides = packed_layout(base).strides;
  IndexMap map(base.size());
  if (!find_starts(base, strides, layout.offset, map)) return std::nullopt;
  for (int d = 0; d < rank(view); ++d) {
    const SymInt stride = layout.strides[d];
    if (identical(view[d], 1) || identical(stride, 0)) continue;
    size_t b = 0;
    while (b < base.size() && (identical(base[b], 1) || hinted(strides[b]) > hinted(stride))) ++b;
    if (b == base.size() || map[b].from != kNone) return std::nullopt;
    map[b].from = d;
    map[b].step = hinted(stride) / hinted(strides[b]);
    if (!identical(stride, strides[b] * map[b].step)) return std::nullopt;
  }
  for (size_t b = 0; b < base.size(); ++b) {
    const auto& [from, step, start] = map[b];
    const SymInt last = from == kNone ? start : start + step * (view[from] - 1);
    if (!identical(last, 0) && !is_surely_at_least(base[b] - last, 1)) return std::nullopt;
  }
  return map;
}

Layout update_layout(const Flow& flow, const Term& term) {
  const auto& view = term.attributes.as<StridedAttributes>();
  const Shape strides = packed_layout(flow.shape_of(term.inputs[0])).strides;
  return {joined(subshape(strides, 0, view.batch_dims), view.layout.strides), view.layout.offset};
}

std::optional<IndexMap> update_box(const Flow& flow, const Term& term) {
  const Shape& update = flow.shape_of(term.inputs[1]);
  std::optional<IndexMap> map =
      index_map(flow.shape_of(term.inputs[0]), update, update_layout(flow, term));
  if (!map) return std::nullopt;
  const auto is_dense = [](const DimMap& dim) { return dim.step == 1; };
  const auto is_long = [](SymInt size) { return !identical(size, 1); };
  return std::ranges::count_if(*map, is_dense) == std::ranges::count_if(update, is_long)
             ? map
             : std::nullopt;
}

}  // namespace lamina::internal::fusion
