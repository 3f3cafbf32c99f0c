// A plugin whose generated code calls the maths library. It has only the part of Lamina that drives
// LLVM, since the whole would have to be built a second time, as position-independent code.
#include <cmath>

#include "lamina/compiler/codegen/llvm/session.h"

// For the baseline processor, LLVM itself turns the floor into a call.
constexpr char kSource[] = R"(
declare double @sin(double)
declare double @llvm.floor.f64(double)
define double @f(double %x) "target-cpu"="x86-64" "target-features"="+sse2" {
  %whole = call double @llvm.floor.f64(double %x)
  %y = call double @sin(double %whole)
  ret double %y
})";

extern "C" int plugin_works(double x) {
  using lamina::internal::ir::Llvm;
  using lamina::internal::ir::LlvmSession;
  const LlvmSession session(Llvm::installed());
  session.add(session.create_unit(), kSource);
  const auto f = reinterpret_cast<double (*)(double)>(session.find("f"));
  return f(x) == std::sin(std::floor(x)) ? 1 : 0;
}
