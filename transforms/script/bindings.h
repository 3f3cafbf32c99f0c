// Which of a script's literals a graph holds as constants, and which it takes at run time. A
// literal is a constant at first, and a run-time value once it has changed, as a size becomes a
// symbol.
#pragma once

#include "lamina/transforms/script/script_level.h"

namespace lamina::internal {

class Bindings {
 public:
  // For the literals of `run`. Those that `earlier` does not hold as the same constants are
  // run-time values. With `freezes`, the captured tensors are constants too.
  Bindings(const ScriptRun& run, const Bindings* earlier, bool freezes);

  // Whether the graph made with these bindings serves `run`, which has the same script.
  bool fits(const ScriptRun& run) const;
  // Why `run` does not fit.
  std::string difference(const ScriptRun& run) const;

  // Adds what the graph takes beyond the run's sources: the vectors of run-time numbers, and then
  // the run-time tensor literals. A frozen source is replaced by its copy.
  void bind(const Literals& literals, TensorList& sources) const;

  // One run-time number, shared by all the literals whose values have always been equal.
  struct Entry {
    size_t first_slot;
    // The entry's place: an index into vectors(), and a position in that vector.
    size_t vector;
    int64_t position;
  };
  static constexpr size_t kFixed = SIZE_MAX;

  const std::vector<TensorType>& vectors() const { return vectors_; }
  const std::vector<Entry>& entries() const { return entries_; }
  // The index into entries() for a number literal, or kFixed if the graph holds it as a constant.
  size_t entry_of(size_t slot) const { return entry_of_[slot]; }
  // The device of a tensor literal, if it is a run-time value.
  const std::vector<std::optional<Device>>& constant_devices() const { return constant_devices_; }
  // The constant copy of a frozen source, or undefined if the source is not frozen.
  Tensor frozen(size_t source) const;
  bool has_run_time_values() const;

 private:
  struct Frozen {
    size_t source;
    Tensor original;
    Tensor copy;
  };

  void bind_numbers(const ScriptRun& run, const Bindings* earlier);
  std::optional<size_t> changed_number(const Literals& literals) const;
  std::optional<size_t> changed_constant(const Literals& literals) const;

  // How many times a changed literal has forced new bindings for this script.
  int generation_;
  Literals literals_;
  std::vector<size_t> entry_of_;
  std::vector<Entry> entries_;
  std::vector<TensorType> vectors_;
  std::vector<std::optional<Device>> constant_devices_;
  std::vector<Frozen> frozen_;
};

// The index of the step that takes the number literal at `slot`.
size_t step_of_number(const Script& script, size_t slot);

}  // namespace lamina::internal
