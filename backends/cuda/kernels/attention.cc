// Attention, one strip of queries at a time. cuBLAS computes the products, and a strip leaves out
// the keys that a causal mask hides from all its queries.
#include <bit>

#include "absl/strings/str_cat.h"
#include "lamina/backends/cuda/calls/blas.h"
#include "lamina/backends/cuda/device/attention_arguments.h"
#include "lamina/backends/cuda/kernels/reduce.h"
#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/module.h"
#include "lamina/ops/nn/primitives.h"

namespace lamina::internal::gpu {
namespace {

// The queries in a strip. Its scores take as much memory as four keys of the usual width.
constexpr int64_t kStripRows = 256;

// With `zeros_win`, it multiplies as kScaleMatmul does.
Array product(const Array& a, const Array& b, bool zeros_win) {
  Dims shape = a.shape;
  shape.back() = b.size(-1);
  Array out = Array::make(shape, a.dtype);
  if (out.count() == 0) return out;
  multiply(out, a, b);
  if (!zeros_win || a.count() == 0) return out;
  const Dims rows = a.narrowed(-1, 0, 1).broadcast(shape).strides;
  const Dims columns = b.narrowed(-2, 0, 1).broadcast(shape).strides;
  launch(absl::StrCat("mend_product<", short_name(out.dtype), ", f64>(arguments);"),
         Grid::of(out.count()),
         device::ProductArguments{nest_of<3>(shape, {out.strides, rows, columns}), out.data, a.data,
                                  b.data, a.size(-1), a.stride(-1), b.stride(-2)});
  return out;
}

class Strips {
 public:
  explicit Strips(const KernelCall& call)
      : query(call.input(0)), key(call.input(1)), value(call.input(2)) {
    const auto& attributes = call.get<AttentionAttributes>();
    const Dims batch(query.shape.begin(), query.shape.end() - 2);
    Dims strides(batch.size(), 0);
    a_ = {.queries = query.size(-2), .keys = key.size(-2), .causal = attributes.causal};
    if (attributes.masked) {
      const Array mask =
          Array(call.input(3)).broadcast(concatenated(batch, {query.size(-2), key.size(-2)}));
      (mask.dtype == DType::kBool ? a_.sees : a_.bias) = mask.data;
      a_.mask_row_stride = mask.stride(-2);
      a_.mask_column_stride = mask.stride(-1);
      strides = Dims(mask.strides.begin(), mask.strides.end() - 2);
    }
    a_.batch = nest_of<1>(batch, {strides});
    if (!attributes.drops()) return;
    seeds_ = contiguous(call.input(attributes.input_count() - 1));
    a_.seeds = seeds_.data;
    a_.per_draw = a_.batch.count / (seeds_.count() / 2);
    a_.chance_bits = AttentionAttributes::kChanceBits;
    a_.dropped_below = attributes.dropped_below();
    a_.gain = attributes.gain();
  }

  // Moves to the next strip, and says whether there is one.
  bool next() {
    a_.top += a_.rows;
    a_.rows = std::min<int64_t>(kStripRows, a_.queries - a_.top);
    a_.columns = a_.causal ? std::min(a_.keys, a_.top + a_.rows) : a_.keys;
    return a_.rows > 0;
  }

  // The strip's rows, of an array with one for each query or for each key.
  Array of_queries(const Array& x) const { return x.narrowed(-2, a_.top, a_.rows); }
  Array of_keys(const Array& x) const { return x.narrowed(-2, 0, a_.columns); }

  // The strip's weights. For the other two, see AttentionArguments.
  Array weights(void* normalisers, void* cotangents) {
    Array scores = product(of_queries(query), of_keys(key).transposed(), false);
    a_.scores = scores.data;
    a_.normalisers = normalisers;
    a_.cotangents = cotangents;
    // About eight keys for each thread, in whole warps.
    const auto threads =
        std::bit_ceil(std::clamp<uint64_t>(a_.columns / 8, 32, device::kMostThreads));
    launch(absl::StrCat("weigh<", short_name(query.dtype), ">(arguments);"),
           Grid::of_blocks(a_.batch.count * a_.rows, static_cast<int>(threads)), a_);
    return scores;
  }

  const Array query, key, value;

 private:
  device::AttentionArguments a_;
  Array seeds_;
};

void attend(const KernelCall& call) {
  const bool hides = call.get<AttentionAttributes>().hides();
  for (Strips strip(call); strip.next();) {
    const Array weights = strip.weights(call.output(1).bytes(), nullptr);
    copy(strip.of_queries(call.output()), product(weights, strip.of_keys(strip.value), hides));
  }
}

void pull_back(const KernelCall& call) {
  const Array of_query = call.output(0), of_key = call.output(1), of_value = call.output(2);
  const Array of_mask = call.output(3);
  for (const Array* total : {&of_key, &of_value, &of_mask}) fill(*total, 0);
  for (Strips strip(call); strip.next();) {
    const auto add = [&](const Array& total, const Array& a, const Array& b) {
      const Array part = strip.of_keys(total);
      if (part.count() > 0) map("a + b", part, {part, product(a.transposed(), b, true)});
    };
    const Array cotangent = strip.of_queries(call.input(call.input_count() - 1));
    const Array changes = of_query.count() + of_key.count() + of_mask.count() == 0
                              ? Array()
                              : product(cotangent, strip.of_keys(strip.value).transposed(), true);
    add(of_value, strip.weights(nullptr, changes.data), cotangent);
    add(of_key, changes, strip.of_queries(strip.query));
    if (of_mask.count() > 0) {
      const Array part = strip.of_keys(of_mask.transposed()).transposed();
      if (of_mask.size(-2) == 1) {
        map("a + b", part, {part, reduced(Reduction::kSum, changes, {changes.dim() - 2})});
      } else {
        copy(strip.of_queries(part), changes);
      }
    }
    if (of_query.count() > 0)
      copy(strip.of_queries(of_query), product(changes, strip.of_keys(strip.key), true));
  }
}

LAMINA_REGISTERS_KERNELS void register_attention() {
  add_kernels({{kAttention, attend}, {kAttentionPullback, pull_back}});
}

}  // namespace
}  // namespace lamina::internal::gpu
