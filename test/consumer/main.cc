// A program in a project of its own, which takes Lamina as docs/bazel.md and docs/cmake.md
// describe. It uses each public target, and each family of the kernels that register themselves.
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>

#include "lamina/io/dlpack.h"
#include "lamina/io/eigen.h"
#include "lamina/io/io.h"
#include "lamina/lamina.h"
#include "lamina/nn/nn.h"
#include "lamina/real/real.h"
#include "lamina/sparse/sparse.h"

namespace {

using lamina::Tensor;

void expect(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(std::string(what) + " gave a wrong result");
}

Tensor squares(const Tensor& x) { return (x * x).sum(); }

}  // namespace

int main() try {
  const Tensor x = lamina::tensor({1.0, 2.0, 3.0});
  expect(equal(lamina::compile(lamina::grad(squares))(x), 2 * x), "compile");
  expect(allclose(solve(2 * lamina::eye(3), x), x / 2), "solve");
  expect(conv1d(x.view({1, 3}), x.view({1, 1, 3})).item<float>() == 14, "conv1d");

  const lamina::nn::Linear layer(3, 2);
  expect(allclose(layer(x), matmul(layer.weight, x) + layer.bias), "Linear");

  lamina::io::save_npz("layer.npz", lamina::nn::state_dict(layer), {.compress = true});
  expect(equal(lamina::io::load_npz("layer.npz").at("bias"), layer.bias), "load_npz");
  std::filesystem::remove("layer.npz");
  expect(equal(lamina::io::from_dlpack(lamina::io::to_dlpack(x)), x), "from_dlpack");
  expect(lamina::io::eigen_matrix<const float>(x.view({3, 1}))(2, 0) == 3, "eigen_matrix");

  const Eigen::SparseMatrix<double> hessian = lamina::sparse_hessian(squares)(x);
  expect(hessian.nonZeros() == 3 && hessian.coeff(1, 1) == 2, "sparse_hessian");

  expect(lamina::real_vector<3>(x).squaredNorm().item() == 14, "Real");

  std::cout << "Lamina works\n";
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
