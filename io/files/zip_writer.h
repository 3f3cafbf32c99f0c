// Writes zip archives of stored or deflated members.
//
// libzip is used only for reading. Where a size or a position is exactly 2^32 - 1, its writer (up
// to 1.11.3 at least) leaves out the zip64 field, and NumPy cannot open the archive.
#pragma once

#include <initializer_list>
#include <string>

#include "lamina/io/files/file.h"

namespace lamina::internal::stored {

class Zipper {
 public:
  Zipper(Output& out, bool deflate) : out_(out), deflate_(deflate) {}

  void add(const std::string& name, std::initializer_list<std::string_view> chunks);
  void finish();

 private:
  Output& out_;
  bool deflate_;
  std::string directory_;
  uint64_t count_ = 0;
};

}  // namespace lamina::internal::stored
