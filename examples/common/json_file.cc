#include "lamina/examples/common/json_file.h"

#include <algorithm>
#include <stdexcept>

#include <nlohmann/json.hpp>

#include "lamina/examples/common/text_file.h"

namespace examples {
namespace {

using nlohmann::json;

bool is_count(const json& value) { return value.is_number_unsigned() && value <= INT32_MAX; }

}  // namespace

struct JsonFile::Document {
  const json* find(const std::string& key) const {
    const json* value = &root;
    for (size_t start = 0, end = 0; start < key.size(); start = end + 1) {
      end = std::min(key.find('/', start), key.size());
      const auto member = value->find(key.substr(start, end - start));
      if (member == value->end() || member->is_null()) return nullptr;
      value = &*member;
    }
    return value;
  }

  template <class T, class Test>
  T get(const JsonFile& file, const std::string& key, const std::optional<T>& otherwise, Test fits,
        const std::string& kind) const {
    const json* value = find(key);
    if (value == nullptr && otherwise) return *otherwise;
    if (value == nullptr) file.fail(key + " is missing");
    if (!fits(*value)) file.fail(key + " must be " + kind);
    return value->get<T>();
  }

  json root;
};

JsonFile::JsonFile(const std::string& path) : path_(path) {
  try {
    document_ = std::make_shared<Document>(Document{json::parse(read_text(path))});
  } catch (const json::exception& error) {
    const std::string what = error.what();
    fail("it is not JSON:" + what.substr(what.find(']') + 1, 200));
  }
  if (!document_->root.is_object()) fail("it is not a JSON object");
}

bool JsonFile::has(const std::string& key) const { return document_->find(key) != nullptr; }

int64_t JsonFile::count(const std::string& key, std::optional<int64_t> otherwise) const {
  return document_->get(*this, key, otherwise, is_count, "a whole number from 0 to 2^31 - 1");
}

double JsonFile::number(const std::string& key, std::optional<double> otherwise) const {
  return document_->get(*this, key, otherwise, std::mem_fn(&json::is_number), "a number");
}

bool JsonFile::flag(const std::string& key, bool otherwise) const {
  return document_->get<bool>(*this, key, otherwise, std::mem_fn(&json::is_boolean),
                              "true or false");
}

std::string JsonFile::text(const std::string& key,
                           const std::optional<std::string>& otherwise) const {
  return document_->get(*this, key, otherwise, std::mem_fn(&json::is_string), "a string");
}

std::vector<double> JsonFile::numbers(const std::string& key, size_t size) const {
  const auto fits = [&](const json& value) {
    return value.is_array() && value.size() == size &&
           std::all_of(value.begin(), value.end(), std::mem_fn(&json::is_number));
  };
  return document_->get<std::vector<double>>(*this, key, {}, fits,
                                             "a list of " + std::to_string(size) + " numbers");
}

std::map<std::string, int64_t> JsonFile::counts() const {
  std::map<std::string, int64_t> result;
  for (const auto& [key, value] : document_->root.get_ref<const json::object_t&>()) {
    if (!is_count(value)) fail("\"" + key + "\" must be a whole number from 0 to 2^31 - 1");
    result.emplace_hint(result.end(), key, value.get<int64_t>());
  }
  return result;
}

void JsonFile::fail(const std::string& cause) const {
  throw std::runtime_error(path_ + ": " + cause);
}

}  // namespace examples
