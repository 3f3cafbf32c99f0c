#include "lamina/dispatch/level.h"

#include <atomic>

#include "lamina/core/dense.h"

namespace lamina::internal {
namespace {

constinit std::atomic<LevelId> last_level_id = 0;

class Placeholder final : public Wrapper {
 public:
  explicit Placeholder(const TensorType& type) : Wrapper(type, "a graph") {}
  Tensor copy() const override { return placeholder(type); }
};

}  // namespace

Tensor placeholder(const TensorType& type) { return adopt(new Placeholder(type)); }

Level::Level(const char* kind, const char* transform, Reach reach)
    : Scope(last_level_id.fetch_add(1, std::memory_order_relaxed) + 1, innermost_scope),
      kind_(kind),
      transform_(transform),
      outer_(level_stack.top),
      ambient_(outer_ == nullptr ? nullptr : outer_->ambient_),
      capturing_(outer_ == nullptr ? nullptr : outer_->capturing_) {
  int depth = 0;
  for (const Scope* scope = enclosing(); scope != nullptr; scope = scope->enclosing()) {
    const Scope* outer = scope->enclosing();
    depth += scope->id() != (outer == nullptr ? 0 : outer->id()) ? 1 : 0;
  }
  if (depth >= kMaxLevels) {
    throw Error(text(transform, ": transforms are nested too deeply. The limit is ", kMaxLevels,
                     " levels, of which a reverse derivative takes two."));
  }
  if (reach == Reach::kAmbient) ambient_ = this;
  level_stack.top = this;
  innermost_scope = this;
}

Level::~Level() {
  level_stack.top = outer_;
  innermost_scope = enclosing();
}

LevelId birth_of(const Tensor& x) {
  const TensorImpl& impl = x.impl();
  if (impl.kind == TensorImpl::Kind::kDense) return static_cast<const Dense&>(impl).storage->birth;
  if (impl.kind == TensorImpl::Kind::kAlias) return static_cast<const Alias&>(impl).cell->birth;
  return static_cast<const Wrapper&>(impl).birth;
}

const Tensor& in_scope(const Tensor& x) {
  CapturingLevel* level = level_stack.top == nullptr ? nullptr : level_stack.top->capturing();
  if (level == nullptr || is_placeholder(x)) return x;
  // The level is ambient, so whatever was made inside it is not dense.
  const TensorImpl& impl = x.impl();
  const bool older = impl.kind == TensorImpl::Kind::kDense ||
                     (impl.kind == TensorImpl::Kind::kWrapper
                          ? static_cast<const Wrapper&>(impl).level < level->id()
                          : birth_of(x) < level->id());
  return older ? level->proxy_for(x) : x;
}

Level* level_at_or_before(LevelId id) {
  Level* level = level_stack.top;
  while (level != nullptr && level->id() > id) level = level->outer();
  return level;
}

bool ops_are_withheld() {
  for (const Level* level = level_stack.top; level != nullptr; level = level->outer()) {
    if (level->withholds_ops()) return true;
  }
  return false;
}

Level& owner_of(const Wrapper& wrapper) {
  Level* level = level_at_or_before(wrapper.level);
  if (level == nullptr || level->id() != wrapper.level) {
    for (const Scope* scope = innermost_scope; scope != nullptr; scope = scope->enclosing()) {
      if (scope->id() != wrapper.level || wrapper.level == 0) continue;
      fail("a custom function captured a ", wrapper.type, " tensor that belongs to ",
           wrapper.transform, ", which its rules cannot see.\n  Pass the tensor as an argument.");
    }
    fail(
        "a ", wrapper.type, " tensor that belongs to ", wrapper.transform,
        " was used after that had ended, or on another thread.\n"
        "  Return the tensor from the function instead of storing it outside. To use it on another "
        "thread, lend that thread the levels with LevelLoan.");
  }
  return *level;
}

}  // namespace lamina::internal
