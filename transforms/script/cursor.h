// ScriptCursor: the position of a running function in the known scripts. The cursor follows them
// while any one matches the steps so far, and then writes a new script. So the function's code runs
// only once, whether or not it does what it did before.
#pragma once

#include "lamina/transforms/script/script.h"

namespace lamina::internal {

// The scripts that a call may follow.
class KnownScripts {
 public:
  // The scripts that fit the call and share exactly their first `steps` steps with `script`.
  virtual std::vector<const Script*> branches(const Script& script, size_t steps) const = 0;

 protected:
  ~KnownScripts() = default;
};

class ScriptCursor {
 public:
  // Follows `start`, or if `start` has no steps, writes a script for the same arguments.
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

  // Switches from following to writing, if need be. The new script starts with the steps so far.
  Script& start_writing();
  // The reference lasts until the next step is written.
  const Step& write(const Primitive& primitive, absl::Span<const int64_t> operands,
                    OwnedAttributes attributes, uint32_t depth, absl::Span<const TensorType> types,
                    size_t first_number);

  // The known script that the run diverged from, and at which step. Null if it has not diverged.
  const Script* left() const { return left_; }
  size_t left_at() const { return left_at_; }
  // Null unless the cursor has written a new script.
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
