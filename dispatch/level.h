// Levels and the per-thread stack of them.
//
// Constructing a level pushes it and destroying it pops it, so an exception leaves the stack clean.
// While a level handles a call it is suspended, with all above it, and its rule sees those below.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "lamina/core/base/scope.h"
#include "lamina/core/cell.h"
#include "lamina/dispatch/primitive.h"

namespace lamina::internal {

class Dense;
class Level;
class CapturingLevel;

// Notified of each call as it reaches a level or, with a null `level`, a kernel.
class Observer {
 public:
  virtual ~Observer() = default;
  virtual void observe(const Level* level, const Call& call) = 0;
  // Called with a kernel's outputs.
  virtual void computed(const Call& /*call*/, Tensors /*outputs*/) {}
};

// The op whose derivative rule is running, or being transposed, for an Observer to name.
inline constinit thread_local const char* differentiated_op = nullptr;

class DerivativeOf {
 public:
  // Keeps the outermost op, which is the one that the user called.
  explicit DerivativeOf(const char* op) : previous_(differentiated_op) {
    if (previous_ == nullptr) differentiated_op = op;
  }
  ~DerivativeOf() { differentiated_op = previous_; }
  DerivativeOf(const DerivativeOf&) = delete;
  DerivativeOf& operator=(const DerivativeOf&) = delete;

 private:
  const char* previous_;
};

struct LevelStack {
  Level* top = nullptr;  // The innermost level that is not suspended.
  Observer* observer = nullptr;
};

inline constinit thread_local LevelStack level_stack;

// A value that belongs to a level. Each level derives its own kind, which no write changes.
class Wrapper : public TensorImpl {
 public:
  // The same value with an identity of its own.
  virtual Tensor copy() const = 0;

  const LevelId level;
  const char* const transform;  // For the error that follows an escape.
  const LevelId birth = newest_level();
  // Made when the tensor is first viewed or written. Once written, it overrides the value.
  std::shared_ptr<Cell> cell;

 protected:
  Wrapper(const Level& owner, const TensorType& type);
  Wrapper(const TensorType& type, const char* transform)
      : TensorImpl(Kind::kWrapper, type), level(0), transform(transform) {}
  Wrapper(const Wrapper& other)
      : TensorImpl(other), level(other.level), transform(other.transform) {}
};

// A wrapper that carries a `Payload`.
template <class Payload>
class WrapperOf final : public Wrapper {
 public:
  WrapperOf(const Level& owner, const TensorType& type, Payload payload)
      : Wrapper(owner, type), payload(std::move(payload)) {}
  Tensor copy() const override { return adopt(new WrapperOf(*this)); }

  const Payload payload;
};

// A tensor that is nothing but its type, to be shown to shape rules. It cannot be dispatched.
Tensor placeholder(const TensorType& type);

inline bool is_placeholder(const Tensor& x) {
  return x.impl().kind == TensorImpl::Kind::kWrapper && static_cast<Wrapper&>(x.impl()).level == 0;
}

class Level : public Scope {
 public:
  ~Level() override;

  // Handles a call whose tensors are pure values of this level or of those below.
  virtual TensorList process(const Call& call) = 0;

  // Like `process`, for a call with one output whose tensors are still as the user gave them. It is
  // called only on the innermost level, and only if `takes_calls()`.
  virtual Tensor process_direct(const Call& call) { return std::move(process(call)[0]); }
  bool takes_calls() const { return takes_calls_; }

  // What a host read of one of this level's wrappers sees, or an error that names `remedy`.
  virtual Tensor read(const Tensor& x, const char* op, const char* remedy) = 0;

  // A symbol for the element of one of its wrappers, if the level can make one.
  virtual std::optional<SymInt> name_integer(const Tensor& /*x*/, const char* /*op*/,
                                             const char* /*remedy*/, int64_t /*min*/,
                                             int64_t /*max*/) {
    return std::nullopt;
  }

  // Whether calls stop at this level, so that no kernel runs for them.
  virtual bool withholds_ops() const { return false; }

  // What printing one of its wrappers shows: the value inside, if there is one.
  virtual Tensor inner_value(const Tensor& x) const = 0;

  // Whether the level detaches its results from the derivatives of the levels below.
  virtual bool detaches() const { return false; }

