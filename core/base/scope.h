// What core/ knows of levels: their ids, which each storage records when it is created, and their
// descriptions, which end each error message. `Level` (dispatch/level.h) derives from Scope.
#pragma once

#include <cstdint>
#include <string>

namespace lamina::internal {

// Ids grow and are never reused: a tensor that escaped one vmap must not pass for a member of the
// next. 0 stands for "outside every level".
using LevelId = uint64_t;

class LiveSymbols;

class Scope {
 public:
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  LevelId id() const { return id_; }
  const Scope* enclosing() const { return enclosing_; }

  // Such as "vmap (batch size 8)". Empty for a level that is only a part of another.
  virtual std::string describe() const = 0;

  // The symbolic sizes that this scope makes usable, if any: see core/types/symbols.h.
  virtual LiveSymbols* symbols() const { return nullptr; }

 protected:
  Scope(LevelId id, const Scope* enclosing) : id_(id), enclosing_(enclosing) {}
  virtual ~Scope() = default;

 private:
  LevelId id_;
  const Scope* enclosing_;
};

inline constinit thread_local const Scope* innermost_scope = nullptr;

inline LevelId newest_level() { return innermost_scope == nullptr ? 0 : innermost_scope->id(); }

}  // namespace lamina::internal
