#include "lamina/examples/fit/models.h"

#include <numbers>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"

namespace examples {
namespace {

using lamina::Tensor;
using In = const Tensor&;
using std::numbers::pi;

Tensor peak(In x, In height, In centre, In width) {
  return height * exp(-square((x - centre) / width));
}

Tensor cycle(In x, const lamina::Operand& period, In cosine, In sine) {
  const Tensor phase = lamina::div(2 * pi * x, period);
  return cosine * cos(phase) + sine * sin(phase);
}

}  // namespace

const std::vector<Model>& models() {
  static const std::vector<Model> all = {
      {{"Bennett5"}, 3, [](In b, In x) { return b[0] * pow(b[1] + x, -1 / b[2]); }},
      {{"BoxBOD", "Misra1a"}, 2, [](In b, In x) { return -b[0] * expm1(-b[1] * x); }},
      {{"Chwirut1", "Chwirut2"}, 3, [](In b, In x) { return exp(-b[0] * x) / (b[1] + b[2] * x); }},
      {{"DanWood"}, 2, [](In b, In x) { return b[0] * pow(x, b[1]); }},
      {{"Eckerle4"},
       3,
       [](In b, In x) { return b[0] / b[1] * exp(-square((x - b[2]) / b[1]) / 2); }},
      {{"ENSO"},
       9,
       [](In b, In x) {
         return b[0] + cycle(x, 12, b[1], b[2]) + cycle(x, b[3], b[4], b[5]) +
                cycle(x, b[6], b[7], b[8]);
       }},
      {{"Gauss1", "Gauss2", "Gauss3"},
       8,
       [](In b, In x) {
         return b[0] * exp(-b[1] * x) + peak(x, b[2], b[3], b[4]) + peak(x, b[5], b[6], b[7]);
       }},
      {{"Hahn1", "Thurber"},
       7,
       [](In b, In x) {
         return (b[0] + x * (b[1] + x * (b[2] + x * b[3]))) /
                (1 + x * (b[4] + x * (b[5] + x * b[6])));
       }},
      {{"Kirby2"},
       5,
       [](In b, In x) { return (b[0] + x * (b[1] + x * b[2])) / (1 + x * (b[3] + x * b[4])); }},
      {{"Lanczos1", "Lanczos2", "Lanczos3"},
       6,
       [](In b, In x) {
         return b[0] * exp(-b[1] * x) + b[2] * exp(-b[3] * x) + b[4] * exp(-b[5] * x);
       }},
      {{"MGH09"}, 4, [](In b, In x) { return b[0] * x * (x + b[1]) / (x * (x + b[2]) + b[3]); }},
      {{"MGH10"}, 3, [](In b, In x) { return b[0] * exp(b[1] / (x + b[2])); }},
      {{"MGH17"},
       5,
       [](In b, In x) { return b[0] + b[1] * exp(-x * b[3]) + b[2] * exp(-x * b[4]); }},
      {{"Misra1b"}, 2, [](In b, In x) { return b[0] * (1 - 1 / square(1 + b[1] * x / 2)); }},
      {{"Misra1c"}, 2, [](In b, In x) { return b[0] * (1 - rsqrt(1 + 2 * b[1] * x)); }},
      {{"Misra1d"}, 2, [](In b, In x) { return b[0] * b[1] * x / (1 + b[1] * x); }},
      {.data_sets = {"Nelson"},
       .parameters = 3,
       .predict = [](In b, In x) { return b[0] - b[1] * x[0] * exp(-b[2] * x[1]); },
       .predictors = 2,
       .predicts_logarithm = true},
      {{"Rat42"}, 3, [](In b, In x) { return b[0] / (1 + exp(b[1] - b[2] * x)); }},
      {{"Rat43"}, 4, [](In b, In x) { return b[0] / pow(1 + exp(b[1] - b[2] * x), 1 / b[3]); }},
      {{"Roszman1"}, 4, [](In b, In x) { return b[0] - b[1] * x - atan(b[2] / (x - b[3])) / pi; }},
  };
  return all;
}

const Model* find_model(const std::string& data_set) {
  for (const Model& model : models()) {
    for (const std::string& name : model.data_sets) {
      if (absl::EqualsIgnoreCase(name, data_set)) return &model;
    }
  }
  return nullptr;
}

std::string data_set_names() {
  std::vector<std::string> names;
  for (const Model& model : models()) names.push_back(absl::StrJoin(model.data_sets, ", "));
  return absl::StrJoin(names, ", ");
}

}  // namespace examples
