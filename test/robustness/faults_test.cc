// Whatever fails inside nested transforms, the levels are left clean, nothing leaks, and the next
// call is right.
#include <gmock/gmock.h>

#include <map>
#include <thread>

#include "lamina/compiler/codegen/llvm/jit.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "test/robustness/allocations.h"
#include "test/support/support.h"
#include "test/support/sweep.h"

namespace lamina::test {
namespace {

// Is called wherever the user's code could throw.
void (*in_user_code)() = [] {};

struct Cube : lamina::Function<Cube> {
  static Tensor forward(Context& context, const Tensor& x) {
    in_user_code();
    context.save(x);
    return x * x * x;
  }
  static Tensor backward(const Context& context, const Tensor& cotangent) {
    in_user_code();
    return 3 * square(context.saved<Tensor>(0)) * cotangent;
  }
};

// With a view, a write, a custom function, and tensors that snapshots share.
Tensor energy(const Tensor& x) {
  in_user_code();
  const Tensor y = sin(x);
  y[0] *= x[1];
  const Tensor wide = linspace(0, 1, 200, x.options()) * sum(Cube::apply(y));
  return sum(wide * wide.flip(0));
}

Tensor looped(const Tensor& x) {
  const auto step = [&](const Tensor& total, const Tensor& entry) {
    in_user_code();
    return std::pair(total * cos(entry) + x[0], std::tuple());
  };
  return std::get<0>(scan(step, x[1], x));
}

// Each makes a function that may keep state from one call to the next.
const std::map<std::string, Function (*)()> kSubjects = {
    {"eager", []() -> Function { return vmap(hessian(energy)); }},
    {"traced",
     []() -> Function {
       return [](const Tensor& x) { return make_fx(functionalize(vmap(grad(energy))))(x)(x); };
     }},
    {"symbolic",
     []() -> Function { return compile(vmap(grad(energy)), {.dynamic = Dynamic::kAlways}); }},
    {"transformed",
     []() -> Function {
       return vmap(grad(compile([scale = f64(2)](const Tensor& x) { return scale * looped(x); })));
     }},
    {"backward",
     []() -> Function {
       return [](const Tensor& x) {
         const Tensor leaf = x.detach().requires_grad_();
         sum(autograd::grad(energy(leaf[0]), leaf, {.create_graph = true})).backward();
         return leaf.grad();
       };
     }},
};

struct Injector {
  // The fault comes after `count` chances.
  void (*arm)(int64_t count);
  // Says whether it came.
  bool (*disarm)();
};

// Injects the fault at its first chance, then at each `step`-th in turn. Returns how many it had.
int64_t survive(const std::string& name, const Injector& injector, bool jit, int64_t step = 1) {
  internal::stop_reusing_memory();
  internal::ir::set_jit_enabled(jit);
  int64_t chance = 0;
  // A new thread has no blocks to reuse.
  std::thread([&] {
    const Tensor x = wave({2, 3}, 1);
    const Tensor expected = kSubjects.at(name)()(x);
    const Allocations allocations(jit);
    bool came = true;
    const auto leaks = [&] {
      const int64_t live = Allocations::live();
      {
        const Function f = kSubjects.at(name)();
        Tensor result;
        injector.arm(chance);
        try {
          result = f(x);
        } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): `result` tells.
        }
        came = injector.disarm();
        EXPECT_TRUE(came || result.defined());
        EXPECT_TRUE(internal::innermost_scope == nullptr && internal::level_stack.top == nullptr);
        EXPECT_TRUE(close(result.defined() ? result : f(x), expected)) << name << " at " << chance;
      }
      return Allocations::live() > live;
    };
    for (; came && !testing::Test::HasFailure(); chance += step) {
      // A table that lasts may grow once. A leak comes again.
      if (leaks()) {
        EXPECT_FALSE(leaks()) << name << " leaks at " << chance;
      }
    }
  }).join();
  internal::ir::set_jit_enabled(true);
  return chance;
}

int64_t chances_left = INT64_MAX;

void take_chance() {
  if (chances_left-- == 0) throw Error("injected");
}

constexpr Injector kCountdown = {[](int64_t count) { chances_left = count; },
                                 [] { return std::exchange(chances_left, INT64_MAX) < 0; }};

class Faults : public testing::TestWithParam<std::string> {};

INSTANTIATE_TEST_SUITE_P(, Faults,
                         testing::Values("eager", "traced", "symbolic", "transformed", "backward"),
                         [](const auto& info) { return info.param; });

constexpr Injector kNoMemory = {Allocations::fail_after, Allocations::recover};

TEST_P(Faults, AtEachAllocation) {
  EXPECT_GT(survive(GetParam(), kNoMemory, false, 100 / sweep(100)), 100);
}

TEST(Fault, AtAllocationsWhileGeneratingCode) {
  // Each survivor compiles again, so this takes a sample.
  EXPECT_GT(survive("symbolic", kNoMemory, true, 10100 / sweep(100)), 1000);
}

TEST_P(Faults, AtEachKernelCall) {
  static std::map<const internal::Primitive*, internal::Kernel> real;
  for (const internal::Primitive* primitive : internal::registered_primitives()) {
    real[primitive] = std::exchange(primitive->kernels[0], [](const internal::KernelCall& call) {
      take_chance();
      real.at (&call.primitive())(call);
    });
  }
  EXPECT_GT(survive(GetParam(), kCountdown, false), 10);
  for (const auto& [primitive, kernel] : real) primitive->kernels[0] = kernel;
}

TEST_P(Faults, AtEachCallOfTheUsersCode) {
  const auto quiet = std::exchange(in_user_code, take_chance);
  EXPECT_GT(survive(GetParam(), kCountdown, true), 1);
  in_user_code = quiet;
}

TEST(Fault, AnExceptionOfAnyTypeComesThroughAsItIs) {
  struct Own {};
  const auto f = [](const Tensor&) -> Tensor { throw Own(); };
  EXPECT_THROW(compile(vmap(hessian(f)))(ones({2, 2})), Own);
  EXPECT_THAT(active_levels(), testing::IsEmpty());
}

}  // namespace
}  // namespace lamina::test
