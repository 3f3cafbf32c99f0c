// Settings in nlohmann's JSON, with errors that give the file's name and the setting's.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <stdexcept>
#include <string>

#include <nlohmann/json.hpp>

#include "lamina/examples/common/text_file.h"

namespace examples {

// What `read` makes of the JSON object in a file. Whatever it throws gains the file's name.
template <class Read>
auto read_json(const std::filesystem::path& path, Read read) {
  const std::string text = read_text(path);
  try {
    const nlohmann::json root = nlohmann::json::parse(text);
    if (!root.is_object()) throw std::runtime_error("it is not a JSON object");
    return read(root);
  } catch (const std::exception& error) {
    throw std::runtime_error(path.string() + ": " + error.what());
  }
}

// `key` is a path of names, such as "pretrained_cfg/mean". Null counts as absent, which is an error
// unless `otherwise` is given.
template <class T>
T setting(const nlohmann::json& root, const std::string& key, std::optional<T> otherwise = {}) {
  const nlohmann::json::json_pointer place("/" + key);
  if (!root.contains(place) || root.at(place).is_null()) {
    if (otherwise) return *otherwise;
    throw std::runtime_error(key + " is missing");
  }
  try {
    return root.at(place).get<T>();
  } catch (const nlohmann::json::exception& error) {
    throw std::runtime_error(key + ": " + error.what());
  }
}

// nlohmann's own conversion would round a fraction, and wrap a number that is too large.
inline int64_t as_count(const nlohmann::json& value, const std::string& name) {
  if (value.is_number_unsigned() && value.get<uint64_t>() <= INT32_MAX) return value.get<int64_t>();
  throw std::runtime_error(name + " must be a whole number from 0 to 2^31 - 1");
}

// A setting that is a whole number from 0 to 2^31 - 1.
inline int64_t count_setting(const nlohmann::json& root, const std::string& key,
                             std::optional<uint64_t> otherwise = {}) {
  using Fallback = std::optional<nlohmann::json>;
  return as_count(setting(root, key, otherwise ? Fallback(*otherwise) : Fallback()), key);
}

}  // namespace examples
