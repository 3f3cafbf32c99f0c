// A program's derivatives, as functions of all its inputs. They are taken by the inputs of dtype
// `by`, of the floating-point outputs, along the fixed tangents and cotangents that the cases'
// format names.
#pragma once

#include <functional>

#include "lamina/test/conformance/case.h"

namespace lamina::conformance {

using ListFunction = std::function<Values(const Values&)>;

// One result per floating-point output.
ListFunction jvp_of(const ListFunction& f, DType by);

// These give one result per such input.
ListFunction vjp_of(const ListFunction& f, DType by);
ListFunction forward_over_reverse(const ListFunction& f, DType by);
ListFunction reverse_over_forward(const ListFunction& f, DType by);

// The vjp and the hvp by eager autograd.
ListFunction backward_of(const ListFunction& f, DType by);
ListFunction backward_twice(const ListFunction& f, DType by);

}  // namespace lamina::conformance
