#include "lamina/examples/fit/fit.h"

#include <gmock/gmock.h>

#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "lamina/examples/fit/data_set.h"

namespace examples {
namespace {

using lamina::Tensor;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

DataSet parse(const std::string& text) { return read_data_set(TextFile("in.dat", text)); }

Fit fit(const std::function<Tensor(const Tensor&)>& residuals, const std::vector<double>& start) {
  std::ostringstream log;
  return fit_model(residuals, lamina::tensor(start), log);
}

void expect_ten_digits(const DataSet& set, int start) {
  const Fit found = fit([&](const Tensor& b) { return set.residuals(b); }, set.starts[start]);
  const std::vector<double> b = found.parameters.to_vector<double>();
  for (size_t i = 0; i < b.size(); ++i) {
    EXPECT_NEAR(b[i] / set.certified[i].value(), 1, 1e-10) << set.name << " b" << i + 1;
  }
}

// A curve in plain C++, as NIST writes it: b[1] is b1.
struct Curve {
  std::vector<std::string> names;
  std::vector<double> parameters;
  double (*y)(const double* b, double x);
};

// Nelson's second predictor.
double temperature(double x) { return 2 + std::sin(3 * x); }

std::vector<Curve> curves() {
  using B = const double*;
  using std::atan, std::cos, std::exp, std::pow, std::sin;
  return {
      {{"Bennett5"}, {-9, 2, 0.9}, [](B b, double x) { return b[1] * pow(b[2] + x, -1 / b[3]); }},
      {{"BoxBOD", "Misra1a"}, {9, 0.5}, [](B b, double x) { return b[1] * (1 - exp(-b[2] * x)); }},
      {{"Chwirut1", "Chwirut2"},
       {0.2, 0.6, 0.9},
       [](B b, double x) { return exp(-b[1] * x) / (b[2] + b[3] * x); }},
      {{"DanWood"}, {0.7, 3}, [](B b, double x) { return b[1] * pow(x, b[2]); }},
      {{"Eckerle4"},
       {2, 1.5, 4},
       [](B b, double x) { return b[1] / b[2] * exp(-0.5 * pow((x - b[3]) / b[2], 2)); }},
      {{"ENSO"},
       {9, 3, 1, 5, -2, 1, 3, 1, 2},
       [](B b, double x) {
         const double t = 2 * M_PI * x;
         return b[1] + b[2] * cos(t / 12) + b[3] * sin(t / 12) + b[5] * cos(t / b[4]) +
                b[6] * sin(t / b[4]) + b[8] * cos(t / b[7]) + b[9] * sin(t / b[7]);
       }},
      {{"Gauss1", "Gauss2", "Gauss3"},
       {9, 0.3, 8, 3, 1, 7, 7, 0.8},
       [](B b, double x) {
         return b[1] * exp(-b[2] * x) + b[3] * exp(-pow(x - b[4], 2) / pow(b[5], 2)) +
                b[6] * exp(-pow(x - b[7], 2) / pow(b[8], 2));
       }},
      {{"Hahn1", "Thurber"},
       {1, -3, 2, 0.5, 0.2, -0.1, 0.1},
       [](B b, double x) {
         return (b[1] + b[2] * x + b[3] * x * x + b[4] * pow(x, 3)) /
                (1 + b[5] * x + b[6] * x * x + b[7] * pow(x, 3));
       }},
      {{"Kirby2"},
       {1, -3, 2, -0.2, 0.1},
       [](B b, double x) {
         return (b[1] + b[2] * x + b[3] * x * x) / (1 + b[4] * x + b[5] * x * x);
       }},
      {{"Lanczos1", "Lanczos2", "Lanczos3"},
       {1, 0.2, 2, 1, 3, 3},
       [](B b, double x) {
         return b[1] * exp(-b[2] * x) + b[3] * exp(-b[4] * x) + b[5] * exp(-b[6] * x);
       }},
      {{"MGH09"},
       {2, 3, 0.5, 4},
       [](B b, double x) { return b[1] * (x * x + x * b[2]) / (x * x + x * b[3] + b[4]); }},
      {{"MGH10"}, {0.5, 9, 3}, [](B b, double x) { return b[1] * exp(b[2] / (x + b[3])); }},
      {{"MGH17"},
       {0.4, 2, -1.5, 0.3, 1},
       [](B b, double x) { return b[1] + b[2] * exp(-x * b[4]) + b[3] * exp(-x * b[5]); }},
      {{"Misra1b"}, {9, 0.4}, [](B b, double x) { return b[1] * (1 - pow(1 + b[2] * x / 2, -2)); }},
      {{"Misra1c"},
       {9, 0.4},
       [](B b, double x) { return b[1] * (1 - pow(1 + 2 * b[2] * x, -0.5)); }},
      {{"Misra1d"},
       {9, 0.4},
       [](B b, double x) { return b[1] * b[2] * x * pow(1 + b[2] * x, -1); }},
      {{"Nelson"},
       {2, 0.1, -0.5},
       [](B b, double x) { return exp(b[1] - b[2] * x * exp(-b[3] * temperature(x))); }},
      {{"Rat42"}, {7, 3, 0.7}, [](B b, double x) { return b[1] / (1 + exp(b[2] - b[3] * x)); }},
      {{"Rat43"},
       {7, 5, 0.8, 1.3},
       [](B b, double x) { return b[1] / pow(1 + exp(b[2] - b[3] * x), 1 / b[4]); }},
      {{"Roszman1"},
       {0.2, 0.01, 3, -1},
       [](B b, double x) { return b[1] - b[2] * x - atan(b[3] / (x - b[4])) / M_PI; }},
  };
}

std::string file_of(const std::string& name, const Curve& curve) {
  std::string text = "Dataset Name: " + name + "\n";
  std::vector<double> b = {0};
  for (const double value : curve.parameters) {
    absl::StrAppendFormat(&text, "b%d = 1 %g %g\n", b.size(), value * 1.05, value);
    b.push_back(value);
  }
  text += name == "Nelson" ? "Data: y x1 x2\n" : "Data: y x unused\n";
  for (int i = 1; i <= 40; ++i) {
    const double x = i / 4.0;
    absl::StrAppendFormat(&text, "%.17g %g %.17g\n", curve.y(b.data(), x), x, temperature(x));
  }
  return text;
}

// NIST's own files join these where LAMINA_SHARED names a folder that holds data/nist.
TEST(Fit, ReachesTenDigitsOnEveryDataSet) {
  int count = 0;
  for (const Curve& curve : curves()) {
    for (const std::string& name : curve.names) {
      SCOPED_TRACE(name);
      expect_ten_digits(parse(file_of(name, curve)), 1);
      ++count;
    }
  }
  EXPECT_EQ(count, 27);
  if (const char* shared = std::getenv("LAMINA_SHARED"); shared != nullptr && *shared != 0) {
    for (const auto& file :
         std::filesystem::directory_iterator(shared + std::string("/data/nist"))) {
      SCOPED_TRACE(file.path());
      for (const int start : {0, 1})
        expect_ten_digits(read_data_set(TextFile::open(file.path())), start);
    }
  }
}

TEST(Fit, AConstantIsTheMeanWithItsStandardError) {
  const Tensor y = lamina::tensor({1, 2, 6}, lamina::DType::kFloat64);
  const Fit found = fit([&](const Tensor& b) { return b - y; }, {0});
  EXPECT_NEAR(found.parameters.item<double>(), 3, 1e-11);
  EXPECT_NEAR(found.sum_of_squares, 14, 1e-11);
  EXPECT_NEAR(found.deviations.item<double>(), std::sqrt(7.0 / 3), 1e-11);
}

TEST(Fit, SaysWhenThereIsNoAnswer) {
  const Tensor y = lamina::tensor({1, 2, 6}, lamina::DType::kFloat64);
  EXPECT_THAT([&] { fit([&](const Tensor& b) { return log(b) - y; }, {-1}); },
              ThrowsMessage<std::runtime_error>(HasSubstr("not finite at the starting point")));
  EXPECT_THAT(
      [&] {
        fit([&](const Tensor& b) { return b[0] - y; }, {1, 1});
      },
      ThrowsMessage<std::runtime_error>(HasSubstr("no minimum that fixes all")));
}

constexpr char kSample[] = R"(Dataset Name:  DanWood  (DanWood.dat)
Data:          1 Response Variable (y)
Model:         y = b1*x**b2  +  e
  b1 =   1   0.7   2.0E+00  1.0E-02
  b2=5 4
Number of Observations:   3
Data:  y   x
    2E0   1E0
    8E0   2E0
   18E0   3E0
)";

TEST(DataSet, IsReadByItsLabels) {
  const DataSet set = parse(kSample);
  EXPECT_THAT(set.starts, ElementsAre(ElementsAre(1, 5), ElementsAre(0.7, 4)));
  EXPECT_THAT(set.certified, ElementsAre(2, std::nullopt));
  EXPECT_THAT(set.y.to_vector<double>(), ElementsAre(2, 8, 18));
  const DataSet swapped = parse(absl::StrReplaceAll(kSample, {{"y   x", "X Y"}}));
  EXPECT_THAT(swapped.y.to_vector<double>(), ElementsAre(1, 2, 3));
}

TEST(DataSet, ErrorsGiveTheLineAndTheCause) {
  const std::array<const char*, 3> cases[] = {
      {"Dataset Name", "Title", "line 1: expected a NIST StRD file"},
      {"DanWood ", "Oak ", "line 1: no model for \"Oak\". There are models for Bennett5"},
      {"0.7", "O.7", "line 4: start 2 of b1 is \"O.7\""},
      {"b2=5 4", "", "line 7: no \"b2 = ...\" comes before the data"},
      {"b2=5 4", "b2=5 4\nb3=1 1", "line 6: one parameter too many"},
      {"18E0   3E0", "", "line 6: this says 3 observations, but there are 2"},
      {"Data:  y   x", "", "line 2: expected \"Data: y x\""},
      {"8E0   2E0", "8E0", "line 9: x is missing"},
      {"8E0   2E0", "8 000 2", "line 9: found 3 columns, but line 7 names 2"},
  };
  for (const auto& bad : cases) {
    EXPECT_THAT(
        [&] {
          parse(absl::StrReplaceAll(kSample, {{bad[0], bad[1]}}));
        },
        ThrowsMessage<std::runtime_error>(HasSubstr(bad[2])));
  }
}

}  // namespace
}  // namespace examples
