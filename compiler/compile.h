// compile: a function that is traced once and then run from a plan.
#pragma once

#include "lamina/compiler/cache.h"
#include "lamina/compiler/destinations.h"

namespace lamina {
namespace internal {
// Its address stands for the type. It is not const, so that no linker merges two of them.
template <class T>
inline char type_tag = 0;
}  // namespace internal

// What `compile` gives. It is called like the function, under any transform and from any thread.
// Copies share their graphs.
template <class F>
class Compiled {
 public:
  // The same as `compile(f, options)`.
  Compiled(F f, const CompileOptions& options)
      : shared_(std::make_shared<Shared>(std::move(f), options)) {}

  // Does what the function does on these arguments, tracing it first if no graph fits them.
  template <class... Args>
  requires internal::Accepts<F, internal::PassAs<internal::CopyOf>, Args...>
  auto operator()(Args&&... args) const { return call({}, args...); }

  // Writes the result's tensors into those of `out`, a tree with as many, of the same types. They
  // may be among the arguments.
  template <class Out, class... Args>
  requires internal::Accepts<F, internal::PassAs<internal::CopyOf>, Args...>
  void into(const Out& out, Args&&... args) const {
    const internal::TensorList destinations = internal::leaves_of(out);
    internal::deliver_into(destinations, internal::leaves_of(call(destinations, args...)));
  }

  // How its calls, and those of its copies, have been served so far.
  CompileStats stats() const { return shared_->cache.stats(); }
  // The graphs and their guards, and why each was traced or runs eagerly.
  std::string explain() const { return shared_->cache.explain(); }

 private:
  struct Shared {
    Shared(F f, const CompileOptions& options) : f(std::move(f)), cache(options) {}
    F f;
    internal::CompileCache cache;
  };

  template <class... Args>
  auto call(internal::Tensors destinations, Args&... args) const {
    using namespace internal;  // NOLINT(google-build-using-namespace)
    using Outcome = OutcomeOf<F, Args...>;
    F& f = shared_->f;
    TreeKey key = key_of(std::tie(args...));
    key.host(static_cast<const void*>(&type_tag<Outcome>));
    const auto trace = [&](const TraceRequest& request) {
      auto traced = trace_call(request, f, args...);
      return std::pair<Program, std::shared_ptr<const void>>(
          std::move(traced.first), std::make_shared<Outcome>(std::move(traced.second)));
    };
    CompileCache::Run run =
        shared_->cache.run(key, slots_of(std::tie(args...)), trace, destinations);
    if (run.outcome != nullptr) {
      return static_cast<const Outcome*>(run.outcome)->deliver(run.results, run.sizes, args...);
    }
    auto result = call_owned(f, args...);
    return or_void(result);
  }

  std::shared_ptr<Shared> shared_;
};

// Gives what `f` gives, writes to tensors and changes to reference arguments included.
//
// `f` is traced again for new tensor types or strides, and new host values among the arguments. A
// size or SymInt that has changed becomes a symbol, so that the next graph serves others too.
// Tensors that it captures are read afresh on each call; any other capture is frozen as it was
// when traced. A call that reads a tensor's value on the host runs eagerly.
template <class F = internal::UnaryFunction>
Compiled<F> compile(F f, const CompileOptions& options = {}) {
  return {std::move(f), options};
}

}  // namespace lamina
