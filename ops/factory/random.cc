// Each draw takes one key, and is a pure function of it.
#include "lamina/ops/random.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <random>

#include "lamina/core/base/fork.h"
#include "lamina/core/types/host_state.h"
#include "lamina/core/types/pairs.h"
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

using enum RandomAttributes::Distribution;

TensorType infer_next_key(const Call& call, int /*output*/) {
  return {{2}, DType::kInt64, call.get<KeyAttributes>().device};
}

Shape drawn_shape(const Call& call, const Shape& each) {
  const Tensor& keys = call.x();
  if (keys.dtype() != DType::kInt64 || keys.dim() == 0 || keys.size(-1) != 2) {
    fail(call.primitive.name, ": keys must be int64[..., 2], not ", keys.type());
  }
  Shape shape = joined(subshape(keys.shape(), 0, -1), each);
  check_sizes(call.primitive.name, shape);
  return shape;
}

TensorType infer_random_bits(const Call& call, int /*output*/) {
  return {drawn_shape(call, call.get<ShapeAttributes>().shape), DType::kInt64, call.x().device()};
}

TensorType infer_random(const Call& call, int /*output*/) {
  const auto& draw = call.get<RandomAttributes>();
  return {drawn_shape(call, draw.shape), draw.dtype, call.x().device()};
}

void validate_random(const Call& call) {
  const auto& draw = call.get<RandomAttributes>();
  if (draw.distribution == kIntegers) {
    expect(draw.range > 0, "the range is empty");
  } else if (draw.distribution != kChance) {
    expect(is_floating_point(draw.dtype), "the dtype is not floating point");
  }
}

constexpr int64_t low_bits(int count) { return static_cast<int64_t>((uint64_t{1} << count) - 1); }

// The bits of a floating-point dtype's significand.
int digits(DType dtype) { return 1 - std::ilogb(epsilon(dtype)); }

Tensor bits_of(const Tensor& keys, const Shape& shape) {
  return dispatch(kRandomBits, {keys}, ShapeAttributes{shape});
}

// Multiples of 2^-digits in [0, 1), which the dtype holds exactly, so none rounds up to 1.
Tensor unit_interval(const Tensor& bits, DType dtype) {
  return (bits & low_bits(digits(dtype))).to(dtype) * std::ldexp(1.0, -digits(dtype));
}

// The Box-Muller transform of two uniform numbers: `level` in (0, 1] and `turn` in [0, 1).
Tensor box_muller(const Tensor& level, const Tensor& turn) {
  return sqrt(log(level) * -2.0) * cos(turn * (2 * std::numbers::pi));
}

Tensor from_bits(const Tensor& keys, const RandomAttributes& draw) {
  if (draw.distribution == kNormal && draw.dtype == DType::kFloat64) {
    const Tensor bits = bits_of(keys, with_dim(draw.shape, 0, 2));
    const Tensor level = 1.0 - unit_interval(select(bits, keys.dim() - 1, 0), draw.dtype);
    return box_muller(level, unit_interval(select(bits, keys.dim() - 1, 1), draw.dtype));
  }
  const Tensor bits = bits_of(keys, draw.shape);
  if (draw.distribution == kUniform) return unit_interval(bits, draw.dtype);
  if (draw.distribution == kChance) return (bits & low_bits(62)) < draw.range;
  if (draw.distribution == kIntegers) return fmod(bits & low_bits(63), draw.range) + draw.low;
  // One word serves for both numbers: its low 39 bits, and the 24 above them.
  const Tensor level = ((bits & low_bits(39)) + 1).to(DType::kFloat32) * 0x1p-39;
  return box_muller(level, (bits & (low_bits(24) << 39)).to(DType::kFloat32) * 0x1p-63);
}

TensorList decompose_random(const Call& call) {
  const auto& draw = call.get<RandomAttributes>();
  return results(from_bits(call.x(), draw).to(draw.dtype));
}

// Call these after every check, so that a refused op leaves the generator as it was.
Tensor next_key(const Generator& generator, Device device) {
  return dispatch(kNextKey, {}, KeyAttributes{generator.impl(), device});
}

Tensor draw(RandomAttributes::Distribution distribution, const TensorType& type,
            const Generator& generator, int64_t low = 0, int64_t range = 0) {
  return dispatch(kRandom, {next_key(generator, type.device)},
                  RandomAttributes{distribution, type.shape, type.dtype, low, range});
}

// 1 with probability `p`, to within 2^-62.
Tensor chance(const TensorType& type, double p, const Generator& generator) {
  return draw(kChance, type, generator, 0, static_cast<int64_t>(std::ldexp(p, 62)));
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
  if (is_complex(type.dtype)) return from_pairs(uniform(op, pair_type(type), generator));
  check_real(op, type);
  return draw(kUniform, type, generator);
}

Tensor normal(const char* op, const TensorType& type, const Generator& generator) {
  // Each part has half of the variance.
  if (is_complex(type.dtype))
    return from_pairs(normal(op, pair_type(type), generator) * std::sqrt(0.5));
  check_real(op, type);
  return draw(kNormal, type, generator);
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
      bits_of(next_key(generator, type.device), with_dim(type.shape, 0, count)) & low_bits(kLimb);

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
  if (range > uint64_t{1} << 31)
    return (below_wide_range(range, type, generator) + low).to(type.dtype);
  return draw(kIntegers, type, generator, low, static_cast<int64_t>(range));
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

constinit const Primitive internal::kRandom = {.name = "random",
                                               .family = Family::kDiscrete,
                                               .attributes = &kSchema<RandomAttributes>,
                                               .infer = infer_random,
                                               .validate = validate_random,
                                               .jvp = zero_jvp,
                                               .batch = batch_leading,
                                               .decompose = decompose_random};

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
  const Tensor keys = bits_of(next_key(generator, type.device), type.shape);
  return dispatch(kArgsort, {keys}, SortAttributes{0, false}).to(type.dtype);
}

Tensor bernoulli(const Tensor& probabilities, const Generator& generator) {
  check_floating("bernoulli", probabilities);
  const Tensor p = probabilities.to(DType::kFloat64);
  const Tensor zero = require("bernoulli: a probability lies outside [0, 1]", (p >= 0) & (p <= 1));
  return (draw(kUniform, p.type(), generator) < p + zero).to(probabilities.dtype());
}

Tensor bernoulli(const Tensor& x, double p, const Generator& generator) {
  require_share("bernoulli", "the probability", p);
  return chance(x.type(), p, generator);
}

Tensor dropout(const Tensor& x, double p, bool training, bool inplace, const Generator& generator) {
  require_share("dropout", "the probability", p);
  if (!training || p == 0) return inplace ? x : clone(x);
  check_floating("dropout", x);
  if (inplace) check_write("dropout", x, x);
  const Tensor dropped = chance({x.shape(), DType::kBool, x.device()}, p, generator);
  Tensor result = where(dropped, 0, p == 1 ? x : x * (1 / (1 - p)));
  if (!inplace) return result;
  write("dropout", x, result);
  return x;
}

}  // namespace lamina
