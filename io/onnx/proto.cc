// The numbers in the cases are the fields' numbers in ONNX's schema.
#include "lamina/io/onnx/proto.h"

#include <algorithm>

// A namespace of its own, so that it cannot clash with a protozero of the user's.
#define protozero lamina_protozero  // NOLINT(readability-identifier-naming)
#include <protozero/pbf_reader.hpp>
#undef protozero

namespace lamina::internal::onnx::proto {
namespace {

namespace wire = ::lamina_protozero;
using Kind = wire::pbf_wire_type;

// Protocol buffers' own limit.
constexpr uint64_t kMaxFileBytes = (uint64_t{1} << 31) - 1;
// A field of two bytes can become a record of two hundred, so their number is limited too.
constexpr int64_t kMaxRecords = int64_t{1} << 22;

// A cursor over the fields of a message, which checks the wire type of each that is read.
class Message {
 public:
  Message(std::string_view bytes, int64_t& records, int depth)
      : reader_(bytes.data(), bytes.size()), records_(records), depth_(depth) {}

  // Moves to the next field, past the present one if nothing read it.
  bool next() {
    if (unread_) reader_.skip();
    return unread_ = reader_.next();
  }
  uint32_t field() const { return reader_.tag(); }

  int64_t integer() { return take(Kind::varint).get_int64(); }
  std::string_view text() {
    if (++records_ > kMaxRecords) fail("it has more than ", kMaxRecords, " names and records");
    const wire::data_view view = take(Kind::length_delimited).get_view();
    return {view.data(), view.size()};
  }
  Message message() {
    // A graph, a node and an attribute make one level.
    if (depth_ > 3 * kMaxDepth) fail("its graphs are nested more than ", kMaxDepth, " deep");
    return {text(), records_, depth_ + 1};
  }

  // A list may be packed, or have a field for each entry.
  void append_integers(std::vector<int64_t>& list) {
    if (!is_packed()) return list.push_back(integer());
    for (const int64_t each : take(Kind::length_delimited).get_packed_int64()) list.push_back(each);
  }
  void append_floats(std::vector<double>& list) {
    if (!is_packed()) return list.push_back(take(Kind::fixed32).get_float());
    for (const float each : take(Kind::length_delimited).get_packed_float()) list.push_back(each);
  }
  void append_doubles(std::vector<double>& list) {
    if (!is_packed()) return list.push_back(take(Kind::fixed64).get_double());
    for (const double each : take(Kind::length_delimited).get_packed_double()) list.push_back(each);
  }

 private:
  bool is_packed() const { return reader_.wire_type() == Kind::length_delimited; }

  wire::pbf_reader& take(Kind kind) {
    if (reader_.wire_type() != kind) {
      fail("it is damaged, or is no ONNX model: field ", field(), " has the wrong wire type");
    }
    unread_ = false;
    return reader_;
  }

