// Modules (lamina::nn) and optimisers (lamina::optim), with the rest of the public API.
// Bazel: @lamina//nn. The manual is docs/nn.md.
#pragma once

#include "lamina/lamina.h"
#include "lamina/nn/attention.h"
#include "lamina/nn/clipping.h"
#include "lamina/nn/gradients.h"
#include "lamina/nn/gru.h"
#include "lamina/nn/layers.h"
#include "lamina/nn/lbfgs.h"
#include "lamina/nn/lstm.h"
#include "lamina/nn/module.h"
#include "lamina/nn/normalization.h"
#include "lamina/nn/optimizer.h"
#include "lamina/nn/schedules.h"
#include "lamina/nn/sequential.h"
#include "lamina/nn/stateless.h"
