// The exceptions that Lamina throws. A message names the op, the shapes and dtypes as the caller
// sees them, and the transforms that were active.
#pragma once

#include <initializer_list>
#include <ostream>
#include <stdexcept>
#include <string>

namespace lamina {

// The base of every failure.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// An index or a dim is out of range.
class IndexError : public Error {
 public:
  using Error::Error;
};

// The function did something that a graph cannot hold, such as reading a value on the host.
class TraceError : public Error {
 public:
  using Error::Error;
};

namespace internal {

// A borrowed value that can be streamed. It keeps formatting code out of the callers of `fail`.
class Printable {
 public:
  Printable(const char* text)
      : value_(text),
        print_([](std::ostream& out, const void* p) { out << static_cast<const char*>(p); }) {}
  template <class T>
  Printable(const T& value)
      : value_(&value),
        print_([](std::ostream& out, const void* p) { out << *static_cast<const T*>(p); }) {}

  void print(std::ostream& out) const { print_(out, value_); }

 private:
  const void* value_;
  void (*print_)(std::ostream&, const void*);
};

std::string join_text(std::initializer_list<Printable> parts);

// The parts, and then a line that lists the active transforms.
std::string error_message(std::initializer_list<Printable> parts);

// Streams the parts into one string.
template <class... Parts>
std::string text(const Parts&... parts) {
  return join_text({Printable(parts)...});
}

// Throws: fail("matmul: cannot multiply ", a.type(), " by ", b.type()).
template <class E = Error, class... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(const Parts&... parts) {
  throw E(error_message({Printable(parts)...}));
}

inline void require_share(const char* op, const char* name, double value) {
  if (!(value >= 0 && value <= 1)) fail(op, ": ", name, " must lie in [0, 1], and is ", value);
}

}  // namespace internal
}  // namespace lamina
