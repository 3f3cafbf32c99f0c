// Libraries that are loaded at run time, so that programs link and start without them.
#pragma once

#include <string>

namespace lamina::internal {

// A library stays loaded for the life of the process. A fork waits for any load in progress, which
// the child could not finish.
class SharedLibrary {
 public:
  SharedLibrary() = default;
  // `file` is a path, or a name for the dynamic loader to look up.
  static SharedLibrary load(const std::string& file);
  // Succeeds only if the process has loaded the file already.
  static SharedLibrary if_loaded(const std::string& file);

  explicit operator bool() const { return handle_ != nullptr; }
  // The loader's reason for a failure.
  const std::string& error() const { return error_; }

  // Null if the library lacks the function, or was not loaded.
  template <class Function = void>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  SharedLibrary(const std::string& file, int flags);
  void* address_of(const char* name) const;

  void* handle_ = nullptr;
  std::string error_;
};

}  // namespace lamina::internal
