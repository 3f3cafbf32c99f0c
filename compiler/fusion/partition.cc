#include "lamina/compiler/fusion/partition.h"

#include "absl/strings/str_join.h"
#include "lamina/compiler/codegen/llvm/assembly.h"
#include "lamina/compiler/fusion/columns.h"
#include "lamina/compiler/fusion/emit.h"
#include "lamina/compiler/fusion/matrices.h"
#include "lamina/compiler/fusion/scalar_program.h"
#include "lamina/compiler/fusion/unroll.h"
#include "lamina/compiler/ir/packing.h"
#include "lamina/ops/linalg/primitives.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::fusion {
namespace {

// In instructions. The time that LLVM takes grows faster than a function does.
constexpr int64_t kDearestKernel = 8000;
constexpr double kLongestStraightLine = 8000;
// A scalar program's kernel, where it becomes assembly and where a compiler has to work on it.
constexpr int64_t kLongestAssembled = 1000000;
constexpr int64_t kLongestCompiled = 100000;
// In terms. A flow is tried as a scalar program from the first size on. From the second on, trying
// the other ways too would take long.
constexpr size_t kFewestScalarTerms = 100;
constexpr size_t kManyTerms = 800;
// Code up to this size, and this much more for each op, compiles quickly enough to ignore.
constexpr double kModestCode = 2500;
constexpr double kModestCodePerTerm = 25;
// Compiling an instruction takes as long as running it some 100,000 times. A plan is taken to be
// called a few thousand times, so each call is charged this many instructions for each one of its
// code.
constexpr double kCompileCharge = 30;
// The most that a straight line may cost before its zeros have been folded, for a program with and
// without a Jacobian's basis.
constexpr int64_t kDearestSparseProgram = 200000;
constexpr int64_t kDearestDenseProgram = 4000;
// In elements: the largest value of a program that is tried with vectors along its matrices' rows.
constexpr double kLargestWithRowsAsVectors = 16384;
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
    if (g && !g->ends_in_memory()) continue;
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
    if (!g || g->ends_in_memory()) continue;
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
      p.staged.has_inlined_operands(term) || g.is_unrolled(rank(g.domain) - 1) ||
      !is_packed(flow.data[output].type.shape, p.in_memory[output].value())) {
    return false;
  }
  const SymInt stride = p.in_memory[term.inputs[0].datum].value().strides.back();
  // Up to this many elements, the call of a prebuilt kernel costs more than it saves.
  constexpr double kFewElements = 256;
  return !identical(stride, 0) && !identical(stride, 1) && hinted_count(g.domain) > kFewElements;
}

void write_body(const Partition& p, FusedKernel& kernel, ir::Target target,
                absl::FunctionRef<void(Places&)> write) {
  Body body(kernel, target);
  Places places(body, p.staged.flow, p.in_memory, p.grouping.in_registers);
  write(places);
  kernel.nest.body = body.builder.function();
}

void finish_body(FusedKernel& kernel, ir::Target target) {
  kernel.nest.body =
      with_maths(without_dead_code(kernel.nest.body), target, kernel.nest.extents.empty());
  if (kernel.nest.order_axes()) {
    for (Accumulator& accumulator : kernel.accumulators) accumulator.shared = true;
  }
  kernel.nest.merge_axes();
}

FusedKernel write_kernel(const Partition& p, FusedKernel kernel, ir::Target target,
                         absl::FunctionRef<void(Places&)> write) {
  write_body(p, kernel, target, write);
  finish_body(kernel, target);
  return kernel;
}

void emit(const Partition& p, Places& places, int t) {
  const Term& term = p.staged.flow.terms[t];
  emit_term(places, term, p.staged.geometries[t].value(), p.stored[term.outputs[0]]);
}

Zeros zeros_of(const Flow& flow, const Term& term) {
  if (!flow.data[term.outputs[0]].tangent) return Zeros::kNone;
  const bool is_own = term.primitive->family == Family::kElementwise
                          ? term.is(kScale) || term.is(kChain) || term.is(kUnscale) ||
                                (term.product != nullptr && term.product != &kMul)
                          : term.is_matmul() || term.is(kRecurrence) || term.is(kSolve);
  return is_own ? Zeros::kOfProducts : Zeros::kOfSums;
}

