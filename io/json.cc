#include "lamina/io/json.h"

#include <algorithm>

#include "lamina/io/errors.h"
#include "nlohmann/json.hpp"

namespace lamina::internal::stored {
namespace {

void check_limits(size_t depth, size_t values) {
  if (depth > Json::kDeepest) fail("the JSON is nested more than ", Json::kDeepest, " deep");
  if (values > Json::kMostValues) fail("the JSON has more than ", Json::kMostValues, " values");
}

std::string literal(const std::string& text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    fail("the text \"", absl::CHexEscape(text.substr(0, 100)), "\" is not UTF-8");
  }
}

}  // namespace

// Takes the parser's events.
class Json::Builder {
 public:
  bool null() { return add({}); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) {
    return value > INT64_MAX ? add(static_cast<double>(value)) : add(value);
  }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return false; }

  bool start_array(size_t /*size*/) { return open(Array()); }
  bool end_array() { return close(); }
  bool start_object(size_t /*size*/) { return open(Object()); }
  bool key(std::string& name) {
    std::get<Object>(open_.back().value_).emplace_back(std::move(name), Json());
    return true;
  }
  bool end_object() {
    std::vector<std::string_view> keys;
    for (const auto& member : open_.back().object()) keys.emplace_back(member.first);
    std::sort(keys.begin(), keys.end());
    const auto twice = std::adjacent_find(keys.begin(), keys.end());
    if (twice != keys.end()) fail("the name ", shown(*twice), " appears twice");
    return close();
  }

  bool parse_error(size_t position, const std::string& token, const std::exception& /*error*/) {
    fail("the JSON is not valid at byte ", position, ", after ",
         shown(token.substr(token.size() - std::min<size_t>(token.size(), 40))));
  }

  Json result;

 private:
  bool open(Json container) {
    open_.push_back(std::move(container));
    check_limits(open_.size(), values_);
    return true;
  }
  bool close() {
    Json done = std::move(open_.back());
    open_.pop_back();
    return add(std::move(done));
  }
  bool add(Json value) {
    check_limits(0, ++values_);
    if (open_.empty()) {
      result = std::move(value);
    } else if (Array* array = std::get_if<Array>(&open_.back().value_)) {
      array->push_back(std::move(value));
    } else {
      std::get<Object>(open_.back().value_).back().second = std::move(value);
    }
    return true;
  }

  std::vector<Json> open_;
  size_t values_ = 0;
};

class Json::Printer {
 public:
  void print(const Json& json, size_t depth) {
    check_limits(0, ++values_);
    if (const auto* array = json.get_if<Array>()) {
      list('[', *array, ']', depth, [&](const Json& entry) { print(entry, depth + 1); });
    } else if (const auto* object = json.get_if<Object>()) {
      list('{', *object, '}', depth, [&](const auto& member) {
        out += literal(member.first) + ':';
        print(member.second, depth + 1);
      });
    } else if (const auto* string = json.get_if<std::string>()) {
      out += literal(*string);
    } else if (const auto* integer = json.get_if<int64_t>()) {
      out += std::to_string(*integer);
    } else if (const auto* real = json.get_if<double>()) {
      out += nlohmann::json(*real).dump();
    } else {
      out += json.is_null() ? "null" : (json.boolean() ? "true" : "false");
    }
  }

  std::string out;

 private:
  template <class List, class Each>
  void list(char opening, const List& entries, char closing, size_t depth, Each each) {
    check_limits(depth + 1, values_);
    out += opening;
    for (const auto& entry : entries) {
      if (&entry != entries.data()) out += ',';
      each(entry);
    }
    out += closing;
  }

  size_t values_ = 0;
};

Json::Json() = default;
Json::Json(bool value) : value_(value) {}
Json::Json(int64_t value) : value_(value) {}
Json::Json(double value) : value_(value) {}
Json::Json(std::string value) : value_(std::move(value)) {}
Json::Json(const char* value) : value_(std::string(value)) {}
Json::Json(Array value) : value_(std::move(value)) {}
Json::Json(Object value) : value_(std::move(value)) {}
Json::Json(const Json& other) = default;
Json::Json(Json&& other) noexcept = default;
Json::~Json() = default;

Json& Json::operator=(Json other) noexcept {
  value_ = std::move(other.value_);
  return *this;
}

Json Json::parse(std::string_view text) {
  Builder builder;
  nlohmann::json::sax_parse(text.data(), text.data() + text.size(), &builder);
  return std::move(builder.result);
}

std::string Json::dump() const {
  Printer printer;
  printer.print(*this, 0);
  return std::move(printer.out);
}

template <class T>
const T& Json::as(const char* kind) const {
  if (const T* value = get_if<T>()) return *value;
  fail("expected ", kind, ", and found ", shown(dump()));
}

bool Json::boolean() const { return as<bool>("true or false"); }
int64_t Json::integer() const { return as<int64_t>("an integer below 2^63"); }
const std::string& Json::string() const { return as<std::string>("a string"); }
const Json::Array& Json::array() const { return as<Array>("a list"); }
const Json::Object& Json::object() const { return as<Object>("an object"); }

const Json& Json::at(std::string_view key) const {
  for (const auto& [name, value] : object()) {
    if (name == key) return value;
  }
  fail("the field ", shown(key), " is missing");
}

size_t Json::index(size_t end) const {
  const auto value = static_cast<size_t>(integer());
  if (value >= end) fail("expected a number in [0, ", end, "), and found ", integer());
  return value;
}

void check_utf8(const std::string& text) { literal(text); }

}  // namespace lamina::internal::stored
