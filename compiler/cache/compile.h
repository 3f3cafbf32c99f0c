// compile: a function that is traced into a graph, and then run from a plan.
#pragma once

#include "lamina/compiler/cache/cache.h"
#include "lamina/compiler/cache/destinations.h"

namespace lamina {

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
  requires internal::Accepts<F, internal::PassAs<internal::Passed>, Args...>
  auto operator()(Args&&... args) const { return call({}, internal::unwrapped(args)...); }

  // Writes the result's tensors into those of `out`, a tree with as many, of the same types. They
  // may be among the arguments. It runs on the calling thread alone, and a warm call of a function
  // that is not checked never compiles, allocates, locks or calls the system.
  template <class Out, class... Args>
  requires internal::Accepts<F, internal::PassAs<internal::Passed>, Args...>
  void into(const Out& out, Args&&... args) const {
    const internal::RealTimeScope real_time;
    const internal::TensorList destinations = internal::leaves_of(out);
    internal::deliver_into(destinations,
                           internal::leaves_of(call(destinations, internal::unwrapped(args)...)));
  }

  // How its calls, and those of its copies, have been served so far.
  CompileStats stats() const { return shared_->cache.stats(); }
  // Whether its calls are checked, its graphs and their guards, and why each was traced or runs
  // eagerly.
  std::string explain() const { return shared_->cache.explain(); }

  // For Lamina's own use.
  friend const F& lamina_inner_function(const Compiled& self) { return self.function(); }

 private:
  struct Shared {
    Shared(F f, const CompileOptions& options) : f(std::move(f)), cache(options) {}
    F f;
    internal::CompileCache cache;
  };

  const F& function() const { return shared_->f; }

  template <class... Args>
  auto call(internal::Tensors destinations, Args&... args) const {
    using namespace internal;  // NOLINT(google-build-using-namespace)
    HostCallOf<F, Args...> host(shared_->f, args...);
    CompileCache& cache = shared_->cache;
    if (CompileCache::Run run(cache);
        cache.run(host.key(cache.key_kind()), host.inputs(), host, destinations, run)) {
      const auto size = [&](SymInt each) { return run.size(each); };
      const SizeMap sizes = size;
      return host.finish(run.outcome, run.results, run.is_symbolic() ? &sizes : nullptr);
    }
    auto result = call_owned(shared_->f, args...);
    return or_void(result);
  }

  std::shared_ptr<Shared> shared_;
};

// Gives what `f` gives, writes to tensors and changes to reference arguments included, whatever it
// captures and whatever its arguments point at.
//
// `f` is traced again for new tensor types or strides, and when it asks for other ops. A size, a
// SymInt or a number that has changed becomes a run-time value, so that the next graph serves
// others too. If `f` has state, each call runs its host code again to check it: see Captures. A
// call that reads a tensor's value on the host runs eagerly.
template <class F = internal::UnaryFunction>
Compiled<F> compile(F f, const CompileOptions& options = {}) {
  return {std::move(f), options};
}

}  // namespace lamina
