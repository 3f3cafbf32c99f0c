// Saving to a real file system that has no room, which the test mounts in a namespace of its own.
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include "lamina/io/graphs.h"
#include "lamina/io/io.h"
#include "test/io/folder.h"
#include "test/support/support.h"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;
using FullDisk = InFolder;

// The process must have one thread.
bool mount_small_disk(const fs::path& folder) {
  const std::string user = "0 " + std::to_string(geteuid()) + " 1";
  const std::string group = "0 " + std::to_string(getegid()) + " 1";
  if (unshare(CLONE_NEWUSER | CLONE_NEWNS) != 0) return false;
  std::ofstream("/proc/self/setgroups") << "deny";
  std::ofstream("/proc/self/uid_map") << user;
  std::ofstream("/proc/self/gid_map") << group;
  return mount("small", folder.c_str(), "tmpfs", 0, "size=64k") == 0;
}

TEST_F(FullDisk, ASaveFailsAndLeavesTheOldFileWhole) {
  if (!mount_small_disk(folder_)) GTEST_SKIP() << "this process may not make a mount namespace";
  const Tensor old = wave({3000}, 1);
  const Tensor large = wave({7000}, 2);
  io::save_npy(file_, old);
  const uintmax_t room = fs::space(folder_).available;
  const std::function<void()> saves[] = {
      [&] { io::save_npy(file_, large); },
      [&] {
        io::save_npz(file_, {{"x", large}}, {.compress = true});
      },
      [&] {
        io::save_safetensors(file_, {{"x", large}});
      },
      [&] { io::save_graph(file_, make_fx([&](const Tensor& x) { return x * large; })(large)); }};
  for (const std::function<void()>& save : saves) {
    EXPECT_TRUE(throws(save, "No space left on device"));
    EXPECT_TRUE(equal(io::load_npy(file_), old));
    EXPECT_EQ(fs::space(folder_).available, room);
  }
  io::save_npy(file_, 2 * old);
  EXPECT_TRUE(equal(io::load_npy(file_), 2 * old));
  EXPECT_EQ(umount(folder_.c_str()), 0);
}

}  // namespace
}  // namespace lamina::test
