#include "lamina/examples/fit/data_set.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace examples {
namespace {

// If the line reads "label: words" or "label = words", the words.
std::optional<Line> after(const std::string& label, const Line& line) {
  const std::string text = absl::StrJoin(line.words, " ");
  const size_t mark = text.find_first_of(":=");
  if (mark == std::string::npos ||
      !absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(text.substr(0, mark)), label)) {
    return std::nullopt;
  }
  return Line{line.number, absl::StrSplit(text.substr(mark + 1), ' ', absl::SkipEmpty())};
}

// The last line with that label. NIST's first "Data:" only describes the columns.
std::optional<Line> find(const TextFile& file, const std::string& label) {
  for (auto line = file.lines().rbegin(); line != file.lines().rend(); ++line) {
    if (std::optional<Line> rest = after(label, *line)) return rest;
  }
  return std::nullopt;
}

void read_model(const TextFile& file, DataSet& set) {
  const std::optional<Line> line = find(file, "Dataset Name");
  if (!line || line->words.empty()) {
    file.fail(line.value_or(file.lines().front()),
              "expected a NIST StRD file, but found no \"Dataset Name: NAME\"");
  }
  set.name = line->words[0];
  set.model = find_model(set.name);
  if (set.model == nullptr) {
    file.fail(*line, "no model for \"" + set.name + "\". There are models for " + data_set_names());
  }
}

void read_parameters(const TextFile& file, const Line& heading, DataSet& set) {
  const size_t count = set.model->parameters;
  const std::string needed = absl::StrCat(set.name, " has ", count, " parameters");
  for (size_t i = 1; i <= count; ++i) {
    const std::string name = absl::StrCat("b", i);
    const std::optional<Line> line = find(file, name);
    if (!line) {
      file.fail(heading,
                absl::StrCat("no \"", name, " = ...\" comes before the data, but ", needed));
    }
    set.starts[0].push_back(file.number(*line, 0, "start 1 of " + name));
    set.starts[1].push_back(file.number(*line, 1, "start 2 of " + name));
    set.certified.emplace_back();
    if (line->words.size() > 2) set.certified.back() = file.number(*line, 2, "certified " + name);
  }
  if (const auto extra = find(file, absl::StrCat("b", count + 1))) {
    file.fail(*extra, "one parameter too many: " + needed);
  }
}

// The position of y, and then of each predictor, among the columns.
std::vector<size_t> find_columns(const TextFile& file, const Line& heading, size_t predictors) {
  std::vector<std::string> names = {"y"};
  for (size_t i = 1; i <= predictors; ++i) {
    names.push_back(predictors == 1 ? "x" : absl::StrCat("x", i));
  }
  std::vector<size_t> columns;
  for (const std::string& name : names) {
    const auto word = std::find_if(heading.words.begin(), heading.words.end(),
                                   [&](const auto& w) { return absl::EqualsIgnoreCase(w, name); });
    if (word == heading.words.end()) {
      file.fail(heading, "expected \"Data: " + absl::StrJoin(names, " ") +
                             "\" above the observations, here or further down");
    }
    columns.push_back(word - heading.words.begin());
  }
  return columns;
}

void read_observations(const TextFile& file, const Line& heading, DataSet& set) {
  const std::vector<size_t> columns = find_columns(file, heading, set.model->predictors);
  std::vector<std::vector<double>> values(columns.size());
  for (const Line& line : file.lines()) {
    if (line.number <= heading.number || line.words[0].starts_with('#')) continue;
    for (size_t i = 0; i < columns.size(); ++i) {
      values[i].push_back(file.number(line, columns[i], heading.words[columns[i]]));
    }
    if (line.words.size() != heading.words.size()) {
      file.fail(line, absl::StrCat("found ", line.words.size(), " columns, but line ",
                                   heading.number, " names ", heading.words.size()));
    }
    if (set.model->predicts_logarithm && values[0].back() <= 0) {
      file.fail(line, "y must be positive, since the model is of log(y)");
    }
  }

  const size_t count = values[0].size();
  if (const auto line = find(file, "Number of Observations")) {
    const size_t stated = file.count(*line, 0, "the number of observations");
    if (stated != count) {
      file.fail(*line, absl::StrCat("this says ", stated, " observations, but there are ", count));
    }
  }
  if (count <= set.model->parameters) {
    file.fail(heading, absl::StrCat(count, " observations are too few to fit ",
                                    set.model->parameters, " parameters"));
  }
  const lamina::Tensor table = lamina::tensor(values);
  set.y = set.model->predicts_logarithm ? log(table[0]) : table[0];
  set.x = set.model->predictors == 1 ? table[1] : table.slice(0, 1);
}

}  // namespace

DataSet read_data_set(const TextFile& file) {
  DataSet set;
  read_model(file, set);
  const std::optional<Line> heading = find(file, "Data");
  if (!heading) file.fail(file.lines().back(), "the file ends with no \"Data: y x\" line");
  read_observations(file, *heading, set);
  read_parameters(file, *heading, set);
  return set;
}

}  // namespace examples
