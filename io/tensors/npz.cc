// A .npz file is a zip archive of .npy files.
#include <algorithm>

#include "lamina/io/files/zip_reader.h"
#include "lamina/io/files/zip_writer.h"
#include "lamina/io/tensors/members.h"
#include "lamina/io/tensors/npy.h"

namespace lamina {
namespace internal::stored {
namespace {

constexpr std::string_view kSuffix = ".npy";

// What a file manager adds when it packs a folder.
bool is_litter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

// By their names without the suffix.
std::map<std::string, ZipMember> members_of(const ZipArchive& archive) {
  std::map<std::string, ZipMember> members;
  for (const ZipMember& member : archive.members()) {
    std::string_view name = member.name;
    if (is_litter(name)) continue;
    if (name.ends_with("/data.pkl")) fail("it is what torch.save writes, which is a pickle");
    if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
    if (!members.emplace(name, member).second) fail("the name ", shown(name), " appears twice");
  }
  return members;
}

// A member whose header has been read.
class OpenMember {
 public:
  OpenMember(const ZipArchive& archive, const ZipMember& member)
      : unzipper_(archive, member),
        reader_(member.size, [this](char* into, size_t count) { unzipper_.read(into, count); }),
        header_(reader_.header()) {
    if (!header_ && member.name.ends_with(kSuffix)) fail("it does not begin as a .npy file does");
  }

  io::Member description() const {
    if (!header_) return {};
    const std::optional<Encoding> encoding = header_->encoding();
    return {encoding ? std::optional(loaded_dtype(*encoding)) : std::nullopt, header_->descr,
            header_->shape};
  }

  Tensor array() {
    try {
      if (!header_) fail<NoDTypeError>("it is not a .npy file");
      Tensor array = reader_.array(*header_);
      unzipper_.finish();
      return array;
    } catch (const NoDTypeError&) {
      // Damage to a header or a value must not pass for a type that Lamina lacks.
      unzipper_.finish();
      throw;
    }
  }

 private:
  Unzipper unzipper_;
  NpyReader reader_;
  std::optional<NpyHeader> header_;
};

NamedTensors load_arrays(const Input& input, const io::LoadNpzOptions& options) {
  const ZipArchive archive(input);
  const std::map<std::string, ZipMember> members = members_of(archive);
  const std::set<std::string> names = chosen(members, options.names);
  uint64_t total = 0;
  for (const std::string& name : names) total += members.at(name).size;
  const uint64_t limit =
      options.max_bytes.value_or(std::max<uint64_t>(uint64_t{1} << 30, 100 * input.size()));
  if (total > limit) {
    fail("its ", input.size(), " bytes would unpack to ", total, ": the limit is ", limit,
         ".\n  If that is as it should be, raise the option max_bytes.");
  }
  NamedTensors tensors;
  for (const std::string& name : names) {
    tensors[name] = load_member(name, options.names,
                                [&] { return OpenMember(archive, members.at(name)).array(); });
  }
  return tensors;
}

}  // namespace
}  // namespace internal::stored

using namespace internal::stored;

NamedTensors io::load_npz(const std::filesystem::path& path, const LoadNpzOptions& options) {
  return read_file("load_npz", path,
                   [&](const Input& input) { return load_arrays(input, options); });
}

Members io::list_npz(const std::filesystem::path& path) {
  return read_file("list_npz", path, [](const Input& input) {
    const ZipArchive archive(input);
    Members members;
    for (const auto& entry : members_of(archive)) {
      members[entry.first] = within([&] { return OpenMember(archive, entry.second).description(); },
                                    "the member ", shown(entry.first));
    }
    return members;
  });
}

void io::save_npz(const std::filesystem::path& path, const NamedTensors& tensors,
                  const SaveNpzOptions& options) {
  write_file("save_npz", path, [&](Output& out) {
    Zipper zipper(out, options.compress);
    for (const auto& entry : tensors) {
      if (!entry.second.defined())
        internal::fail("the tensor ", shown(entry.first), " is undefined");
      const auto add = [&] {
        zipper.add(entry.first + std::string(kSuffix),
                   {npy_header_of(entry.second), bytes_of(on_host(entry.second))});
      };
      within(add, "the tensor ", shown(entry.first));
    }
    zipper.finish();
  });
}

}  // namespace lamina
