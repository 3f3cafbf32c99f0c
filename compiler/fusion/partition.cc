#include "lamina/compiler/fusion/partition.h"

#include "absl/strings/str_join.h"
#include "lamina/compiler/fusion/control.h"
#include "lamina/compiler/fusion/emit.h"
#include "lamina/compiler/fusion/unroll.h"
#include "lamina/compiler/ir/packing.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

// In instructions. The time that LLVM takes grows faster than a function does.
constexpr int64_t kDearestKernel = 8000;
constexpr double kLongestStraightLine = 8000;
constexpr double kModestCode = 3000;
constexpr double kModestCodePerTerm = 30;
// Compiling an instruction takes as long as running it some 100,000 times. This many of those are
// charged to each run, as if a plan ran a few thousand times.
constexpr double kRunsPerCompile = 30;
// The same before zeros have been folded, for a program with and without a Jacobian's basis.
constexpr int64_t kDearestSparseProgram = 200000;
constexpr int64_t kDearestDenseProgram = 4000;
// What a call costs, in instructions.
constexpr double kFusedCall = 40;
constexpr double kPrebuiltCall = 600;
constexpr double kPrebuiltElement = 2;
constexpr size_t kMostNamedOps = 6;
// On a GPU a row has one block of threads. Few rows may be only so long.
constexpr double kFewestGpuRows = 64;
constexpr double kLongestOfFewGpuRows = 16384;

bool is_fused(const Partition& p, int term) { return p.staged.geometries[term].has_value(); }

void find_stored(Partition& p) {
  const Flow& flow = p.staged.flow;
  p.stored.assign(flow.data.size(), false);
  for (const int result : flow.results) p.stored[flow.data[result].base] = true;
  for (size_t t = 0; t < flow.terms.size(); ++t) {
    for (const Term::Input& input : flow.terms[t].inputs) {
      const int producer = flow.producer_of(input);
      if (producer != kNone && p.grouping.group_of[producer] != p.grouping.group_of[t]) {
        p.stored[flow.data[input.datum].base] = true;
      }
    }
    const std::optional<Geometry>& g = p.staged.geometries[t];
    if (g && g->ending != Geometry::Ending::kAccumulation) continue;
    for (const int output : flow.terms[t].outputs) p.stored[output] = true;
  }
}

// With the unrolled dims outermost, so that each is written and read as whole vectors.
Layout loops_innermost(const Shape& shape, const Geometry& g) {
  Layout layout = {Shape(shape.size(), 0), 0};
  SymInt stride = 1;
  for (const bool unrolled : {false, true}) {
    for (size_t d = shape.size(); d-- > 0;) {
      if ((g.output[d] < 0 || g.is_unrolled(g.output[d])) != unrolled) continue;
      layout.strides[d] = stride;
      stride *= shape[d];
    }
  }
  return layout;
}

void choose_layouts(Partition& p) {
  const Flow& flow = p.staged.flow;
  std::vector<bool> packed(flow.data.size());
  for (const int result : flow.results) packed[flow.data[result].base] = true;
  for (int t = 0; t < std::ssize(flow.terms); ++t) {
    for (const Term::Input& input : flow.terms[t].inputs) {
      if (input.datum == kNone) continue;
      const bool takes_any = is_fused(p, t) || flow.terms[t].is_matmul();
      if (!takes_any || !p.grouping.in_registers[input.datum])
        packed[flow.data[input.datum].base] = true;
    }
  }
  for (const Datum& datum : flow.data) p.in_memory.emplace_back(datum.layout);
  Layouts chosen(flow.data.size());
  for (size_t t = 0; t < flow.terms.size(); ++t) {
    const std::optional<Geometry>& g = p.staged.geometries[t];
    if (!g || g->ending == Geometry::Ending::kAccumulation) continue;
    const int base = flow.terms[t].outputs[0];
    if (p.stored[base] && !packed[base])
      chosen[base] = loops_innermost(flow.data[base].type.shape, *g);
  }
  lay_out_views(flow, chosen);
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (!chosen[i] && p.grouping.in_registers[i]) packed[flow.data[i].base] = true;
  }
  for (size_t i = 0; i < chosen.size(); ++i) {
    if (!packed[flow.data[i].base] && chosen[flow.data[i].base]) p.in_memory[i] = chosen[i];
  }
}