  wire::pbf_reader reader_;
  int64_t& records_;
  int depth_;
  bool unread_ = false;
};

std::string_view domain_of(Message& in) {
  const std::string_view domain = in.text();
  return domain == "ai.onnx" ? "" : domain;
}

void read_opset(Message in, int64_t& standard) {
  std::string_view domain;
  int64_t version = 0;
  while (in.next()) {
    if (in.field() == 1) {
      domain = domain_of(in);
    } else if (in.field() == 2) {
      version = in.integer();
    }
  }
  if (domain.empty()) standard = version;
}

std::pair<std::string_view, std::string_view> read_entry(Message in) {
  std::string_view parts[2];
  while (in.next()) {
    if (const uint32_t field = in.field(); field <= 2) parts[field - 1] = in.text();
  }
  return {parts[0], parts[1]};
}

// clang-format off
Tensor read_tensor(Message in) {
  Tensor x;
  while (in.next()) {
    switch (in.field()) {
      case 1: in.append_integers(x.dims); break;
      case 2: x.type = in.integer(); break;
      case 4: in.append_floats(x.numbers); break;
      case 5: case 7: in.append_integers(x.integers); break;
      case 8: x.name = in.text(); break;
      case 9: x.raw = in.text(); break;
      case 10: in.append_doubles(x.numbers); break;
      case 13: x.external.insert(read_entry(in.message())); break;
      case 14: x.is_external = in.integer() == 1; break;
      default: break;
    }
  }
  return x;
}

Graph read_graph(Message in);

Attribute read_attribute(Message in) {
  Attribute a;
  int64_t type = 0;
  while (in.next()) {
    switch (in.field()) {
      case 1: a.name = in.text(); break;
      case 2: case 7: in.append_floats(a.numbers); break;
      case 3: case 8: in.append_integers(a.integers); break;
      case 4: case 9: a.words.push_back(in.text()); break;
      case 5: a.tensor = std::make_unique<Tensor>(read_tensor(in.message())); break;
      case 6: a.graph = std::make_unique<Graph>(read_graph(in.message())); break;
      case 20: type = in.integer(); break;
      case 21: a.reference = in.text(); break;
      default: break;
    }
  }
  // A writer may leave out a single value that is zero or empty.
  if (type == 1) a.numbers.resize(1);
  if (type == 2) a.integers.resize(1);
  if (type == 3) a.words.resize(1);
  return a;
}

Node read_node(Message in) {
  Node node;
  while (in.next()) {
    switch (in.field()) {
      case 1: node.inputs.push_back(in.text()); break;
      case 2: node.outputs.push_back(in.text()); break;
      case 3: node.name = in.text(); break;
      case 4: node.op = in.text(); break;
      case 5: node.attributes.push_back(read_attribute(in.message())); break;
      case 7: node.domain = domain_of(in); break;
      case 8: node.overload = in.text(); break;
      default: break;
    }
  }
  return node;
}

Dim read_dim(Message in) {
  Dim dim;
  while (in.next()) {
    switch (in.field()) {
      case 1: dim.size = in.integer(); break;
      case 2: dim.name = in.text(); break;
      default: break;
    }
  }
  // Some exporters write an open dim as -1 or "?".
  if (dim.size < 0) dim.size.reset();
  if (dim.name == "?") dim.name = {};
  return dim;
}

void read_tensor_type(Message in, Port& port) {
  while (in.next()) {
    if (in.field() == 1) {
      port.type = in.integer();
    } else if (in.field() == 2) {
      std::vector<Dim>& dims = port.dims.emplace();
      for (Message shape = in.message(); shape.next();) {
        if (shape.field() == 1) dims.push_back(read_dim(shape.message()));
      }
    }
  }
}

void read_type(Message in, Port& port) {
  while (in.next()) {
    switch (in.field()) {
      case 1: read_tensor_type(in.message(), port); break;
      case 4: port.other_kind = "a sequence"; break;
      case 5: port.other_kind = "a map"; break;
      case 7: port.other_kind = "an opaque value"; break;
      case 8: port.other_kind = "a sparse tensor"; break;
      case 9: port.other_kind = "an optional value"; break;
      default: break;
    }
  }
}

Port read_port(Message in) {
  Port port;
  while (in.next()) {
    switch (in.field()) {
      case 1: port.name = in.text(); break;
      case 2: read_type(in.message(), port); break;
      default: break;
    }
  }
  return port;
}

std::string_view read_sparse_name(Message in) {
  while (in.next()) {
    if (in.field() == 1) return read_tensor(in.message()).name;
  }
  return {};
}

Graph read_graph(Message in) {
  Graph graph;
  while (in.next()) {
    switch (in.field()) {
      case 1: graph.nodes.push_back(read_node(in.message())); break;
      case 5: graph.initializers.push_back(read_tensor(in.message())); break;
      case 11: graph.inputs.push_back(read_port(in.message())); break;
      case 12: graph.outputs.push_back(read_port(in.message())); break;
      case 15: graph.sparse_initializers.push_back(read_sparse_name(in.message())); break;
      default: break;
    }
  }
  return graph;
}

Function read_function(Message in) {
  Function f;
  while (in.next()) {
    switch (in.field()) {
      case 1: f.name = in.text(); break;
      case 4: f.inputs.push_back(in.text()); break;
      case 5: f.outputs.push_back(in.text()); break;
      case 7: f.nodes.push_back(read_node(in.message())); break;
      case 9: read_opset(in.message(), f.opset); break;
      case 10: f.domain = domain_of(in); break;
      case 11: f.defaults.push_back(read_attribute(in.message())); break;
      case 13: f.overload = in.text(); break;
      default: break;
    }
  }
  return f;
}

void read_fields(Message in, Model& model) {
  while (in.next()) {
    switch (in.field()) {
      case 7: model.graph = read_graph(in.message()); break;
      case 8: read_opset(in.message(), model.opset); break;
      case 25: model.functions.push_back(read_function(in.message())); break;
      default: break;
    }
  }
}
// clang-format on

// Steps over the outermost fields on disk, so that a file that is cut short, or is something else,
// is refused before it is read into memory.
void check_outline(const stored::Input& file) {
  constexpr uint64_t kLongestHead = uint64_t{2} * wire::max_varint_length;
  constexpr int kMostChecked = 4096;
  uint64_t position = 0;
  for (int i = 0; i < kMostChecked && position < file.size(); ++i) {
    const std::string head = file.read(position, std::min(kLongestHead, file.size() - position));
    const char* at = head.data();
    const uint64_t key = wire::decode_varint(&at, head.data() + head.size());
    const auto kind = static_cast<Kind>(key & 7);
    if (key < 8 || (kind != Kind::varint && kind != Kind::length_delimited)) {
      fail("it is damaged, or is no ONNX model: no field starts at byte ", position);
    }
    const uint64_t value = wire::decode_varint(&at, head.data() + head.size());
    position += at - head.data();
    if (kind == Kind::varint) continue;
    if (value > file.size() - position) {
      fail("it is cut short, or is no ONNX model: a field has ", value, " bytes, and ",
           file.size() - position, " are left");
    }
    position += value;
  }
}

}  // namespace

Model read_model(const stored::Input& file) {
  if (file.size() > kMaxFileBytes) {
    fail("it has ", file.size(), " bytes, and an ONNX file has less than 2 GiB.\n",
         "  Export a larger model with external data.");
  }
  Model model;
  try {
    try {
      check_outline(file);
    } catch (const Error&) {
      file.refuse_other_formats();
      throw;
    }
    model.bytes = std::make_unique<const std::string>(file.read(0, file.size()));
    int64_t records = 0;
    read_fields(Message(*model.bytes, records, 0), model);
  } catch (const wire::exception& error) {
    fail("it is damaged, or is no ONNX model: ", error.what());
  }
  if (model.graph.outputs.empty()) fail("it is no ONNX model: it has no graph with an output");
  return model;
}

}  // namespace lamina::internal::onnx::proto
