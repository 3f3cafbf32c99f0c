// Sums, products and extremes over any set of dims.
#include <algorithm>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/kernels/op_loops.h"
#include "lamina/backends/cpu/kernels/registry.h"

namespace lamina::internal::cpu {
namespace {

struct Extent {
  int64_t size;
  int64_t stride;
  bool reduced;
};
using Extents = absl::InlinedVector<Extent, 8>;

// The dims of `x`, innermost first, with neighbours merged where they can be.
Extents extents_of(const Dense& x, const Dims& dims) {
  Extents extents;
  for (int64_t i = x.dim() - 1; i >= 0; --i) {
    if (x.size(i) == 1) continue;
    const bool reduced = std::find(dims.begin(), dims.end(), i) != dims.end();
    if (!extents.empty() && extents.back().reduced == reduced &&
        extents.back().size * extents.back().stride == x.stride(i)) {
      extents.back().size *= x.size(i);
    } else {
      extents.push_back({x.size(i), x.stride(i), reduced});
    }
  }
  return extents;
}

// Reduces over `along` at each position of `nest`, whose array 0 is the result.
void reduce_nest(ReduceLoop loop, int64_t bytes, std::byte* result, const std::byte* in,
                 LoopNest& nest, const Extent& along) {
  const Axis row = nest.take_inner();
  nest.for_each([&](const Offsets& at) {
    loop(result + at[0] * bytes, in + at[1] * bytes, row.size, row.strides[1], along.size,
         along.stride);
  });
}

// How many blocks an extent is split into, for threads to reduce separately. The split decides the
// order of the additions, so it depends on the layout and never on the thread count.
int64_t block_count(const Extent& along, const Extents& others, int64_t results) {
  constexpr int64_t kMostBlocks = 64;
  constexpr int64_t kShortestBlock = 64;
  const bool is_outermost = std::all_of(others.begin(), others.end(), [&](const Extent& other) {
    return other.stride < along.stride;
  });
  // With many results, the threads split the results instead, unless that would chop up every row.
  if (!is_large(results, along.size) || results >= (is_outermost ? kGrain / 2 : kMostBlocks)) {
    return 1;
  }
  return std::clamp<int64_t>(std::min(along.size / kShortestBlock, along.size * results / kGrain),
                             1, kMostBlocks);
}

// Reduces one extent per pass, the longest first, since that leaves the least for the next.
void reduce_extents(ReduceLoop loop, const Dense& out, const std::byte* in, Extents extents) {
  auto* const longest =
      std::max_element(extents.begin(), extents.end(), [](const Extent& a, const Extent& b) {
        return (a.reduced ? a.size : 0) < (b.reduced ? b.size : 0);
      });
  const Extent along = *longest;
  extents.erase(longest);

  int64_t count = 1;
  for (const Extent& extent : extents) count *= extent.size;
  const int64_t blocks = block_count(along, extents, count);

  LoopNest nest;
  count = 1;
  for (Extent& extent : extents) {
    nest.add_outer({extent.size, {count, extent.stride}});
    extent.stride = count;
    count *= extent.size;
  }
  const bool is_last = count == out.numel;
  const Tensor partial = is_last ? Tensor() : Dense::allocate({count, out.dtype()});
  std::byte* const result = (is_last ? out : *as_dense(partial)).bytes();
  const int64_t bytes = element_size(out.dtype());
  if (blocks == 1) {
    nest.share(along.size,
               [&](LoopNest& part) { reduce_nest(loop, bytes, result, in, part, along); });
  } else {
    const Tensor totals = Dense::allocate({blocks * count, out.dtype()});
    std::byte* const by_block = as_dense(totals)->bytes();
    const auto start = [&](int64_t block) {
      return block == blocks ? along.size : along.size / 16 * block / blocks * 16;
    };
    parallel_for(blocks, 1, [&](int64_t begin, int64_t end) {
      for (int64_t block = begin; block < end; ++block) {
        LoopNest whole = nest;
        reduce_nest(loop, bytes, by_block + block * count * bytes,
                    in + start(block) * along.stride * bytes, whole,
                    {start(block + 1) - start(block), along.stride, true});
      }
    });
    share(count, blocks, [&](int64_t begin, int64_t end) {
      loop(result + begin * bytes, by_block + begin * bytes, end - begin, count > 1 ? 1 : 0, blocks,
           count);
    });
  }
  if (!is_last) reduce_extents(loop, out, result, std::move(extents));
}

void reduce(int formula, const KernelCall& call) {
  const Dense& input = call.input();
  const Dense& output = call.output();
  if (input.numel == 0) return fill(output, formula == formulas::Mul::kPosition ? 1 : 0);
  if (input.numel == output.numel) {
    const Input row_major(input, input.dtype(), Input::kContiguous);
    copy_bytes(output.bytes(), row_major->bytes(), output.numel * element_size(output.dtype()));
    return;
  }
  const Input x(input, compute_dtype(input.dtype()));
  compute_in(x->dtype(), output, [&](const Dense& out) {
    const ReduceLoop loop = op_loops(out.dtype()).reduce[formula];
    if (out.numel == 1 && x->contiguous && !is_large(x->numel, 1)) {
      return loop(out.bytes(), x->bytes(), 1, 0, x->numel, 1);
    }
    reduce_extents(loop, out, x->bytes(), extents_of(*x, call.get<ReduceAttributes>().dims));
  });
}

template <class Formula>
void kernel(const KernelCall& call) {
  reduce(Formula::kPosition, call);
}

LAMINA_REGISTERS_KERNELS void register_reductions() {
  add_kernels({
      {kSum, kernel<formulas::Add>},
      {kProd, kernel<formulas::Mul>},
      {kAmax, kernel<formulas::Maximum>},
      {kAmin, kernel<formulas::Minimum>},
  });
}

}  // namespace
}  // namespace lamina::internal::cpu
