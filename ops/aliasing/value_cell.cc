#include "lamina/ops/aliasing/value_cell.h"

#include <algorithm>

#include "lamina/core/types/pairs.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {

bool ValueCell::is_copied(const Shape& part, const Shape& whole) {
  return !has_symbols(part) && !has_symbols(whole) && is_small_part(part, whole);
}

bool ValueCell::copies_reads_of(const Shape& shape) const {
  return version > 0 && pieces_.size() == 1 && is_copied(shape, pieces_[0].shape());
}

Tensor ValueCell::TensorOps::zeros(const TensorType& type) { return zeros_of(type); }

Tensor ValueCell::TensorOps::strided(const Tensor& base, const StridedAttributes& view) {
  Tensor part = dispatch(kStrided, {base}, view);
  return is_copied(view.shape, base.shape()) ? dispatch(kClone, {part}) : std::move(part);
}

Tensor ValueCell::TensorOps::scattered(const Tensor& base, const Tensor& update,
                                       const StridedAttributes& view) {
  return dispatch_updating(kStridedScatter, {base, update}, view);
}

size_t ValueCell::add_origin(const Layout& layout, const Tensor& value) {
  Origin added = {pair_shape(value.type()), pair_layout(value.dtype(), layout)};
  const auto meets = [&](const Piece& piece) {
    return piece.range().meets({added.shape, added.layout});
  };
  if (version > 0) split_complex_pieces();
  if (version > 0 && std::any_of(pieces_.begin(), pieces_.end(), meets)) {
    // `value` predates the writes, so it may only fill the gaps between the origins so far.
    absl::InlinedVector<Piece, 1> pieces = {{layout, value}};
    for (const Origin& origin : origins_) {
      const TensorType type = {origin.shape, real_dtype(value.dtype()), value.device()};
      pieces.push_back({origin.layout, read(type, origin.layout, /*detached=*/false)});
    }
    pieces_ = std::move(pieces);
  } else {
    pieces_.push_back({layout, value});
  }
  origins_.push_back(std::move(added));
  return origins_.size() - 1;
}

void ValueCell::split_complex_pieces() {
  for (Piece& piece : pieces_) {
    if (piece.value.is_complex())
      piece = {pair_layout(piece.value.dtype(), piece.layout), as_pairs(piece.value)};
  }
}

bool ValueCell::repeats_positions() const {
  return std::any_of(origins_.begin(), origins_.end(), [](const Origin& origin) {
    return overlaps_itself(origin.shape, origin.layout.strides);
  });
}

ValueCell::Piece& ValueCell::piece_under(const Shape& shape, const Layout& layout) {
  const auto serves = [&](const Piece& piece) {
    return piece.is_flat() || piece.is_at(shape, layout);
  };
  if (pieces_.size() == 1 && serves(pieces_[0])) return pieces_[0];
  // Widen the range until no Piece straddles its ends.
  PositionRange range(shape, layout);
  absl::InlinedVector<size_t, 4> members;
  for (size_t known = SIZE_MAX; known != members.size();) {
    known = members.size();
    members.clear();
    for (size_t i = 0; i < pieces_.size(); ++i) {
      if (!range.meets(pieces_[i].range())) continue;
      range.include(pieces_[i].range());
      members.push_back(i);
    }
  }
  Piece& first = pieces_[members.front()];
  if (members.size() == 1 && serves(first)) return first;

  mixed_ |= members.size() > 1;
  absl::InlinedVector<Piece, 2> parts;
  for (const size_t i : members) parts.push_back(pieces_[i]);
  Piece whole = Piece::covering(range, parts);
  for (auto i = members.rbegin(); i != members.rend(); ++i) pieces_.erase(pieces_.begin() + *i);
  return pieces_.emplace_back(std::move(whole));
}

Tensor ValueCell::read(const TensorType& type, const Layout& layout, bool detached) {
  // The value belongs to the levels that the memory was created under, and must not depend on which
  // younger ones, such as a no-grad scope, happen to be live when it is first read.
  const Suspend younger(level_at_or_before(birth));
  if (product(type.shape) == 0) return zeros_of(type);
  split_complex_pieces();
  const auto read_at = [&](const Shape& shape, const Layout& at) {
    return piece_under(shape, at).read(shape, at);
  };
  Tensor value = is_complex(type.dtype)
                     ? from_pairs(read_at(pair_shape(type), pair_layout(type.dtype, layout)))
                     : read_at(type.shape, layout);
  return detached ? dispatch(kDetach, {value}) : std::move(value);
}

bool ValueCell::reaches(const Origin& origin, const Shape& shape, const Layout& layout) const {
  return origins_.size() == 1 || overlap(origin.shape, origin.layout, shape, layout);
}

void ValueCell::check_write(const char* op, const TensorType& type, const Layout& layout) const {
  for (const Origin& origin : origins_) {
    if (!origin.written && overlaps_itself(origin.shape, origin.layout.strides) &&
        reaches(origin, pair_shape(type), pair_layout(type.dtype, layout))) {
      fail<TraceError>(op, ": cannot write into an argument or a captured tensor of shape ",
                       origin.shape,
                       " that shows one element in several places, as after expand().",
                       "\n  Pass a clone() of it.");
    }
  }
}

void ValueCell::write(const Layout& layout, const Tensor& value) {
  const Suspend younger(level_at_or_before(birth));
  if (value.is_complex()) return write(pair_layout(value.dtype(), layout), as_pairs(value));
  split_complex_pieces();
  const Shape& shape = value.shape();
  piece_under(shape, layout).write(layout, value);
  for (Origin& origin : origins_) origin.written = origin.written || reaches(origin, shape, layout);
  ++version;
}

}  // namespace lamina::internal