  // Throws, naming `op`, if the level forbids a write of `value` to `target`.
  virtual void check_write(const char* /*op*/, const Tensor& /*target*/,
                           const Tensor& /*value*/) const {}

  std::string describe() const override { return transform_; }

  const char* kind() const { return kind_; }
  const char* transform() const { return transform_; }
  Level* outer() const { return outer_; }
  // The innermost ambient level, and the innermost capturing level, at or below this one.
  Level* ambient() const { return ambient_; }
  CapturingLevel* capturing() const { return capturing_; }

  bool owns(const Tensor& x) const {
    const TensorImpl& impl = x.impl();
    return impl.kind == TensorImpl::Kind::kWrapper &&
           static_cast<const Wrapper&>(impl).level == id();
  }

 protected:
  enum class Reach : uint8_t {
    kOwnTensors,  // Sees the calls that have one of its wrappers as an operand.
    kAmbient,     // Sees every call, factories too.
  };

  // `kind` names the mechanism, such as "batched", and `transform` what the user called.
  Level(const char* kind, const char* transform, Reach reach);

  void take_calls_directly() { takes_calls_ = true; }

  template <class Payload>
  Tensor make_wrapper(const TensorType& type, Payload payload) const {
    return adopt(new WrapperOf<Payload>(*this, type, std::move(payload)));
  }
  // Null unless the operand is one of this level's wrappers.
  template <class Payload>
  const Payload* payload(const Operand& x) const {
    if (!x.is_tensor() || !owns(x.tensor())) return nullptr;
    return &static_cast<const WrapperOf<Payload>&>(x.tensor().impl()).payload;
  }

 private:
  friend class CapturingLevel;

  const char* kind_;
  const char* transform_;
  Level* outer_;
  Level* ambient_;
  CapturingLevel* capturing_;
  bool takes_calls_ = false;
};

inline Wrapper::Wrapper(const Level& owner, const TensorType& type)
    : TensorImpl(Kind::kWrapper, type), level(owner.id()), transform(owner.transform()) {}

// An ambient level inside which every older tensor is replaced by a proxy, so that the level
// sees each read of it and keeps each write to it: make_fx, compile and functionalize.
class CapturingLevel : public Level {
 public:
  // The reference lasts as long as the level.
  virtual const Tensor& proxy_for(const Tensor& x) = 0;

  // Called by from_blob: a graph cannot know how long that memory lives.
  virtual void check_borrowing() {}

  // Called for each view that is made inside the level, and for each proxy.
  virtual void note_view(Alias& /*view*/) {}

 protected:
  CapturingLevel(const char* kind, const char* transform)
      : Level(kind, transform, Reach::kAmbient) {
    capturing_ = this;
  }
};

// `x` itself, or its proxy if it is older than the innermost capturing level.
const Tensor& in_scope(const Tensor& x);

// The newest level when the memory of `x` was created.
LevelId birth_of(const Tensor& x);

// The live level that owns the wrapper. Throws if there is none on this thread.
Level& owner_of(const Wrapper& wrapper);

// Makes `top` the innermost level that calls can reach, for a scope.
class Suspend {
 public:
  explicit Suspend(Level* top) : previous_(std::exchange(level_stack.top, top)) {}
  ~Suspend() { level_stack.top = previous_; }
  Suspend(const Suspend&) = delete;
  Suspend& operator=(const Suspend&) = delete;

 private:
  Level* previous_;
};

// The innermost reachable level that is no younger than `id`.
Level* level_at_or_before(LevelId id);

// Whether a trace or a FakeMode is live, so that an op called here would reach no kernel.
bool ops_are_withheld();

// Whether a level's rule is running. Rules never write, so their views need no cells.
inline bool inside_rule() { return level_stack.top != innermost_scope; }

// Makes `inside_rule()` true while the library's own pure code, such as a backward pass, runs.
class RuleScope final : public Scope {
 public:
  explicit RuleScope(const char* description = "")
      : Scope(newest_level(), innermost_scope), description_(description) {
    innermost_scope = this;
  }
  ~RuleScope() override { innermost_scope = enclosing(); }

  std::string describe() const override { return description_; }

 private:
  const char* description_;
};

}  // namespace lamina::internal
