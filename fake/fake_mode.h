// Fake tensors: shapes, dtypes and errors with no memory and no arithmetic.
#pragma once

#include <memory>

#include "lamina/core/tensor.h"

namespace lamina {
namespace internal {
class Level;
}  // namespace internal

// While one lives, every op on this thread runs only its shape rule, and gives a fake tensor.
//
//   FakeMode mode;
//   Tensor y = matmul(ones({200'000, 200'000}), ones({200'000, 8}));   // allocates nothing
//
// Real tensors may be read and written inside the scope, but keep their values, and no generator
// advances. Reading a value is an error. After the scope, a fake tensor still reports its type, and
// can be used only in another FakeMode.
class [[nodiscard]] FakeMode {
 public:
  FakeMode();
  ~FakeMode();
  FakeMode(const FakeMode&) = delete;
  FakeMode& operator=(const FakeMode&) = delete;

 private:
  std::unique_ptr<internal::Level> level_;
};

}  // namespace lamina
