// Counter-based random numbers. They are made in blocks that stay in the first-level cache.
#include <algorithm>
#include <cmath>

#include "absl/functional/function_ref.h"
#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/backends/cpu/loops/random_loops.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/ops/formulas.h"

namespace lamina::internal::cpu {
namespace {

void next_key(const KernelCall& call) {
  GeneratorState& generator = *call.get<KeyAttributes>().generator;
  auto* const key = call.output().data<uint64_t>();
  key[0] = generator.seed;
  key[1] = generator.counter++;
}

constexpr int64_t kBlock = 512;

// Up to kBlock elements of one key's draw.
struct Block {
  void make_words(uint64_t* out, int64_t skipped = 0) const {
    all_loops().random->words(key, skipped + first, count, out);
  }

  const uint64_t* key;
  // Its place in the draw, which has `total` elements.
  int64_t first, count, total;
  // Its place in the output.
  int64_t offset;
};

void for_blocks(const KernelCall& call, absl::FunctionRef<void(const Block&)> body) {
  const Input keys(call.input(), DType::kInt64, Input::kContiguous);
  const int64_t total = call.output().numel / (keys->numel / 2);
  share(call.output().numel, 4, [&](int64_t begin, int64_t end) {
    while (begin < end) {
      const int64_t first = begin % total;
      const int64_t count = std::min({kBlock, total - first, end - begin});
      body({keys->data<uint64_t>() + begin / total * 2, first, count, total, begin});
      begin += count;
    }
  });
}

void random_bits(const KernelCall& call) {
  for_blocks(call, [&](const Block& block) {
    block.make_words(call.output().data<uint64_t>() + block.offset);
  });
}

// Fills the output with what `shape(block, words, values)` makes of each block's words, as T.
template <class T, class Shaper>
void fill_blocks(const KernelCall& call, Shaper shape) {
  const Dense& out = call.output();
  for_blocks(call, [&](const Block& block) {
    alignas(64) uint64_t words[kBlock];
    block.make_words(words);
    if (out.dtype() == dtype_of<T>()) return shape(block, words, out.data<T>() + block.offset);
    T values[kBlock];
    shape(block, words, values);
    visit_dtype(out.dtype(), [&]<class To>(To) {
      std::transform(values, values + block.count, out.data<To>() + block.offset,
                     [](T value) { return convert_element<To>(value); });
    });
  });
}

void random(const KernelCall& call) {
  const auto& draw = call.get<RandomAttributes>();
  const RandomLoops& loops = *all_loops().random;
  const bool is_double = draw.dtype == DType::kFloat64;
  const auto uniform = [&]<class T>(void (*loop)(const uint64_t*, int, int64_t, T*)) {
    const int digits = 1 - std::ilogb(epsilon(draw.dtype));
    fill_blocks<T>(call, [&](const Block& block, const uint64_t* words, T* out) {
      loop(words, digits, block.count, out);
    });
  };
  switch (draw.distribution) {
    case RandomAttributes::kUniform:
      return is_double ? uniform(loops.uniform_doubles) : uniform(loops.uniform_floats);
    case RandomAttributes::kNormal:
      if (is_double) {
        return fill_blocks<double>(call, [&](const Block& block, uint64_t* levels, double* out) {
          alignas(64) uint64_t turns[kBlock];
          block.make_words(turns, block.total);
          loops.normal_doubles(levels, turns, block.count, out);
        });
      }
      return fill_blocks<float>(call, [&](const Block& block, uint64_t* words, float* out) {
        loops.normal_floats(words, block.count, out);
      });
    case RandomAttributes::kChance:
      return fill_blocks<bool>(call, [&](const Block& block, uint64_t* words, bool* out) {
        std::transform(words, words + block.count, out, [range = draw.range](uint64_t word) {
          return static_cast<int64_t>(word << 2 >> 2) < range;
        });
      });
    case RandomAttributes::kIntegers:
      return fill_blocks<int64_t>(call, [&](const Block& block, uint64_t* words, int64_t* out) {
        std::transform(words, words + block.count, out, [&](uint64_t word) {
          return formulas::wrapping_add(static_cast<int64_t>(word << 1 >> 1) % draw.range,
                                        draw.low);
        });
      });
  }
}

LAMINA_REGISTERS_KERNELS void register_random() {
  add_kernels({{kNextKey, next_key}, {kRandomBits, random_bits}, {kRandom, random}});
}

}  // namespace
}  // namespace lamina::internal::cpu
