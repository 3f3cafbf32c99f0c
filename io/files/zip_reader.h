// Reads zip archives through libzip, with the checks that it leaves to its caller.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "lamina/io/files/file.h"

struct zip;       // NOLINT(readability-identifier-naming): libzip's
struct zip_file;  // NOLINT(readability-identifier-naming): libzip's

namespace lamina::internal::stored {

struct ZipMember {
  std::string name;
  uint64_t index;
  // Uncompressed.
  uint64_t size;
};

class ZipArchive {
 public:
  explicit ZipArchive(const Input& input);

  // Each is stored or deflated, with a plausible size. Compressed, they all fit in the file.
  const std::vector<ZipMember>& members() const { return members_; }

 private:
  friend class Unzipper;

  std::unique_ptr<zip, void (*)(zip*)> archive_;
  std::vector<ZipMember> members_;
};

// Decompresses a member in chunks.
class Unzipper {
 public:
  Unzipper(const ZipArchive& archive, const ZipMember& member);

  void read(char* into, size_t count);
  // Reads what is left, and throws unless the member has its size and its checksum.
  void finish();

 private:
  size_t read_some(char* into, size_t count);

  std::unique_ptr<zip_file, int (*)(zip_file*)> file_;
  uint64_t size_;
  uint64_t left_;
};

}  // namespace lamina::internal::stored
