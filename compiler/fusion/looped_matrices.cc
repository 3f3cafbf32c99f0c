#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/compiler/fusion/elimination.h"
#include "lamina/compiler/fusion/matrices.h"
#include "lamina/ops/support/rules.h"

namespace lamina::internal::fusion {
namespace {

using ir::Kind;
using ir::Op;
using ir::Ref;

// The longest side at which generated code beats the prebuilt kernel. Its vectors run across a
// batch, and those of the prebuilt solves can also run along the right-hand sides.
int64_t longest_side(const Flow& flow, const Term& term, const Shape& batch) {
  const bool fills_vectors = hinted_count(batch) >= 4;
  if (!term.is(kSolve) || at_most({flow.shape_of(term.inputs[1]).back()}, 7))
    return fills_vectors ? 32 : 20;
  if (!fills_vectors) return 12;
  return term.attributes.as<SolveAttributes>().part == SolveAttributes::kWhole ? 32 : 20;
}

int64_t batch_rank(const Flow& flow, const Term& term) {
  return rank(flow.shape_of(term.inputs[0])) - (term.is(kPermutation) ? 1 : 2);
}

Shape batch_of(const Flow& flow, const Term& term) {
  return subshape(flow.data[term.outputs[0]].type.shape, 0, batch_rank(flow, term));
}

// The matrices lie in scratch memory, column by column, and each element is a vector of examples.
class LoopedAlgebra {
 public:
  using Position = Ref;
  struct Matrix {
    Ref start;
    Ref rows;
    Ref columns;
  };

  LoopedAlgebra(Places& places, const Term& term)
      : places_(places),
        body_(places.body),
        builder_(body_.builder),
        term_(term),
        batch_(batch_of(places.flow, term)) {
    const double examples = hinted_count(batch_);
    while (2 * type_.lanes <= examples && 16 * type_.lanes <= builder_.target().vector_bytes)
      type_.lanes *= 2;
  }

  void run() {
    const Ref count = body_.size(product(batch_));
    const Ref first = builder_.loop(builder_.integer(0), count, type_.lanes);
    // The lanes past the end repeat the last example.
    for (int lane = 0; lane < type_.lanes; ++lane)
      examples_.push_back(coordinates(minimum(first + lane, count - 1)));
    const std::vector<Matrix> results = Elimination(*this, term_, /*tangent=*/false).run();
    for (size_t i = 0; i < term_.outputs.size(); ++i)
      write(term_.outputs[i], results[term_.part == kNone ? i : term_.part]);
    builder_.end();
    body_.kernel.nest.scratch_bytes = used_ * type_.lanes * 8;
  }

  Matrix operand(size_t k) {
    const int datum = term_.inputs[k].datum;
    const Shape sides = subshape(places_.flow.data[datum].type.shape, rank(batch_),
                                 rank(places_.flow.data[datum].type.shape));
    const Matrix made =
        matrix(position(sides[0]), position(sides.size() == 2 ? sides[1] : SymInt(1)));
    for_each_element(made, [&](Ref row, Ref column) {
      Ref value = constant(0);
      for (int lane = 0; lane < type_.lanes; ++lane) {
        const Ref element =
            convert(places_.read(element_of(datum, lane, row, column)), Kind::kFloat64);
        value =
            type_.lanes == 1 ? element : builder_.add(Op::kInsert, type_, value, element, {}, lane);
      }
      set(made, row, column, value);
    });
    return made;
  }
  Matrix matrix(Ref rows, Ref columns) {
    const Matrix made = {body_.size(used_), rows, columns};
    used_ += size_of(rows) * size_of(columns);
    return made;
  }

  static Ref rows(const Matrix& a) { return a.rows; }
  static Ref columns(const Matrix& a) { return a.columns; }
  Ref position(SymInt value) {
    const Ref known = body_.size(value);
    sizes_[known.id] = value;
    return known;
  }
  Ref least(Ref a, Ref b) { return position(sym_min(size_of(a), size_of(b))); }
  Ref get(const Matrix& a, Ref row, Ref column) {
    return builder_.add(Op::kReload, type_, scratch(), offset_of(a, row, column));
  }
  void set(const Matrix& a, Ref row, Ref column, Ref value) {
    builder_.add(Op::kStore, {}, scratch(), offset_of(a, row, column), value);
  }
  Ref number(Ref position) {
    const Ref scalar = convert(position, Kind::kFloat64);
    return type_.lanes == 1 ? scalar : builder_.add(Op::kSplat, type_, scalar);
  }
  Ref constant(double value) { return builder_.constant(type_, value); }

