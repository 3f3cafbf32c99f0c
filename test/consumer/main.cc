// A program in a workspace of its own, which takes Lamina as docs/bazel.md describes.
#include <iostream>

#include "lamina/lamina.h"

int main() try {
  using lamina::Tensor;
  const auto slope = lamina::compile(lamina::grad([](const Tensor& x) { return (x * x).sum(); }));
  const Tensor x = lamina::tensor({1.0, 2.0, 3.0});
  std::cout << slope(x) << "\n";
  return lamina::equal(slope(x), 2 * x) ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
