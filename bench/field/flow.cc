// The simulation of examples/flow, and the gradient that its search follows.
#include "bench/field/harness.h"
#include "lamina/examples/flow/fluid.h"

int main(int argc, char** argv) {
  using namespace lamina;
  start(argc, argv);
  const examples::Fluid fluid(128, 0.001);
  const Tensor vorticity = 10 * noise({128, 128}, 1, f64), target = noise({128, 128}, 2, f64);
  bench_compiled("flow", examples::evolve, fluid, vorticity, 0.02, 100);
  bench_compiled("flow_grad", value_and_grad(examples::mismatch), vorticity, target, fluid, 0.02,
                 100);
}
