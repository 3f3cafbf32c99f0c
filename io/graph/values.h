// The stored form of each kind of value that a graph's types and attributes hold.
//
// Whatever nodes share is stored in tables and referred to by name: symbolic sizes with their
// guards, tensors, and generators.
#pragma once

#include <array>
#include <map>
#include <set>

#include "lamina/fake/symbolic/shape_env.h"
#include "lamina/graph/item.h"
#include "lamina/io/files/json.h"
#include "lamina/io/tensors/safetensors.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::stored {

// The metadata of the safetensors file that holds a graph. A change to any stored form needs a new
// version, and a reader for the old one.
inline constexpr const char* kVersionKey = "lamina.graph.version";
inline constexpr const char* kGraphKey = "lamina.graph";
inline constexpr const char* kGraphVersion = "1";

// The primitive that files call `name`, or null. Files hold the names of primitives and of their
// attributes' fields, so those never change.
const Primitive* stored_primitive(std::string_view name);

// Whether the nodes of this primitive hold graphs. Their attributes are the parts of a Control.
bool is_control(const Primitive& primitive);

struct Safetensors {
  NamedTensors tensors;
  Metadata metadata;
};

// Throws unless the file holds a graph that is safe to run.
io::LoadedGraph graph_of(const Safetensors& file);

class Encoder {
 public:
  // `symbols` may be null.
  explicit Encoder(const Symbols* symbols) : symbols_(static_cast<const ShapeEnv*>(symbols)) {}

  Json operator()(bool value) { return value; }
  Json operator()(int64_t value) { return value; }
  Json operator()(const char* value) { return value == nullptr ? Json() : Json(value); }
  Json operator()(SymInt value);
  Json operator()(const Scalar& value);
  Json operator()(DType value);
  Json operator()(Device value);
  Json operator()(const EnumField& field) { return field.names[*field.value]; }
  Json operator()(const TensorType& value);
  Json operator()(const Tensor& value);
  Json operator()(const std::shared_ptr<GeneratorState>& value);
  template <class T>
  Json operator()(const std::optional<T>& value) {
    return value ? (*this)(*value) : Json();
  }
  template <class List, class = typename List::iterator>
  Json operator()(const List& values) {
    Json::array_t list;
    for (const auto& value : values) list.push_back((*this)(value));
    return list;
  }

  Json attributes(const AttributeSchema& schema, AttributesRef attributes);

  // Adds the tables, once all else is encoded. `reads` are the attributes of the item nodes.
  void add_tables(Json::object_t& file, const std::vector<ItemAttributes>& reads);

  NamedTensors tensors;

 private:
  std::string name_of(size_t entry);
  Json terms_of(const Polynomial& sum);
  Json definition_of(size_t entry, const std::vector<ItemAttributes>& reads);
  Json guards();

  const ShapeEnv* symbols_;
  std::set<size_t> used_;
  std::vector<std::shared_ptr<GeneratorState>> generators_;
};

class Decoder {
 public:
  // Reads the tables of `file`. While the decoder lives, the file's symbolic sizes can be compared,
  // and a comparison that the stored guards do not decide adds a guard.
  Decoder(const Json& file, const NamedTensors& tensors);

  void operator()(const Json& json, bool& value) { value = boolean_in(json); }
  void operator()(const Json& json, int64_t& value) { value = integer_in(json); }
  // The string is interned, and never freed.
  void operator()(const Json& json, const char*& value);
  void operator()(const Json& json, SymInt& value);
  void operator()(const Json& json, Scalar& value);
  void operator()(const Json& json, DType& value);
  void operator()(const Json& json, Device& value);
  void operator()(const Json& json, const EnumField& field);
  void operator()(const Json& json, TensorType& value);
  void operator()(const Json& json, Tensor& value);
  void operator()(const Json& json, std::shared_ptr<GeneratorState>& value);
  template <class T>
  void operator()(const Json& json, std::optional<T>& value) {
    if (!json.is_null()) (*this)(json, value.emplace());
  }
  template <class T>
  void operator()(const Json& json, lists::IntegerList<T>& values) {
    for (const Json& entry : list_in(json)) (*this)(entry, values.emplace_back());
  }
  template <class T, size_t kCount>
  void operator()(const Json& json, std::array<T, kCount>& values) {
    for (size_t i = 0; i < kCount; ++i) (*this)(entries(json, kCount)[i], values[i]);
  }

  template <class T>
  T as(const Json& json) {
    T value = {};
    (*this)(json, value);
    return value;
  }

  OwnedAttributes attributes(const AttributeSchema& schema, const Json& json);

  // A list of exactly `count`.
  static const Json::array_t& entries(const Json& json, size_t count);

  // A symbol's range is not checked at run time, so the symbol must be bound from the source that
  // its kind names. Throws unless each of `sizes` is a constant or a symbol with this prefix.
  void check_symbols(const Shape& sizes, char prefix) const;
  // Throws unless `item` is the next symbol that is read from data, or is null and none is left.
  void check_next_read(const ItemAttributes* item);

  // Null if there are none.
  std::shared_ptr<const Symbols> symbols() const;

 private:
  SymInt sum_of(const Json& terms);
  SymInt add_symbol(const Json& definition);
  SymInt add_size(const Json& definition);
  void add_guard(const Json& guard);

  const NamedTensors& tensors_;
  std::shared_ptr<ShapeEnv> symbols_ = std::make_shared<ShapeEnv>();
  SymbolScope scope_{symbols_};
  std::map<std::string, SymInt> sizes_;
  std::vector<ItemAttributes> reads_;
  size_t reads_seen_ = 0;
  std::vector<std::shared_ptr<GeneratorState>> generators_;
};

}  // namespace lamina::internal::stored
