#include "lamina/test/property/samples.h"

#include <algorithm>

#include "lamina/ops/factories.h"

namespace lamina::property {
namespace {

Tensor strided_sample(const Shape& shape, Random& random, bool repeats) {
  const int64_t rank = std::ssize(shape);
  if (random.one_in(2)) return sample(shape, random.bits());
  Shape other = shape;
  const int64_t dim = random.below(std::max<int64_t>(rank, 1));
  switch (rank == 0 ? 0 : random.below(repeats ? 4 : 3)) {
    case 0:
      other.insert(other.begin() + dim, 2);
      return strided_sample(other, random, repeats).select(dim, 1);
    case 1:
      other[dim] = 2 * shape[dim] + 1;
      return sample(other, random.bits()).slice(dim, 1, {}, 2);
    case 2:
      std::swap(other[dim], other.back());
      return strided_sample(other, random, repeats).transpose(dim, -1);
    default:
      other[dim] = 1;
      return strided_sample(other, random, repeats).expand(shape);
  }
}

Values overlapping_samples(const Shapes& shapes, Random& random) {
  SymInt largest = 0;
  for (const Shape& shape : shapes) largest = sym_max(largest, count_of(shape));
  const Tensor base = sample({2 * largest + 2}, random.bits());
  Values views;
  for (const Shape& shape : shapes) {
    const int64_t start = random.below(3);
    views.push_back(
        base.slice(0, start, {}, random.between(1, 2)).narrow(0, 0, count_of(shape)).view(shape));
  }
  return views;
}

}  // namespace

SymInt count_of(const Shape& shape) {
  SymInt count = 1;
  for (const SymInt size : shape) count *= size;
  return count;
}

// SplitMix64.
uint64_t Random::bits() {
  uint64_t z = state_ += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

Tensor sample(const Shape& shape, uint64_t seed) {
  Random random(seed);
  std::vector<double> elements(count_of(shape));
  for (double& x : elements) x = 3 * 0x1p-53 * static_cast<double>(random.bits() >> 11) - 1.5;
  return tensor(elements).view(shape);
}

Values samples(const Shapes& shapes, uint64_t seed) {
  Random random(seed);
  Values tensors;
  for (const Shape& shape : shapes) tensors.push_back(sample(shape, random.bits()));
  return tensors;
}

Values strided_samples(const Shapes& shapes, uint64_t seed, Layouts layouts) {
  Random random(seed);
  if (random.one_in(5) && layouts.overlaps) return overlapping_samples(shapes, random);
  Values tensors;
  for (const Shape& shape : shapes) {
    tensors.push_back(strided_sample(shape, random, layouts.repeats));
  }
  return tensors;
}

}  // namespace lamina::property
