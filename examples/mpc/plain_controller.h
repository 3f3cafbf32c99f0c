// The same controller as plain loops on Eigen's fixed-size matrices, to compare with.
#pragma once

#include "lamina/examples/mpc/controller.h"

namespace examples {

// As improve_plan, on row-major arrays. It changes `plan` in place.
void improve_plan_plainly(const double* state, double* plan, const double* targets,
                          const double* log_weights);

}  // namespace examples
