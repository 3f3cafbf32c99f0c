// What an eval is, apart from the protocol.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lamina/lamina.h"

namespace gradbench {

using lamina::Tensor;
using Tensors = std::vector<Tensor>;

// The input of one message. A path is a JSON pointer, such as "/data/points", and "" is the whole.
// Each throws if the value is missing, ragged or of another kind.
class Input {
 public:
  virtual ~Input() = default;

  // A number or nested lists of them, as float64. An entry of `shape` may be -1 for any size.
  virtual Tensor numbers(const std::string& path, const lamina::Dims& shape) const = 0;
  // At least `least`.
  virtual int64_t count(const std::string& path, int64_t least = 1) const = 0;
  virtual bool flag(const std::string& path) const = 0;
};

// The parts of an output, by their paths.
using Output = std::vector<std::pair<std::string, Tensor>>;

struct Task {
  Tensors arguments;
  // What is compiled and timed.
  std::function<Tensors(const Tensors&)> function;
  std::function<Output(const Tensors&)> report = [](const Tensors& y) {
    return Output{{"", y[0]}};
  };
};

// Each takes the name of one of its functions, which the protocol has checked.
Task hello(const std::string& function, const Input& input);
Task llsq(const std::string& function, const Input& input);
Task lse(const std::string& function, const Input& input);
Task det(const std::string& function, const Input& input);
Task ode(const std::string& function, const Input& input);
Task kmeans(const std::string& function, const Input& input);
Task gmm(const std::string& function, const Input& input);
Task lstm(const std::string& function, const Input& input);
Task ba(const std::string& function, const Input& input);
Task ht(const std::string& function, const Input& input);
Task particle(const std::string& function, const Input& input);
Task saddle(const std::string& function, const Input& input);

}  // namespace gradbench
