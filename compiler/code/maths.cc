#include "lamina/compiler/code/maths.h"

namespace lamina::internal::ir {

Ref elementary(Library function, Ref x, Ref y) { return library(function, x, y); }

Ref sigmoid(Ref x) {
  const Ref small = elementary(Library::kExp, -abs(x));
  return select(x < 0, small, x.like(1)) / (1 + small);
}

}  // namespace lamina::internal::ir