// Absent if it would be too long.
std::optional<FusedKernel> scalar_kernel(const Partition& p, const Group& group, ir::Target target,
                                         int64_t longest) {
  const Flow& flow = p.staged.flow;
  FusedKernel kernel = {name_of(flow, group), {group.extents}};
  ir::Nest& nest = kernel.nest;
  std::vector<Zeros> zeros;
  Windows windows;
  write_body(p, kernel, target, [&](Places& places) {
    for (const int t : group.terms) {
      emit(p, places, t);
      zeros.resize(places.body.builder.function().size(), zeros_of(flow, flow.terms[t]));
      const Geometry& g = p.staged.geometries[t].value();
      if (g.ending != Geometry::Ending::kWindow) continue;
      windows[nest.place({ir::Argument::kBuffer, flow.terms[t].outputs[0]})] = {
          g.first_column,
          g.first_column + (g.column_dim == kNone ? SymInt(1) : g.domain[g.column_dim])};
    }
  });
  const bool has_columns = p.staged.geometries[group.terms[0]].value().has_columns;
  // This part of the program may not depend on the batch.
  if (nest.extents.size() == (has_columns ? 2 : 1) &&
      std::ranges::all_of(nest.accesses,
                          [](const auto& x) { return identical(x.strides[0], 0); })) {
    nest.extents.erase(nest.extents.begin());
    for (ir::Access& access : nest.accesses) access.strides.erase(access.strides.begin());
  }
  if (has_columns && !unroll_columns(kernel, zeros, windows, target, longest)) return std::nullopt;
  finish_body(kernel, target);
  if (std::ssize(nest.body) > longest) return std::nullopt;
  return kernel;
}

std::optional<FusedKernel> kernel_of(const Partition& p, const Group& group, ir::Target target,
                                     bool standalone) {
  const Flow& flow = p.staged.flow;
  const Term& first = flow.terms[group.terms[0]];
  if (!is_fused(p, group.terms[0])) {
    if (target.is_gpu || !suits_looped_routine(flow, first, standalone)) return std::nullopt;
    return lone_kernel(p, first, target,
                       [&](Places& places) { emit_looped_routine(places, first); });
  }
  if (is_better_prebuilt(p, group)) return std::nullopt;
  return write_kernel(p, {name_of(flow, group), {group.extents, group.row_axis}}, target,
                      [&](Places& places) {
                        for (const int t : group.terms) emit(p, places, t);
                      });
}

bool suits_gpu(const Geometry& g) {
  if (g.ending != Geometry::Ending::kRowReduction) return g.ending == Geometry::Ending::kValue;
  const Shape extents = g.extents();
  return hinted_count(subshape(extents, 0, g.output_axes())) >= kFewestGpuRows ||
         hinted_count(subshape(extents, g.output_axes(), rank(extents))) <= kLongestOfFewGpuRows;
}

// About how many instructions an op takes on its prebuilt kernel.
double prebuilt_time(const Flow& flow, const Term& term) {
  double elements = 0;
  for (const Term::Input& input : term.inputs) {
    if (input.datum != kNone) elements += hinted_count(flow.data[input.datum].type.shape);
  }
  for (const int output : term.outputs) elements += hinted_count(flow.data[output].type.shape);
  // A matrix routine does about as many operations for each element as a side is long.
  const double passes =
      is_matrix_routine(term) ? hinted_count({flow.shape_of(term.inputs[0]).back()}) : 1;
  return kPrebuiltCall + kPrebuiltElement * passes * elements;
}

// Chooses among the ways to divide one flow.
class Partitioner {
 public:
  Partitioner(const Flow& flow, const FlowOptions& options, std::optional<ir::Target> target)
      : flow_(flow), options_(options), target_(target) {}

  Partition divide(Geometries geometries, int64_t dearest = kDearestKernel) const {
    for (std::optional<Geometry>& g : geometries) {
      if (g && target_.value().is_gpu && !suits_gpu(*g)) g.reset();
    }
    Partition p = {Staged(flow_, std::move(geometries))};
    p.staged.contract_products();
    const auto shares_loops = [](const std::optional<Geometry>& g) { return g && g->shared_loops; };
    if (std::ranges::none_of(p.staged.geometries, shares_loops)) {
      p.staged.inline_shifted();
      p.staged.recompute_cheap_values();
    }
    p.grouping = group_terms(p.staged, dearest);
    find_stored(p);
    choose_layouts(p);
    for (const Group& group : p.grouping.groups) {
      std::optional<FusedKernel>& kernel = p.kernels.emplace_back();
      if (shares_loops(p.staged.geometries[group.terms[0]])) {
        kernel = scalar_kernel(p, group, target_.value(), longest_scalar_kernel());
        if (!kernel) p.estimate.time = HUGE_VAL;
      } else if (target_) {
        kernel = kernel_of(p, group, *target_, options_.standalone);
      }
      const ir::Estimate own =
          kernel ? ir::estimate(kernel->nest, target_.value()) : ir::Estimate();
      const int first = group.terms[0];
      p.estimate.size += own.size;
      if (is_fused(p, first) && kernel) {
        p.estimate.time += kFusedCall * (kernel->accumulators.empty() ? 1 : 4) + own.time;
      } else {
        p.estimate.time += prebuilt_time(p.staged.flow, p.staged.flow.terms[first]);
      }
    }
    return p;
  }

