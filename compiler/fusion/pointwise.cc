#include "lamina/compiler/fusion/pointwise.h"

#include "lamina/compiler/fusion/arithmetic.h"
#include "lamina/compiler/fusion/index_map.h"
#include "lamina/ops/formulas.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

using ir::Ref;

bool is_fixed(const Index& index) { return index.axis == kNone && !index.offset.is_symbolic(); }

class Rule {
 public:
  Rule(Places& places, const Term& term, const Indices& at, const Mask& mask)
      : places_(places),
        body_(places.body),
        flow_(places.flow),
        term_(term),
        output_(flow_.data[term.outputs[0]]),
        at_(at),
        mask_(mask) {}

  Ref value() {
    const Term& t = term_;
    if (t.primitive->family == Family::kElementwise) return computed();
    if (t.is(kFull)) return body_.number(get<FullAttributes>().value, output_.type.dtype);
    if (t.is(kIota)) return body_.value_of(at_[0]);
    if (t.is(kEye))
      return convert(equal(body_.value_of(at_[0]), body_.value_of(at_[1])),
                     kind_of(output_.type.dtype));
    if (t.is(kFlip)) return flipped();
    if (t.is(kUnslice)) return unsliced();
    return t.is(kConcat) ? concatenated() : updated();
  }

 private:
  template <class T>
  const T& get() const {
    return term_.attributes.as<T>();
  }
  const Shape& shape(size_t k) const { return flow_.shape_of(term_.inputs[k]); }
  Ref zero() { return body_.builder.constant({kind_of(output_.type.dtype)}, 0); }

  // `indices` may have more dims in front, and along those of size 1 the operand broadcasts.
  Ref operand(size_t k, const Indices& indices, const Mask& mask) {
    const Term::Input& input = term_.inputs[k];
    if (input.datum == kNone) return body_.number(input.number, working_dtype(flow_, term_));
    Element element = {input.datum, {indices.end() - rank(shape(k)), indices.end()}};
    for (size_t d = 0; d < element.dims.size(); ++d) {
      if (identical(shape(k)[d], 1)) element.dims[d] = {};
    }
    return places_.read(element, mask);
  }

  Ref computed() {
    Ref operands[3];
    for (size_t k = 0; k < term_.arity(); ++k) operands[k] = operand(k, at_, mask_);
    // Values that are of no use must not send the kernel to its exact form.
    if ((mask_.box || mask_.condition) &&
        (term_.is(kSeldom) || arithmetic_cost(flow_, term_) >= formulas::kDivision)) {
      const Ref wanted = body_.holds(mask_);
      for (size_t k = 0; wanted && k < term_.arity(); ++k) {
        Ref& x = operands[k];
        if (!x.bits()) x = select(wanted, x, x.like(x.kind() == ir::Kind::kBool ? 0 : 1));
      }
    }
    return arithmetic(flow_, term_, {operands, term_.arity()});
  }

  // Narrows the mask to where the index along `dim` lies in [start, start + length). Returns false
  // if that is nowhere.
  bool narrow(Mask& mask, int64_t dim, SymInt start, SymInt length) {
    const Index& index = at_[dim];
    const bool has_first = !identical(start, 0);
    const bool has_last = !identical(start + length, output_.type.shape[dim]);
    // The bounds on step * counter.
    const SymInt first = start - index.offset;
    const SymInt last = first + length;
    if (index.axis == kNone) {
      Ref holds = mask.condition ? mask.condition : body_.builder.constant({ir::Kind::kBool}, 1);
      if (has_first) holds = holds & (body_.size(first) <= 0);
      if (has_last) holds = holds & (body_.size(last) > 0);
      mask.condition = holds.bits() ? Ref() : holds;
      return holds.bits() != 0;
    }
    if (!mask.box) mask.box = body_.kernel.nest.whole_box();
    SymInt& low = mask.box->first[index.axis];
    SymInt& high = mask.box->last[index.axis];
    const int64_t step = std::abs(index.step);
    if (index.step > 0) {
      if (has_first) low = sym_max(low, floordiv(first + step - 1, step));
      if (has_last) high = sym_min(high, floordiv(last + step - 1, step));
    } else {
      if (has_first) high = sym_min(high, floordiv(-first, step) + 1);
      if (has_last) low = sym_max(low, floordiv(-last, step) + 1);
    }
    return low.is_symbolic() || high.is_symbolic() || low < high;
  }

