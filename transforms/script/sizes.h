// Symbolic sizes in a script. Each question that a function asks about them is a step, so while a
// script is followed the answers are read from it, and comparisons are checked on plain integers.
// A ShapeEnv is built only when a new script has to be written or expanded.
#pragma once

#include "lamina/fake/symbolic/shape_env.h"
#include "lamina/transforms/script/cursor.h"
#include "lamina/transforms/script/replay.h"

namespace lamina::internal {

// The values that a script's steps have in one call, computed op by op as they are asked for.
class LateValues final : private Replay {
 public:
  // Both may grow.
  LateValues(const TensorList& sources, const Literals& literals)
      : Replay(literals), sources_(sources) {}

  // The integer in a value that the steps before `end` have made. It is not known if it differs
  // between the examples of a vmap or the steps of a loop.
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
// With `late`, the sizes that it reads from data are computed, and are otherwise taken from the
// script. It throws ScriptRestart if a step's answer then turns out wrong.
std::shared_ptr<ShapeEnv> rebuild_symbols(const Script& script, size_t end, const Dims& inputs,
                                          LateValues* late, Level* caller);

// What the function's code sees. Its names are those of this run alone, so a size that the function
// stores outside cannot pass for one of a later run.
class ScriptSymbols final : public LiveSymbols {
 public:
  ScriptSymbols(ScriptCursor& cursor, const Dims& inputs, const Literals& literals,
                LateValues& late, Level* caller);

  // Whether any size so far is symbolic.
  bool is_used() const { return !known_.empty(); }
  // Whether a size that depends on data was taken from a script, and has not been computed.
  bool has_guessed() const { return guessed_; }

  // From the names of this run to those of a script, and back.
  SymInt stored(SymInt size) const { return owns(size) ? renamed(size, 0) : size; }
  SymInt live(SymInt size) const { return renamed(size, id()); }

  // To be called before a step is written.
  void catch_up();

  // The symbol for an integer that is read from `value`, unless that is not known.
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
  // By expression.
  absl::InlinedVector<Known, 8, PoolAllocator<Known>> known_;
  bool guessed_ = false;
  // Null while a script is followed.
  std::shared_ptr<ShapeEnv> environment_;
};

}  // namespace lamina::internal
