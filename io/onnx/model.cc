// What io/onnx.h declares: the steps of loading, and the checks of a call.
#include <utility>

#include "absl/strings/str_join.h"
#include "lamina/dispatch/level.h"
#include "lamina/io/onnx.h"
#include "lamina/io/onnx/idioms.h"
#include "lamina/io/onnx/linker.h"
#include "lamina/io/onnx/stored_tensors.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/index/indices.h"

namespace lamina::io {
namespace {

namespace onnx = internal::onnx;
using internal::fail;
using internal::stored::shown;

// Reads the tensors. The constants go into the program, and the weights are returned.
OnnxModel::Named load_data(onnx::Linked& linked, const std::filesystem::path& path,
                           const OnnxOptions& options) {
  std::vector<Tensor> tensors = onnx::load_tensors(linked.tensors, path);
  OnnxModel::Named weights;
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor x = onnx::replaced(std::exchange(tensors[i], {}), options.dtype);
    const onnx::Slot slot = linked.tensor_slots[i];
    const std::string name(linked.tensors[i]->name);
    if (i < linked.initializer_count && x.is_floating_point() &&
        (options.is_weight ? options.is_weight(name, x.type())
                           : x.dim() > 0 && !linked.settings.contains(slot))) {
      weights[name] = x;
      linked.program.weights[name] = slot;
    } else {
      linked.program.constants[slot] = onnx::Value::constant(x);
    }
  }
  return weights;
}

std::string names_of(const std::vector<OnnxPort>& ports) {
  return absl::StrJoin(ports, ", ",
                       [](std::string* out, const OnnxPort& port) { *out += shown(port.name); });
}

// Checks an input against its port. In a symbolic trace, the result has constants for the fixed
// dims, and one symbol for all dims of one name.
Tensor fitted(const OnnxPort& port, const Tensor& x, std::map<std::string_view, SymInt>& named) {
  const auto misfit = [&](const auto&... more) {
    fail("ONNX model: the input ", port, " cannot take ", x.type(), more...);
  };
  if (port.dtype && x.dtype() != *port.dtype) {
    misfit(".\n  Convert it with to()", x.is_floating_point() && is_floating_point(*port.dtype)
                                            ? ", or load the model with another dtype."
                                            : ".");
  }
  if (!port.dims) return x;
  if (std::ssize(*port.dims) != x.dim()) misfit();
  Shape shape = x.shape();
  for (size_t i = 0; i < shape.size(); ++i) {
    const OnnxDim& dim = (*port.dims)[i];
    if (dim.size) {
      if (shape[i] != *dim.size) misfit();
      shape[i] = *dim.size;
    } else if (!dim.name.empty()) {
      const SymInt size = named.emplace(dim.name, shape[i]).first->second;
      if (shape[i] != size) misfit(", since ", shown(dim.name), " is ", size, " in this call");
      shape[i] = size;
    }
  }
  return internal::shaped(x, shape);
}

}  // namespace

std::ostream& operator<<(std::ostream& out, const OnnxPort& port) {
  out << shown(port.name) << ": " << (port.dtype ? internal::text(*port.dtype) : "?");
  if (!port.dims) return out << "[...]";
  return out << '[' << absl::StrJoin(*port.dims, ", ", [](std::string* text, const OnnxDim& dim) {
           *text +=
               dim.size ? std::to_string(*dim.size) : (dim.name.empty() ? "?" : shown(dim.name));
         }) << ']';
}

OnnxModel::OnnxModel(std::shared_ptr<const onnx::Program> program, Named weights)
    : program_(std::move(program)), weights_(std::make_shared<const Named>(std::move(weights))) {}

const OnnxSummary& OnnxModel::summary() const { return *program_->summary; }

std::vector<Tensor> OnnxModel::call(internal::Tensors inputs) const {
  const std::vector<OnnxPort>& ports = summary().inputs;
  if (inputs.size() != ports.size()) {
    fail("ONNX model: takes ", ports.size(), " inputs (", names_of(ports), "), and got ",
         inputs.size());
  }
  std::map<std::string_view, SymInt> named;
  onnx::Values values;
  for (size_t i = 0; i < ports.size(); ++i) values.emplace_back(fitted(ports[i], inputs[i], named));
  onnx::Frame frame(*program_);
  // The two maps have the same keys.
  auto weight = weights_->begin();
  for (const auto& [name, slot] : program_->weights) frame.values[slot] = (weight++)->second;
  std::vector<Tensor> outputs;
  for (const onnx::Value& output : frame.run(program_->graph, std::move(values)))
    outputs.push_back(output.tensor().clone());
  return outputs;
}

