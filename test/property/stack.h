// Stacks of transforms. Each layer turns a function of a list of tensors into another.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "lamina/test/property/samples.h"

namespace lamina::property {

using ListFunction = std::function<Values(const Values&)>;

struct Subject {
  ListFunction function;
  Shapes inputs;
  Shapes outputs;
  bool writes_inputs = false;
};

enum class Transform {
  kVmap,
  // Takes the tangents after the inputs, and gives them after the outputs.
  kJvp,
  // Takes the cotangents after the inputs, and gives only the pullback's results.
  kVjp,
  // Of the outputs' sum, weighted by `loss_weights`.
  kGrad,
  // These two take only the first of the arguments.
  kJacfwd,
  kJacrev,
  kFunctionalize,
  kMakeFxReal,
  kMakeFxFake,
  kCompile,
};

struct Layer {
  Transform transform = Transform::kVmap;
  // A letter per input, repeated as needed. An input with '-' is captured, or under vmap not
  // mapped. The others are arguments, which vmap maps on the 'f'irst, 's'econd or 'l'ast dim. A
  // trace that captures nothing is made once, on other values; any other is made in each call.
  std::string roles = "f";
  // For vmap.
  int64_t batch_size = 2;
  int64_t out_dim = 0;
  int64_t chunk_size = 0;
  // For vmap and the derivatives: writes into each result, under the layers outside this one.
  bool writes_results = false;
};

using Stack = std::vector<Layer>;

Layer random_layer(Random& random);
std::string source_of(const Layer& layer);

// The positions of the inputs that are the transform's arguments: at least one.
std::vector<size_t> arguments_of(const Layer& layer, const Subject& inner);
// The dim on which vmap maps an input, if it does.
std::optional<int64_t> mapped_dim(const Layer& layer, const Subject& inner, size_t input);
Values loss_weights(const Shapes& outputs);

// `inner` as the transform calls it: with clones of the inputs that it must not write to there.
Subject guarded(const Layer& layer, const Subject& inner);

Subject transformed(const Layer& layer, const Subject& inner);

}  // namespace lamina::property