  void repeat(Ref first, Ref last, absl::FunctionRef<void(Ref)> body) {
    body(builder_.loop(first, last));
    builder_.end();
  }
  void when(Ref condition, absl::FunctionRef<void()> body) {
    builder_.branch(ir::across_lanes(ir::Combine::kMaximum, condition));
    body();
    builder_.end();
  }
  static Ref quotient(Ref a, Ref b) { return a / b; }
  void fail_if(Ref condition) { builder_.add(Op::kCheck, {}, condition); }

 private:
  SymInt size_of(Ref position) const {
    const std::optional<int64_t> known = position.bits();
    return known ? SymInt(*known) : sizes_.at(position.id);
  }
  Ref scratch() { return builder_.parameter(ir::Parameter::kScratch); }
  Ref offset_of(const Matrix& a, Ref row, Ref column) const {
    return (a.start + column * a.rows + row) * type_.lanes;
  }

  std::vector<Ref> coordinates(Ref example) {
    std::vector<Ref> found(batch_.size(), example);
    for (size_t d = batch_.size(); d-- > 1;) {
      found[d] = ir::apply(Op::kRem, example, body_.size(batch_[d]));
      found[0] = example = example / body_.size(batch_[d]);
    }
    return found;
  }

  Element element_of(int datum, int lane, Ref row, Ref column) const {
    const Shape& shape = places_.flow.data[datum].type.shape;
    Element element = {datum};
    for (size_t d = 0; d < shape.size(); ++d) {
      const Ref index =
          d < batch_.size() ? examples_[lane][d] : (d == batch_.size() ? row : column);
      element.dims.push_back({.looked_up = identical(shape[d], 1) ? Ref() : index});
    }
    return element;
  }

  void for_each_element(const Matrix& a, absl::FunctionRef<void(Ref, Ref)> visit) {
    const Ref zero = builder_.integer(0);
    repeat(zero, a.rows,
           [&](Ref row) { repeat(zero, a.columns, [&](Ref column) { visit(row, column); }); });
  }

  void write(int output, const Matrix& result) {
    for_each_element(result, [&](Ref row, Ref column) {
      const Ref value =
          convert(get(result, row, column), kind_of(places_.flow.data[output].type.dtype));
      for (int lane = 0; lane < type_.lanes; ++lane)
        places_.write(element_of(output, lane, row, column), ir::lane_of(value, lane));
    });
  }

  Places& places_;
  Body& body_;
  ir::Builder& builder_;
  const Term& term_;
  const Shape batch_;
  ir::Type type_ = {Kind::kFloat64};
  // By lane: the coordinates of its example.
  std::vector<std::vector<Ref>> examples_;
  // The symbolic sizes among the positions, and the elements of scratch memory that are taken.
  HashMap<int, SymInt> sizes_;
  SymInt used_ = 0;
};

}  // namespace

bool suits_looped_routine(const Flow& flow, const Term& term, bool at_any_cost) {
  if (!is_matrix_routine(term) || term.is(kAdjugate)) return false;
  const Shape batch = batch_of(flow, term);
  const int64_t longest = longest_side(flow, term, batch);
  for (const Term::Input& input : term.inputs) {
    const Shape& shape = flow.shape_of(input);
    for (int64_t d = 0; d < rank(shape); ++d) {
      if (d < rank(batch) ? !identical(shape[d], 1) && !identical(shape[d], batch[d])
                          : !at_any_cost && term.part == kNone && !at_most({shape[d]}, longest)) {
        return false;
      }
    }
    if (fixed_count(shape) == 0) return false;
  }
  return true;
}

void emit_looped_routine(Places& places, const Term& term) { LoopedAlgebra(places, term).run(); }

}  // namespace lamina::internal::fusion