std::string name_of(const Flow& flow, const Group& group) {
  std::vector<std::string> names;
  for (const int t : group.terms) {
    const char* name = flow.terms[t].primitive->name;
    if (std::count(names.begin(), names.end(), name) == 0) names.emplace_back(name);
  }
  if (names.size() > kMostNamedOps) {
    names.resize(kMostNamedOps);
    names.emplace_back("...");
  }
  return "fused(" + absl::StrJoin(names, ", ") + ")";
}

// A lone op on a transposed operand. Its prebuilt kernel works by tiles, or in the memory's order.
bool is_better_prebuilt(const Partition& p, const Group& group) {
  const Flow& flow = p.staged.flow;
  const Term& term = flow.terms[group.terms[0]];
  const Geometry& g = p.staged.geometries[group.terms[0]].value();
  const int output = term.outputs[0];
  const bool reduces = term.is(kSum) || term.is(kAmax) || term.is(kAmin);
  if (group.terms.size() > 1 || !(term.is(kClone) || reduces) || group.extents.size() < 2 ||
      g.is_unrolled(rank(g.domain) - 1) ||
      !is_packed(flow.data[output].type.shape, p.in_memory[output].value())) {
    return false;
  }
  const SymInt stride = p.in_memory[term.inputs[0].datum].value().strides.back();
  return !identical(stride, 0) && !identical(stride, 1);
}

std::optional<FusedKernel> kernel_of(const Partition& p, const Group& group, ir::Target target) {
  const Flow& flow = p.staged.flow;
  const Term& first = flow.terms[group.terms[0]];
  const bool fused = is_fused(p, group.terms[0]);
  const auto control = fused ? nullptr : scalar_control(flow, first);
  if (fused ? is_better_prebuilt(p, group) : control == nullptr) return std::nullopt;

  FusedKernel kernel = {name_of(flow, group), {group.extents, group.row_axis}};
  Body body(kernel, target);
  Places places(body, flow, p.in_memory, p.grouping.in_registers);
  if (control != nullptr) emit_control(places, first, *control);
  for (const int t : group.terms) {
    const Term& term = flow.terms[t];
    if (const auto& g = p.staged.geometries[t])
      emit_term(places, term, *g, p.stored[term.outputs[0]]);
  }
  kernel.nest.body =
      with_maths(without_dead_code(body.builder.function()), target, group.extents.empty());
  if (kernel.nest.order_axes()) {
    for (Accumulator& accumulator : kernel.accumulators) accumulator.shared = true;
  }
  kernel.nest.merge_axes();
  kernel.fast = lower(kernel.nest, target, /*fast=*/true);
  if ((kernel.fast.statuses & ir::kInexact) != 0)
    kernel.exact = lower(kernel.nest, target, /*fast=*/false);
  return kernel;
}

bool suits_gpu(const Geometry& g) {
  if (g.ending != Geometry::Ending::kRowReduction) return g.ending == Geometry::Ending::kValue;
  const Shape extents = g.extents();
  return hinted_count(subshape(extents, 0, g.output_axes())) >= kFewestGpuRows ||
         hinted_count(subshape(extents, g.output_axes(), rank(extents))) <= kLongestOfFewGpuRows;
}

