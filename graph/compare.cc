#include "lamina/graph/compare.h"

#include <algorithm>

namespace lamina::internal {

bool same_graph(const Graph& a, const Graph& b) {
  if (a.symbols() != nullptr || b.symbols() != nullptr) return false;
  // For each value of `a` that has been defined so far, the matching value of `b`.
  std::vector<size_t> like(a.value_count(), SIZE_MAX);
  const auto all = [](const auto& first, const auto& second, const auto& same) {
    return std::equal(first.begin(), first.end(), second.begin(), second.end(), same);
  };
  const auto made_alike = [&](Value x, Value y) {
    like[x.id] = y.id;
    return same_attribute(a.type(x), b.type(y));
  };
  const auto same_value = [&](Value x, Value y) { return like[x.id] == y.id; };
  const auto same_input = [&](const Node::Input& x, const Node::Input& y) {
    if (x.index() != y.index()) return false;
    const Value* value = std::get_if<Value>(&x);
    return value != nullptr ? same_value(*value, std::get<Value>(y))
                            : same_attribute(std::get<Scalar>(x), std::get<Scalar>(y));
  };
  const auto same_node = [&](const Node& x, const Node& y) {
    return &x.primitive() == &y.primitive() && all(x.inputs(), y.inputs(), same_input) &&
           x.raw_attributes().is_same(y.raw_attributes()) &&
           all(x.outputs(), y.outputs(), made_alike);
  };
  const auto same_write = [&](const Graph::Write& x, const Graph::Write& y) {
    return same_value(x.target, y.target) && same_value(x.value, y.value);
  };
  return a.nodes().size() == b.nodes().size() && all(a.inputs(), b.inputs(), made_alike) &&
         all(a.captures(), b.captures(), made_alike) && all(a.nodes(), b.nodes(), same_node) &&
         all(a.outputs(), b.outputs(), same_value) && all(a.writes(), b.writes(), same_write);
}

}  // namespace lamina::internal
