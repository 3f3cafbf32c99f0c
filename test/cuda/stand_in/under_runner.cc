// Puts the stand-in under the conformance runner, whose --device=cuda then needs no GPU. At the
// end, the kernels that the cases have generated are compiled for real GPUs.
#include <cstdlib>
#include <iostream>

#include "lamina/test/cuda/stand_in/stand_in.h"

namespace {

struct StandIn {
  StandIn() { lamina::stand_in::install(); }
  ~StandIn() {
    try {
      const int64_t kernels = lamina::stand_in::compile_all_for_gpus();
      std::cerr << "This was the stand-in, and no GPU. NVRTC compiles its " << kernels
                << " kernels for sm_80 and sm_90.\n";
    } catch (const std::exception& error) {
      std::cerr << error.what() << "\n";
      std::_Exit(EXIT_FAILURE);
    }
  }
};

const StandIn kStandIn;

}  // namespace
