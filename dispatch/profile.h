// How a kernel reports its time to the open profilers (dispatch/profiler.h).
#pragma once

namespace lamina::internal {

struct Recording;

// The newest of this thread's open profilers.
inline constinit thread_local Recording* open_recording = nullptr;

// Times its own lifetime under `name`, which is copied only if a profiler is open.
class Timed {
 public:
  explicit Timed(const char* name) : active_(open_recording != nullptr) {
    if (active_) [[unlikely]]
      begin(name);
  }
  ~Timed() {
    if (active_) [[unlikely]]
      end();
  }
  Timed(const Timed&) = delete;
  Timed& operator=(const Timed&) = delete;

 private:
  static void begin(const char* name);
  static void end() noexcept;

  const bool active_;
};

}  // namespace lamina::internal
