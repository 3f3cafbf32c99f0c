// The cache of machine code on disk.
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <map>

#include "test/support/support.h"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;

class CodeCache : public testing::Test {
 protected:
  void SetUp() override { set_code_cache(folder_); }
  void TearDown() override {
    set_code_cache("");
    fs::remove_all(folder_);
  }

  // It calls the vector maths library, whose address differs between processes.
  static bool works(double factor) {
    const auto f = [=](const Tensor& x) { return atan(x) * factor + x; };
    const Tensor x = wave({100}, 1);
    return close(compile(f)(x), f(x));
  }

  // A file that is written again has another inode.
  std::map<fs::path, ino_t> entries() const {
    std::map<fs::path, ino_t> found;
    for (const fs::path& path : fs::directory_iterator(folder_)) {
      struct stat status = {};
      stat(path.c_str(), &status);
      found[path] = status.st_ino;
    }
    return found;
  }

  const fs::path folder_ = fs::path(testing::TempDir()) / "code" / std::to_string(getpid());
};

TEST_F(CodeCache, ServesTheSameCodeAgainAndNoOther) {
  EXPECT_TRUE(works(2));
  const auto first = entries();
  ASSERT_EQ(first.size(), 1);
  EXPECT_TRUE(works(2));
  EXPECT_EQ(entries(), first);
  EXPECT_TRUE(works(3));
  EXPECT_EQ(entries().size(), 2);
}

TEST_F(CodeCache, CompilesADamagedOrMisplacedEntryAgain) {
  EXPECT_TRUE(works(2));
  const fs::path entry = entries().begin()->first;
  const uintmax_t size = fs::file_size(entry);
  for (const uintmax_t place : {uintmax_t{0}, size / 2, size - 900, size - 1}) {
    std::fstream(entry).seekp(static_cast<int64_t>(place)).put('\xA5');
    const auto damaged = entries();
    EXPECT_TRUE(works(2));
    EXPECT_NE(entries(), damaged) << place;
    fs::resize_file(entry, place);
    EXPECT_TRUE(works(2));
    EXPECT_EQ(fs::file_size(entry), size) << place;
  }
  fs::rename(entry, folder_ / "other");
  EXPECT_TRUE(works(3));
  fs::rename(folder_ / "other", entries().begin()->first);
  EXPECT_TRUE(works(3));
}

TEST_F(CodeCache, IsSharedByProcesses) {
  for (int child = 0; child < 4; ++child) {
    if (fork() == 0) _exit(works(2) && works(3) && works(4 + child) ? 0 : 1);
  }
  for (int status = 0; wait(&status) > 0;) EXPECT_EQ(status, 0);
  const auto written = entries();
  EXPECT_EQ(written.size(), 6);
  EXPECT_TRUE(works(2) && works(7));
  EXPECT_EQ(entries(), written);
}

TEST_F(CodeCache, DropsItsOldestEntriesAndNoOtherFile) {
  EXPECT_TRUE(works(2));
  const fs::path oldest = entries().begin()->first;
  fs::last_write_time(oldest, fs::last_write_time(oldest) - std::chrono::hours(1));
  std::ofstream(folder_ / "notes.txt") << std::string(100000, 'x');
  set_code_cache(folder_, {.max_bytes = static_cast<int64_t>(fs::file_size(oldest)) * 5 / 2});
  EXPECT_TRUE(works(3) && works(4));
  EXPECT_FALSE(fs::exists(oldest));
  EXPECT_EQ(entries().size(), 3);
  EXPECT_TRUE(fs::exists(folder_ / "notes.txt"));
}

TEST_F(CodeCache, RefusesABadFolderAndOutlivesItsOwn) {
  std::ofstream(folder_ / "file").put('x');
  EXPECT_TRUE(throws([&] { set_code_cache(folder_ / "file"); }, "cannot be in"));
  EXPECT_TRUE(throws([&] { set_code_cache(folder_, {.max_bytes = 0}); }, "must be positive"));
  fs::permissions(folder_, fs::perms::all);
  EXPECT_TRUE(throws([&] { set_code_cache(folder_); }, "every user may write"));
  fs::remove_all(folder_);
  EXPECT_TRUE(works(2));
}

}  // namespace
}  // namespace lamina::test
