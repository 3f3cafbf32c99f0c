// Formatting helpers for graphs, which the op log shares.
#pragma once

#include <string>
#include <vector>

#include "lamina/dispatch/primitive.h"
#include "lamina/graph/graph.h"

namespace lamina::internal {

// "f32[3, 4]".
std::string short_type(const TensorType& type);

// "sum(%0, dims=[1])", given the text of each operand.
std::string call_text(const Primitive& primitive, std::vector<std::string> operands,
                      AttributesRef attributes);

// The name of each value, by id. One that an edit has orphaned is "?".
std::vector<std::string> value_names(const Graph& graph);
std::vector<std::string> operand_texts(const Node& node, const std::vector<std::string>& names);

}  // namespace lamina::internal
