// The whole public API. Whatever is in lamina::internal may change in any release.
#pragma once

#include "lamina/core/tensor.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/linalg/decompositions.h"
#include "lamina/ops/linalg/einsum.h"
#include "lamina/ops/linalg/matrix_functions.h"
#include "lamina/ops/linalg/norms.h"
#include "lamina/ops/linalg/solvers.h"
#include "lamina/ops/matmul.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/views.h"
