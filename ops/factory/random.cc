// Each draw takes one key, turns it into bits, and shapes those with ordinary ops.
#include "lamina/ops/random.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "lamina/core/base/fork.h"
#include "lamina/core/types/host_state.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/index/indices.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"
#include "lamina/ops/views.h"

namespace lamina {

using namespace internal;

namespace {

TensorType infer_next_key(const Call& call, int /*output*/) {
  return {{2}, DType::kInt64, call.get<KeyAttributes>().device};
}

TensorType infer_random_bits(const Call& call, int /*output*/) {
  const Tensor& keys = call.x();
  if (keys.dtype() != DType::kInt64 || keys.dim() == 0 || keys.size(-1) != 2) {
    fail("random_bits: keys must be int64[..., 2], not ", keys.type());
  }
  const Shape shape = joined(subshape(keys.shape(), 0, -1), call.get<ShapeAttributes>().shape);
  check_sizes("random_bits", shape);
  return {shape, DType::kInt64, keys.device()};
}

// Call it after every check, so that a refused op leaves the generator as it was.
Tensor draw_bits(const Shape& shape, const Generator& generator, Device device) {
  const Tensor key = dispatch(kNextKey, {}, KeyAttributes{generator.impl(), device});
  return dispatch(kRandomBits, {key}, ShapeAttributes{shape});
}

constexpr int64_t low_bits(int count) { return static_cast<int64_t>((uint64_t{1} << count) - 1); }

// The bits of a floating-point dtype's significand.
int digits(DType dtype) { return 1 - std::ilogb(epsilon(dtype)); }

// Multiples of 2^-digits in [0, 1), which the dtype holds exactly, so none rounds up to 1.
Tensor unit_interval(const Tensor& bits, DType dtype) {
  return (bits & low_bits(digits(dtype))).to(dtype) * std::ldexp(1.0, -digits(dtype));
}

// True with probability `p`, to within 2^-62.
Tensor chance(const Tensor& bits, double p) {
  return (bits & low_bits(62)) < static_cast<int64_t>(std::ldexp(p, 62));
}

// Throws unless `dtype` holds every integer from `first` to `last`.
void check_integers_fit(const char* op, int64_t first, int64_t last, DType dtype) {
  const auto holds = [&](int64_t value) {
    if (dtype == DType::kBool) return value == 0 || value == 1;
    if (!is_floating_point(dtype)) return fits(value, dtype);
    const int64_t limit = int64_t{1} << digits(dtype);
    return value >= -limit && value <= limit;
  };
  if (!holds(first) || !holds(last)) {
    fail(op, ": ", dtype, " does not hold every integer from ", first, " to ", last);
  }
}

TensorType type_of(const Shape& shape, const TensorOptions& options, DType default_dtype) {
  return {shape, options.dtype.value_or(default_dtype), options.device.value_or(Device())};
}

TensorType type_like(const Tensor& x, const TensorOptions& options) {
  return {x.shape(), options.dtype.value_or(x.dtype()), options.device.value_or(x.device())};
}

void check_real(const char* op, const TensorType& type) {
  check_sizes(op, type.shape);
  if (!is_floating_point(type.dtype)) {
    fail(op, ": the dtype must be floating point, not ", type.dtype, ". For integers, use randint");
  }
}

Tensor uniform(const char* op, const TensorType& type, const Generator& generator) {
  check_real(op, type);
  return unit_interval(draw_bits(type.shape, generator, type.device), type.dtype);
}

// The Box-Muller transform of two uniform numbers: `level` in (0, 1] and `turn` in [0, 1).
Tensor normal(const char* op, const TensorType& type, const Generator& generator) {
  check_real(op, type);
  const auto transform = [](const Tensor& level, const Tensor& turn) {
    return sqrt(log(level) * -2.0) * cos(turn * (2 * std::numbers::pi));
  };
  if (type.dtype == DType::kFloat64) {
    const Tensor bits = draw_bits(with_dim(type.shape, 0, 2), generator, type.device);
    return transform(1.0 - unit_interval(bits[0], type.dtype), unit_interval(bits[1], type.dtype));
  }
  // One word serves for both: its low 39 bits, and the 24 above them.
  const Tensor bits = draw_bits(type.shape, generator, type.device);
  const Tensor level = ((bits & low_bits(39)) + 1).to(DType::kFloat32) * 0x1p-39;
  const Tensor turn = (bits & (low_bits(24) << 39)).to(DType::kFloat32) * 0x1p-63;
  return transform(level, turn).to(type.dtype);
}

// floor(range * u), for a random fraction u with 62 more bits than the range. The product is long
// multiplication in limbs of 31 bits that keeps only the carry. Words stand for unsigned numbers,
// since int64 arithmetic wraps.
Tensor below_wide_range(uint64_t range, const TensorType& type, const Generator& generator) {
  constexpr int kLimb = 31;
  const auto shifted = [](const Tensor& x) {
    return dispatch(kQuotient, {x, int64_t{1} << kLimb});
  };
  const auto range_high = static_cast<int64_t>(range >> kLimb);
  const auto range_low = static_cast<int64_t>(range & low_bits(kLimb));
  const int count = 2 + (static_cast<int>(std::bit_width(range)) + kLimb - 1) / kLimb;
  const Tensor limbs =
      draw_bits(with_dim(type.shape, 0, count), generator, type.device) & low_bits(kLimb);

  Tensor carry = zeros_of({type.shape, DType::kInt64, type.device});
  for (int i = 0; i < count; ++i) {
    const Tensor limb = limbs[i];
    const Tensor carry_low = carry & low_bits(kLimb);
    const Tensor carry_high = shifted(carry - carry_low) & low_bits(64 - kLimb);
    carry = limb * range_high + carry_high + shifted(limb * range_low + carry_low);
  }
  return carry;
}

// No value's probability is off by more than one part in 2^32.
Tensor integers(const char* op, int64_t low, int64_t high, const TensorType& type,
                const Generator& generator) {
  check_sizes(op, type.shape);
  if (low >= high) fail(op, ": the range [", low, ", ", high, ") is empty");
  check_integers_fit(op, low, high - 1, type.dtype);
  const uint64_t range = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
  const Tensor offsets =
      range <= uint64_t{1} << 31
          ? fmod(draw_bits(type.shape, generator, type.device) & low_bits(63), range)
          : below_wide_range(range, type, generator);
  return (offsets + low).to(type.dtype);
}

}  // namespace

constinit const Primitive internal::kNextKey = {.name = "next_key",
                                                .family = Family::kDiscrete,
                                                .attributes = &kSchema<KeyAttributes>,
                                                .infer = infer_next_key,
                                                .operand_count = 0,
                                                .draws = true};

constinit const Primitive internal::kRandomBits = {.name = "random_bits",
                                                   .family = Family::kDiscrete,
                                                   .attributes = &kSchema<ShapeAttributes>,
                                                   .infer = infer_random_bits,
                                                   .jvp = zero_jvp,
                                                   .batch = batch_leading};

Generator::Generator(uint64_t seed) : state_(std::make_shared<GeneratorState>(seed)) {
  ++host_state_uses;
  ++generator_epoch;
}

Generator& Generator::operator=(const Generator& other) {
  if (&other != this) state_ = other.state_;
  ++host_state_uses;
  ++generator_epoch;
  return *this;
}

const Generator& Generator::manual_seed(uint64_t seed) const {
  set_state({seed, 0});
  return *this;
}

uint64_t Generator::seed() const {
  std::random_device source;
  const uint64_t seed = std::uniform_int_distribution<uint64_t>()(source);
  manual_seed(seed);
  return seed;
}

uint64_t Generator::initial_seed() const { return get_state().seed; }

Generator::State Generator::get_state() const {
  ++host_state_uses;
  return {state_->seed, state_->counter};
}

void Generator::set_state(const State& state) const {
  ++host_state_uses;
  state_->seed = state.seed;
  state_->counter = state.draws;
}

const Generator& default_generator() {
  return internal::lasting([] { return Generator(); });
}

void manual_seed(uint64_t seed) { default_generator().manual_seed(seed); }

Tensor rand(const Shape& shape, const TensorOptions& options) {
  return rand(shape, default_generator(), options);
}

Tensor rand(const Shape& shape, const Generator& generator, const TensorOptions& options) {
  return uniform("rand", type_of(shape, options, default_dtype()), generator);
}

Tensor randn(const Shape& shape, const TensorOptions& options) {
  return randn(shape, default_generator(), options);
}

Tensor randn(const Shape& shape, const Generator& generator, const TensorOptions& options) {
  return normal("randn", type_of(shape, options, default_dtype()), generator);
}

Tensor randint(int64_t high, const Shape& shape, const TensorOptions& options) {
  return randint(0, high, shape, default_generator(), options);
}

Tensor randint(int64_t high, const Shape& shape, const Generator& generator,
               const TensorOptions& options) {
  return randint(0, high, shape, generator, options);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, const TensorOptions& options) {
  return randint(low, high, shape, default_generator(), options);
}

Tensor randint(int64_t low, int64_t high, const Shape& shape, const Generator& generator,
               const TensorOptions& options) {
  return integers("randint", low, high, type_of(shape, options, DType::kInt64), generator);
}

Tensor rand_like(const Tensor& x, const TensorOptions& options) {
  return rand_like(x, default_generator(), options);
}

Tensor rand_like(const Tensor& x, const Generator& generator, const TensorOptions& options) {
  return uniform("rand_like", type_like(x, options), generator);
}

Tensor randn_like(const Tensor& x, const TensorOptions& options) {
  return randn_like(x, default_generator(), options);
}

Tensor randn_like(const Tensor& x, const Generator& generator, const TensorOptions& options) {
  return normal("randn_like", type_like(x, options), generator);
}

Tensor randint_like(const Tensor& x, int64_t high, const TensorOptions& options) {
  return randint_like(x, 0, high, default_generator(), options);
}

Tensor randint_like(const Tensor& x, int64_t low, int64_t high, const TensorOptions& options) {
  return randint_like(x, low, high, default_generator(), options);
}

Tensor randint_like(const Tensor& x, int64_t low, int64_t high, const Generator& generator,
                    const TensorOptions& options) {
  return integers("randint_like", low, high, type_like(x, options), generator);
}

Tensor randperm(SymInt n, const TensorOptions& options) {
  return randperm(n, default_generator(), options);
}

Tensor randperm(SymInt n, const Generator& generator, const TensorOptions& options) {
  const TensorType type = type_of({n}, options, DType::kInt64);
  check_sizes("randperm", type.shape);
  if (type.dtype != DType::kInt64) check_integers_fit("randperm", 0, sym_max(n - 1, 0), type.dtype);
  const Tensor keys = draw_bits(type.shape, generator, type.device);
  return dispatch(kArgsort, {keys}, SortAttributes{0, false}).to(type.dtype);
}

Tensor bernoulli(const Tensor& probabilities, const Generator& generator) {
  check_floating("bernoulli", probabilities);
  const Tensor p = probabilities.to(DType::kFloat64);
  const Tensor zero = require("bernoulli: a probability lies outside [0, 1]", (p >= 0) & (p <= 1));
  const Tensor bits = draw_bits(p.shape(), generator, p.device()) + zero;
  return (unit_interval(bits, p.dtype()) < p).to(probabilities.dtype());
}

Tensor bernoulli(const Tensor& x, double p, const Generator& generator) {
  require_share("bernoulli", "the probability", p);
  return chance(draw_bits(x.shape(), generator, x.device()), p).to(x.dtype());
}

Tensor dropout(const Tensor& x, double p, bool training, bool inplace, const Generator& generator) {
  require_share("dropout", "the probability", p);
  if (!training || p == 0) return inplace ? x : clone(x);
  check_floating("dropout", x);
  if (inplace) check_write("dropout", x, x);
  const Tensor dropped = chance(draw_bits(x.shape(), generator, x.device()), p);
  Tensor result = where(dropped, 0, p == 1 ? x : x * (1 / (1 - p)));
  if (!inplace) return result;
  write("dropout", x, result);
  return x;
}

}  // namespace lamina
