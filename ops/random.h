// Random tensors. They are counter based: a draw depends only on its generator's seed and on how
// many draws came before it. So each run of a graph draws afresh, and gives what eager code would.
//
//   manual_seed(0);
//   Tensor noise = randn({3, 4});
//   Generator own(42);
//   Tensor order = randperm(10, own);
//
// Under vmap, its `randomness` option says whether the examples share a draw. A draw has no
// derivative.
#pragma once

#include <cstdint>
#include <memory>

#include "lamina/core/tensor.h"

namespace lamina {
namespace internal {
struct GeneratorState;
}  // namespace internal

// A handle to a stream of draws: copies share the stream. Many threads may draw from it at once.
// Seeding and the state are host code: `compile` runs it on each call, and `make_fx` only once.
class Generator {
 public:
  // Where a stream stands: its seed, and the number of draws so far.
  struct State {
    uint64_t seed = 0;
    uint64_t draws = 0;
    friend bool operator==(const State&, const State&) = default;
  };

  // A new stream.
  explicit Generator(uint64_t seed = 0);
  // There is no move, so that no handle is ever empty.
  Generator(const Generator&) = default;
  Generator& operator=(const Generator& other);

  // Starts the stream of `seed` from its beginning.
  const Generator& manual_seed(uint64_t seed) const;
  // Restarts the stream with a seed from the operating system, and returns that seed.
  uint64_t seed() const;
  // The seed that the stream started from.
  uint64_t initial_seed() const;

  // Save and restore the place in the stream.
  State get_state() const;
  void set_state(const State& state) const;

  // For Lamina's own use.
  const std::shared_ptr<internal::GeneratorState>& impl() const { return state_; }

 private:
  std::shared_ptr<internal::GeneratorState> state_;
};

// The process's generator, used wherever none is given. Its seed is 0 at first.
const Generator& default_generator();
// Restarts the default generator's stream from `seed`.
void manual_seed(uint64_t seed);

// Uniform in [0, 1), and standard normal. An unset dtype is the default dtype.
Tensor rand(const Shape& shape, const TensorOptions& options = {});
Tensor rand(const Shape& shape, const Generator& generator, const TensorOptions& options = {});
Tensor randn(const Shape& shape, const TensorOptions& options = {});
Tensor randn(const Shape& shape, const Generator& generator, const TensorOptions& options = {});

// Uniform integers in [low, high), or [0, high). An unset dtype is int64.
Tensor randint(int64_t high, const Shape& shape, const TensorOptions& options = {});
Tensor randint(int64_t high, const Shape& shape, const Generator& generator,
               const TensorOptions& options = {});
Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options = {});
Tensor randint(int64_t low, int64_t high, const Shape& shape, const Generator& generator,
               const TensorOptions& options = {});

// With the shape of `x`, and its dtype and device unless they are set.
Tensor rand_like(const Tensor& x, const TensorOptions& options = {});
Tensor rand_like(const Tensor& x, const Generator& generator, const TensorOptions& options = {});
Tensor randn_like(const Tensor& x, const TensorOptions& options = {});
Tensor randn_like(const Tensor& x, const Generator& generator, const TensorOptions& options = {});
Tensor randint_like(const Tensor& x, int64_t high, const TensorOptions& options = {});
Tensor randint_like(const Tensor& x, int64_t low, int64_t high, const TensorOptions& options = {});
Tensor randint_like(const Tensor& x, int64_t low, int64_t high, const Generator& generator,
                    const TensorOptions& options = {});

// 0, 1, ..., n - 1 in a random order. An unset dtype is int64.
Tensor randperm(SymInt n, const TensorOptions& options = {});
Tensor randperm(SymInt n, const Generator& generator, const TensorOptions& options = {});

// 1 with each element's probability and otherwise 0, in its dtype. One outside [0, 1] is an error.
Tensor bernoulli(const Tensor& probabilities, const Generator& generator = default_generator());
// With the type of `x` and one probability for all.
Tensor bernoulli(const Tensor& x, double p, const Generator& generator = default_generator());

// While `training`, zeroes each element with probability `p` and divides the others by 1 - p.
Tensor dropout(const Tensor& x, double p = 0.5, bool training = true, bool inplace = false,
               const Generator& generator = default_generator());

}  // namespace lamina
