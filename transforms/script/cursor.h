// Where a running function stands among the known scripts. It follows one of them for as long as
// any has the same steps, and from then on writes a new one. So the function's code runs only once,
// whether or not it does what it did before.
#pragma once

#include "lamina/transforms/script/script.h"

namespace lamina::internal {

// The scripts that a call may follow.
class KnownScripts {
 public:
  // Those that fit the call and have just the first `steps` in common with `script`.
  virtual std::vector<const Script*> branches(const Script& script, size_t steps) const = 0;

 protected:
  ~KnownScripts() = default;
};

class ScriptCursor {
 public:
  // It follows `start`, or if that has no steps, writes a script for the same arguments.
  ScriptCursor(const Script& start, const KnownScripts& known);

  // The script so far. While it is being followed, it also has later steps.
  const Script& script() const { return *script_; }
  size_t position() const;
  bool is_following() const { return next_ != nullptr; }
  // The primitive of the step that is expected, if one is.
  const Primitive* expected() const { return next_ != nullptr ? next_->primitive : nullptr; }

  // Takes the next step of a known script, if there is one that `fits`.
  template <class Fits>
  const Step* follow(const Fits& fits) {
    if (next_ == nullptr) return nullptr;
    return fits(*next_) ? next_++ : follow_branch(fits);
  }

  // Stops following, if it has not yet. The new script starts as a copy of the steps so far.
  Script& start_writing();
  // The reference lasts until the next step is written.
  const Step& write(const Primitive& primitive, absl::Span<const int64_t> operands,
                    OwnedAttributes attributes, uint32_t depth, absl::Span<const TensorType> types,
                    size_t first_number);

  // The script that it left, and at which step. Null if it has left none.
  const Script* left() const { return left_; }
  size_t left_at() const { return left_at_; }
  // Null unless it has been writing.
  std::unique_ptr<Script> take_draft() { return std::move(draft_); }

 private:
  const Step* follow_branch(absl::FunctionRef<bool(const Step&)> fits);

  const Script* script_;
  const Step* next_;
  const KnownScripts& known_;
  std::unique_ptr<Script> draft_;
  const Script* left_ = nullptr;
  size_t left_at_ = 0;
};

}  // namespace lamina::internal
