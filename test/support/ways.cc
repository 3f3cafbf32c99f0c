#include "test/support/ways.h"

#include "absl/cleanup/cleanup.h"

namespace lamina::test {

Tensors EveryWay::run(const ListFunction& f, const Tensors& inputs) {
  const auto traced = [&](TraceMode mode) {
    const auto graph = [&] {
      // The inputs are shifted in place, which keeps how they overlap.
      const Tensors originals = tree_map([](const Tensor& x) { return x.clone(); }, inputs);
      const absl::Cleanup restore = [&] {
        for (size_t i = 0; i < inputs.size(); ++i) inputs[i].copy_(originals[i]);
      };
      for (const Tensor& x : inputs) {
        if (internal::has_derivative(x.dtype())) x += 0.25;
      }
      return make_fx(f, {.mode = mode})(inputs);
    }();
    graph.graph().verify();
    return graph(inputs);
  };
  switch (GetParam()) {
    case Way::kEager:
      return f(inputs);
    case Way::kFunctionalize:
      return functionalize(f)(inputs);
    case Way::kRealTrace:
      return traced(TraceMode::kReal);
    case Way::kFakeTrace:
      return traced(TraceMode::kFake);
    case Way::kSymbolicTrace:
      return traced(TraceMode::kSymbolic);
    case Way::kCompile:
      return compile(f, {.fullgraph = true})(inputs);
    case Way::kCompileEager:
      break;
  }
  return compile(f, {.fullgraph = true, .backend = Backend::kEager})(inputs);
}

Tensor EveryWay::run(const Function& f, const Tensor& x) {
  return run([&](const Tensors& xs) { return Tensors{f(xs[0])}; }, Tensors{x})[0];
}

testing::AssertionResult EveryWay::has_jacobian(const Function& f, const Tensor& x,
                                                const Tensor& expected) {
  const Function wrapped = [&](const Tensor& y) { return run(f, y.clone()); };
  for (const auto& [name, actual] : {std::pair("jacfwd inside", run(jacfwd(f), x.clone())),
                                     std::pair("jacrev inside", run(jacrev(f), x.clone())),
                                     std::pair("jacfwd outside", jacfwd(wrapped)(x)),
                                     std::pair("jacrev outside", jacrev(wrapped)(x))}) {
    testing::AssertionResult result = close(actual, expected);
    if (!result) return result << "\nwith " << name;
  }
  return testing::AssertionSuccess();
}

testing::AssertionResult EveryWay::has_hessian(const Function& f, const Tensor& x,
                                               const Tensor& expected) {
  testing::AssertionResult result = has_jacobian(jacfwd(f), x, expected);
  return result ? has_jacobian(jacrev(f), x, expected) << " of jacrev" : result << " of jacfwd";
}

std::string way_name(const testing::TestParamInfo<Way>& info) {
  constexpr const char* kNames[] = {"Eager",         "Functionalize", "RealTrace",   "FakeTrace",
                                    "SymbolicTrace", "Compile",       "CompileEager"};
  return kNames[static_cast<int>(info.param)];
}

}  // namespace lamina::test
