// ValueCell: the cell behind every view and write under a level. See ops/aliasing/aliasing.h.
#pragma once

#include <memory>

#include "lamina/core/cell.h"
#include "lamina/ops/aliasing/strided_value.h"

namespace lamina::internal {

class ValueCell : public Cell {
 public:
  using Cell::Cell;
  static std::shared_ptr<ValueCell> make(LevelId birth) {
    return std::allocate_shared<ValueCell>(PoolAllocator<ValueCell>(), birth);
  }

  // Records that the elements at `layout` began with the pure `value`. Most cells have one such
  // origin. A capturing level's cell has one for each source tensor in the same memory.
  size_t add_origin(const Layout& layout, const Tensor& value);

  // Whether a write has reached an origin, by the number that `add_origin` gave it.
  bool was_written(size_t origin) const { return origins_[origin].written; }

  // Whether a value was made from several origins, and so depends on their relative positions.
  bool mixed_origins() const { return mixed_; }

  // Whether an origin has several elements at one position. Each element has a derivative of its
  // own, and the cell keeps only one of them.
  bool repeats_positions() const;

  // Whether the cell has been written, and gives a part of this shape as a copy. A view of the
  // value would keep the next write from being made in place.
  bool copies_reads_of(const Shape& shape) const;

  Tensor read(const TensorType& type, const Layout& layout, bool detached) override;
  void visit_values(absl::FunctionRef<void(const Tensor&)> visit) const override {
    for (const Piece& piece : pieces_) visit(piece.value);
  }

  // Throws, naming `op`, if the write would reach an origin whose elements are not distinct.
  void check_write(const char* op, const TensorType& type, const Layout& layout) const;
  void write(const Layout& layout, const Tensor& value);

 private:
  // Real and complex views may share a cell, so origins and pieces count in pairs.
  struct Origin {
    Shape shape;
    Layout layout;
    bool written = false;
  };
  struct TensorOps {
    using Value = Tensor;
    static Tensor zeros(const TensorType& type);
    static Tensor strided(const Tensor& base, const StridedAttributes& view);
    static Tensor scattered(const Tensor& base, const Tensor& update,
                            const StridedAttributes& view);
  };
  // The values at some of the positions. Where two overlap, the later one wins.
  using Piece = StridedValue<TensorOps>;

  static bool is_copied(const Shape& part, const Shape& whole);
  bool reaches(const Origin& origin, const Shape& shape, const Layout& layout) const;

  // A complex origin stays as it is until it is needed, since most cells are never read.
  void split_complex_pieces();

  // The one Piece that covers a view: either exactly the view, or contiguous.
  Piece& piece_under(const Shape& shape, const Layout& layout);

  absl::InlinedVector<Origin, 1> origins_;
  absl::InlinedVector<Piece, 1> pieces_;
  bool mixed_ = false;
};

}  // namespace lamina::internal
