// Judges a stack one layer at a time, from the inside: vmap against a loop over the function below
// it, a derivative against that function's finite differences, and the rest against a plain call.
// The first layer's reference is the eager program, so the whole rests on that alone.
#pragma once

#include <string>

#include "lamina/test/property/stack.h"

namespace lamina::property {

struct Verdict {
  // Empty if all is well.
  std::string fault;
  // The layers that were judged, the last of which has the fault.
  size_t depth = 0;
  // The points that were replaced because the reference was unsound there: at a kink, or after an
  // overflow.
  int unsettled = 0;
};

// The seed chooses the inputs' values and strides. The stack ends early, at a layer whose results
// would be large.
Verdict judge(const Subject& program, const Stack& stack, uint64_t seed);

// The fault of `outer`, which claims to be `inner` under the layer.
Verdict judge_layer(const Layer& layer, const Subject& inner, const Subject& outer, uint64_t seed,
                    Layouts layouts);

// What a printed failure calls.
std::string fault_of(const ListFunction& f, const Shapes& inputs, bool writes_inputs,
                     const Stack& stack, uint64_t seed);

}  // namespace lamina::property
