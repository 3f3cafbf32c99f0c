// A trial as exported C++, built by g++ or by the compiler that CXX names, and loaded.
#pragma once

#include "lamina/test/conformance/trial.h"

namespace lamina::conformance {

// Returns false if export_cpp refuses the function, or the trial expects an error.
bool check_export(const Trial& trial);

}  // namespace lamina::conformance
