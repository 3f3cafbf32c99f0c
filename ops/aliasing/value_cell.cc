#include "lamina/ops/aliasing/value_cell.h"

#include <algorithm>

#include "lamina/dispatch/level.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

// The positions from a view's first element to its last.
struct Range {
  Range(const Shape& shape, const Layout& layout)
      : begin(layout.offset), end(layout.offset + extent(shape, layout.strides)) {}
  bool meets(const Range& other) const {
    return sym_max(begin, other.begin) < sym_min(end, other.end);
  }

  SymInt begin;
  SymInt end;
};

bool same_view(const Shape& shape, const Layout& a, const Shape& b_shape, const Layout& b) {
  return shape == b_shape && a.offset == b.offset && same_strides(shape, a.strides, b.strides);
}

StridedAttributes relative(const Shape& shape, const Layout& layout, SymInt start) {
  return {shape, {layout.strides, layout.offset - start}};
}

}  // namespace

size_t ValueCell::add_origin(const Layout& layout, const Tensor& value) {
  const auto meets = [&](const Piece& piece) {
    return Range(value.shape(), layout).meets({piece.value.shape(), piece.layout});
  };
  if (version > 0 && std::any_of(pieces_.begin(), pieces_.end(), meets)) {
    // `value` predates the writes, so it may only fill the gaps between the origins so far.
    absl::InlinedVector<Piece, 1> pieces = {{layout, value}};
    for (const Origin& origin : origins_) {
      pieces.push_back({origin.layout, read(origin.shape, origin.layout, /*detached=*/false)});
    }
    pieces_ = std::move(pieces);
  } else {
    pieces_.push_back({layout, value});
  }
  origins_.push_back({value.shape(), layout});
  return origins_.size() - 1;
}

bool ValueCell::repeats_positions() const {
  return std::any_of(origins_.begin(), origins_.end(), [](const Origin& origin) {
    return overlaps_itself(origin.shape, origin.layout.strides);
  });
}

ValueCell::Piece& ValueCell::piece_under(const Shape& shape, const Layout& layout) {
  const auto serves = [&](const Piece& piece) {
    return is_contiguous(piece.value.shape(), piece.layout.strides) ||
           same_view(shape, layout, piece.value.shape(), piece.layout);
  };
  if (pieces_.size() == 1 && serves(pieces_[0])) return pieces_[0];
  // Widen the range until no piece straddles its ends.
  Range range(shape, layout);
  absl::InlinedVector<size_t, 4> members;
  for (size_t known = SIZE_MAX; known != members.size();) {
    known = members.size();
    members.clear();
    for (size_t i = 0; i < pieces_.size(); ++i) {
      const Range other(pieces_[i].value.shape(), pieces_[i].layout);
      if (!range.meets(other)) continue;
      range.begin = sym_min(range.begin, other.begin);
      range.end = sym_max(range.end, other.end);
      members.push_back(i);
    }
  }
  Piece& first = pieces_[members.front()];
  if (members.size() == 1 && serves(first)) return first;

  mixed_ |= members.size() > 1;
  Tensor whole = zeros_of({{range.end - range.begin}, first.value.dtype(), first.value.device()});
  for (const size_t i : members) {
    const Piece& piece = pieces_[i];
    whole = dispatch(kStridedScatter, {whole, piece.value},
                     relative(piece.value.shape(), piece.layout, range.begin));
  }
  for (auto i = members.rbegin(); i != members.rend(); ++i) pieces_.erase(pieces_.begin() + *i);
  return pieces_.emplace_back(Piece{{{1}, range.begin}, std::move(whole)});
}

Tensor ValueCell::read(const Shape& shape, const Layout& layout, bool detached) {
  // The value belongs to the levels that the memory was born under, and must not depend on which
  // younger ones, such as a no-grad scope, happen to be live when it is first asked for.
  const Suspend younger(level_at_or_before(birth));
  if (product(shape) == 0) {
    const Tensor& any = pieces_.front().value;
    return zeros_of({shape, any.dtype(), any.device()});
  }
  const Piece& piece = piece_under(shape, layout);
  Tensor value =
      same_view(shape, layout, piece.value.shape(), piece.layout)
          ? piece.value
          : dispatch(kStrided, {piece.value}, relative(shape, layout, piece.layout.offset));
  return detached ? dispatch(kDetach, {value}) : std::move(value);
}

bool ValueCell::reaches(const Origin& origin, const Shape& shape, const Layout& layout) const {
  return origins_.size() == 1 || overlap(origin.shape, origin.layout, shape, layout);
}

void ValueCell::check_write(const char* op, const Shape& shape, const Layout& layout) const {
  for (const Origin& origin : origins_) {
    if (!origin.written && overlaps_itself(origin.shape, origin.layout.strides) &&
        reaches(origin, shape, layout)) {
      fail<TraceError>(op, ": cannot write into an argument or a captured tensor of shape ",
                       origin.shape,
                       " that shows one element in several places, as after expand().",
                       "\n  Pass a clone() of it.");
    }
  }
}

void ValueCell::write(const Layout& layout, const Tensor& value) {
  const Suspend younger(level_at_or_before(birth));
  const Shape& shape = value.shape();
  Piece& piece = piece_under(shape, layout);
  piece.value = same_view(shape, layout, piece.value.shape(), piece.layout)
                    ? value
                    : dispatch(kStridedScatter, {piece.value, value},
                               relative(shape, layout, piece.layout.offset));
  for (Origin& origin : origins_) origin.written = origin.written || reaches(origin, shape, layout);
  ++version;
}

}  // namespace lamina::internal
