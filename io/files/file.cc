#include "lamina/io/files/file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <system_error>

#include "lamina/backends/cpu/threads/threads.h"
#include "lamina/dispatch/level.h"

namespace lamina::internal::stored {
namespace {

using std::filesystem::path;

[[noreturn]] void fail_system(int code = errno) { fail(std::generic_category().message(code)); }

void check_system(bool succeeded) {
  if (!succeeded) fail_system();
}

void check_name(const path& file) {
  if (file.native().find('\0') != std::string::npos) fail("the path holds a NUL");
}

void check_regular(const struct stat& status) {
  if (S_ISDIR(status.st_mode)) fail("it is a directory");
  if (!S_ISREG(status.st_mode)) fail("it is not a regular file");
}

int open_to_read(const path& file) {
  check_name(file);
  // Opening a pipe would otherwise wait for a writer.
  const int number = open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  check_system(number >= 0);
  return number;
}

struct stat status_of(const Descriptor& file) {
  struct stat status = {};
  check_system(fstat(file.number, &status) == 0);
  return status;
}

// Where a chain of symbolic links ends, whether or not a file is there yet.
path followed(path file) {
  constexpr int kMostLinks = 40;
  for (int links = 0; links <= kMostLinks; ++links) {
    std::error_code not_a_link;
    const path target = std::filesystem::read_symlink(file, not_a_link);
    if (not_a_link) return file;
    file = file.parent_path() / target;
  }
  fail_system(ELOOP);
}

// A new file. Where the file system allows, it has no name until it is complete, so that even a
// process that is killed leaves nothing behind.
class Draft {
 public:
  explicit Draft(path folder) : folder_(std::move(folder)) {
#ifdef O_TMPFILE
    if (access(kOpenFiles, X_OK) == 0) {
      file_.number = open(folder_.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
      if (file_.number >= 0) return;
    }
#endif
    take_name([&](const char* name) {
      file_.number = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
      return file_.number >= 0;
    });
  }
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (!name_.empty()) unlink(name_.c_str());
  }

  int descriptor() const { return file_.number; }

  void replace(const path& target) {
    check_system(fsync(file_.number) == 0);
    if (name_.empty()) {
      const std::string self = kOpenFiles + std::to_string(file_.number);
      take_name([&](const char* name) {
        return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
      });
    }
    check_system(close(std::exchange(file_.number, -1)) == 0);
    check_system(rename(name_.c_str(), target.c_str()) == 0);
    name_.clear();
    // The new file is in place, so a folder that cannot be synced is no failure.
    const Descriptor folder(open(folder_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder.number >= 0) fsync(folder.number);
  }

 private:
  static constexpr const char* kOpenFiles = "/proc/self/fd/";

  void take_name(absl::FunctionRef<bool(const char*)> create) {
    static std::atomic<uint64_t> count = 0;
    while (name_.empty()) {
      path name = folder_ /
                  (".lamina-" + std::to_string(getpid()) + "-" + std::to_string(++count) + ".tmp");
      if (create(name.c_str())) {
        name_ = std::move(name);
      } else {
        check_system(errno == EEXIST);
      }
    }
  }

  path folder_;
  path name_;
  Descriptor file_{-1};
};

void replace_file(const path& given, absl::FunctionRef<void(Output&)> fill) {
  check_name(given);
  const path target = followed(given);
  struct stat old = {};
  const bool exists = stat(target.c_str(), &old) == 0;
  check_system(exists || errno == ENOENT);
  if (exists) {
    check_regular(old);
    check_system(faccessat(AT_FDCWD, target.c_str(), W_OK, AT_EACCESS) == 0);
  }
  Draft draft(target.has_parent_path() ? target.parent_path() : ".");
  if (exists) {
    // Not every user and file system allows these.
    std::ignore = fchown(draft.descriptor(), old.st_uid, old.st_gid);
    std::ignore = fchmod(draft.descriptor(), old.st_mode & 0777);
  }
  Output output(draft.descriptor());
  fill(output);
  draft.replace(target);
}

}  // namespace

Descriptor::~Descriptor() {
  if (number >= 0) close(number);
}

Input::Input(const path& path) : file_(open_to_read(path)) {
  const struct stat status = status_of(file_);
  check_regular(status);
  if (status.st_size == 0) fail("it is empty");
  size_ = status.st_size;
  modified_ = status.st_mtim;
}

void Input::read(uint64_t position, char* into, size_t count) const {
  // From the page cache, the time goes into faults and copying, which threads can share.
  constexpr int64_t kChunkBytes = int64_t{2} << 20;
  cpu::parallel_for(static_cast<int64_t>(count), kChunkBytes, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const ssize_t found =
          pread(file_.number, into + begin, end - begin, static_cast<off_t>(position + begin));
      if (found < 0 && errno == EINTR) continue;
      check_system(found >= 0);
      if (found == 0) fail("it is cut short");
      begin += found;
    }
  });
}

std::string Input::read(uint64_t position, size_t count) const {
  std::string bytes(count, '\0');
  read(position, bytes.data(), count);
  return bytes;
}

std::shared_ptr<char> Input::map() const {
  void* start =
      mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_NORESERVE, file_.number, 0);
  check_system(start != MAP_FAILED);  // NOLINT(performance-no-int-to-ptr)
  return {static_cast<char*>(start), [size = size_](char* mapping) { munmap(mapping, size); }};
}

// Compares mtime and not ctime, which a harmless rename or unlink changes too.
void Input::check_unchanged() const {
  const struct stat status = status_of(file_);
  if (static_cast<uint64_t>(status.st_size) != size_ || status.st_mtim.tv_sec != modified_.tv_sec ||
      status.st_mtim.tv_nsec != modified_.tv_nsec) {
    fail("it changed while it was being read. Load it once its writer is done.");
  }
}

void check_not_tracing() {
  for (Level* level = level_stack.top; level != nullptr; level = level->outer()) {
    try {
      if (level->capturing() == level) level->capturing()->check_borrowing();
    } catch (const TraceError&) {
      fail<TraceError>("a graph cannot read a file.\n  Load it outside ", level->transform(),
                       ", and pass or capture the tensors.");
    }
  }
}

void Input::refuse_other_formats() const {
  constexpr std::pair<std::string_view, const char*> kFormats[] = {
      {"version https://git-lfs", "a Git LFS pointer. Run `git lfs pull` to get the file itself"},
      {"<!DOCTYPE", "a web page"},
      {"<!doctype", "a web page"},
      {"<html", "a web page"},
      {"\x93NUMPY", "a .npy file"},
      {"PK\x03\x04", "a zip archive, such as a .npz file or what torch.save writes"},
      {"\x1f\x8b\x08", "compressed with gzip"},
      {"GGUF", "a GGUF file"}};
  const std::string bytes = read(0, std::min<uint64_t>(size_, 32));
  for (const auto& [start, kind] : kFormats) {
    if (bytes.starts_with(start)) fail("it is ", kind);
  }
}

void Output::overwrite(uint64_t position, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(position));
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) fail_system(count == 0 ? ENOSPC : errno);
    bytes.remove_prefix(count);
    position += count;
  }
}

void write_file(const char* op, const path& path, absl::FunctionRef<void(Output&)> fill) {
  within([&] { replace_file(path, fill); }, op, ": cannot write ", shown(path.native()));
}

}  // namespace lamina::internal::stored
