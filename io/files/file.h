// Reading a file that another program may change, and writing one all or nothing.
#pragma once

#include <bit>
#include <cstdint>
#include <ctime>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "lamina/io/files/errors.h"

namespace lamina::internal::stored {

static_assert(std::endian::native == std::endian::little, "the formats are little-endian");

struct Descriptor {
  explicit Descriptor(int number) : number(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor();

  int number;
};

// An open, regular file that is not empty. No read of it can raise a signal.
class Input {
 public:
  explicit Input(const std::filesystem::path& path);

  int descriptor() const { return file_.number; }
  // The file's size when it was opened.
  uint64_t size() const { return size_; }

  // Each throws unless all the bytes are there.
  void read(uint64_t position, char* into, size_t count) const;
  std::string read(uint64_t position, size_t count) const;

  // A private mapping of the whole file: writes to the mapping never reach the file.
  std::shared_ptr<char> map() const;

  // Returns what `body` gives, but throws if the file has been written to since it was opened. That
  // error replaces any that `body` throws.
  template <class Body>
  auto unless_changed(Body body) const {
    auto result = [&] {
      try {
        return body();
      } catch (const Error&) {
        check_unchanged();
        throw;
      }
    }();
    check_unchanged();
    return result;
  }

  // Throws if the file has the signature of some other common format, and names that format.
  void refuse_other_formats() const;

 private:
  void check_unchanged() const;

  Descriptor file_;
  uint64_t size_;
  timespec modified_;
};

// Throws TraceError inside a trace, whose graph would not read the file again.
void check_not_tracing();

// What `parse` makes of a file. An error names `op` and the file.
template <class Parse>
auto read_file(const char* op, const std::filesystem::path& path, Parse parse) {
  return within(
      [&] {
        check_not_tracing();
        const Input input(path);
        return input.unless_changed([&] { return parse(input); });
      },
      op, ": cannot read ", shown(path.native()));
}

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
