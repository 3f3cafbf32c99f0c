// NumPy's indexing, for reading and writing.
//
//   x[{0, Slice(1, 3), kNewAxis, kEllipsis}]   // x[0, 1:3, None, ...], a view
//   x[{Slice(), rows}]                         // x[:, rows], a copy
//   x[x < 0] = 0;
//   x[{Slice(), 0}] += 1;
//
// Integers, forward slices, new axes and the ellipsis give views. Index tensors, masks and backward
// slices give copies. Index tensors broadcast together, and their shape takes their place if they
// stand side by side, and otherwise goes first; as in PyTorch, integers are applied before that is
// decided. A mask stands for the coordinates where it holds.
//
// Reading through a mask needs its count on the host, as `nonzero` does. Writing through one
// mask does not, if the value is the same for each position that the mask picks.
#pragma once

#include <concepts>
#include <initializer_list>
#include <memory>
#include <optional>
#include <variant>

#include "lamina/core/tensor.h"

namespace lamina {

// Python's start:end:step. `{}` leaves a bound out: Slice({}, {}, -1) reverses.
struct Slice {
  Slice() = default;
  explicit Slice(std::optional<SymInt> start, std::optional<SymInt> end = {}, SymInt step = 1)
      : start(start), end(end), step(step) {}

  // The first position, the one to stop short of, and the step, as in Python.
  std::optional<SymInt> start;
  std::optional<SymInt> end;
  SymInt step = 1;
};

// Python's None and `...`.
struct NewAxis {};
struct Ellipsis {};
inline constexpr NewAxis kNewAxis;
inline constexpr Ellipsis kEllipsis;

// One entry of a subscript. A tensor holds int64 or int32 positions, or is a bool mask.
class Index {
 public:
  // What an entry can be.
  using Value = std::variant<SymInt, Slice, NewAxis, Ellipsis, Tensor>;

  // An integer, a slice, a new axis, the ellipsis and a tensor each convert to an entry.
  template <internal::Integer T>
  Index(T position) : value_(SymInt(position)) {}
  Index(const Slice& slice) : value_(slice) {}
  Index(NewAxis axis) : value_(axis) {}
  Index(Ellipsis ellipsis) : value_(ellipsis) {}
  Index(const Tensor& tensor) : value_(tensor) {}
  // There is no move: moving from a captured tensor makes a compiled function trace again.
  Index(const Index&) = default;
  Index& operator=(const Index&) = default;

  // What it was made from.
  const Value& value() const { return value_; }

 private:
  Value value_;
};

// What a subscript gives: the tensor that was read. Once it has a name it is like any other tensor.
// While it is a temporary, a write to it or to a view of it reaches the tensor that was indexed,
// even if the read made a copy: `x[rows] = 0`, `x[rows].zero_()`, `x[rows][0] += 1`.
//
// A subscript cannot tell whether it is about to be assigned to. So if a mask cannot be read, the
// error is deferred: an assignment drops it, and any other use, or else the destructor, throws it.
class Indexed : public Tensor {
 public:
  Indexed() = default;
  Indexed(const Indexed& other);
  ~Indexed() noexcept(false);

  // NOLINTBEGIN(misc-unconventional-assign-operator)
  Indexed& operator=(const Indexed& other) &;
  Indexed& operator=(const Tensor& other) &;
  void operator=(const Tensor& source) &&;
  void operator=(const Scalar& value) &&;
  // NOLINTEND(misc-unconventional-assign-operator)

  // Tensor's subscripts, writes and views again, each overloaded for lvalues and for temporaries.
  Tensor operator[](SymInt index) const& { return Tensor::operator[](index); }
  Indexed operator[](SymInt index) &&;
  Indexed operator[](const Tensor& index) const& { return Tensor::operator[](index); }
  Indexed operator[](const Tensor& index) &&;
  Indexed operator[](std::initializer_list<Index> indices) const& {
    return Tensor::operator[](indices);
  }
  Indexed operator[](std::initializer_list<Index> indices) &&;