  Ref within(const Mask& mask, Ref inside, Ref outside) {
    const Ref holds = body_.holds(mask);
    return holds ? select(holds, inside, outside) : inside;
  }

  // The element of operand `k`, which begins at `start` along `dim`, or `elsewhere` outside it.
  Ref part(size_t k, int64_t dim, SymInt start, Ref elsewhere) {
    Mask mask = mask_;
    if (!narrow(mask, dim, start, shape(k)[dim])) return elsewhere;
    Indices indices = at_;
    indices[dim].offset -= start;
    const Ref value = operand(k, indices, mask);
    return is_fixed(indices[dim]) && !shape(k)[dim].is_symbolic() ? value
                                                                  : within(mask, value, elsewhere);
  }

  Ref flipped() {
    Indices indices = at_;
    for (const int64_t d : get<DimsAttributes>().dims)
      indices[d] = {shape(0)[d] - 1 - at_[d].offset, at_[d].axis, -at_[d].step};
    return operand(0, indices, mask_);
  }

  Ref unsliced() {
    const auto& slice = get<SliceAttributes>();
    if (identical(slice.step, 1)) return part(0, slice.dim, slice.start, zero());
    const int64_t distance = at_[slice.dim].offset - slice.start;
    Indices indices = at_;
    indices[slice.dim] = {distance / slice.step};
    const bool hits = distance >= 0 && distance % slice.step == 0 &&
                      indices[slice.dim].offset < shape(0)[slice.dim];
    return hits ? operand(0, indices, mask_) : zero();
  }

  // Constant parts come first, since a margin of zeros then needs no test at all.
  Ref concatenated() {
    const int64_t dim = get<DimAttributes>().dim;
    Ref value = zero();
    for (const bool constants : {true, false}) {
      SymInt start = 0;
      for (size_t k = 0; k < term_.arity(); start += shape(k++)[dim]) {
        const SymInt end = start + shape(k)[dim];
        const bool misses = is_fixed(at_[dim]) && !start.is_symbolic() && !end.is_symbolic() &&
                            (at_[dim].offset < start || at_[dim].offset >= end);
        if (!misses && flow_.repeated_value(term_.inputs[k].datum).has_value() == constants)
          value = part(k, dim, start, value);
      }
    }
    return value;
  }

  Ref updated() {
    const Ref base = operand(0, at_, mask_);
    const IndexMap box = update_box(flow_, term_).value();
    Mask mask = mask_;
    Indices indices(shape(1).size());
    for (int64_t d = 0; d < std::ssize(box); ++d) {
      const int from = box[d].from;
      if (!narrow(mask, d, box[d].start, from == kNone ? SymInt(1) : shape(1)[from])) return base;
      if (from != kNone) indices[from] = {at_[d].offset - box[d].start, at_[d].axis, at_[d].step};
    }
    const Ref update = operand(1, indices, mask);
    if (!get<StridedAttributes>().accumulate) return within(mask, update, base);
    return within(mask, rounded_to(sum_of(base, update, output_.tangent), output_.type.dtype),
                  base);
  }

  Places& places_;
  Body& body_;
  const Flow& flow_;
  const Term& term_;
  const Datum& output_;
  const Indices& at_;
  const Mask& mask_;
};

bool always_has_rule(const Term& term) {
  return term.primitive->family == Family::kElementwise || term.is(kFull) || term.is(kIota) ||
         term.is(kEye) || term.is(kFlip) || term.is(kConcat);
}

}  // namespace

bool has_rule(const Term& term, const Geometry& geometry) {
  return always_has_rule(term) || term.is(kUnslice) ||
         (term.is(kStridedScatter) && geometry.first_shifted == 1);
}

bool can_inline(const Flow& flow, const Term& term) {
  // Each part of a join costs a test where its dim becomes a loop.
  if (term.is(kConcat) && term.inputs.size() > 16) return false;
  if (term.is(kUnslice)) return identical(term.attributes.as<SliceAttributes>().step, 1);
  return always_has_rule(term) || (term.is(kStridedScatter) && update_box(flow, term).has_value());
}

Ref value_at(Places& places, const Term& term, const Indices& at, const Mask& mask) {
  return Rule(places, term, at, mask).value();
}

}  // namespace lamina::internal::fusion
