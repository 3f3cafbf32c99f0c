#include "bench/gradbench/protocol.h"

#include <chrono>
#include <iostream>
#include <map>
#include <set>

#include <nlohmann/json.hpp>

#include "bench/gradbench/task.h"

namespace gradbench {
namespace {

using lamina::Error;
using nlohmann::json;

struct Module {
  Task (*task)(const std::string& function, const Input& input);
  std::set<std::string> functions;
};

const Module& module_of(const json& message) {
  static const std::map<std::string, Module> kModules = {
      {"hello", {hello, {"square", "double"}}},
      {"llsq", {llsq, {"primal", "gradient"}}},
      {"lse", {lse, {"primal", "gradient"}}},
      {"det", {det, {"primal", "gradient"}}},
      {"ode", {ode, {"primal", "gradient"}}},
      {"kmeans", {kmeans, {"cost", "dir"}}},
      {"gmm", {gmm, {"objective", "jacobian"}}},
      {"lstm", {lstm, {"objective", "jacobian"}}},
      {"ba", {ba, {"objective", "jacobian"}}},
      {"ht", {ht, {"objective", "jacobian"}}},
      {"particle", {particle, {"ff", "fr", "rf", "rr"}}},
      {"saddle", {saddle, {"ff", "fr", "rf", "rr"}}},
  };
  const auto found = kModules.find(message.at("module"));
  if (found == kModules.end()) throw Error("there is no module " + message.at("module").dump());
  return found->second;
}

class JsonInput final : public Input {
 public:
  explicit JsonInput(const json& input) : input_(input) {}

  Tensor numbers(const std::string& path, const lamina::Dims& shape) const override {
    lamina::Dims sizes = shape;
    std::vector<double> values;
    gather(at(path), path, sizes, 0, values);
    for (int64_t& size : sizes) size = std::max<int64_t>(size, 0);
    Tensor result = lamina::empty(lamina::Shape(sizes), lamina::DType::kFloat64);
    std::copy(values.begin(), values.end(), result.data_ptr<double>());
    return result;
  }

  int64_t count(const std::string& path, int64_t least) const override {
    const json& value = at(path);
    if (!value.is_number_integer() || value < least || value > INT32_MAX) {
      throw Error(path + " must be a 32-bit integer of at least " + std::to_string(least));
    }
    return value;
  }

  bool flag(const std::string& path) const override {
    if (!at(path).is_boolean()) throw Error(path + " must be true or false");
    return at(path);
  }

 private:
  const json& at(const std::string& path) const {
    const json::json_pointer pointer(path);
    if (!input_.contains(pointer)) throw Error("the input has no " + path);
    return input_[pointer];
  }

  static void gather(const json& value, const std::string& path, lamina::Dims& sizes, size_t dim,
                     std::vector<double>& values) {
    if (dim == sizes.size()) {
      if (!value.is_number())
        throw Error("input" + path + " has a " + value.type_name() + " where a number belongs");
      return values.push_back(value);
    }
    if (!value.is_array())
      throw Error("input" + path + " has a " + value.type_name() + " where a list belongs");
    if (sizes[dim] < 0) sizes[dim] = std::ssize(value);
    if (std::ssize(value) != sizes[dim]) {
      throw Error("input" + path + " has a list of " + std::to_string(value.size()) +
                  " where one of " + std::to_string(sizes[dim]) + " belongs");
    }
    for (const json& entry : value) gather(entry, path, sizes, dim + 1, values);
  }

  const json& input_;
};

json json_of(const Tensor& x) {
  if (x.dim() == 0) return x.is_floating_point() ? json(x.item<double>()) : json(x.item<int64_t>());
  if (x.dim() == 1)
    return x.is_floating_point() ? json(x.to_vector<double>()) : json(x.to_vector<int64_t>());
  json rows = json::array();
  for (int64_t i = 0; i < x.size(0); ++i) rows.push_back(json_of(x[i]));
  return rows;
}

void evaluate(const json& message, json& response) {
  const Module& module = module_of(message);
  const std::string function = message.at("function");
  if (!module.functions.contains(function))
    throw Error("the module has no function " + json(function).dump());
  const json& input = message.at("input");
  const Task task = module.task(function, JsonInput(input));
  const int64_t least_runs = input.is_object() ? input.value("min_runs", 1) : 1;
  const double least_seconds = input.is_object() ? input.value("min_seconds", 0.0) : 0;

  // What a task captures never changes. The hand-written tool's compiler contracts too.
  const auto compiled = lamina::compile(
      task.function, {.fullgraph = true, .captures = lamina::Captures::kTrusted, .contract = true});
  Tensors results;
  json timings;
  const auto run = [&](const char* name) {
    results.clear();
    const auto start = std::chrono::steady_clock::now();
    results = compiled(task.arguments);
    const std::chrono::nanoseconds time = std::chrono::steady_clock::now() - start;
    timings.push_back({{"name", name}, {"nanoseconds", time.count()}});
    return std::chrono::duration<double>(time).count();
  };
  run("compile");
  double seconds = 0;
  for (int64_t runs = 0; runs < least_runs || seconds < least_seconds; ++runs)
    seconds += run("evaluate");

  json output;
  for (const auto& [path, value] : task.report(results)) {
    // JSON has no such numbers, and the suite would take NaN for any answer.
    if (!all(isfinite(value)).item<bool>()) throw Error("output" + path + " is not finite");
    output[json::json_pointer(path)] = json_of(value);
  }
  response["output"] = std::move(output);
  response["timings"] = std::move(timings);
}

}  // namespace

void serve(std::istream& messages, std::ostream& responses) {
  std::string line;
  for (int64_t number = 1; std::getline(messages, line); ++number) {
    if (line.find_first_not_of(" \t\r") == std::string::npos) continue;
    const json message = json::parse(line, nullptr, /*allow_exceptions=*/false);
    if (!message.contains("id") || !message.contains("kind")) {
      throw Error("line " + std::to_string(number) + " is not a JSON object with an id and a kind");
    }
    const json& kind = message["kind"];
    if (kind == "end") return;
    json response = {{"id", message["id"]}};
    if (kind == "start") response["tool"] = "lamina";
    if (kind == "define" || kind == "evaluate") {
      try {
        kind == "define" ? static_cast<void>(module_of(message)) : evaluate(message, response);
        response["success"] = true;
      } catch (const std::exception& error) {
        response["success"] = false;
        response["error"] = error.what();
      }
    }
    responses << response << std::endl;
  }
}

}  // namespace gradbench
