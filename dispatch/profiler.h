// Where the time goes: per op, or per fused kernel of a compiled function.
//
//   Profiler profiler;
//   step(parameters, batch);
//   profiler.stop();
//   std::cout << profiler.table();
//   std::ofstream("trace.json") << profiler.chrome_trace();
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace lamina {
namespace internal {
struct Recording;
}  // namespace internal

// Records the wall time of each kernel that this thread runs, until `stop` or destruction. Both
// must happen on the thread that made it. Profilers may overlap, and each sees every kernel.
class [[nodiscard]] Profiler {
 public:
  // The number and total time of the calls of one op or kernel.
  struct Entry {
    std::string name;
    int64_t calls;
    double seconds;  // Without the time of the entries that ran inside this one.
  };

  // Starts recording.
  Profiler();
  ~Profiler();
  Profiler(const Profiler&) = delete;
  Profiler& operator=(const Profiler&) = delete;

  // Ends the recording, which can still be read.
  void stop();

  // One for each name, the slowest first.
  std::vector<Entry> entries() const;
  // The entries as text, and the time that was spent outside them.
  std::string table() const;
  // Every call, as JSON for chrome://tracing or Perfetto.
  std::string chrome_trace() const;

 private:
  std::unique_ptr<internal::Recording> recording_;
};

}  // namespace lamina
