// JSON with limits. Only json.cc includes the parser, which is slow to compile.
#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

namespace lamina::internal::stored {

class Json {
 public:
  using Array = std::vector<Json>;
  using Object = std::vector<std::pair<std::string, Json>>;

  static constexpr size_t kDeepest = 128;
  static constexpr size_t kMostValues = size_t{1} << 22;

  // Throws on a repeated key, and past the limits.
  static Json parse(std::string_view text);
  // Throws if a string is not UTF-8, and past the limits.
  std::string dump() const;

  Json();
  Json(bool value);
  Json(int64_t value);
  template <std::integral T>
  Json(T value) : Json(static_cast<int64_t>(value)) {}
  // It must be finite.
  Json(double value);
  Json(std::string value);
  Json(const char* value);
  Json(Array value);
  Json(Object value);
  Json(const Json& other);
  Json(Json&& other) noexcept;
  Json& operator=(Json other) noexcept;
  ~Json();

  bool is_null() const { return value_.index() == 0; }
  template <class T>
  const T* get_if() const {
    return std::get_if<T>(&value_);
  }

  // Each throws if the value is of another kind.
  bool boolean() const;
  int64_t integer() const;
  const std::string& string() const;
  const Array& array() const;
  const Object& object() const;
  const Json& at(std::string_view key) const;
  // An integer in [0, end).
  size_t index(size_t end) const;

 private:
  class Builder;
  class Printer;

  template <class T>
  const T& as(const char* kind) const;

  std::variant<std::monostate, bool, int64_t, double, std::string, Array, Object> value_;
};

// Throws unless `text` is UTF-8.
void check_utf8(const std::string& text);

}  // namespace lamina::internal::stored
