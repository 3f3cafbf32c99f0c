// As much of the zip format as .npz files use: stored and deflated members, and zip64.
#pragma once

#include <initializer_list>
#include <memory>
#include <string>
#include <vector>

#include "lamina/io/file.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's

namespace lamina::internal::stored {

struct ZipMember {
  std::string_view name;
  // As it lies in the archive.
  std::string_view data;
  bool deflated;
  // Of what that unpacks to.
  uint64_t size;
  uint32_t crc;
};

// No two of them overlap, and each could unpack to its size.
std::vector<ZipMember> zip_members(std::string_view archive);

// Unpacks a member piece by piece.
class Unzipper {
 public:
  explicit Unzipper(const ZipMember& member);

  void read(char* into, size_t count);
  // Throws unless the member ends here and has its checksum.
  void finish();

 private:
  size_t inflate_into(char* into, size_t count);

  const ZipMember& member_;
  std::string_view rest_;
  std::shared_ptr<z_stream_s> stream_;
  uint32_t crc_ = 0;
};

class Zipper {
 public:
  Zipper(Output& out, bool deflate) : out_(out), deflate_(deflate) {}

  void add(const std::string& name, std::initializer_list<std::string_view> pieces);
  void finish();

 private:
  Output& out_;
  bool deflate_;
  std::string directory_;
  uint64_t count_ = 0;
};

}  // namespace lamina::internal::stored
