#include "lamina/solvers/call.h"

#include "lamina/core/types/pairs.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/reductions.h"
#include "lamina/ops/support/rules.h"
#include "lamina/sparse/terms.h"

namespace lamina {

Progress::Progress(std::function<void(int64_t steps, double residual)> report)
    : op_({.name = "progress",
           .shape = [](const std::vector<TensorType>& inputs) { return std::vector{inputs[0]}; },
           .kernel =
               [report = std::move(report)](const std::vector<Tensor>& in,
                                            const std::vector<Tensor>& out) {
                 report(max(in[0]).item<int64_t>(), max(in[1]).item<double>());
                 out[0].copy_(in[0]);
               },
           .batch = [](const CustomOp& self, const std::vector<Tensor>& in) { return self(in); }}) {
}

Tensor Progress::operator()(const Tensor& steps, const Tensor& residual) const {
  return op_({steps, residual})[0];
}

namespace internal::solvers {

Tensor packed(const char* op, Tensors leaves) {
  if (leaves.empty()) fail(op, ": needs at least one tensor, and the tree has none");
  TensorList parts;
  for (const Tensor& x : leaves) {
    const DType dtype = real_dtype(x.dtype());
    if (dtype != DType::kFloat32 && dtype != DType::kFloat64)
      fail(op, ": needs float32, float64 or complex tensors, and got ", x.type(),
           ". Convert it with to().");
    if (dtype != real_dtype(leaves[0].dtype()))
      fail(op, ": ", leaves[0].type(), " and ", x.type(),
           " must have one precision. Convert one with to().");
    check_same_device(op, leaves[0], x);
    parts.push_back(as_pairs(x));
  }
  return sparse::joined_flat(std::move(parts));
}

TensorList unpacked_leaves(const Tensor& flat, Tensors models) {
  const int64_t last = flat.dim() - 1;
  TensorList leaves;
  SymInt start = 0;
  for (const Tensor& model : models) {
    const Shape shape = pair_shape(model.type());
    const Tensor part =
        models.size() == 1 ? flat : clone(sliced(flat, last, start, product(shape)));
    const Tensor reals = reshaped(part, joined(subshape(flat.shape(), 0, last), shape));
    leaves.push_back(model.is_complex() ? from_pairs(reals) : reals);
    start += product(shape);
  }
  return leaves;
}

Tensor packed_like(const char* op, Tensors leaves, Tensors models) {
  if (leaves.size() != models.size())
    fail(op, ": the function must return as many tensors as it takes, ", models.size(),
         ", and returned ", leaves.size());
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (leaves[i].type() == models[i].type()) continue;
    fail(op, ": the function's result must be like its argument, but tensor ", i, " is ",
         leaves[i].type(), " for ", models[i].type());
  }
  return packed(op, leaves);
}

}  // namespace internal::solvers
}  // namespace lamina
