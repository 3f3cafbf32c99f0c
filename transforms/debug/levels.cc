#include "lamina/transforms/debug/levels.h"

#include <algorithm>
#include <ostream>

#include "lamina/dispatch/level.h"
#include "lamina/graph/print.h"

namespace lamina {
using namespace internal;

namespace {

class Logger final : public Observer {
 public:
  explicit Logger(std::ostream& out) : out_(out) {}

  void computed(const Call& call, Tensors outputs) override {
    if (previous_ != nullptr) previous_->computed(call, outputs);
  }

  void observe(const Level* level, const Call& call) override {
    if (previous_ != nullptr) previous_->observe(level, call);
    const LevelId id = level == nullptr ? 0 : level->id();
    for (const Scope* scope = innermost_scope; scope != nullptr; scope = scope->enclosing()) {
      if (scope->id() > id && dynamic_cast<const Level*>(scope) != nullptr) out_ << "  ";
    }
    std::vector<std::string> operands;
    for (const Operand& operand : call.operands) {
      operands.push_back(operand.is_tensor() ? short_type(operand.tensor().type())
                                             : text(operand.number()));
    }
    out_ << (level == nullptr ? "kernel" : level->kind()) << ": "
         << call_text(call.primitive, std::move(operands), call.attributes) << '\n';
  }

 private:
  std::ostream& out_;
  Observer* previous_ = level_stack.observer;
};

}  // namespace

std::vector<LevelInfo> active_levels() {
  std::vector<LevelInfo> levels;
  for (const Level* level = level_stack.top; level != nullptr; level = level->outer()) {
    std::string description = level->describe();
    if (!description.empty())
      levels.push_back({level->kind(), std::move(description), level->id()});
  }
  std::reverse(levels.begin(), levels.end());
  return levels;
}

OpLog::OpLog(std::ostream& out)
    : observer_(std::make_unique<Logger>(out)),
      previous_(std::exchange(level_stack.observer, observer_.get())) {}

OpLog::~OpLog() { level_stack.observer = previous_; }

LevelLoan::LevelLoan() : top_(level_stack.top), innermost_(innermost_scope) {}

LevelLoan::Borrowed::Borrowed(const LevelLoan& loan)
    : loan_(loan), default_dtype_(loan.default_dtype_) {
  if (innermost_scope != nullptr) fail("LevelLoan: this thread has levels of its own");
  if (loan.borrowed_.exchange(true)) fail("LevelLoan: another thread has borrowed these levels");
  level_stack.top = loan.top_;
  innermost_scope = loan.innermost_;
}

LevelLoan::Borrowed::~Borrowed() {
  level_stack.top = nullptr;
  innermost_scope = nullptr;
  loan_.borrowed_ = false;
}

}  // namespace lamina
