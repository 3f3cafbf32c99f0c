// A JSON file of settings, with errors that give the file's name and the setting's.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

namespace examples {

// A `key` is a path of names, such as "pretrained_cfg/mean". Null counts as absent, which is an
// error unless `otherwise` is given.
class JsonFile {
 public:
  explicit JsonFile(const std::string& path);

  bool has(const std::string& key) const;
  // A whole number from 0 to 2^31 - 1.
  int64_t count(const std::string& key, std::optional<int64_t> otherwise = {}) const;
  double number(const std::string& key, std::optional<double> otherwise = {}) const;
  bool flag(const std::string& key, bool otherwise) const;
  std::string text(const std::string& key, const std::optional<std::string>& otherwise = {}) const;
  std::vector<double> numbers(const std::string& key, size_t size) const;
  // All of a file that is one object of counts.
  std::map<std::string, int64_t> counts() const;

  // Throws std::runtime_error.
  [[noreturn]] void fail(const std::string& cause) const;

 private:
  struct Document;

  std::string path_;
  std::shared_ptr<const Document> document_;
};

}  // namespace examples
