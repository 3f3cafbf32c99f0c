// Reading a file by mapping it, and writing one all or nothing.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "lamina/io/errors.h"

namespace lamina::internal::stored {

static_assert(std::endian::native == std::endian::little, "the formats are little-endian");

// What every parser reads.
struct Bytes {
  std::string_view view;
  // If there is one, it keeps the bytes alive, and tensors may lie in them and write to them.
  std::shared_ptr<void> owner;
};

// A private mapping: writes to it never reach the file.
Bytes map_file(const std::filesystem::path& path);

// Throws TraceError inside a trace, whose graph would not read the file again.
void check_not_tracing();

// What `parse` makes of a file's bytes. An error names `op` and the file.
template <class Parse>
auto read_file(const char* op, const std::filesystem::path& path, Parse parse) {
  return within(
      [&] {
        check_not_tracing();
        return parse(map_file(path));
      },
      op, ": cannot read ", shown(path.native()));
}

// Throws if the bytes begin as some other common kind of file does, and says which.
void refuse_other_formats(std::string_view bytes);

// Takes pieces off the front of some bytes. Running out is an error that names `what`.
class Cursor {
 public:
  Cursor(std::string_view bytes, const char* what) : rest_(bytes), what_(what) {}

  std::string_view take(uint64_t count);
  template <class T>
  T number() {
    T value;
    std::memcpy(&value, take(sizeof(T)).data(), sizeof(T));
    return value;
  }
  std::string_view rest() const { return rest_; }

 private:
  std::string_view rest_;
  const char* what_;
};

// The bytes of the numbers, one after another.
template <class... Numbers>
std::string packed(Numbers... numbers) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&numbers), sizeof(numbers)), ...);
  return bytes;
}

class Output {
 public:
  explicit Output(int descriptor) : descriptor_(descriptor) {}

  void append(std::string_view bytes) {
    overwrite(size_, bytes);
    size_ += bytes.size();
  }
  void overwrite(uint64_t position, std::string_view bytes) const;
  uint64_t size() const { return size_; }

 private:
  int descriptor_;
  uint64_t size_ = 0;
};

// Puts what `fill` writes in the place of `path`, or if anything fails, changes nothing. An error
// names `op` and the file.
void write_file(const char* op, const std::filesystem::path& path,
                absl::FunctionRef<void(Output&)> fill);

}  // namespace lamina::internal::stored
