#include "lamina/backends/cuda/kernels/reduce.h"

#include <bit>

#include "absl/strings/str_cat.h"
#include "lamina/backends/cuda/calls/cub_calls.h"
#include "lamina/backends/cuda/kernels/registry.h"
#include "lamina/backends/cuda/runtime/module.h"

namespace lamina::internal::gpu {
namespace {

// About as many threads as a large device runs at once. It is a constant, so that the order of a
// sum does not vary with the device.
constexpr int64_t kBusyThreads = int64_t{1} << 18;
// In elements: bounds on what one thread reduces in a pass, and its chunk of a long running sum.
constexpr int64_t kShortestRun = 16;
constexpr int64_t kLongestRun = 256;
constexpr int64_t kScanChunk = 32;
constexpr int64_t kWarp = 32;

struct Fold {
  // The type in device/reduce.cuh, and the size of its totals.
  std::string name;
  int64_t total_bytes;
};

Fold fold_of(Reduction how, DType dtype) {
  if (how >= Reduction::kArgmax) {
    return {absl::StrCat("FirstExtreme<", short_name(dtype),
                         how == Reduction::kArgmax ? ", true>" : ", false>"),
            16};
  }
  static constexpr const char* kJoins[] = {"add", "mul", "maximum", "minimum"};
  DType total = is_narrow(dtype) ? DType::kFloat32 : dtype;
  if (how == Reduction::kSum && dtype == DType::kFloat32) total = DType::kFloat64;
  return {absl::StrCat("Fold<", short_name(dtype), ", ", short_name(total), ", ",
                       kJoins[static_cast<size_t>(how)], ">"),
          element_size(total)};
}

void share_among_threads(device::ReduceArguments& r) {
  const int64_t outputs = r.kept.count;
  const int64_t length = r.reduced.count;
  r.lanes_adjoin = r.kept.rank == 0 || r.reduced.axes[0].strides[0] < r.kept.axes[0].strides[0];
  int64_t most = device::kMostThreads;
  if (!r.lanes_adjoin) most = outputs >= kBusyThreads ? 1 : most / std::min(outputs, kWarp);
  r.lanes = static_cast<int>(std::bit_floor<uint64_t>(std::clamp<int64_t>(length / 4, 1, most)));
  r.span = r.lanes * std::clamp(outputs * length / kBusyThreads, kShortestRun, kLongestRun);
  r.parts = (length - 1) / r.span + 1;
}

template <Reduction kHow>
void reduction(const KernelCall& call) {
  reduce(kHow, call.output(), call.input(),
         kHow >= Reduction::kArgmax ? Dims{call.get<DimAttributes>().dim}
                                    : call.get<ReduceAttributes>().dims);
}

// ---- Scans.

device::ScanArguments lines_of(const Array& out, const Array& terms, int64_t dim, bool reverse) {
  const int64_t length = out.size(dim);
  const int64_t inner = product(subshape(Shape(out.shape), dim + 1, out.dim()));
  return {.terms = terms.data,
          .out = out.data,
          .outer = out.count() / length / inner,
          .length = length,
          .inner = inner,
          .chunks = 1,
          .span = length,
          .reverse = reverse};
}

DType running_dtype(DType dtype) {
  return is_floating_point(dtype) ? DType::kFloat64
                                  : (dtype == DType::kBool ? dtype : DType::kInt64);
}

void launch_scan(const char* function, DType dtype, const device::ScanArguments& s) {
  launch(absl::StrCat(function, "<", short_name(dtype), ", ", short_name(running_dtype(dtype)),
                      ">(arguments);"),
         Grid::of(s.outer * s.chunks * s.inner), s);
}

// `out` and `terms` are contiguous. CUB's scan adds in an order that varies between runs, so it
// takes only integers.
void running_sum(const Array& out, const Array& terms, int64_t dim, bool reverse) {
  device::ScanArguments s = lines_of(out, terms, dim, reverse);
  if (s.length <= 2 * kScanChunk || (s.outer * s.inner >= kBusyThreads / 4 && s.inner >= kWarp)) {
    return launch_scan("running_sum", out.dtype, s);
  }
  if (out.dtype == DType::kInt64 && s.length == out.count() && !reverse) {
    return inclusive_sum(out, terms);
  }
  s.span = kScanChunk;
  s.chunks = (s.length - 1) / s.span + 1;
  const Array totals = Array::make({s.outer, s.chunks, s.inner}, running_dtype(out.dtype));
  s.totals = totals.data;
  launch_scan("sum_chunks", out.dtype, s);
  const Array sums = Array::make(totals.shape, totals.dtype);
  running_sum(sums, totals, 1, false);
  s.totals = sums.data;
  launch_scan("running_sum", out.dtype, s);
}

void cumsum(const KernelCall& call) {
  const auto& [dim, reverse] = call.get<ScanAttributes>();
  running_sum(call.output(), contiguous(call.input()), dim, reverse);
}

// A line is not split, since a chunk's product can overflow where the running product does not.
void running_product(const KernelCall& call) {
  const auto& [dim, reverse] = call.get<ScanAttributes>();
  const bool recurs = &call.primitive() == &kRecurrence;
  const Array first = contiguous(call.input(0));
  const Array terms = recurs ? contiguous(call.input(1)) : first;
  device::ScanArguments s = lines_of(call.output(), terms, dim, reverse);
  s.factors = first.data;
  launch_scan(recurs ? "recurrence" : "running_product", terms.dtype, s);
}

LAMINA_REGISTERS_KERNELS void register_reductions() {
  add_kernels({{kSum, reduction<Reduction::kSum>},
               {kProd, reduction<Reduction::kProduct>},
               {kAmax, reduction<Reduction::kMaximum>},
               {kAmin, reduction<Reduction::kMinimum>},
               {kArgmax, reduction<Reduction::kArgmax>},
               {kArgmin, reduction<Reduction::kArgmin>},
               {kCumsum, cumsum},
               {kCumprod, running_product},
               {kRecurrence, running_product}});
}

}  // namespace

void reduce(Reduction how, const Array& out, const Array& in, const Dims& dims) {
  if (in.count() == 0) return fill(out, how == Reduction::kProduct ? 1 : 0);
  // In the order of memory.
  Dims order = dims;
  std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) {
    return std::pair(in.stride(b), a) < std::pair(in.stride(a), b);
  });
  Dims kept = in.shape;
  Dims sizes;
  Dims strides;
  for (const int64_t d : order) {
    sizes.push_back(std::exchange(kept[d], 1));
    strides.push_back(in.stride(d));
  }
  const Fold fold = fold_of(how, in.dtype);
  const std::string body = absl::StrCat("reduce<", fold.name, ">(arguments);");
  device::ReduceArguments r = {nest_of<1>(kept, {in.strides}), nest_of<1>(sizes, {strides}),
                               in.data};
  const int64_t outputs = r.kept.count;
  for (Array previous;;) {
    share_among_threads(r);
    const Array totals =
        r.parts == 1 ? out : Array::make({outputs, r.parts, fold.total_bytes}, DType::kUInt8);
    r.out = totals.data;
    const int64_t per_block = Grid::of_groups(outputs, r.lanes).threads / r.lanes;
    const int64_t tasks = ((outputs - 1) / per_block + 1) * r.parts;
    launch(body, Grid::of_blocks(tasks, static_cast<int>(per_block) * r.lanes), r);
    if (r.parts == 1) return;
    r = {nest_of<1>({outputs}, {Dims{r.parts}}), nest_of<1>({r.parts}, {Dims{1}}), totals.data,
         nullptr, true};
    previous = totals;
  }
}

Array reduced(Reduction how, const Array& in, const Dims& dims) {
  Dims shape = in.shape;
  for (const int64_t d : dims) shape[d] = 1;
  Array out = Array::make(shape, in.dtype);
  reduce(how, out, in, dims);
  return out;
}

}  // namespace lamina::internal::gpu