Partition divide(Flow flow, Geometries geometries, int64_t dearest,
                 std::optional<ir::Target> target) {
  for (std::optional<Geometry>& g : geometries) {
    if (g && target.value().is_gpu && !suits_gpu(*g)) g.reset();
  }
  Partition p = {Staged(std::move(flow), std::move(geometries))};
  p.staged.contract_products();
  p.staged.recompute_cheap_values();
  p.grouping = group_terms(p.staged, dearest);
  find_stored(p);
  choose_layouts(p);
  for (const Group& group : p.grouping.groups) {
    p.kernels.push_back(target ? kernel_of(p, group, *target) : std::nullopt);
  }
  return p;
}

// About how many instructions an op takes on its prebuilt kernel.
double prebuilt_time(const Flow& flow, const Term& term) {
  double elements = 0;
  for (const Term::Input& input : term.inputs) {
    if (input.datum != kNone) elements += hinted_count(flow.data[input.datum].type.shape);
  }
  for (const int output : term.outputs) elements += hinted_count(flow.data[output].type.shape);
  return kPrebuiltCall + kPrebuiltElement * elements;
}

// The same for a whole run.
double run_time(const Partition& p) {
  const Flow& flow = p.staged.flow;
  double total = 0;
  for (size_t i = 0; i < p.kernels.size(); ++i) {
    const std::optional<FusedKernel>& kernel = p.kernels[i];
    if (!kernel) {
      total += prebuilt_time(flow, flow.terms[p.grouping.groups[i].terms[0]]);
      continue;
    }
    const double vectors = std::max(hinted_count(kernel->nest.extents) / kernel->fast.lanes, 1.0);
    total += kFusedCall + vectors * static_cast<double>(kernel->fast.function.size());
  }
  return total;
}

double code_size(const Partition& p) {
  size_t total = 0;
  for (const std::optional<FusedKernel>& kernel : p.kernels)
    total += kernel ? kernel->fast.function.size() : 0;
  return static_cast<double>(total);
}

// Where unrolling has made much code, less of it may be worth a slower run.
Partition with_less_code(const Flow& flow, Partition best, ir::Target target) {
  const auto cost = [](const Partition& p) { return run_time(p) + kRunsPerCompile * code_size(p); };
  const double modest = kModestCode + kModestCodePerTerm * static_cast<double>(flow.terms.size());
  for (const Unrolling unrolling :
       {Unrolling::kFreeWhereLarge, Unrolling::kSparing, Unrolling::kLeast}) {
    if (code_size(best) <= modest) break;
    Partition other = divide(flow, unroll_short_dims(flow, unrolling), kDearestKernel, target);
    if (cost(other) < cost(best)) best = std::move(other);
  }
  return best;
}

bool may_be_straight(const Flow& flow, const Geometries& loops, const Geometries& straight) {
  int64_t cost = 0;
  bool differs = false;
  for (size_t t = 0; t < loops.size(); ++t) {
    const std::optional<Geometry>& g = straight[t];
    if (!g && loops[t]) return false;
    if (!g) continue;
    cost += g->cost();
    differs = differs || !loops[t] || !loops[t].value().extents().empty();
  }
  const bool sparse = std::any_of(flow.data.begin(), flow.data.end(), std::mem_fn(&Datum::sparse));
  return differs && cost <= (sparse ? kDearestSparseProgram : kDearestDenseProgram);
}

}  // namespace

Partition partition(Flow flow, std::optional<ir::Target> target) {
  if (!target) {
    Geometries none(flow.terms.size());
    return divide(std::move(flow), std::move(none), 0, target);
  }
  Geometries loops = unroll_short_dims(flow, Unrolling::kFree);
  Geometries straight = unroll_everything(flow);
  const bool small = may_be_straight(flow, loops, straight);
  Partition nests =
      with_less_code(flow, divide(flow, std::move(loops), kDearestKernel, target), *target);
  if (!small) return nests;
  Partition line = divide(std::move(flow), std::move(straight), INT64_MAX, target);
  const bool too_long = code_size(line) > std::max(kLongestStraightLine, code_size(nests));
  return !too_long && run_time(line) <= run_time(nests) ? std::move(line) : std::move(nests);
}

}  // namespace lamina::internal::fusion
