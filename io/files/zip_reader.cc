#include "lamina/io/files/zip_reader.h"

#include <fcntl.h>
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace lamina::internal::stored {
namespace {

// Two bits of deflate stand for at most 258 bytes.
constexpr uint64_t kHighestRatio = 1032;
// A small read stays in the cache for the checksum. libzip before 1.10 also miscounts from 4 GiB.
constexpr size_t kLargestRead = size_t{1} << 18;

// The source gets a duplicate of the descriptor, since libzip closes what it is given.
zip_source_t* source_over(const Input& input, zip_error_t* error) {
  Descriptor copy(fcntl(input.descriptor(), F_DUPFD_CLOEXEC, 0));
  FILE* const stream = copy.number < 0 ? nullptr : fdopen(copy.number, "rb");
  if (stream == nullptr) fail(std::generic_category().message(errno));
  copy.number = -1;
  zip_source_t* const source = zip_source_filep_create(stream, 0, -1, error);
  if (source == nullptr) fclose(stream);
  return source;
}

zip_t* open_archive(const Input& input) {
  zip_error_t error;
  zip_error_init(&error);
  const std::unique_ptr<zip_error_t, void (*)(zip_error_t*)> ending(&error, zip_error_fini);
  zip_source_t* const source = source_over(input, &error);
  // Not ZIP_CHECKCONS, which refuses what NumPy writes.
  zip_t* const archive =
      source == nullptr ? nullptr : zip_open_from_source(source, ZIP_RDONLY, &error);
  if (archive != nullptr) return archive;
  zip_source_free(source);
  if (!input.read(0, std::min<uint64_t>(input.size(), 2)).starts_with("PK")) {
    input.refuse_other_formats();
    fail("it is not a zip archive");
  }
  fail("it is cut short, or the zip directory at its end is damaged: ", zip_error_strerror(&error));
}

void check_member(const zip_stat_t& status) {
  if (status.encryption_method != ZIP_EM_NONE) fail("it is encrypted");
  const bool deflated = status.comp_method == ZIP_CM_DEFLATE;
  if (!deflated && status.comp_method != ZIP_CM_STORE) {
    fail("it is compressed by zip's method ", status.comp_method, ", and only deflate can be read");
  }
  if (deflated ? status.size / kHighestRatio > status.comp_size : status.size != status.comp_size) {
    fail("its ", status.comp_size, " bytes cannot unpack to the ", status.size, " that it claims");
  }
}

}  // namespace

ZipArchive::ZipArchive(const Input& input) : archive_(open_archive(input), zip_discard) {
  const auto count = static_cast<uint64_t>(zip_get_num_entries(archive_.get(), 0));
  uint64_t room = input.size();
  for (uint64_t index = 0; index < count; ++index) {
    zip_stat_t status;
    if (zip_stat_index(archive_.get(), index, ZIP_FL_ENC_RAW, &status) != 0) {
      fail(zip_strerror(archive_.get()));
    }
    within([&] { check_member(status); }, "the member ", shown(status.name));
    if (status.comp_size > room) fail("its members take more than its ", input.size(), " bytes");
    room -= status.comp_size;
    members_.push_back({status.name, index, status.size});
  }
}

Unzipper::Unzipper(const ZipArchive& archive, const ZipMember& member)
    : file_(zip_fopen_index(archive.archive_.get(), member.index, 0), zip_fclose),
      size_(member.size),
      left_(member.size) {
  if (file_ == nullptr) fail("it is damaged: ", zip_strerror(archive.archive_.get()));
}

size_t Unzipper::read_some(char* into, size_t count) {
  const zip_int64_t found = zip_fread(file_.get(), into, std::min(count, kLargestRead));
  if (found >= 0) return found;
  if (zip_error_code_zip(zip_file_get_error(file_.get())) == ZIP_ER_CRC) {
    fail("its data is damaged: the checksum is wrong");
  }
  fail("it cannot be unpacked: ", zip_file_strerror(file_.get()));
}

void Unzipper::read(char* into, size_t count) {
  for (size_t done = 0, found = 0; done < count; done += found) {
    found = read_some(into + done, count - done);
    if (found == 0) fail("it unpacks to less than the ", size_, " bytes that it claims");
  }
  left_ -= count;
}

// libzip compares the checksum only when it is asked for more than there is.
void Unzipper::finish() {
  char spare[4096];
  while (left_ > 0) read(spare, std::min<uint64_t>(left_, sizeof spare));
  if (read_some(spare, 1) > 0) fail("it unpacks to more than the ", size_, " bytes that it claims");
}

}  // namespace lamina::internal::stored
