#include "lamina/ops/aliasing/aliasing.h"

#include "lamina/core/types/pairs.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/dispatch/profile.h"
#include "lamina/dispatch/recorder.h"
#include "lamina/ops/aliasing/value_cell.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal {
namespace {

using Kind = TensorImpl::Kind;

// Where the tensor keeps its cell, which may be null.
const std::shared_ptr<Cell>& cell_slot(const Tensor& x) {
  const TensorImpl& impl = x.impl();
  if (impl.kind == Kind::kDense) return static_cast<const Dense&>(impl).storage->cell;
  if (impl.kind == Kind::kAlias) return static_cast<const Alias&>(impl).cell;
  return static_cast<const Wrapper&>(impl).cell;
}

// A cell that starts with the value of the whole of a plain tensor's storage.
std::shared_ptr<ValueCell> cell_over(const Dense& x) {
  if (is_complex(x.dtype())) return cell_over(*as_dense(x.pairs()));
  const auto count = static_cast<int64_t>(x.storage->bytes) / element_size(x.dtype());
  const Shape shape = x.contiguous && x.numel == count ? x.type.shape : Shape{count};
  const Layout layout = {contiguous_strides(shape), 0};
  auto cell = ValueCell::make(x.storage->birth);
  cell->add_origin(layout, snapshot(x.view({shape, x.dtype(), x.type.device}, layout)));
  return cell;
}

// The cell of `x`, made if need be. A plain tensor's new cell is not yet attached to its storage.
std::shared_ptr<Cell> cell_of(const Tensor& x) {
  if (const std::shared_ptr<Cell>& cell = cell_slot(x)) return cell;
  if (const Dense* dense = as_dense(x)) return cell_over(*dense);
  auto& wrapper = static_cast<Wrapper&>(x.impl());
  auto cell = ValueCell::make(wrapper.birth);
  cell->add_origin(layout_of(x), wrapper.copy());
  wrapper.cell = cell;
  return cell;
}

bool is_in_no_grad_since(LevelId birth) {
  for (const Level* level = level_stack.top; level != nullptr && level->id() > birth;
       level = level->outer()) {
    if (level->detaches()) return true;
  }
  return false;
}

bool is_detached(const Tensor& x) {
  if (x.impl().kind == Kind::kAlias && static_cast<const Alias&>(x.impl()).detached) return true;
  return is_in_no_grad_since(birth_of(x));
}

// A view of `base`. `value` is its pure value, or undefined if the cell is to give that on demand.
Tensor make_alias(const Tensor& base, const TensorType& type, Layout&& layout, Tensor&& value,
                  bool detached) {
  auto* alias = new Alias(type, std::move(layout), cell_of(base), std::move(value));
  alias->detached = detached || is_detached(base);
  if (base.impl().kind == Kind::kAlias) alias->origin = static_cast<Alias&>(base.impl()).origin;
  if (const Level* top = level_stack.top; top != nullptr && top->capturing() != nullptr) {
    top->capturing()->note_view(*alias);
  }
  return adopt(alias);
}

// `base` is in scope, and the view has this layout.
Tensor view_of(const Primitive& primitive, const Tensor& base, AttributesRef attributes,
               Layout&& layout) {
  if (const auto* cell = static_cast<const ValueCell*>(cell_slot(base).get());
      cell != nullptr && cell->version > 0) {
    const TensorType type = primitive.infer({primitive, {base}, attributes}, 0);
    if (cell->copies_reads_of(type.shape))
      return make_alias(base, type, std::move(layout), {}, &primitive == &kDetach);
  }
  Tensor value = dispatch(primitive, {base}, attributes);
  const Dense* dense = as_dense(base);
  if (dense == nullptr || as_dense(value) == nullptr) {
    const TensorType& type = value.type();
    return make_alias(base, type, std::move(layout), std::move(value), &primitive == &kDetach);
  }
  Tensor view = dense->view(value.type(), std::move(layout));
  if (is_tracked(value)) {
    recorder->share_history(*as_dense(view), *as_dense(value));
  } else if (dense->is_tracked()) {
    recorder->cut_history(*as_dense(view));
  }
  return view;
}

void check_writable(const char* op, const Dense& x) {
  if (!x.storage->read_only) return;
  fail(op, ": cannot write into a ", x.type,
       " tensor over read-only memory.\n  Write into a clone() of it.");
}

void write_memory(const Dense& destination, const Tensor& value) {
  const Dense& origin = *as_dense(value);
  const Tensor apart =
      share_memory(destination, origin) ? execute({kClone, {value}, {}}, value.type()) : Tensor();
  const Dense& source = apart.defined() ? *as_dense(apart) : origin;
  const Timed timed("copy_");
  prepare_write(destination);
  if (destination.lineage() != nullptr || origin.is_tracked())
    recorder->record_write(destination, origin);
  store(destination, source);
}

}  // namespace

const Cell* find_cell(const Tensor& x) { return cell_slot(x).get(); }

Tensor apply_view(const Primitive& primitive, const Tensor& x, AttributesRef attributes) {
  const Operand operand(x);
  const Call call{primitive, {&operand, 1}, attributes};
  if (inside_rule() || is_plain(call)) return dispatch(call);
  const Tensor& base = in_scope(x);
  std::optional<Layout> layout = base.impl().kind == Kind::kAlias
                                     ? primitive.view(call, static_cast<Alias&>(base.impl()).layout)
                                     : primitive.view(call, layout_of(base));
  if (!layout) return independent(dispatch(call));
  return view_of(primitive, base, attributes, *std::move(layout));
}

