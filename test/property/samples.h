// Seeded numbers and tensors, the same on every machine.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <vector>

#include "lamina/core/tensor.h"

namespace lamina::property {

using Values = std::vector<Tensor>;
using Shapes = std::vector<Shape>;

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) { state_ = bits(); }

  uint64_t bits();
  // In [0, count) and in [low, high].
  int64_t below(int64_t count) { return static_cast<int64_t>(bits() % count); }
  int64_t between(int64_t low, int64_t high) { return low + below(high - low + 1); }
  bool one_in(int64_t count) { return below(count) == 0; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(std::ssize(choices))];
  }

 private:
  uint64_t state_;
};

SymInt count_of(const Shape& shape);

// Contiguous float64 in (-1.5, 1.5).
Tensor sample(const Shape& shape, uint64_t seed);
Values samples(const Shapes& shapes, uint64_t seed);

// Which layouts a function can be given.
struct Layouts {
  // One element in several places of a tensor, as after expand().
  bool repeats = false;
  // Tensors that overlap one another.
  bool overlaps = false;
};

// Samples that may be transposed, have gaps or start at an offset.
Values strided_samples(const Shapes& shapes, uint64_t seed, Layouts layouts);

}  // namespace lamina::property
