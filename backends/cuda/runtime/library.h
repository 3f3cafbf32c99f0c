// NVIDIA's libraries are loaded when they are first needed, so a program starts without them.
//
// A table lists the functions that Lamina uses of one library, with the types that its header gives
// them. Calling an entry checks the status.
#pragma once

#include <string>

#include "lamina/core/base/fork.h"
#include "lamina/core/base/shared_library.h"

namespace lamina::internal::gpu {

class Library {
 public:
  // Looks on the system's path, and then in the toolkit that Lamina was built with.
  explicit Library(const std::string& file);
  // Functions that are linked in already.
  Library() = default;

  // Throws if there is no such function. A default-constructed Library returns `linked`.
  void* find(const char* name, void* linked) const;

 private:
  std::string file_;
  SharedLibrary loaded_;
};

// Makes every later Library take its functions from `find`, or with null, from the system again.
// Returns the previous setting. The tests use this to run the backend on a mock GPU.
using FindFunction = void*(const char* name);
FindFunction* substitute_libraries(FindFunction* find);

[[noreturn]] void fail_call(const char* function, const std::string& status);

// Each table's header defines it for its kind of status.
template <class Status>
std::string describe_status(Status status);

template <class Signature>
struct Checked;

template <class Status, class... Arguments>
struct Checked<Status(Arguments...)> {
  using Pointer = Status (*)(Arguments...);

  Checked(const Library& library, const char* name, Pointer linked = nullptr)
      : name(name),
        unchecked(reinterpret_cast<Pointer>(library.find(name, reinterpret_cast<void*>(linked)))) {}

  void operator()(Arguments... arguments) const { check(unchecked(arguments...)); }

  // Success is zero in every library.
  void check(Status status) const {
    if (status != Status{}) fail_call(name, describe_status(status));
  }

  const char* name;
  Pointer unchecked;
};

// The headers rename functions to their current versions, so the name is expanded first.
#define LAMINA_CUDA_QUOTE(name) #name
#define LAMINA_CUDA_NAME(name) LAMINA_CUDA_QUOTE(name)
// NOLINTBEGIN(bugprone-macro-parentheses)
#define LAMINA_CUDA_FUNCTION(name) \
  Checked<decltype(::name)> name = {library, LAMINA_CUDA_NAME(name)}
// NOLINTEND(bugprone-macro-parentheses)

template <class Table>
const Table& loaded() {
  return lasting([] { return Table(); });
}

// For destructors, which cannot throw: the next op on a GPU throws the failure instead.
void defer_failure(const char* message) noexcept;
void throw_deferred_failure();

template <class Action>
void deferring_failure(Action action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    defer_failure(error.what());
  }
}

// An object of a library, which `destroy` ends.
template <class Handle, class Destroy>
class Owned {
 public:
  explicit Owned(const Destroy& destroy) : destroy_(destroy) {}
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() {
    if (handle_ != nullptr) deferring_failure([&] { destroy_(handle_); });
  }

  Handle* place() { return &handle_; }
  operator Handle() const { return handle_; }

 private:
  const Destroy& destroy_;
  Handle handle_ = nullptr;
};

template <class Status, class Handle>
Owned(const Checked<Status(Handle)>&) -> Owned<Handle, Checked<Status(Handle)>>;

}  // namespace lamina::internal::gpu