Tensor apply_view(const Primitive& primitive, const Tensor& x, AttributesRef attributes,
                  Layout layout) {
  const Operand operand(x);
  const Call call{primitive, {&operand, 1}, attributes};
  if (is_plain(call)) return as_dense(x)->view(primitive.infer(call, 0), std::move(layout));
  if (inside_rule()) return dispatch(call);
  const Tensor& base = in_scope(x);
  layout.offset += layout_of(base).offset - layout_of(x).offset;
  return view_of(primitive, base, attributes, std::move(layout));
}

Tensor restride(const Tensor& x, const Shape& shape, const Layout& layout) {
  const Tensor& base = in_scope(x);
  const TensorType type = {shape, x.dtype(), x.device()};
  Layout moved = {layout.strides, layout.offset + layout_of(base).offset - layout_of(x).offset};
  if (const Dense* dense = as_dense(base)) {
    Tensor view = dense->view(type, std::move(moved));
    if (dense->is_tracked() && is_in_no_grad_since(0)) {
      recorder->cut_history(*as_dense(view));
    } else if (dense->is_tracked()) {
      recorder->derive_history(*as_dense(view), *dense);
    }
    return view;
  }
  // The value comes from `base` alone. The shared cell would mix in any tensor that overlaps it.
  ValueCell alone(birth_of(base));
  alone.add_origin(layout_of(base), current(base));
  Tensor value = alone.read(type, moved, is_detached(base));
  return make_alias(base, type, std::move(moved), std::move(value), /*detached=*/false);
}

void fail_outer_write(const char* op, const char* transform, const TensorType& target) {
  fail(op, ": cannot write a value that belongs to ", transform, " into a ", target,
       " tensor that was made outside it.\n"
       "  Return the value, or make the tensor inside the function or an argument that ",
       transform, " transforms. To keep a value without its derivative, detach() it.");
}

void check_write(const char* op, const Tensor& destination, const Tensor& value) {
  const Tensor& target = in_scope(destination);
  if (target.impl().kind == Kind::kWrapper) owner_of(static_cast<const Wrapper&>(target.impl()));
  if (const Dense* dense = as_dense(target)) check_writable(op, *dense);
  for (const Level* level = level_stack.top; level != nullptr; level = level->outer()) {
    level->check_write(op, target, value);
  }
  const Layout layout = layout_of(target);
  if (overlaps_itself(target.shape(), layout.strides)) {
    fail(op, ": cannot write into a ", target.type(),
         " view that shows one element in several places, as after expand().\n"
         "  Write into a clone() of it.");
  }
  const Tensor pure = current(value);
  if (pure.impl().kind == Kind::kWrapper) {
    const auto& wrapper = static_cast<const Wrapper&>(pure.impl());
    if (wrapper.level > birth_of(target)) fail_outer_write(op, wrapper.transform, target.type());
  }
  if (const Dense* dense = as_dense(target);
      dense != nullptr && views_leaf(*dense) && as_plain(pure) == nullptr) {
    fail(
        op, ": cannot write a value that has a derivative into a ", target.type(),
        " leaf that requires grad, or a view of one.\n"
        "  To update the leaf, write inside a NoGrad scope. Otherwise write into a clone() of it.");
  }
  if (const Cell* cell = find_cell(target); cell != nullptr && target.numel() != 0) {
    static_cast<const ValueCell*>(cell)->check_write(op, target.type(), layout);
  }
}

bool share_memory(const Dense& a, const Dense& b) {
  return a.bytes() < b.bytes() + b.extent_bytes() && b.bytes() < a.bytes() + a.extent_bytes();
}

void prepare_write(const Dense& destination) {
  check_writable("an op in place", destination);
  destination.storage->prepare_write(destination.bytes(), destination.extent_bytes());
}

void write(const char* op, const Tensor& destination, const Tensor& value) {
  check_write(op, destination, value);
  const Tensor& target = in_scope(destination);
  if (target.numel() == 0) return;
  const Tensor pure = current(value);
  const Dense* dense = as_dense(target);
  if (dense != nullptr && as_dense(pure) != nullptr) return write_memory(*dense, pure);
  std::shared_ptr<Cell> cell = cell_of(target);
  static_cast<ValueCell&>(*cell).write(layout_of(target), snapshot(pure));
  if (dense != nullptr) dense->storage->cell = std::move(cell);
}

Tensor independent(Tensor x) {
  x = current(x);
  if (x.impl().kind == Kind::kWrapper) return static_cast<const Wrapper&>(x.impl()).copy();
  return as_dense(x)->is_sole_owner() ? std::move(x) : dispatch(kClone, {x});
}

const void* space_of(const Tensor& x, SymInt& offset) {
  const Dense* dense = as_dense(x);
  if (dense == nullptr)
    return find_cell(x) != nullptr ? static_cast<const void*>(find_cell(x)) : &x.impl();
  if (!dense->storage->borrowed) return dense->storage;
  // Two storages can borrow the same memory, so positions count from address zero.
  static constexpr char kBorrowedSpaces[kDTypes.size()] = {};
  const auto address = reinterpret_cast<uintptr_t>(dense->bytes());
  offset = address / element_size(x.dtype());
  const bool is_aligned = address % element_size(x.dtype()) == 0;
  return &kBorrowedSpaces[static_cast<size_t>(is_aligned ? real_dtype(x.dtype()) : x.dtype())];
}

Footprint::Footprint(const Tensor& x) : shape(pair_shape(x.type())), layout(layout_of(x)) {
  space = space_of(x, layout.offset);
  layout = pair_layout(x.dtype(), std::move(layout));
  end = layout.offset + extent(shape, layout.strides);
}

bool Footprint::overlaps(const Footprint& other) const {
  return space == other.space && overlap(shape, layout, other.shape, other.layout);
}

bool overlap(const Tensor& a, const Tensor& b) {
  return Footprint(in_scope(a)).overlaps(Footprint(in_scope(b)));
}

}  // namespace lamina::internal
