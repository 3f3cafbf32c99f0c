// A sparse system with a fixed pattern, which is analysed once.
#pragma once

#include <memory>

#include "absl/types/span.h"

namespace lamina::internal::solvers {

class System {
 public:
  using Indices = absl::Span<const int64_t>;
  using Numbers = absl::Span<const double>;

  // A x = b for a square A, and (AᵀA + D) x = b, for `unknowns` unknowns.
  static std::unique_ptr<System> square(int64_t unknowns, Indices rows, Indices columns);
  static std::unique_ptr<System> normal(int64_t unknowns, Indices rows, Indices columns);

  virtual ~System() = default;

  // `diagonal` is D, or empty. Returns whether it has succeeded.
  virtual bool factorise(Numbers values, Numbers diagonal) = 0;
  virtual void solve(Numbers b, double* x) const = 0;
};

}  // namespace lamina::internal::solvers