  // clang-format off
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define LAMINA_UPDATE(name)                                                             \
  const Tensor& name(const Operand& other) const& { return Tensor::name(other); }       \
  void name(const Operand& other) && { update(&Tensor::name, other); }
#define LAMINA_WRITE(name, parameters, arguments)                                       \
  const Tensor& name parameters const& { return Tensor::name arguments; }               \
  Indexed&& name parameters && { Tensor::name arguments; return write_back(); }
#define LAMINA_VIEW(name, parameters, arguments)                                        \
  Tensor name parameters const& { return Tensor::name arguments; }                      \
  Indexed name parameters && { return {Tensor::name arguments, origin_}; }
  // NOLINTEND(bugprone-macro-parentheses)
  LAMINA_UPDATE(operator+=)
  LAMINA_UPDATE(operator-=)
  LAMINA_UPDATE(operator*=)
  LAMINA_UPDATE(operator/=)
  LAMINA_WRITE(copy_, (const Tensor& source), (source))
  LAMINA_WRITE(fill_, (const Operand& value), (value))
  LAMINA_WRITE(zero_, (), ())
  LAMINA_WRITE(add_, (const Operand& other, const Scalar& alpha = 1), (other, alpha))
  LAMINA_WRITE(sub_, (const Operand& other, const Scalar& alpha = 1), (other, alpha))
  LAMINA_WRITE(mul_, (const Operand& other), (other))
  LAMINA_WRITE(div_, (const Operand& other), (other))
  LAMINA_WRITE(pow_, (const Operand& exponent), (exponent))
  LAMINA_WRITE(neg_, (), ())
  LAMINA_WRITE(clamp_, (const std::optional<Operand>& min, const std::optional<Operand>& max),
               (min, max))
  LAMINA_WRITE(masked_fill_, (const Tensor& mask, const Operand& value), (mask, value))
  LAMINA_WRITE(index_put_, (absl::Span<const Index> indices, const Operand& value),
               (indices, value))
  LAMINA_WRITE(index_add_,
               (int64_t dim, const Tensor& index, const Tensor& source, const Scalar& alpha = 1),
               (dim, index, source, alpha))
  LAMINA_WRITE(index_copy_, (int64_t dim, const Tensor& index, const Tensor& source),
               (dim, index, source))
  LAMINA_WRITE(scatter_, (int64_t dim, const Tensor& index, const Operand& source),
               (dim, index, source))
  LAMINA_WRITE(scatter_add_, (int64_t dim, const Tensor& index, const Tensor& source),
               (dim, index, source))
  LAMINA_VIEW(select, (int64_t dim, SymInt index), (dim, index))
  LAMINA_VIEW(slice,
              (int64_t dim = 0, std::optional<SymInt> start = {}, std::optional<SymInt> end = {},
               SymInt step = 1),
              (dim, start, end, step))
  LAMINA_VIEW(narrow, (int64_t dim, SymInt start, SymInt length), (dim, start, length))
  LAMINA_VIEW(view, (const Shape& shape), (shape))
  LAMINA_VIEW(reshape, (const Shape& shape), (shape))
  LAMINA_VIEW(flatten, (int64_t start_dim = 0, int64_t end_dim = -1), (start_dim, end_dim))
  LAMINA_VIEW(unflatten, (int64_t dim, const Shape& sizes), (dim, sizes))
  LAMINA_VIEW(squeeze, (), ())
  LAMINA_VIEW(squeeze, (const Dims& dims), (dims))
  LAMINA_VIEW(unsqueeze, (int64_t dim), (dim))
  LAMINA_VIEW(permute, (const Dims& dims), (dims))
  LAMINA_VIEW(transpose, (int64_t dim0, int64_t dim1), (dim0, dim1))
  LAMINA_VIEW(movedim, (const Dims& source, const Dims& destination), (source, destination))
  LAMINA_VIEW(t, (), ())
  LAMINA_VIEW(mT, (), ())
  LAMINA_VIEW(diagonal, (int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1),
              (offset, dim1, dim2))
  LAMINA_VIEW(unfold, (int64_t dim, SymInt size, SymInt step), (dim, size, step))
  // clang-format on
#undef LAMINA_UPDATE
#undef LAMINA_WRITE
#undef LAMINA_VIEW

 private:
  friend class Tensor;
  struct Origin;

  Indexed(const Tensor& value, std::shared_ptr<Origin> origin);

  // `outer` is the origin of `base`, if that is itself a temporary copy.
  static Indexed read(const Tensor& base, absl::Span<const Index> indices,
                      const std::shared_ptr<Origin>& outer);
  void assign(const Operand& value);
  void update(const Tensor& (Tensor::*apply)(const Operand&) const, const Operand& other);
  Indexed&& write_back();

  // Where the elements were copied from. Null if they are a view of the indexed tensor.
  std::shared_ptr<Origin> origin_;
};

}  // namespace lamina
