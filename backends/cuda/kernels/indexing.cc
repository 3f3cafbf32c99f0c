// Gathers, scatters, sorts and searches.
#include <bit>

#include "absl/strings/str_cat.h"
#include "lamina/backends/cuda/calls/cub_calls.h"
#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/fault.h"
#include "lamina/backends/cuda/runtime/memory.h"
#include "lamina/backends/cuda/runtime/module.h"

namespace lamina::internal::gpu {
namespace {

// Up to here, counting the smaller keys takes less time than a radix sort.
constexpr int64_t kLongestRankedLine = 128;
// The limit for add_by_search, in indices read by all blocks together, each of which counts as at
// least kShortestSearch. Up to here, searching takes less time than the eight launches of a sort.
constexpr int64_t kLongestSearch = int64_t{1} << 25;
constexpr int64_t kShortestSearch = 8192;

int bits_for(int64_t largest) {
  return std::max(static_cast<int>(std::bit_width<uint64_t>(largest)), 1);
}

// Throws if the last kernel reported a fault, which is the offset in `indices` of a bad index.
void check_indices(const char* op, const Array& indices, int64_t dim, int64_t size) {
  const std::optional<int64_t> offset = take_fault();
  if (!offset) return;
  int64_t index = 0;
  download(&index, indices.elements<int64_t>() + *offset, sizeof index);
  fail_index(op, index, dim, size);
}

void check_index(const KernelCall& call) {
  const auto& check = call.get<CheckIndexAttributes>();
  const Array indices = contiguous(call.input());
  map("check(a >= -c && a < b, fault, i) ? a + (a < 0 ? c : 0) : 0", call.output(),
      {indices, Array::number(check.size), Array::number(check.wrap ? check.size : SymInt(0))});
  check_indices(check.op, indices, check.dim, check.size);
}

// Each element of the output has a key, by which it finds an entry along `dim` of the table.
void look_up(const std::string& body, const Array& out, const Array& keys, const Array& table,
             int64_t dim) {
  const Array lines = table.narrowed(dim, 0, 1).broadcast(out.shape);
  launch(body, Grid::of(out.count()),
         device::LookupArguments{
             nest_of<3>(out.shape, {out.strides, keys.broadcast(out.shape).strides, lines.strides}),
             out.data, keys.data, table.data, table.size(dim), table.stride(dim), fault_word()});
}

void gather(const KernelCall& call) {
  const int64_t dim = call.get<DimAttributes>().dim;
  const Array table = Array(call.input(0)).words();
  look_up(absl::StrCat("gather<", short_name(table.dtype), ">(arguments);"), call.output(),
          call.input(1), table, dim);
  check_indices(call.primitive().name, call.input(1), dim, table.size(dim));
}

void searchsorted(const KernelCall& call) {
  look_up(absl::StrCat("search<", short_name(call.input().dtype()),
                       call.get<SearchAttributes>().right ? ", true" : ", false", ">(arguments);"),
          call.output(), call.input(1), call.input(0), -1);
}

// `targets` has the shape of the updates, and says where each goes before its index is added.
// `keyed` is that shape with 1 for each dim along which neither the index nor a target repeats.
device::ScatterArguments scatter_of(const Array& targets, const Array& updates, const Array& index,
                                    const Dims& keyed) {
  Dims free = updates.shape;
  for (size_t d = 0; d < free.size(); ++d) free[d] /= keyed[d];
  const std::array strides = {targets.strides, updates.strides,
                              index.broadcast(updates.shape).strides};
  return {.keyed = nest_of<3>(keyed, strides),
          .free = nest_of<3>(free, strides),
          .out = targets.data,
          .updates = updates.data,
          .index = index.data,
          .fault = fault_word()};
}

// Returns false, with nothing launched, if the scatter does not suit the add_by_search kernel.
bool add_by_search(const device::ScatterArguments& s, DType dtype) {
  if (s.index == nullptr || s.size == 0 || s.keyed.rank > 1 || s.keyed.axes[0].strides[0] != 0)
    return false;
  const int64_t searchers = s.keyed.count / device::ScatterArguments::kIndicesPerThread + 1;
  const auto threads = static_cast<int>(std::min<uint64_t>(
      std::bit_ceil<uint64_t>(std::max<int64_t>(s.free.count, searchers)), device::kMostThreads));
  const int64_t tasks = s.size * ((s.free.count - 1) / threads + 1);
  if (tasks > kLongestSearch / std::max<int64_t>(s.keyed.count, kShortestSearch)) return false;
  launch(absl::StrCat("add_by_search<", short_name(dtype), ">(arguments);"),
         Grid::of_blocks(tasks, threads), s);
  return true;
}

// Sorting by target puts the updates of each element together, and keeps their order.
void run_scatter(device::ScatterArguments s, const Array& out, bool adds) {
  s.nowhere = out.count();
  const Grid grid = Grid::of(s.keyed.count * s.free.count);
  if (adds && out.dtype == DType::kInt64) return launch("scatter_counts(arguments);", grid, s);
  if (adds && add_by_search(s, out.dtype)) return;
  const Array targets = Array::make({s.keyed.count}, DType::kInt64);
  const Array sources = Array::make({s.keyed.count}, DType::kInt64);
  s.targets = targets.data;
  s.sources = sources.data;
  launch("find_targets(arguments);", Grid::of(s.keyed.count), s);
  const SortedPairs sorted = sort_pairs(targets, sources, bits_for(s.nowhere));
  s.targets = sorted.keys.data;
  s.sources = sorted.values.data;
  launch(absl::StrCat("scatter<", short_name(adds ? out.dtype : out.words().dtype),
                      adds ? ", true" : ", false", ">(arguments);"),
         grid, s);
}

void scatter(const KernelCall& call) {
  const int64_t dim = call.get<DimAttributes>().dim;
  const Array out = call.output();
  const Array index = call.input(1);
  const Array updates = call.input(2);
  copy(out, call.input(0));
  if (updates.count() == 0) return;
  Dims keyed = updates.shape;
  for (int64_t d = 0; d < out.dim(); ++d) {
    if (d != dim && index.size(d) == 1 && out.size(d) == updates.size(d)) keyed[d] = 1;
  }
  device::ScatterArguments s =
      scatter_of(out.narrowed(dim, 0, 1).broadcast(updates.shape), updates, index, keyed);
  s.size = out.size(dim);
  s.stride = out.stride(dim);
  try {
    run_scatter(s, out, &call.primitive() == &kScatterAdd);
  } catch (const Error&) {
    take_fault();  // Or the next op would report this fault.
    throw;
  }
  check_indices(call.primitive().name, index, dim, s.size);
}

void strided_scatter(const KernelCall& call) {
  const auto& view = call.get<StridedAttributes>();
  const Array out = call.output();
  const Array update = call.input(1);
  copy(out, call.input(0));
  if (update.count() == 0) return;
  const Dims batch(out.strides.begin(), out.strides.begin() + view.batch_dims);
  const Array place = out.restrided(update.shape, concatenated(batch, Dims(view.layout.strides)),
                                    view.layout.offset);
  if (!view.accumulate) return copy(place, update);
  if (!overlaps_itself(view.shape, view.layout.strides))
    return map("add(a, b)", place, {place, update});
  Dims keyed = update.shape;
  std::fill_n(keyed.begin(), view.batch_dims, 1);
  run_scatter(scatter_of(place, update, Array(), keyed), out, true);
}

// Sorts each line of the contiguous `keys` [lines, length], of `bits` bits each. Gives the flat
// positions in `keys`, in sorted order.
Array sort_lines(const Array& keys, int bits) {
  const Array length = Array::number(keys.size(1));
  const Array places = positions(keys.shape);
  if (keys.size(0) == 1) return sort_pairs(keys, places, bits).values;
  const int line_bits = bits_for(keys.size(0) - 1);
  if (bits + line_bits <= 64) {
    map("a | static_cast<u64>(i / b) << c", keys, {keys, length, Array::number(bits)});
    return sort_pairs(keys, places, bits + line_bits).values;
  }
  const Array by_key = sort_pairs(keys, places, bits).values;
  map("a / b", keys, {by_key, length});
  return sort_pairs(keys, by_key, line_bits).values;
}

void argsort(const KernelCall& call) {
  const auto& order = call.get<SortAttributes>();
  const Array x = Array(call.input()).swapped(order.dim, -1);
  const Array out = Array(call.output()).swapped(order.dim, -1);
  const int64_t length = x.size(-1);
  const int64_t lines = x.count() / length;
  const int bits = element_size(x.dtype) == 8 ? 64 : 32;
  Array inversion;
  inversion.number_bits = order.descending ? UINT64_MAX >> (64 - bits) : 0;
  const Array keys = mapped("sort_key(a) ^ b", DType::kInt64, {x, inversion});
  if (length > kLongestRankedLine) {
    const Array places = sort_lines(keys.reshaped({lines, length}), bits).reshaped(x.shape);
    return map("a % b", out, {places.narrowed(-1, 0, out.size(-1)), Array::number(length)});
  }
  const Array ranked = out.is_contiguous() ? out : Array::make(out.shape, out.dtype);
  launch("rank_keys(arguments);", Grid::of(x.count()),
         device::RankArguments{keys.data, ranked.data, lines, length, out.size(-1)});
  copy(out, ranked);
}

LAMINA_REGISTERS_KERNELS void register_indexing() {
  add_kernels({{kCheckIndex, check_index},
               {kGather, gather},
               {kScatter, scatter},
               {kScatterAdd, scatter},
               {kStridedScatter, strided_scatter},
               {kArgsort, argsort},
               {kSearchsorted, searchsorted}});
}

}  // namespace
}  // namespace lamina::internal::gpu
