#include "lamina/io/tensors/safetensors.h"

#include <algorithm>

#include "lamina/core/types/pairs.h"
#include "lamina/io/files/json.h"

namespace lamina::internal::stored {
namespace {

// The format's own limit.
constexpr uint64_t kLargestHeader = 100'000'000;
constexpr const char* kMetadataKey = "__metadata__";
// The format has no complex128. Such a tensor is stored as its pairs, with this and its name as a
// key of the metadata.
constexpr std::string_view kComplexKey = "lamina.complex128:";

// An unsigned dtype that Lamina lacks is read through the signed one of its width.
std::optional<Encoding> encoding_of(std::string_view name) {
  const auto spelled = [](std::string_view as) {
    return dtype_spelled(&DTypeInfo::safetensors_name, as);
  };
  if (const std::optional<DType> dtype = spelled(name)) return Encoding{*dtype};
  const auto with_sign = name.starts_with('U') ? spelled(text("I", name.substr(1))) : std::nullopt;
  return with_sign ? std::optional(Encoding{*with_sign, /*is_unsigned=*/true}) : std::nullopt;
}

std::string complex_key(const std::string& name) { return std::string(kComplexKey) + name; }

void check_header_size(uint64_t size) {
  if (size <= kLargestHeader) return;
  fail("a safetensors header has at most ", kLargestHeader, " bytes, and this one has ", size);
}

std::string header_text(const Input& input) {
  uint64_t size = 0;
  if (input.size() < sizeof size) fail("it is cut short: it has only ", input.size(), " bytes");
  input.read(0, reinterpret_cast<char*>(&size), sizeof size);
  const uint64_t left = input.size() - sizeof size;
  if (size > std::min(kLargestHeader, left)) input.refuse_other_formats();
  if (size > kLargestHeader && input.read(0, 1) == "{") {
    fail("it begins as JSON does. If it is the index of shards, its name must end in \".json\".");
  }
  check_header_size(size);
  if (size > left) fail("it is cut short: the header takes ", size, " bytes, and it has ", left);
  return input.read(sizeof size, size);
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

using Entry = SafetensorsFile::Entry;

Entry entry_of(const Json& fields) {
  const std::string& type = string_in(field_in(fields, "dtype"));
  std::vector<int64_t> sizes;
  for (const Json& size : list_in(field_in(fields, "shape"))) sizes.push_back(integer_in(size));
  const Shape shape = checked_shape(sizes);
  const Json::array_t& offsets = list_in(field_in(fields, "data_offsets"));
  if (offsets.size() != 2) fail("it needs two offsets, and has ", offsets.size());
  const int64_t begin = integer_in(offsets[0]);
  const int64_t end = integer_in(offsets[1]);
  const bool ordered = begin >= 0 && end >= begin;
  Entry entry = {
      {std::nullopt, type, shape}, static_cast<uint64_t>(begin), static_cast<uint64_t>(end)};
  if (const std::optional<Encoding> encoding = encoding_of(type)) {
    const uint64_t needed = byte_count(shape, encoding->dtype);
    if (!ordered || entry.end - entry.begin != needed) {
      fail(type, shape, " takes ", needed, " bytes, and its offsets are ", begin, " and ", end);
    }
    entry.member.dtype = loaded_dtype(*encoding);
  }
  if (!ordered) fail("no bytes lie between its offsets ", begin, " and ", end);
  return entry;
}

// Throws unless the entries fill the data exactly.
void check_tiling(const std::map<std::string, Entry>& entries, uint64_t size) {
  std::vector<std::tuple<uint64_t, uint64_t, std::string_view>> ranges;
  ranges.reserve(entries.size());
  for (const auto& [name, entry] : entries) ranges.emplace_back(entry.begin, entry.end, name);
  std::sort(ranges.begin(), ranges.end());
  uint64_t filled = 0;
  std::string_view previous;
  for (const auto& [begin, end, name] : ranges) {
    if (begin < filled) fail("the tensors ", shown(previous), " and ", shown(name), " overlap");
    if (begin > filled) fail(begin - filled, " bytes before ", shown(name), " belong to no tensor");
    filled = end;
    previous = name;
  }
  if (filled > size) {
    fail("it is cut short: the tensors take ", filled, " bytes, and it has ", size, " for them");
  }
  if (filled < size) fail(size - filled, " bytes at its end belong to no tensor");
}

}  // namespace

SafetensorsFile::SafetensorsFile(const Input& input) : input_(input) {
  const std::string text = header_text(input);
  const Json header = parse_json(text);
  data_start_ = sizeof(uint64_t) + text.size();
  metadata_ = metadata_of(header);
  for (const auto& field : object_in(header)) {
    if (field.first == kMetadataKey) continue;
    entries_[field.first] =
        within([&] { return entry_of(field.second); }, "the tensor ", shown(field.first));
  }
  for (auto& [name, entry] : entries_) {
    io::Member& member = entry.member;
    // Another program may have kept the metadata and changed the tensor.
    if (metadata_.erase(complex_key(name)) == 0 || member.dtype != DType::kFloat64 ||
        member.shape.empty() || member.shape.back() != 2) {
      continue;
    }
    member.dtype = DType::kComplex128;
    member.shape.pop_back();
  }
  check_tiling(entries_, input.size() - data_start_);
}

Members SafetensorsFile::members() const {
  Members members;
  for (const auto& [name, entry] : entries_) members.emplace(name, entry.member);
  return members;
}

Tensor SafetensorsFile::read(const Entry& entry, const std::shared_ptr<char>& mapping) const {
  const std::optional<Encoding> encoding = encoding_of(entry.member.stored_type);
  if (!encoding) fail<NoDTypeError>("Lamina has no dtype for ", shown(entry.member.stored_type));
  const bool is_pairs = entry.member.dtype == DType::kComplex128;
  const TensorType type = {entry.member.shape, is_pairs ? DType::kComplex128 : encoding->dtype};
  const uint64_t position = data_start_ + entry.begin;
  if (mapping != nullptr && position % element_size(real_dtype(type.dtype)) == 0 &&
      entry.end > entry.begin) {
    return decoded(
        Dense::borrow(type, contiguous_strides(type.shape), mapping.get() + position, mapping),
        *encoding);
  }
  const Tensor raw = Dense::allocate(type);
  input_.read(position, as_dense(raw)->data<char>(), entry.end - entry.begin);
  return decoded(raw, *encoding);
}

NamedTensors SafetensorsFile::load(const io::Names& names, bool map) const {
  const std::shared_ptr<char> mapping = map ? input_.map() : nullptr;
  NamedTensors tensors;
  for (const std::string& name : chosen(entries_, names)) {
    tensors[name] = load_member(name, names, [&] { return read(entries_.at(name), mapping); });
  }
  return tensors;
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
  Json::object_t notes(metadata.begin(), metadata.end());
  SymInt end = 0;
  for (const auto* entry : order) {
    const Tensor& x = entry->second;
    const TensorType type = x.dtype() == DType::kComplex128 ? pair_type(x.type()) : x.type();
    if (type.dtype != x.dtype()) notes[complex_key(entry->first)] = "pairs";
    const std::vector<int64_t> sizes(type.shape.begin(), type.shape.end());
    const int64_t begin = end;
    end += byte_count(checked_shape(sizes), type.dtype);
    header.emplace(entry->first,
                   Json::object_t{{"dtype", info_of(type.dtype).safetensors_name},
                                  {"shape", Json::array_t(sizes.begin(), sizes.end())},
                                  {"data_offsets", Json::array_t{begin, int64_t{end}}}});
  }
  if (!notes.empty()) header.emplace(kMetadataKey, std::move(notes));
  std::string json = json_text(std::move(header));
  json.append((0 - sizeof(uint64_t) - json.size()) % kAlignment, ' ');
  check_header_size(json.size());
  out.append(packed(uint64_t{json.size()}));
  out.append(json);
  for (const auto* entry : order) out.append(bytes_of(on_host(entry->second)));
}

}  // namespace lamina::internal::stored
