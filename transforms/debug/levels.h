// Looking at this thread's stack of levels, and lending it to another thread.
#pragma once

#include <atomic>
#include <cstdint>
#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "lamina/core/types/default_dtype.h"

namespace lamina {
namespace internal {
class Level;
class Observer;
class Scope;
}  // namespace internal

// One entry of `active_levels`.
struct LevelInfo {
  // "batched", "dual", "grad", "functionalize", "proxy", "fake", "no_grad" or "custom".
  std::string kind;
  // Such as "vmap (batch size 8)".
  std::string description;
  // Unique within the process.
  uint64_t id;
};

// The levels that an op called here can meet, from the outermost to the innermost.
std::vector<LevelInfo> active_levels();

// While one lives, each op on this thread writes a line at each level that it passes, indented by
// the number of levels that it has passed:
//
//   batched: mul(f32[3], 2.0)
//     kernel: mul(f32[8, 3], 2.0)
class [[nodiscard]] OpLog {
 public:
  explicit OpLog(std::ostream& out);
  ~OpLog();
  OpLog(const OpLog&) = delete;
  OpLog& operator=(const OpLog&) = delete;

 private:
  std::unique_ptr<internal::Observer> observer_;
  internal::Observer* previous_;
};

// Lets one other thread work inside this thread's transforms, while this one waits for it:
//
//   LevelLoan loan;
//   std::thread([&] { auto levels = loan.borrow(); y = sin(x); }).join();
class LevelLoan {
 public:
  // While it lives, the thread that called `borrow` has the levels, and the lender's default dtype.
  class [[nodiscard]] Borrowed {
   public:
    ~Borrowed();
    Borrowed(const Borrowed&) = delete;
    Borrowed& operator=(const Borrowed&) = delete;

   private:
    friend class LevelLoan;
    explicit Borrowed(const LevelLoan& loan);

    const LevelLoan& loan_;
    const DefaultDType default_dtype_;
  };

  // Offers the levels that this thread has now.
  LevelLoan();

  // Throws if the levels are out on loan, or if the calling thread has levels of its own.
  Borrowed borrow() const { return Borrowed(*this); }

 private:
  internal::Level* top_;
  const internal::Scope* innermost_;
  DType default_dtype_ = default_dtype();
  mutable std::atomic<bool> borrowed_ = false;
};

}  // namespace lamina
