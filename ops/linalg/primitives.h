// The primitives of linear algebra: the contract between ops/linalg/ and the backends.
#pragma once

#include "lamina/dispatch/primitive.h"
