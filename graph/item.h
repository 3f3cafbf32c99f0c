// The node that gives a symbol its value from a tensor's element.
#pragma once

#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

// kItem exists only in graphs, and every graph executor handles it. Its output is its operand.
extern const Primitive kItem;
struct ItemAttributes {
  SymInt symbol;
  // As for read_integer.
  const char* op;
  const char* remedy;
  int64_t min;
  int64_t max;
  static void fields(auto& field, auto&... a) {
    field("symbol", a.symbol...);
    field(hidden("op"), a.op...);
    field(hidden("remedy"), a.remedy...);
    field(hidden("min"), a.min...);
    field(hidden("max"), a.max...);
  }
};

// Whether a node has to run even if its outputs are unused, and may not be merged with another.
inline bool has_effect(const Primitive& primitive, AttributesRef attributes) {
  return primitive.draws || primitive.communicates || &primitive == &kItem ||
         (primitive.prints != nullptr && primitive.prints(attributes));
}

}  // namespace lamina::internal
