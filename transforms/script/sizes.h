// Symbolic sizes in a script. Each arithmetic op or comparison on them is a step, so while a script
// is followed the answers are read from it, and comparisons are checked on plain integers. A
// ShapeEnv is built only when a new script has to be written or expanded.
#pragma once

#include "lamina/fake/symbolic/shape_env.h"
#include "lamina/transforms/script/cursor.h"
#include "lamina/transforms/script/replay.h"

namespace lamina::internal {

// The values that a script's steps have in one call, computed op by op as they are asked for.
class LateValues final : private Replay {
 public:
  // `sources` and `literals` may grow after construction.
  LateValues(const TensorList& sources, const Literals& literals)
      : Replay(literals), sources_(sources) {}

  // The integer held by `value`, which a step before `end` computed. Absent if it differs between
  // the examples of a vmap or the steps of a loop.
  std::optional<int64_t> integer(const Script& script, size_t end, int64_t value,
                                 const ItemAttributes& item, const ShapeEnv& symbols,
                                 Level* caller);

 private:
  Tensor source(size_t position, const TensorType& type) override;
  SymInt size(SymInt size) override;

  const TensorList& sources_;
  const ShapeEnv* symbols_ = nullptr;
  Level* caller_ = nullptr;
};

// The environment that a script's first `end` steps build, given the values of its input symbols.
// Sizes read from data are computed by `late`, or if that is null, taken from the script. Throws
// ScriptRestart if a step's answer then turns out wrong.
std::shared_ptr<ShapeEnv> rebuild_symbols(const Script& script, size_t end, const Dims& inputs,
                                          LateValues* late, Level* caller);

// The symbols that the function's code sees. Their environment id is unique to this run, so a size
// that the function stores outside cannot pass for one of a later run.
class ScriptSymbols final : public LiveSymbols {
 public:
  ScriptSymbols(ScriptCursor& cursor, const Dims& inputs, const Literals& literals,
                LateValues& late, Level* caller);

  // Whether any size so far is symbolic.
  bool is_used() const { return !known_.empty(); }
  // Whether a size that depends on data was taken from a script, and has not been computed.
  bool has_guessed() const { return guessed_; }

  // Renames a size from this run's environment to a script's neutral one, and back.
  SymInt stored(SymInt size) const { return owns(size) ? renamed(size, 0) : size; }
  SymInt live(SymInt size) const { return renamed(size, id()); }

  // Builds the ShapeEnv from the steps followed so far. Call it before writing a step.
  void catch_up();

  // The symbol for an integer that is read from `value`, or nothing if it cannot be computed.
  std::optional<SymInt> read(int64_t value, ItemAttributes item, uint32_t depth);

  SymInt apply(SymOp op, SymInt a, SymInt b) override { return ask(SizeQuery::kApply, op, a, b); }
  bool guard_equal(SymInt a, SymInt b) override {
    return identical(ask(SizeQuery::kEqual, {}, a, b), 1);
  }
  bool guard_less(SymInt a, SymInt b) override {
    return identical(ask(SizeQuery::kLess, {}, a, b), 1);
  }
  int64_t hint(SymInt value) const override;

 private:
  struct Known {
    int64_t value = 0;
    bool guessed = false;
  };

  SymInt ask(SizeQuery::Kind kind, SymOp op, SymInt a, SymInt b);
  Known known(SymInt size) const;
  void learn(SymInt size, Known value);

  ScriptCursor& cursor_;
  const Dims& inputs_;
  const Literals& literals_;
  LateValues& late_;
  Level* const caller_;
  // Indexed by expression.
  absl::InlinedVector<Known, 8, PoolAllocator<Known>> known_;
  bool guessed_ = false;
  // Null while a script is followed.
  std::shared_ptr<ShapeEnv> environment_;
};

}  // namespace lamina::internal
