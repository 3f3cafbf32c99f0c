// A safetensors checkpoint is one file, or a JSON index whose "weight_map" names each tensor's
// shard: a file in the index's folder.
#include <algorithm>
#include <list>

#include "lamina/io/files/json.h"
#include "lamina/io/tensors/safetensors.h"

namespace lamina {
namespace internal::stored {
namespace {

using std::filesystem::path;

constexpr uint64_t kLargestIndex = 100'000'000;

bool is_index(const path& file) { return file.extension() == ".json"; }

Json parse_index(const Input& input) {
  input.refuse_other_formats();
  if (input.size() > kLargestIndex) {
    fail("an index has at most ", kLargestIndex, " bytes, and this one has ", input.size());
  }
  Json index = parse_json(input.read(0, input.size()));
  if (!index.contains("weight_map")) fail("it is no index of shards: it has no \"weight_map\"");
  return index;
}

// Only the name is checked. A shard may be a symbolic link, as all are in Hugging Face's cache.
std::string shard_name(const Json& json) {
  const path name = string_in(json);
  if (name.empty() || name.is_absolute() || std::count(name.begin(), name.end(), "..") != 0) {
    fail(shown(name.native()), " is not the name of a file inside the index's folder");
  }
  return name.lexically_normal();
}

struct Shard {
  Shard(const path& folder, std::string name)
      : name(std::move(name)),
        input(folder / this->name),
        file(input.unless_changed([&] { return SafetensorsFile(input); })) {}

  std::string name;
  Input input;
  SafetensorsFile file;
  // The chosen ones among its tensors.
  std::vector<std::string> wanted;
};

// Throws unless the shard holds just the tensors that the index puts there.
void check_contents(const Shard& shard, const std::set<std::string>& listed) {
  const Members held = shard.file.members();
  for (const std::string& name : listed) {
    if (!held.contains(name))
      fail("it lacks the tensor ", shown(name), ", which the index puts there");
  }
  for (const auto& [name, member] : held) {
    if (listed.contains(name)) continue;
    fail("it holds the tensor ", shown(name), ", which the index does not put there");
  }
}

// The shards that hold the chosen tensors. All are checked before any data is read.
std::list<Shard> open_shards(const path& folder, const Input& input, const io::Names& names) {
  const Json index = parse_index(input);
  std::map<std::string, std::string> shard_of;
  std::map<std::string, std::set<std::string>> listed;
  for (const auto& entry : object_in(field_in(index, "weight_map"))) {
    const std::string shard =
        within([&] { return shard_name(entry.second); }, "the shard of ", shown(entry.first));
    shard_of[entry.first] = shard;
    listed[shard].insert(entry.first);
  }
  std::map<std::string, std::vector<std::string>> wanted;
  for (const std::string& name : chosen(shard_of, names)) wanted[shard_of[name]].push_back(name);
  std::list<Shard> shards;
  for (auto& entry : wanted) {
    const auto open = [&] {
      Shard& shard = shards.emplace_back(folder, entry.first);
      shard.wanted = std::move(entry.second);
      check_contents(shard, listed[shard.name]);
    };
    within(open, "the shard ", shown(entry.first));
  }
  return shards;
}

NamedTensors load_shards(const std::list<Shard>& shards,
                         const io::LoadSafetensorsOptions& options) {
  NamedTensors tensors;
  for (const Shard& shard : shards) {
    const io::Names names = options.names.list() ? io::Names(shard.wanted) : io::Names();
    const auto load = [&] { return shard.file.load(names, options.map); };
    tensors.merge(
        within([&] { return shard.input.unless_changed(load); }, "the shard ", shown(shard.name)));
  }
  return tensors;
}

Metadata metadata_of_index(const Json& index) {
  Metadata metadata;
  const auto found = index.find("metadata");
  if (found == index.end() || found->is_null()) return metadata;
  for (const auto& [key, value] : object_in(*found)) {
    metadata[key] = value.is_string() ? string_in(value) : value.dump();
  }
  return metadata;
}

}  // namespace
}  // namespace internal::stored

using namespace internal::stored;

NamedTensors io::load_safetensors(const path& path, const LoadSafetensorsOptions& options) {
  return read_file("load_safetensors", path, [&](const Input& input) {
    if (!is_index(path)) return SafetensorsFile(input).load(options.names, options.map);
    return load_shards(open_shards(path.parent_path(), input, options.names), options);
  });
}

Members io::list_safetensors(const path& path) {
  return read_file("list_safetensors", path, [&](const Input& input) {
    if (!is_index(path)) return SafetensorsFile(input).members();
    Members members;
    for (const Shard& shard : open_shards(path.parent_path(), input, {})) {
      members.merge(shard.file.members());
    }
    return members;
  });
}

Metadata io::safetensors_metadata(const path& path) {
  return read_file("safetensors_metadata", path, [&](const Input& input) -> Metadata {
    if (!is_index(path)) return SafetensorsFile(input).metadata();
    return metadata_of_index(parse_index(input));
  });
}

void io::save_safetensors(const path& path, const NamedTensors& tensors, const Metadata& metadata) {
  write_file("save_safetensors", path,
             [&](Output& out) { write_safetensors(out, tensors, metadata); });
}

}  // namespace lamina