OnnxModel::Named OnnxModel::operator()(const Named& inputs) const {
  const std::vector<OnnxPort>& ports = summary().inputs;
  for (const auto& entry : inputs) {
    if (std::none_of(ports.begin(), ports.end(),
                     [&](const OnnxPort& port) { return port.name == entry.first; })) {
      fail("ONNX model: has no input ", shown(entry.first), ". Its inputs are ", names_of(ports));
    }
  }
  std::vector<Tensor> ordered;
  for (const OnnxPort& port : ports) {
    if (!inputs.contains(port.name)) fail("ONNX model: the input ", port, " is missing");
    ordered.push_back(inputs.at(port.name));
  }
  const std::vector<Tensor> outputs = call(ordered);
  Named result;
  for (size_t i = 0; i < outputs.size(); ++i) result[summary().outputs[i].name] = outputs[i];
  return result;
}

std::vector<Tensor> OnnxModel::example_inputs(const std::map<std::string, int64_t>& sizes) const {
  std::map<std::string, int64_t> unused = sizes;
  std::vector<Tensor> inputs;
  for (const OnnxPort& port : summary().inputs) {
    if (!port.dtype || !port.dims)
      fail("example_inputs: the model leaves the type of ", port, " open");
    Shape shape;
    for (const OnnxDim& dim : *port.dims) {
      shape.push_back(dim.size.value_or(sizes.contains(dim.name) ? sizes.at(dim.name) : 1));
      unused.erase(dim.name);
    }
    inputs.push_back(zeros(shape, *port.dtype));
  }
  if (!unused.empty())
    fail("example_inputs: no input has a dim named ", shown(unused.begin()->first));
  return inputs;
}

OnnxModel OnnxModel::with_weights(const Named& weights) const {
  Named all = *weights_;
  for (const auto& [name, weight] : weights) {
    const auto own = all.find(name);
    if (own == all.end()) fail("with_weights: the model has no weight ", shown(name));
    const TensorType type = own->second.type();
    if (weight.type() != type)
      fail("with_weights: ", shown(name), " is ", type, ", and got ", weight.type());
    own->second = internal::shaped(weight, type.shape);
  }
  return {program_, std::move(all)};
}

OnnxModel load_onnx(const std::filesystem::path& path, const OnnxOptions& options) {
  if (options.dtype && (!is_floating_point(*options.dtype) || element_size(*options.dtype) < 2)) {
    fail("load_onnx: dtype must be floating point of 16 bits or more, and is ", *options.dtype);
  }
  OnnxModel::Named weights;
  onnx::Linked linked =
      internal::stored::read_file("load_onnx", path, [&](const internal::stored::Input& file) {
        const internal::Suspend plain(nullptr);
        const onnx::proto::Model model = onnx::proto::read_model(file);
        onnx::Linked result = onnx::link(model, options.dtype);
        if (result.summary.unsupported.empty()) weights = load_data(result, path, options);
        return result;
      });
  if (!linked.summary.unsupported.empty()) {
    fail<UnsupportedModelError>(
        "load_onnx: ", shown(path.native()),
        " needs what Lamina does not support: ", absl::StrJoin(linked.summary.unsupported, ", "));
  }
  onnx::Program& program = linked.program;
  program.summary = std::make_shared<const OnnxSummary>(std::move(linked.summary));
  onnx::recognize_idioms(program);
  onnx::plan_releases(program.graph);
  return {std::make_shared<const onnx::Program>(std::move(program)), std::move(weights)};
}

OnnxSummary inspect_onnx(const std::filesystem::path& path) {
  return internal::stored::read_file("inspect_onnx", path, [](const internal::stored::Input& file) {
    const internal::Suspend plain(nullptr);
    return onnx::link(onnx::proto::read_model(file), std::nullopt).summary;
  });
}

}  // namespace lamina::io
