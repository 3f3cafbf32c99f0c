// A .npy file is a signature, a Python dict that describes one array, and the array's bytes.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "lamina/io/tensors/elements.h"

namespace lamina::internal::stored {

struct NpyHeader {
  // Empty if Lamina has no dtype for `descr`.
  std::optional<Encoding> encoding() const;

  std::string descr;
  bool fortran_order;
  Shape shape;
};

// Reads the two parts of a .npy file in turn.
class NpyReader {
 public:
  // `read` gives the file's `size` bytes in order.
  NpyReader(uint64_t size, std::function<void(char* into, size_t count)> read)
      : left_(size), read_(std::move(read)) {}

  // Empty if the signature is not there.
  std::optional<NpyHeader> header();
  // Throws NoDTypeError if no tensor can hold the elements.
  Tensor array(NpyHeader header);

 private:
  std::string take(size_t count);

  uint64_t left_;
  std::function<void(char*, size_t)> read_;
};

// The header of a .npy file for `x` in row-major order: everything before the elements.
std::string npy_header_of(const Tensor& x);

}  // namespace lamina::internal::stored
