// Counts this program's allocations, and makes them fail. It replaces operator new, and the linker
// sends posix_memalign and free here. Only the thread that asked is affected.
#pragma once

#include <cstdint>

namespace lamina::test {

class Allocations {
 public:
  // LLVM is built without exceptions, so where it runs, only those that the program's own code
  // makes can be made to fail.
  explicit Allocations(bool own_code_only);
  ~Allocations();

  // The next `count` succeed, and all fail from then on.
  static void fail_after(int64_t count);
  // Ends that, and says whether one failed.
  static bool recover();
  // How many that were made since the constructor have not been freed.
  static int64_t live();
};

}  // namespace lamina::test
