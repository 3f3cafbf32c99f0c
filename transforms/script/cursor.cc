#include "lamina/transforms/script/cursor.h"

namespace lamina::internal {

ScriptCursor::ScriptCursor(const Script& start, const KnownScripts& known)
    : script_(&start), next_(start.steps.empty() ? nullptr : start.steps.data()), known_(known) {
  if (next_ != nullptr) return;
  draft_ = std::make_unique<Script>(start);
  draft_->types.resize(start.signature.inputs.size());
  script_ = draft_.get();
}

size_t ScriptCursor::position() const {
  return next_ != nullptr ? next_ - script_->steps.data() : script_->steps.size();
}

const Step* ScriptCursor::follow_branch(absl::FunctionRef<bool(const Step&)> fits) {
  const size_t at = position();
  for (const Script* branch : known_.branches(*script_, at)) {
    if (!fits(branch->steps[at])) continue;
    script_ = branch;
    next_ = &branch->steps[at];
    return next_++;
  }
  return nullptr;
}

Script& ScriptCursor::start_writing() {
  if (next_ == nullptr) return *draft_;
  const Script& old = *script_;
  draft_ =
      std::make_unique<Script>(Script{old.signature,
                                      old.dynamism,
                                      old.symbols,
                                      {old.steps.data(), next_},
                                      {old.types.data(), old.types.data() + next_->first_output}});
  left_ = script_;
  left_at_ = position();
  script_ = draft_.get();
  next_ = nullptr;
  return *draft_;
}

const Step& ScriptCursor::write(const Primitive& primitive, absl::Span<const int64_t> operands,
                                OwnedAttributes attributes, uint32_t depth,
                                absl::Span<const TensorType> types, size_t first_number) {
  Script& draft = start_writing();
  const size_t first_output = draft.types.size();
  draft.types.insert(draft.types.end(), types.begin(), types.end());
  return draft.steps.emplace_back(Step{&primitive,
                                       {operands.begin(), operands.end()},
                                       std::move(attributes),
                                       depth,
                                       static_cast<uint32_t>(types.size()),
                                       first_output,
                                       first_number});
}

}  // namespace lamina::internal