  // Whether the code is small enough that its compiling does not count.
  bool is_modest(const Partition& p) const { return p.estimate.size <= modest_; }

  void try_other(Partition& best, Partition other) const {
    if (cost(other) <= cost(best)) best = std::move(other);
  }

 private:
  int64_t longest_scalar_kernel() const {
    return ir::assembles(target_.value()) && !options_.standalone ? kLongestAssembled
                                                                  : kLongestCompiled;
  }

  double cost(const Partition& p) const {
    return p.estimate.time * options_.runs +
           kCompileCharge * std::max(p.estimate.size - modest_, 0.0);
  }

  const Flow& flow_;
  const FlowOptions& options_;
  const std::optional<ir::Target> target_;
  const double modest_ = kModestCode + kModestCodePerTerm * static_cast<double>(flow_.terms.size());
};

// Whether the program is small, and has a product or a reduction that is not the smallest.
bool may_have_rows_as_vectors(const Flow& flow) {
  bool has_matrices = false;
  for (const Term& term : flow.terms) {
    if (term.outputs.size() != 1 || term.inputs.empty() || term.inputs[0].datum == kNone) continue;
    const Shape& shape = flow.shape_of(term.inputs[0]);
    if (hinted_count(flow.data[term.outputs[0]].type.shape) > kLargestWithRowsAsVectors &&
        !term.primitive->updates)
      return false;
    has_matrices =
        has_matrices || ((term.is_matmul() || term.primitive->family == Family::kReduction) &&
                         rank(shape) >= 2 && !at_most(shape, 15));
  }
  return has_matrices;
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

FusedKernel lone_kernel(const Partition& partition, const Term& term, ir::Target target,
                        absl::FunctionRef<void(Places&)> write) {
  return write_kernel(partition, {text("fused(", term.primitive->name, ")")}, target, write);
}

Partition partition(const Flow& flow, const FlowOptions& options,
                    std::optional<ir::Target> target) {
  const Partitioner ways(flow, options, target);
  if (!target) return ways.divide(Geometries(flow.terms.size()));
  std::optional<ScalarProgram> program;
  std::optional<Partition> whole;
  const auto divide_whole = [&] {
    whole = ways.divide(std::move(program.value().geometries));
    program.reset();
    if (std::isinf(whole->estimate.time)) whole.reset();
  };
  if (!target->is_gpu && flow.terms.size() >= kFewestScalarTerms) program = as_scalar_program(flow);
  if (program && program->is_clearly_scalar && flow.terms.size() >= kManyTerms) {
    divide_whole();
    if (whole) return *std::move(whole);
  }
  Geometries loops = unroll_short_dims(flow, Unrolling::kFree);
  Geometries straight = unroll_everything(flow);
  const bool small = may_be_straight(flow, loops, straight);
  Partition best = ways.divide(std::move(loops));
  for (const Unrolling less :
       {Unrolling::kFreeWhereLarge, Unrolling::kSparing, Unrolling::kLeast}) {
    if (!ways.is_modest(best)) ways.try_other(best, ways.divide(unroll_short_dims(flow, less)));
  }
  if (!target->is_gpu && may_have_rows_as_vectors(flow))
    ways.try_other(best, ways.divide(unroll_short_dims(flow, Unrolling::kRowsAsVectors)));
  if (program) divide_whole();
  if (whole) ways.try_other(best, *std::move(whole));
  if (!small) return best;
  Partition line = ways.divide(std::move(straight), INT64_MAX);
  if (line.estimate.size <= std::max(kLongestStraightLine, best.estimate.size))
    ways.try_other(best, std::move(line));
  return best;
}

}  // namespace lamina::internal::fusion
