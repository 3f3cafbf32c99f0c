// An entry is a file that holds a checksum of the rest, the whole key, and the code. So neither a
// collision of two keys' hashes nor a write that a power cut has torn can give wrong code.
#include "lamina/compiler/codegen/llvm/code_cache.h"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"

namespace lamina {
namespace internal::ir {
namespace {

namespace fs = std::filesystem;

constexpr size_t kHashDigits = 16;
constexpr std::string_view kSuffix = ".lamina-code";

std::string hash_of(std::string_view bytes) {
  return absl::StrCat(absl::Hex(std::hash<std::string_view>()(bytes), absl::kZeroPad16));
}

// The temporary file of a writer that died counts too. No other file is ever deleted.
bool is_entry(std::string_view name) {
  return name.size() > kHashDigits && name.substr(kHashDigits).starts_with(kSuffix) &&
         std::ranges::all_of(name.substr(0, kHashDigits), absl::ascii_isxdigit);
}

struct Setting {
  std::mutex& mutex = next_shared_mutex();
  bool is_made = false;
  std::optional<CodeCache> cache;
};

Setting& setting() {
  return lasting([] { return Setting(); });
}

}  // namespace

CodeCache::CodeCache(const std::string& folder, const CodeCacheOptions& options)
    : max_bytes_(options.max_bytes) {
  if (max_bytes_ <= 0) fail("set_code_cache: max_bytes must be positive, and is ", max_bytes_);
  try {
    if (fs::create_directories(folder))
      fs::permissions(folder, fs::perms::others_write, fs::perm_options::remove);
    folder_ = fs::canonical(folder);
    if ((fs::status(folder_).permissions() & fs::perms::others_write) == fs::perms::none) return;
  } catch (const fs::filesystem_error& error) {
    fail("the code cache cannot be in \"", folder, "\": ", error.code().message());
  }
  fail("the code cache cannot be in \"", folder, "\", since every user may write there.\n",
       "  Name a folder of your own inside it.");
}

std::optional<CodeCache> CodeCache::current() {
  Setting& own = setting();
  const std::lock_guard lock(own.mutex);
  if (!own.is_made) {
    const char* folder = std::getenv("LAMINA_CODE_CACHE");
    if (folder != nullptr && *folder != '\0') own.cache = CodeCache(folder, {});
    own.is_made = true;
  }
  return own.cache;
}

std::string CodeCache::path_of(std::string_view key) const {
  return folder_ + "/" + hash_of(key).append(kSuffix);
}

std::optional<std::string> CodeCache::find(std::string_view key) const {
  const std::string path = path_of(key);
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  if (error || size <= kHashDigits + key.size() || std::cmp_greater(size, max_bytes_))
    return std::nullopt;
  std::string bytes(size, '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  const std::string_view rest = std::string_view(bytes).substr(kHashDigits);
  if (!rest.starts_with(key) || !bytes.starts_with(hash_of(rest))) return std::nullopt;
  fs::last_write_time(path, fs::file_time_type::clock::now(), error);
  return std::string(rest.substr(key.size()));
}

void CodeCache::store(std::string_view key, std::string_view code) const {
  const std::string rest = std::string(key).append(code);
  if (std::cmp_greater(kHashDigits + rest.size(), max_bytes_)) return;
  const std::string path = path_of(key);
  std::string temporary = path + ".XXXXXX";
  const int descriptor = mkstemp(temporary.data());
  if (descriptor < 0) return;
  fchmod(descriptor, S_IRUSR | S_IWUSR | S_IRGRP | S_IROTH);
  close(descriptor);
  std::ofstream file(temporary, std::ios::binary);
  file << hash_of(rest) << rest;
  file.close();
  if (file.fail() || std::rename(temporary.c_str(), path.c_str()) != 0) unlink(temporary.c_str());
  trim();
}

// Another process may add or delete entries at any moment, so no error here matters.
void CodeCache::trim() const {
  std::vector<std::tuple<fs::file_time_type, fs::path, uintmax_t>> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder_, error), end; file != end; file.increment(error)) {
    if (!is_entry(file->path().filename().native())) continue;
    const uintmax_t size = file->file_size(error);
    if (!error) entries.emplace_back(file->last_write_time(error), file->path(), size);
  }
  std::ranges::sort(entries, std::greater<>());
  uintmax_t total = 0;
  for (const auto& [time, path, size] : entries) {
    if (std::cmp_greater(total += size, max_bytes_)) fs::remove(path, error);
  }
}

}  // namespace internal::ir

void set_code_cache(const std::string& folder, const CodeCacheOptions& options) {
  using internal::ir::CodeCache;
  std::optional<CodeCache> cache;
  if (!folder.empty()) cache = CodeCache(folder, options);
  internal::ir::Setting& own = internal::ir::setting();
  const std::lock_guard lock(own.mutex);
  own.cache = std::move(cache);
  own.is_made = true;
}

}  // namespace lamina
