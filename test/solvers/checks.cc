#include "test/solvers/checks.h"

namespace lamina::test {

void expect_closed_form(const Function& solved, const Function& exact, X x, double tolerance) {
  using Transform = std::function<Function(const Function&)>;
  const auto scalar = [](const Function& f) { return [f](X at) { return sum(sin(f(at))); }; };
  const auto mapped = [](const Function& f) {
    return [f](X at) { return vmap(f)(stack({at, at * 1.25})); };
  };
  const auto compiled = [](const Function& f) { return compile(f, {.fullgraph = true}); };
  const auto traced = [&](TraceMode mode) {
    return [&x, mode](const Function& f) { return make_fx(f, {.mode = mode})(x * 1.1); };
  };
  const std::pair<const char*, Transform> stacks[] = {
      {"eager", [](const Function& f) { return f; }},
      {"jacfwd", [](const Function& f) { return jacfwd(f); }},
      {"jacrev", [](const Function& f) { return jacrev(f); }},
      {"jacfwd jacfwd", [&](const Function& f) { return jacfwd(jacfwd(scalar(f))); }},
      {"jacfwd jacrev", [&](const Function& f) { return jacfwd(jacrev(scalar(f))); }},
      {"jacrev jacfwd", [&](const Function& f) { return jacrev(jacfwd(scalar(f))); }},
      {"jacrev jacrev", [&](const Function& f) { return jacrev(jacrev(scalar(f))); }},
      {"vmap", mapped},
      {"vmap vmap", [&](const Function& f) { return mapped(mapped(f)); }},
      {"vmap grad", [&](const Function& f) { return mapped(grad(scalar(f))); }},
      {"grad vmap", [&](const Function& f) { return grad(scalar(mapped(f))); }},
      {"functionalize", [](const Function& f) { return functionalize(f); }},
      {"fake trace", traced(TraceMode::kFake)},
      {"symbolic trace", traced(TraceMode::kSymbolic)},
      {"grad of a trace",
       [&](const Function& f) { return grad(scalar(traced(TraceMode::kReal)(f))); }},
      {"compile", compiled},
      {"compile vmap grad", [&](const Function& f) { return compiled(mapped(grad(scalar(f)))); }},
      {"grad compile", [&](const Function& f) { return grad(scalar(compiled(f))); }},
      {"backward", [&](const Function& f) {
         return [&scalar, f](X at) {
           const Tensor leaf = at.clone().requires_grad_();
           scalar(f)(leaf).backward();
           return leaf.grad();
         };
       }}};
  for (const auto& [name, transform] : stacks) {
    SCOPED_TRACE(name);
    EXPECT_TRUE(close(transform(solved)(x), transform(exact)(x), tolerance));
  }
}

}  // namespace lamina::test
