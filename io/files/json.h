// nlohmann's JSON, with limits on what is parsed, and accessors that never convert.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "nlohmann/json.hpp"

namespace lamina::internal::stored {

// Not ordered_json, which takes time quadratic in an object's size to parse.
using Json = nlohmann::json;

// Throws on a repeated key, past 2^22 values, and past a depth of 128.
Json parse_json(std::string_view text);
// Throws if a string is not UTF-8, or if parse_json would refuse the text.
std::string json_text(const Json& json);

// Each throws if the value is of another kind.
bool boolean_in(const Json& json);
int64_t integer_in(const Json& json);
const std::string& string_in(const Json& json);
const Json::array_t& list_in(const Json& json);
const Json::object_t& object_in(const Json& json);
const Json& field_in(const Json& json, const char* key);
// An integer in [0, end).
size_t index_in(const Json& json, size_t end);

// Throws unless `text` is UTF-8.
void check_utf8(const std::string& text);

}  // namespace lamina::internal::stored
