// The text of one exported function.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "lamina/compiler/fusion/schedule.h"

namespace lamina::internal::exporting {

using Texts = std::vector<std::string>;

// The type of an element in memory. Throws for a dtype that exported code lacks.
const char* c_type(DType dtype);

class Writer {
 public:
  explicit Writer(const Symbols* symbols) : symbols_(symbols) {}

  template <class... Parts>
  void line(const Parts&... parts) {
    add(absl::StrCat(parts...));
  }

  // Each returns a C++ expression.
  std::string size(SymInt value) const;
  std::string bytes(const TensorType& type) const;
  std::string number(const Scalar& value, DType dtype) const;
  // The position of an element in its buffer. The dims line up with the last of `indices`, and one
  // of size 1 ignores its index.
  std::string offset(const fusion::BufferView& view, const Texts& indices) const;
  std::string load(const fusion::BufferView& view, const Texts& indices) const;

  void store(const fusion::BufferView& view, const Texts& indices, const std::string& value);
  // Calls `body` inside a loop over each dim, with the counters' names.
  void loops(const Shape& shape, absl::FunctionRef<void(const Texts&)> body);

  const std::string& text() const { return text_; }

 private:
  // Adds a line, indented by the depth of the braces.
  void add(const std::string& line);

  const Symbols* symbols_;
  std::string text_;
  int depth_ = 0;
  int counters_ = 0;
};

// The helpers that such text calls.
extern const char kHelpers[];

}  // namespace lamina::internal::exporting
