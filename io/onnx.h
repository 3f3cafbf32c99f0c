// Trained models in the ONNX format, as ordinary functions of tensors.
//
//   const io::OnnxModel model = io::load_onnx("policy.onnx");
//   const auto policy = [&](const Tensor& state) { return model(state)[0]; };
//   Tensor gains = jacfwd(policy)(state);
#pragma once

#include <filesystem>
#include <functional>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lamina/core/tree/tree.h"

namespace lamina {
namespace internal::onnx {
struct Program;
}  // namespace internal::onnx

namespace io {

// A sound model needs something that Lamina lacks. The message lists all that it lacks.
class UnsupportedModelError : public Error {
 public:
  using Error::Error;
};

// A dim of a model's input or output.
struct OnnxDim {
  // Unset for a dim that takes any size. Such dims of one name have one size in a call.
  std::optional<int64_t> size;
  std::string name;
};

// An input or an output of a model, as the file declares it.
struct OnnxPort {
  std::string name;
  // Each is unset if the file leaves it open.
  std::optional<DType> dtype;
  std::optional<std::vector<OnnxDim>> dims;
};

// Prints `"state": float32["batch", 12]`.
std::ostream& operator<<(std::ostream& out, const OnnxPort& port);

// What a model takes, gives and needs.
struct OnnxSummary {
  // In the order of a call.
  std::vector<OnnxPort> inputs;
  std::vector<OnnxPort> outputs;
  // The version of the standard ops, and how often each op occurs once functions are expanded.
  int64_t opset = 0;
  std::map<std::string, int64_t> ops;
  // Each op, element type or other feature that keeps the model from loading.
  std::vector<std::string> unsupported;
};

// The options of `load_onnx`.
struct OnnxOptions {
  // The dtype that takes the place of every floating-point type of 16 bits or more: in the inputs,
  // the weights, the constants and the casts. A stored number that is too large for it becomes its
  // largest finite value.
  std::optional<DType> dtype;
  // Which floating-point initializers are weights. The others are constants. By default, a weight
  // has at least one dim, and is no running statistic, bound, or scale of a resize or a quantizer.
  std::function<bool(const std::string& name, const TensorType& type)> is_weight;
};

// A loaded model. A call runs Lamina's own ops, so it works under every transform, `make_fx` and
// `compile`, and from any thread. Copies share their weights.
class OnnxModel {
 public:
  // Tensors by their names in the file.
  using Named = std::map<std::string, Tensor>;

  // Takes the inputs in order, alone or in any trees, and gives the outputs in order. None is a
  // view.
  template <class... Args>
  requires(internal::holds_tensors<Args>() && ...) std::vector<Tensor>
  operator()(const Args&... args) const { return call(internal::leaves_of(std::tie(args...))); }
  // The same by name: model({{"state", x}}).at("action").
  Named operator()(const Named& inputs) const;

  // Its inputs, outputs and ops.
  const OnnxSummary& summary() const;
  // Zeros that fit the inputs, to trace with. `sizes` gives named dims, and other open dims are 1.
  std::vector<Tensor> example_inputs(const std::map<std::string, int64_t>& sizes = {}) const;

  // The model's own tensors, so a write to one, as by an optimiser, changes the model.
  const Named& weights() const { return *weights_; }
  // A model in which these take the places of the weights of the same names and types. Call it
  // inside a transform to differentiate or map weights.
  OnnxModel with_weights(const Named& weights) const;

  // The rest is for Lamina's own use.
  friend void lamina_is_graph(const OnnxModel& /*self*/) {}
  OnnxModel(std::shared_ptr<const internal::onnx::Program> program, Named weights);

 private:
  std::vector<Tensor> call(internal::Tensors inputs) const;

  std::shared_ptr<const internal::onnx::Program> program_;
  std::shared_ptr<const Named> weights_;
};

// Reads a model, and its external data, which must lie in the model's folder or below it. Throws
// UnsupportedModelError before it reads any weight if the model needs what Lamina lacks.
OnnxModel load_onnx(const std::filesystem::path& path, const OnnxOptions& options = {});

// Describes a model, whether or not Lamina can load it. It reads no external data.
OnnxSummary inspect_onnx(const std::filesystem::path& path);

}  // namespace io
}  // namespace lamina
