// A safetensors file is the length of a JSON header, the header, and the tensors' bytes with no
// gap.
#include <algorithm>

#include "lamina/io/elements.h"
#include "lamina/io/formats.h"
#include "lamina/io/json.h"

namespace lamina {
namespace internal::stored {
namespace {

// The format's own limit.
constexpr uint64_t kLargestHeader = 100'000'000;
constexpr const char* kMetadataKey = "__metadata__";

constexpr std::pair<std::string_view, Encoding> kDTypes[] = {{"BOOL", {DType::kBool}},
                                                             {"U8", {DType::kUInt8}},
                                                             {"I8", {DType::kInt8}},
                                                             {"I16", {DType::kInt16}},
                                                             {"I32", {DType::kInt32}},
                                                             {"I64", {DType::kInt64}},
                                                             {"F8_E4M3", {DType::kFloat8E4M3FN}},
                                                             {"F8_E5M2", {DType::kFloat8E5M2}},
                                                             {"F16", {DType::kFloat16}},
                                                             {"BF16", {DType::kBFloat16}},
                                                             {"F32", {DType::kFloat32}},
                                                             {"F64", {DType::kFloat64}},
                                                             {"U16", {DType::kInt16, true}},
                                                             {"U32", {DType::kInt32, true}},
                                                             {"U64", {DType::kInt64, true}}};

Encoding encoding_of(std::string_view name) {
  for (const auto& [known, encoding] : kDTypes) {
    if (known == name) return encoding;
  }
  fail("Lamina has no dtype for ", shown(name));
}

std::string name_of(DType dtype) {
  for (const auto& [name, encoding] : kDTypes) {
    if (encoding.dtype == dtype) return std::string(name);
  }
  fail("safetensors has no ", dtype);
}

void check_header_size(uint64_t size) {
  if (size <= kLargestHeader) return;
  fail("a safetensors header has at most ", kLargestHeader, " bytes, and this one has ", size);
}

struct Parts {
  Json header;
  std::string_view data;
};

Parts split(std::string_view bytes) {
  Cursor cursor(bytes, "the header");
  const auto size = cursor.number<uint64_t>();
  if (size > std::min(kLargestHeader, cursor.rest().size())) refuse_other_formats(bytes);
  check_header_size(size);
  const std::string_view header = cursor.take(size);
  return {parse_json(header), cursor.rest()};
}

Metadata metadata_of(const Json& header) {
  Metadata metadata;
  for (const auto& [name, entries] : object_in(header)) {
    if (name != kMetadataKey || entries.is_null()) continue;
    for (const auto& entry : object_in(entries)) {
      metadata[entry.first] =
          within([&] { return string_in(entry.second); }, "the metadata ", shown(entry.first));
    }
  }
  return metadata;
}

struct Entry {
  const std::string* name;
  Encoding encoding;
  Shape shape;
  uint64_t begin;
  uint64_t end;
};

Entry entry_of(const std::string& name, const Json& fields) {
  const Encoding encoding = encoding_of(string_in(field_in(fields, "dtype")));
  std::vector<int64_t> sizes;
  for (const Json& size : list_in(field_in(fields, "shape"))) sizes.push_back(integer_in(size));
  const Shape shape = checked_shape(sizes);
  const Json::array_t& offsets = list_in(field_in(fields, "data_offsets"));
  if (offsets.size() != 2) fail("it needs two offsets, and has ", offsets.size());
  const int64_t begin = integer_in(offsets[0]);
  const int64_t end = integer_in(offsets[1]);
  const uint64_t needed = byte_count(shape, encoding.dtype);
  if (begin < 0 || end < begin || static_cast<uint64_t>(end - begin) != needed) {
    fail(string_in(field_in(fields, "dtype")), shape, " takes ", needed,
         " bytes, and its offsets are ", begin, " and ", end);
  }
  return {&name, encoding, shape, static_cast<uint64_t>(begin), static_cast<uint64_t>(end)};
}

// Throws unless the entries fill the data exactly.
void check_tiling(std::vector<Entry>& entries, uint64_t size) {
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) {
    return std::pair(a.begin, a.end) < std::pair(b.begin, b.end);
  });
  uint64_t filled = 0;
  for (size_t i = 0; i < entries.size(); ++i) {
    const Entry& entry = entries[i];
    if (entry.begin < filled) {
      fail("the tensors ", shown(*entries[i - 1].name), " and ", shown(*entry.name), " overlap");
    }
    if (entry.begin > filled) {
      fail(entry.begin - filled, " bytes before ", shown(*entry.name), " belong to no tensor");
    }
    filled = entry.end;
  }
  if (filled > size) {
    fail("it is cut short: the tensors take ", filled, " bytes, and it has ", size, " for them");
  }
  if (filled < size) fail(size - filled, " bytes at its end belong to no tensor");
}

Tensor tensor_of(const Entry& entry, const char* data, const std::shared_ptr<void>& owner) {
  const TensorType type = {entry.shape, entry.encoding.dtype};
  char* const first = const_cast<char*>(data) + entry.begin;
  const size_t size = entry.end - entry.begin;
  const bool aligned = reinterpret_cast<uintptr_t>(first) % element_size(type.dtype) == 0;
  if (owner != nullptr && aligned && size > 0) {
    return Dense::borrow(type, contiguous_strides(type.shape), first, owner);
  }
  Tensor copy = Dense::allocate(type);
  std::copy_n(first, size, as_dense(copy)->data<char>());
  return copy;
}

}  // namespace

