// The stored form of each primitive: its name in files, and its attributes.
#pragma once

#include "lamina/io/graph/values.h"

namespace lamina::internal::stored {

struct AttributeForm {
  Json (*encode)(Encoder& encoder, AttributesRef attributes);
  OwnedAttributes (*decode)(Decoder& decoder, const Json& json);
};

struct Form {
  const Primitive* primitive;
  // It never changes, whatever the primitive comes to be called.
  std::string_view name;
  // Null if it has none.
  const AttributeForm* attributes = nullptr;
};

// Null if there is none.
const Form* find_form(const Primitive& primitive);
const Form* find_form(std::string_view name);

// Whether the nodes of this primitive hold graphs. Their attributes are the parts of a Control.
bool is_control(const Primitive& primitive);

}  // namespace lamina::internal::stored
