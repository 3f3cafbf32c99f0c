#include "lamina/io/files/json.h"

#include <algorithm>
#include <set>
#include <vector>

#include "lamina/io/files/errors.h"

namespace lamina::internal::stored {
namespace {

constexpr size_t kDeepest = 128;
constexpr size_t kMostValues = size_t{1} << 22;

// A pass over the text that builds nothing. A callback to Json::parse could check the same, but
// with one, the parser searches a container each time that an object inside it ends.
class Limits {
 public:
  bool null() { return count(); }
  bool boolean(bool /*value*/) { return count(); }
  bool number_integer(int64_t /*value*/) { return count(); }
  bool number_unsigned(uint64_t /*value*/) { return count(); }
  bool number_float(double /*value*/, const std::string& /*text*/) { return count(); }
  bool string(std::string& /*value*/) { return count(); }
  bool binary(Json::binary_t& /*value*/) { return count(); }

  bool start_array(size_t /*size*/) { return open(); }
  bool end_array() { return close(); }
  bool start_object(size_t /*size*/) { return open(); }
  bool key(std::string& name) {
    if (!keys_.back().insert(name).second) fail("the name ", shown(name), " appears twice");
    return true;
  }
  bool end_object() { return close(); }

  bool parse_error(size_t position, const std::string& token, const std::exception& /*error*/) {
    fail("the JSON is not valid at byte ", position, ", after ",
         shown(token.substr(token.size() - std::min<size_t>(token.size(), 40))));
  }

 private:
  bool count() {
    if (++values_ > kMostValues) fail("the JSON has more than ", kMostValues, " values");
    return true;
  }
  bool open() {
    if (keys_.size() == kDeepest) fail("the JSON is nested more than ", kDeepest, " deep");
    keys_.emplace_back();
    return count();
  }
  bool close() {
    keys_.pop_back();
    return true;
  }

  // The keys seen so far in each open container.
  std::vector<std::set<std::string>> keys_;
  size_t values_ = 0;
};

void check_limits(std::string_view text) {
  Limits limits;
  Json::sax_parse(text, &limits);
}

void expect(bool holds, const char* kind, const Json& json) {
  if (!holds) fail("expected ", kind, ", and found ", shown(json.dump()));
}

}  // namespace

Json parse_json(std::string_view text) {
  check_limits(text);
  return Json::parse(text);
}

std::string json_text(const Json& json) {
  try {
    std::string text = json.dump();
    check_limits(text);
    return text;
  } catch (const Json::type_error& error) {
    fail("a name or a text is not UTF-8: ", error.what());
  }
}

bool boolean_in(const Json& json) {
  expect(json.is_boolean(), "true or false", json);
  return json.get<bool>();
}

int64_t integer_in(const Json& json) {
  expect(json.is_number_unsigned() ? json.get<uint64_t>() <= INT64_MAX : json.is_number_integer(),
         "an integer below 2^63", json);
  return json.get<int64_t>();
}

const std::string& string_in(const Json& json) {
  expect(json.is_string(), "a string", json);
  return json.get_ref<const std::string&>();
}

const Json::array_t& list_in(const Json& json) {
  expect(json.is_array(), "a list", json);
  return json.get_ref<const Json::array_t&>();
}

const Json::object_t& object_in(const Json& json) {
  expect(json.is_object(), "an object", json);
  return json.get_ref<const Json::object_t&>();
}

const Json& field_in(const Json& json, const char* key) {
  const Json::object_t& fields = object_in(json);
  const auto found = fields.find(key);
  if (found == fields.end()) fail("the field ", shown(key), " is missing");
  return found->second;
}

size_t index_in(const Json& json, size_t end) {
  const auto value = static_cast<size_t>(integer_in(json));
  if (value >= end) fail("expected a number in [0, ", end, "), and found ", integer_in(json));
  return value;
}

void check_utf8(const std::string& text) {
  try {
    std::ignore = Json(text).dump();
  } catch (const Json::type_error&) {
    fail("the text \"", absl::CHexEscape(text.substr(0, 100)), "\" is not UTF-8");
  }
}

}  // namespace lamina::internal::stored