Safetensors parse_safetensors(const Bytes& bytes) {
  const Parts parts = split(bytes.view);
  Safetensors file = {.metadata = metadata_of(parts.header)};
  std::vector<Entry> entries;
  for (const auto& member : object_in(parts.header)) {
    if (member.first == kMetadataKey) continue;
    entries.push_back(within([&] { return entry_of(member.first, member.second); }, "the tensor ",
                             shown(member.first)));
  }
  check_tiling(entries, parts.data.size());
  for (const Entry& entry : entries) {
    file.tensors[*entry.name] = within(
        [&] { return decoded(tensor_of(entry, parts.data.data(), bytes.owner), entry.encoding); },
        "the tensor ", shown(*entry.name));
  }
  return file;
}

void write_safetensors(Output& out, const NamedTensors& tensors, const Metadata& metadata) {
  // With the widest first, each tensor is aligned.
  std::vector<const NamedTensors::value_type*> order;
  for (const auto& entry : tensors) {
    if (entry.first == kMetadataKey) fail("the format reserves the name ", kMetadataKey);
    if (!entry.second.defined()) fail("the tensor ", shown(entry.first), " is undefined");
    order.push_back(&entry);
  }
  std::stable_sort(order.begin(), order.end(), [](const auto* a, const auto* b) {
    return element_size(a->second.dtype()) > element_size(b->second.dtype());
  });
  Json::object_t header;
  if (!metadata.empty()) {
    header.emplace(kMetadataKey, Json::object_t(metadata.begin(), metadata.end()));
  }
  SymInt end = 0;
  for (const auto* entry : order) {
    const Tensor& x = entry->second;
    const std::vector<int64_t> sizes(x.shape().begin(), x.shape().end());
    const int64_t begin = end;
    end += byte_count(checked_shape(sizes), x.dtype());
    header.emplace(entry->first,
                   Json::object_t{{"dtype", name_of(x.dtype())},
                                  {"shape", Json::array_t(sizes.begin(), sizes.end())},
                                  {"data_offsets", Json::array_t{begin, int64_t{end}}}});
  }
  std::string json = json_text(std::move(header));
  json.append((0 - sizeof(uint64_t) - json.size()) % kAlignment, ' ');
  check_header_size(json.size());
  out.append(packed(uint64_t{json.size()}));
  out.append(json);
  for (const auto* entry : order) out.append(bytes_of(on_host(entry->second)));
}

}  // namespace internal::stored

using namespace internal::stored;

NamedTensors io::load_safetensors(const std::filesystem::path& path) {
  return read_file("load_safetensors", path, parse_safetensors).tensors;
}

Metadata io::safetensors_metadata(const std::filesystem::path& path) {
  return read_file("safetensors_metadata", path,
                   [](const Bytes& bytes) { return metadata_of(split(bytes.view).header); });
}

void io::save_safetensors(const std::filesystem::path& path, const NamedTensors& tensors,
                          const Metadata& metadata) {
  write_file("save_safetensors", path,
             [&](Output& out) { write_safetensors(out, tensors, metadata); });
}

}  // namespace lamina
