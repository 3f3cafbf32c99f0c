#include "lamina/test/conformance/case.h"

#include <limits>

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "lamina/ops/factories.h"

namespace lamina::conformance {
namespace {

using Json = nlohmann::json;

DType read_dtype(const Json& json) {
  static const std::map<std::string, DType> kNames = {
      {"bool", DType::kBool},       {"uint8", DType::kUInt8},       {"int8", DType::kInt8},
      {"int16", DType::kInt16},     {"int32", DType::kInt32},       {"int64", DType::kInt64},
      {"float16", DType::kFloat16}, {"bfloat16", DType::kBFloat16}, {"float32", DType::kFloat32},
      {"float64", DType::kFloat64}};
  const auto found = kNames.find(json.get<std::string>());
  if (found == kNames.end()) throw Failure("unknown dtype " + json.dump());
  return found->second;
}

double read_real(const Json& json) {
  if (json == "nan") return std::numeric_limits<double>::quiet_NaN();
  if (json == "inf") return std::numeric_limits<double>::infinity();
  if (json == "-inf") return -std::numeric_limits<double>::infinity();
  return json.get<double>();
}

int64_t read_integer(const Json& json) {
  return json.is_boolean() ? static_cast<int64_t>(json.get<bool>()) : json.get<int64_t>();
}

template <class T>
Tensor read_elements(const Json& json, T (*read)(const Json&)) {
  const Shape shape = json.at("shape").get<std::vector<int64_t>>();
  std::vector<T> elements;
  for (const Json& element : json.at("data")) elements.push_back(read(element));
  return tensor(elements).reshape(shape);
}

Values read_tensors(const Json& json) {
  Values tensors;
  for (const Json& entry : json) {
    const DType dtype = read_dtype(entry.at("dtype"));
    const Tensor wide = is_floating_point(dtype) ? read_elements(entry, read_real)
                                                 : read_elements(entry, read_integer);
    tensors.push_back(wide.to(dtype));
  }
  return tensors;
}

Argument read_argument(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return {json.get<bool>()};
  if (json.is_number_integer()) return {json.get<int64_t>()};
  if (json.is_number()) return {json.get<double>()};
  if (json.is_string()) return {json.get<std::string>()};
  if (json.is_array()) {
    Argument::List list;
    for (const Json& element : json) list.push_back(read_argument(element));
    return {list};
  }
  if (json.contains("ref")) return {Ref{json.at("ref").get<size_t>()}};
  if (json.contains("dtype")) return {read_dtype(json.at("dtype"))};
  if (json.contains("float")) return {read_real(json.at("float"))};
  throw Failure("unknown kind of argument " + json.dump());
}

Step read_step(const Json& json) {
  Step step = {.op = json.at("op").get<std::string>()};
  for (const Json& arg : json.value("args", Json::array())) step.args.push_back(read_argument(arg));
  const Json kwargs = json.value("kwargs", Json::object());
  for (const auto& item : kwargs.items()) step.kwargs[item.key()] = read_argument(item.value());
  return step;
}

Case read_case(const Json& json) {
  const auto answer = [&](const char* field) -> std::optional<Values> {
    if (!json.contains(field)) return std::nullopt;
    return read_tensors(json.at(field));
  };
  Case result = {.id = json.at("id").get<std::string>(),
                 .inputs = read_tensors(json.at("inputs")),
                 .value = answer("value"),
                 .jvp = answer("jvp"),
                 .vjp = answer("vjp"),
                 .hvp = answer("hvp"),
                 .error = json.value("error", false)};
  for (const Json& step : json.at("steps")) result.steps.push_back(read_step(step));
  if (json.contains("outputs")) result.outputs = json.at("outputs").get<std::vector<size_t>>();
  if (result.error == result.value.has_value()) {
    throw Failure("a case has either `value` or `error`");
  }
  return result;
}

template <class T>
T parse(std::string_view text, T (*read)(const Json&)) {
  try {
    return read(Json::parse(text));
  } catch (const std::exception& error) {
    throw Failure(absl::StrCat("malformed: ", error.what()));
  }
}

}  // namespace

Case parse_case(std::string_view text) { return parse(text, read_case); }

Argument parse_argument(std::string_view text) { return parse(text, read_argument); }

}  // namespace lamina::conformance
