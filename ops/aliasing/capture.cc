#include "lamina/ops/aliasing/capture.h"

#include <algorithm>
#include <numeric>

#include "lamina/core/base/hash_map.h"
#include "lamina/core/types/pairs.h"
#include "lamina/dispatch/dispatch.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/views.h"

namespace lamina::internal {
namespace {

bool is_detached_view(const Tensor& x) {
  return x.impl().kind == TensorImpl::Kind::kAlias && static_cast<const Alias&>(x.impl()).detached;
}

bool spans(const Footprint& outer, const Footprint& inner) {
  return outer.space == inner.space && outer.layout.offset <= inner.layout.offset &&
         inner.end <= outer.end;
}

ResultView view_of(size_t result, const Tensor& x, bool of_source, size_t base,
                   const Shape& base_strides, SymInt base_offset) {
  Layout layout = pair_layout(x.dtype(), layout_of(x));
  layout.offset -= base_offset;
  return {result,
          of_source,
          base,
          base_strides,
          pair_shape(x.type()),
          std::move(layout),
          is_detached_view(x)};
}

SymInt pair_offset(const Tensor& x) { return pair_layout(x.dtype(), layout_of(x)).offset; }

Tensor rebuild(const ResultView& view, const Tensor& base, bool is_complex) {
  if (view.whole) return base;
  const Tensor pairs = base.is_complex() ? apply_view(kViewAsReal, base) : base;
  const Layout at = layout_of(pairs);
  const Layout layout = {view.layout.strides, at.offset + view.layout.offset};
  Tensor result =
      view.shape == pairs.shape() && layout == at ? pairs : restride(pairs, view.shape, layout);
  if (is_complex) result = apply_view(kViewAsComplex, result);
  return view.detached ? detach(result) : std::move(result);
}

}  // namespace

const Tensor& Capture::add_source(const Tensor& x, const std::optional<Shape>& strides) {
  const Suspend outside(caller_);
  const Tensor& outer = in_scope(x);
  Layout layout = layout_of(outer);
  if (strides) layout.strides = *strides;
  const void* const space = space_of(outer, layout.offset);
  if (sharing_ == Sharing::kNone) layout.offset = 0;
  Tensor value = lift(x);
  const TensorType& type = value.type();
  const std::optional<size_t> first =
      sharing_ == Sharing::kNone ? std::nullopt : spaces_.find(space);
  std::shared_ptr<Cell> shared =
      first ? static_cast<const Alias&>(sources_[*first].proxy.impl()).cell : ValueCell::make(id());
  auto& cell = static_cast<ValueCell&>(*shared);
  const Suspend inside(this);
  const size_t origin = cell.add_origin(layout, value);
  // After a write to the same memory, the value has to be read from the cell.
  auto* alias = new Alias(type, std::move(layout), std::move(shared),
                          cell.version == 0 ? std::move(value) : Tensor());
  alias->origin = origin;
  alias->accounted = 1;
  sources_.push_back({x, adopt(alias), &cell, origin});
  note_view(*alias);
  if (!first && sharing_ != Sharing::kNone) spaces_.add(space, sources_.size() - 1);
  return sources_.back().proxy;
}

const Tensor& Capture::proxy_for(const Tensor& x) {
  if (const std::optional<size_t> known = captured_.find(&x.impl())) return proxy_at(*known);
  const Tensor& added = add_source(x, {});
  captured_.add(&x.impl(), sources_.size() - 1);
  return added;
}

TensorList Capture::sources() const {
  TensorList originals;
  originals.reserve(sources_.size());
  for (const Source& source : sources_) originals.push_back(source.original);
  return originals;
}

Effects Capture::effects(Tensors results) {
  Effects effects;
  TensorList visible;
  for (const Tensor& result : results) {
    visible.push_back(in_scope(result));
    effects.results.push_back(current(result));
  }
  find_views(visible, effects);
  for (size_t i = 0; i < sources_.size(); ++i) {
    if (!sources_[i].cell->was_written(sources_[i].origin)) continue;
    effects.written.push_back(i);
    effects.final_values.push_back(current(sources_[i].proxy));
  }
  effects.depends_on_overlap =
      !effects.written.empty() ||
      std::any_of(sources_.begin(), sources_.end(),
                  [](const Source& source) { return source.cell->mixed_origins(); });
  return effects;
}

void Capture::find_views(Tensors results, Effects& effects) const {
  // A single result that is not a view aliases nothing.
  if (results.size() == 1 && results[0].impl().kind == TensorImpl::Kind::kWrapper) return;
  HashMap<const void*, std::vector<size_t>> groups;
  HashSet<const Cell*> cells;
  for (const Source& source : sources_) cells.insert(source.cell);
  for (size_t i = 0; i < results.size(); ++i) {
    const Tensor& result = results[i];
    const Cell* cell = find_cell(result);
    const auto is_base = [&](const Source& source) {
      return source.cell == cell &&
             source.origin == static_cast<const Alias&>(result.impl()).origin;
    };
    const auto base =
        cells.contains(cell) ? std::ranges::find_if(sources_, is_base) : sources_.end();
    if (base != sources_.end() && same_handle(result, base->proxy)) {
      effects.views.push_back({.result = i,
                               .of_source = true,
                               .base = static_cast<size_t>(base - sources_.begin()),
                               .whole = true});
    } else if (identical(result.numel(), 0)) {
      continue;
    } else if (base != sources_.end()) {
      effects.views.push_back(view_of(i, result, true, base - sources_.begin(),
                                      base->proxy.strides(), pair_offset(base->proxy)));
    } else {
      groups[Footprint(result).space].push_back(i);
    }
  }

  // An empty view may lie outside its base. Results that alias nothing skip the test and its guard.
  for (size_t i = 0; i < results.size(); ++i) {
    const auto group = groups.find(Footprint(results[i]).space);
    if (group == groups.end() || group->second.size() == 1) continue;
    if (results[i].numel() == 0) std::erase(group->second, i);
  }

  for (size_t first = 0; first < results.size(); ++first) {
    const auto group = groups.find(Footprint(results[first]).space);
    if (group == groups.end() || group->second[0] != first || group->second.size() == 1) continue;
    Footprint whole(results[first]);
    bool overlapping = false;
    for (const size_t i : group->second) {
      const Footprint member(results[i]);
      for (size_t k = 0; !overlapping && group->second[k] != i; ++k) {
        overlapping = member.overlaps(Footprint(results[group->second[k]]));
      }
      whole.layout.offset = sym_min(whole.layout.offset, member.layout.offset);
      whole.end = sym_max(whole.end, member.end);
    }
    if (!overlapping) continue;
    const auto covering = std::find_if(group->second.begin(), group->second.end(), [&](size_t i) {
      return results[i].is_contiguous() && !is_detached_view(results[i]) &&
             spans(Footprint(results[i]), whole);
    });
    size_t base = effects.results.size();
    Layout layout = {{1}, whole.layout.offset};
    if (covering != group->second.end()) {
      base = *covering;
      layout.strides = contiguous_strides(results[base].shape());
    } else {
      Cell& cell = *static_cast<const Alias&>(results[first].impl()).cell;
      effects.results.push_back(cell.read({{whole.end - layout.offset},
                                           real_dtype(results[first].dtype()),
                                           results[first].device()},
                                          layout, false));
    }
    for (const size_t i : group->second) {
      if (i != base)
        effects.views.push_back(view_of(i, results[i], false, base, layout.strides, layout.offset));
    }
  }
}

std::vector<int64_t> overlap_pattern(Tensors sources) {
  std::vector<Footprint> footprints;
  footprints.reserve(sources.size());
  for (const Tensor& source : sources) footprints.emplace_back(in_scope(source));
  std::vector<size_t> order(sources.size());
  std::iota(order.begin(), order.end(), 0);
  const auto position = [&](size_t i) {
    return std::tuple(reinterpret_cast<uintptr_t>(footprints[i].space),
                      static_cast<int64_t>(footprints[i].layout.offset), i);
  };
  std::sort(order.begin(), order.end(),
            [&](size_t a, size_t b) { return position(a) < position(b); });

  // Each source whose range meets an earlier one's is placed relative to the first of that group.
  std::vector<std::vector<int64_t>> places(sources.size());
  size_t first = 0;
  SymInt end = 0;
  const void* space = nullptr;
  const auto place = [&](size_t i) {
    const Layout& layout = footprints[i].layout;
    places[i] = {static_cast<int64_t>(i), static_cast<int64_t>(first),
                 layout.offset - footprints[first].layout.offset};
    places[i].insert(places[i].end(), layout.strides.begin(), layout.strides.end());
  };
  for (const size_t i : order) {
    const Footprint& footprint = footprints[i];
    if (footprint.end == footprint.layout.offset) continue;
    if (footprint.space == space && footprint.layout.offset < end) {
      place(first);
      place(i);
      end = sym_max(end, footprint.end);
    } else {
      first = i;
      space = footprint.space;
      end = footprint.end;
    }
  }
  std::vector<int64_t> pattern;
  for (const auto& entry : places) pattern.insert(pattern.end(), entry.begin(), entry.end());
  return pattern;
}

TensorList commit(const char* op, Tensors sources, TensorList results,
                  absl::Span<const ResultView> views, absl::Span<const size_t> written,
                  TensorList final_values) {
  // A source with other strides than were traced may not allow the view, so the result is a copy.
  // So it is if the source's cell has several elements at one position.
  const auto holds = [&](const ResultView& view) {
    if (!view.of_source || view.whole) return true;
    const Tensor& source = sources[view.base];
    const auto* cell = static_cast<const ValueCell*>(find_cell(in_scope(source)));
    return same_strides(source.shape(), source.strides(), view.base_strides) &&
           (cell == nullptr || !cell->repeats_positions());
  };
  absl::InlinedVector<bool, 8> is_complex(results.size());
  for (const ResultView& view : views) {
    Tensor& result = results[view.result];
    is_complex[view.result] = result.defined() && result.is_complex();
    if (holds(view)) result = {};
  }
  // Values may be views of the sources, so all are made independent before the first write.
  for (Tensor& result : results) {
    if (result.defined()) result = independent(std::move(result));
  }
  for (size_t i = 0; i < written.size(); ++i) {
    check_write(op, sources[written[i]], final_values[i]);
    if (same_handle(final_values[i], sources[written[i]]) && as_dense(final_values[i]) != nullptr) {
      final_values[i] = {};  // A plan has made this write in place.
    } else if (written.size() > 1) {
      final_values[i] = snapshot(final_values[i]);
    }
  }
  for (size_t i = 0; i < written.size(); ++i) {
    if (final_values[i].defined()) write(op, sources[written[i]], final_values[i]);
  }
  for (const ResultView& view : views) {
    if (!holds(view)) continue;
    results[view.result] = rebuild(view, view.of_source ? sources[view.base] : results[view.base],
                                   is_complex[view.result]);
  }
  return results;
}

}  // namespace lamina::internal
