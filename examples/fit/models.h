// The models of NIST's 27 reference data sets for nonlinear regression.
#pragma once

#include <string>
#include <vector>

#include "lamina/lamina.h"

namespace examples {

struct Model {
  std::vector<std::string> data_sets;
  size_t parameters;
  // b[0] is NIST's b1. `x` is [observations], or for several predictors, [predictors,
  // observations].
  lamina::Tensor (*predict)(const lamina::Tensor& b, const lamina::Tensor& x);
  size_t predictors = 1;
  bool predicts_logarithm = false;
};

const std::vector<Model>& models();

// The model of a data set, whose name may be in either case, or null.
const Model* find_model(const std::string& data_set);

// Every data set's name, with commas between.
std::string data_set_names();

}  // namespace examples
