// CustomOp: foreign code as one op, which a graph keeps as one node.
//
//   const CustomOp kCube({
//       .name = "cube",
//       .shape = [](const std::vector<TensorType>& inputs) { return inputs; },
//       .kernel = [](const std::vector<Tensor>& in, const std::vector<Tensor>& out) {
//         cube(in[0].data_ptr<const float>(), out[0].data_ptr<float>(), in[0].numel());
//       },
//       .batch = [](const CustomOp& self, const std::vector<Tensor>& in) { return self(in); }});
//   Tensor y = kCube({x})[0];
//
// To give it derivatives, call it from the `forward` of a Function.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina {

// A cheap handle. Its functions may be called from many threads at once.
class CustomOp {
 public:
  // What an op is made from. Its `name` stands in graphs and errors.
  struct Definition {
    std::string name;
    // The types of the outputs. It should throw Error for inputs that the kernel cannot take.
    std::function<std::vector<TensorType>(const std::vector<TensorType>& inputs)> shape;
    // Fills the outputs, which start as zeros. All are plain and contiguous. It must not change the
    // inputs or have other effects, since a call whose outputs are unused may be dropped.
    std::function<void(const std::vector<Tensor>& inputs, const std::vector<Tensor>& outputs)>
        kernel;
    // For vmap, which is an error without it. Inputs and results all have the batch in front.
    std::function<std::vector<Tensor>(const CustomOp& self, const std::vector<Tensor>& inputs)>
        batch;
  };

  // Make each op once, and keep it.
  explicit CustomOp(Definition definition);

  // Its outputs for these inputs.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs) const;

 private:
  class Call;

  std::shared_ptr<const Definition> definition_;
};

}  // namespace lamina
