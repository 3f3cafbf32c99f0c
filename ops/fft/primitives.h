// The primitive of Fourier transforms: the contract between ops/fft/ and the backends.
#pragma once

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// The discrete Fourier transform over some dims. The operand and the output are float32 or float64,
// and a complex side is given as pairs. No transformed dim is empty.
extern const Primitive kFft;
struct FftAttributes {
  // With a real side, the complex one has only the first length / 2 + 1 entries of the last of
  // `dims`. kToReal transforms that dim last, and ignores the imaginary parts that symmetry
  // forbids.
  enum Kind : uint8_t { kComplex, kFromReal, kToReal } kind;
  static constexpr const char* kKindNames[] = {"complex", "from_real", "to_real"};
  friend constexpr auto& names_of(Kind /*value*/) { return kKindNames; }

  // Distinct, and at least one.
  Dims dims;
  // The length of the signal along the last of `dims`.
  SymInt length;
  // Whether the exponent is positive.
  bool inverse;
  // The result is divided by the number of points to the power `halves` / 2, which is 0, 1/2 or 1.
  int64_t halves;

  static void fields(auto& field, auto&... a) {
    field("kind", a.kind...);
    field("dims", a.dims...);
    field("length", a.length...);
    field("inverse", a.inverse...);
    field("halves", a.halves...);
  }
};

}  // namespace lamina::internal
