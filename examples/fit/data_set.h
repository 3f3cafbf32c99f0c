// A nonlinear regression problem, from a file in the format of NIST's Statistical Reference
// Datasets.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <vector>

#include "lamina/examples/common/text_file.h"
#include "lamina/examples/fit/models.h"

namespace examples {

struct DataSet {
  std::string name;
  const Model* model = nullptr;
  std::array<std::vector<double>, 2> starts;
  std::vector<std::optional<double>> certified;
  lamina::Tensor x;  // As the model takes it.
  lamina::Tensor y;  // What the model predicts: the response, or its logarithm.

  lamina::Tensor residuals(const lamina::Tensor& b) const { return model->predict(b, x) - y; }
};

// It goes by what the lines say, and not by their positions. These are the ones that it reads:
//
//   Dataset Name: Misra1a
//   b1 = 500 250 238.94212918      two starts, then the certified value if there is one
//   Number of Observations: 14     optional
//   Data: y x                      and the rest of the file is observations
DataSet read_data_set(const TextFile& file);

}  // namespace examples
