// Counter-based random numbers.
#include <cmath>

#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/module.h"

namespace lamina::internal::gpu {
namespace {

void next_key(const KernelCall& call) {
  GeneratorState& generator = *call.get<KeyAttributes>().generator;
  Array seed;
  Array counter;
  seed.number_bits = generator.seed;
  counter.number_bits = generator.counter++;
  map("i == 0 ? a : b", call.output(), {seed, counter});
}

void random_bits(const KernelCall& call) {
  const int64_t draws = call.input().numel / 2;
  const int64_t count = call.output().numel / draws;
  const Array keys = Array(call.input()).reshaped({draws, 2});
  map("random_word(a, b, take_coordinate(i, c))", Array(call.output()).reshaped({draws, count}),
      {keys.narrowed(1, 0, 1), keys.narrowed(1, 1, 1), Array::number(count)});
}

void random(const KernelCall& call) {
  const auto& draw = call.get<RandomAttributes>();
  const Array keys = contiguous(call.input());
  const Array out = call.output();
  const int64_t draws = keys.count() / 2;
  const int digits = is_floating_point(out.dtype) ? 1 - std::ilogb(epsilon(out.dtype)) : 0;
  launch(text("draw_", RandomAttributes::kNames[draw.distribution], "<", short_name(out.dtype),
              ">(arguments);"),
         Grid::of(out.count()),
         device::RandomArguments{keys.data, out.data, draws, out.count() / draws, draw.low,
                                 draw.range, digits});
}

LAMINA_REGISTERS_KERNELS void register_random() {
  add_kernels({{kRandomBits, random_bits}, {kRandom, random}});
  add_kernels({{kNextKey, next_key}}, Repeatable::kNo);
}

}  // namespace
}  // namespace lamina::internal::gpu
