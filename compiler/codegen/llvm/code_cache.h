// A cache of machine code on disk, which saves a program most of its compiling from its second run
// on.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace lamina {

// The options of `set_code_cache`.
struct CodeCacheOptions {
  // Past this size, the entries that were used longest ago are deleted.
  int64_t max_bytes = int64_t{1} << 30;
};

// Has `compile` keep its machine code in `folder`, which is made if it is missing, and which many
// processes may share. An empty name turns the cache off. The default is the value of the
// environment variable LAMINA_CODE_CACHE. Throws if every user may write to the folder, since the
// program runs what it finds there.
void set_code_cache(const std::string& folder, const CodeCacheOptions& options = {});

namespace internal::ir {

class CodeCache {
 public:
  // Absent if the cache is off.
  static std::optional<CodeCache> current();

  // `key` holds all that the code depends on. A damaged entry counts as missing.
  std::optional<std::string> find(std::string_view key) const;
  // Does nothing if the folder is full or read-only.
  void store(std::string_view key, std::string_view code) const;

 private:
  friend void lamina::set_code_cache(const std::string& folder, const CodeCacheOptions& options);

  CodeCache(const std::string& folder, const CodeCacheOptions& options);
  std::string path_of(std::string_view key) const;
  void trim() const;

  std::string folder_;
  int64_t max_bytes_;
};

}  // namespace internal::ir
}  // namespace lamina
