#include "lamina/transforms/calling/tree_copy.h"

#include "lamina/fake/fake_mode.h"

namespace lamina::internal {

void without_initialisation(absl::FunctionRef<void()> construct) {
  const FakeMode mode;
  construct();
}

void copy_undeclared_bytes(const void* source, void* target, size_t size,
                           std::initializer_list<std::pair<const void*, size_t>> members) {
  const auto* const first = static_cast<const std::byte*>(source);
  std::vector<bool> declared(size);
  for (const auto& [address, bytes] : members) {
    std::fill_n(declared.begin() + (static_cast<const std::byte*>(address) - first), bytes, true);
  }
  for (size_t i = 0, run = 0; i < size; ++i) {
    run = declared[i] ? 0 : run + 1;
    if (run >= sizeof(void*)) {
      fail("cannot copy a struct that has a unique_ptr, and members that LAMINA_TREE leaves out.\n",
           "  Name them all, give it a copy constructor, or use a shared_ptr.");
    }
  }
  for (size_t i = 0; i < size; ++i) {
    if (!declared[i]) static_cast<std::byte*>(target)[i] = first[i];
  }
}

}  // namespace lamina::internal
