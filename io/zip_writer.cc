// libzip pulls each member from a callback, and pushes the archive to another.
#include <zip.h>

#include <algorithm>
#include <cerrno>
#include <exception>
#include <list>

#include "lamina/io/elements.h"
#include "lamina/io/json.h"
#include "lamina/io/zip.h"

namespace lamina::internal::stored {
namespace {

// zlib's default, and so NumPy's. libzip's own is the slowest.
constexpr uint32_t kDeflateLevel = 6;
// Noon on 1980-01-01. libzip passes it through local time, where a midnight may not exist.
constexpr uint16_t kDosTime = 12 << 11;
constexpr uint16_t kDosDate = 1 << 5 | 1;

// One of libzip's sources. An exception cannot pass through libzip, so it waits in `thrown`.
class Source {
 public:
  explicit Source(std::exception_ptr& thrown) : thrown_(thrown) { zip_error_init(&error_); }
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() { zip_error_fini(&error_); }

  // It must be freed before this.
  std::unique_ptr<zip_source_t, void (*)(zip_source_t*)> handle() {
    zip_source_t* const source = zip_source_function_create(callback, this, &error_);
    if (source == nullptr) fail(zip_error_strerror(&error_));
    return {source, zip_source_free};
  }

 protected:
  virtual zip_int64_t answer(zip_source_cmd_t command, void* data, uint64_t size) = 0;

  zip_error_t error_;

 private:
  static zip_int64_t callback(void* state, void* data, zip_uint64_t size,
                              zip_source_cmd_t command) {
    Source& self = *static_cast<Source*>(state);
    if (command == ZIP_SOURCE_ERROR) return zip_error_to_data(&self.error_, data, size);
    try {
      return self.answer(command, data, size);
    } catch (...) {
      self.thrown_ = std::current_exception();
      zip_error_set(&self.error_, ZIP_ER_CANCELLED, 0);
      return -1;
    }
  }

  std::exception_ptr& thrown_;
};

class MemberSource final : public Source {
 public:
  MemberSource(std::exception_ptr& thrown, const NewZipMember& member)
      : Source(thrown), member_(member) {}

 private:
  zip_int64_t answer(zip_source_cmd_t command, void* data, uint64_t size) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_READABLE;
      case ZIP_SOURCE_STAT: {
        auto& status = *static_cast<zip_stat_t*>(data);
        status.size =
            member_.header.size() + byte_count(member_.elements.shape(), member_.elements.dtype());
        status.valid |= ZIP_STAT_SIZE;
        return sizeof status;
      }
      case ZIP_SOURCE_OPEN:
        on_host_ = on_host(member_.elements);
        header_ = member_.header;
        elements_ = bytes_of(on_host_);
        return 0;
      case ZIP_SOURCE_READ: {
        std::string_view& rest = header_.empty() ? elements_ : header_;
        const size_t count = rest.copy(static_cast<char*>(data), size);
        rest.remove_prefix(count);
        return static_cast<zip_int64_t>(count);
      }
      case ZIP_SOURCE_CLOSE:
        on_host_ = Tensor();
        return 0;
      default:
        return 0;
    }
  }

  const NewZipMember& member_;
  Tensor on_host_;
  // What is left of each.
  std::string_view header_;
  std::string_view elements_;
};

// An archive that does not exist yet. The caller commits or drops the output.
class ArchiveSink final : public Source {
 public:
  ArchiveSink(std::exception_ptr& thrown, Output& out) : Source(thrown), out_(out) {}

 private:
  zip_int64_t answer(zip_source_cmd_t command, void* data, uint64_t size) override {
    switch (command) {
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_WRITABLE;
      case ZIP_SOURCE_STAT:
        zip_error_set(&error_, ZIP_ER_READ, ENOENT);
        return -1;
      case ZIP_SOURCE_WRITE:
        out_.overwrite(position_, {static_cast<const char*>(data), size});
        position_ += size;
        end_ = std::max(end_, position_);
        return static_cast<zip_int64_t>(size);
      case ZIP_SOURCE_SEEK_WRITE: {
        const zip_int64_t to = zip_source_seek_compute_offset(position_, end_, data, size, &error_);
        if (to < 0) return -1;
        position_ = to;
        return 0;
      }
      case ZIP_SOURCE_TELL_WRITE:
        return static_cast<zip_int64_t>(position_);
      default:
        return 0;
    }
  }

  Output& out_;
  uint64_t position_ = 0;
  uint64_t end_ = 0;
};

void add_member(zip_t* archive, const std::string& name, Source& source, bool deflate) {
  check_utf8(name);
  if (name.size() > UINT16_MAX) fail("a name in a zip archive has at most 65535 bytes");
  if (name.find('\0') != std::string::npos) fail("a name in a zip archive cannot hold a NUL");
  auto handle = source.handle();
  const zip_int64_t index = zip_file_add(archive, name.c_str(), handle.get(), ZIP_FL_ENC_UTF_8);
  if (index < 0) fail("libzip does not take its name: ", zip_strerror(archive));
  std::ignore = handle.release();
  if (zip_set_file_compression(archive, index, deflate ? ZIP_CM_DEFLATE : ZIP_CM_STORE,
                               kDeflateLevel) != 0 ||
      zip_file_set_dostime(archive, index, kDosTime, kDosDate, 0) != 0) {
    fail(zip_strerror(archive));
  }
}

}  // namespace

void write_zip(Output& out, const std::vector<NewZipMember>& members, bool deflate) {
  // Before 1.10, libzip writes nothing for an empty archive, which is one record of zeros.
  if (members.empty()) return out.append("PK\5\6" + std::string(18, '\0'));
  std::exception_ptr thrown;
  ArchiveSink sink(thrown, out);
  std::list<MemberSource> sources;
  auto handle = sink.handle();
  std::unique_ptr<zip_t, void (*)(zip_t*)> archive(
      zip_open_from_source(handle.get(), ZIP_CREATE, nullptr), zip_discard);
  if (archive == nullptr) fail("there is no memory for a zip archive");
  std::ignore = handle.release();
  for (const NewZipMember& member : members) {
    Source& source = sources.emplace_back(thrown, member);
    within([&] { add_member(archive.get(), member.name, source, deflate); }, "the member ",
           shown(member.name));
  }
  if (zip_close(archive.get()) == 0) return void(archive.release());
  if (thrown) std::rethrow_exception(thrown);
  fail(zip_strerror(archive.get()));
}

}  // namespace lamina::internal::stored
