#include "lamina/autograd/history.h"

#include <atomic>

#include "lamina/core/types/pairs.h"
#include "lamina/dispatch/level.h"
#include "lamina/ops/aliasing/strided_value.h"

namespace lamina::internal {
namespace {

// Views and writes become steps of the history. Nothing is computed, since memory holds the values.
struct StepOps {
  struct Value {
    const TensorType& type() const { return tensor_type; }
    TensorType tensor_type;
    HistorySource source;
  };

  static Value zeros(const TensorType& type) { return {type}; }
  static Value strided(const Value& base, const StridedAttributes& view) {
    const TensorType type = {view.shape, base.type().dtype, base.type().device};
    return {type, record_linear_step(kStrided, base.source, base.type(), type, view)};
  }
  static Value scattered(const Value& base, const Value& update, const StridedAttributes& view) {
    if (!base.source && !update.source) return base;
    const std::shared_ptr<HistoryStep> step = HistoryStep::make(&kStridedScatter, view);
    step->inputs.push_back({base.source, placeholder(base.type())});
    step->inputs.push_back({update.source, placeholder(update.type())});
    step->outputs.push_back(step->inputs[0].value);
    return {base.type(), {step}};
  }
};

// Some elements of a storage, as pairs if they are complex, and their source.
using Region = StridedValue<StepOps>;

Region region_at(const TensorType& type, const Layout& layout, HistorySource source) {
  if (is_complex(type.dtype) && source)
    source = record_linear_step(kViewAsReal, std::move(source), type, pair_type(type));
  return {pair_layout(type.dtype, layout), {pair_type(type), std::move(source)}};
}

Region region_of(const Dense& x, HistorySource source = {}) {
  return region_at(x.type, x.layout, std::move(source));
}

// `source` describes the elements at `type` and `layout`. All other elements are constants.
struct Memory : Lineage {
  Region region() const { return region_at(type, layout, source); }

  TensorType type;
  Layout layout;
  // For a detached view, the lineage of what it views.
  std::weak_ptr<Lineage> viewed;
  // The views that have been read since the last write, so that each has one source. These
  // are not in pairs.
  ObjectMutex mutex;
  std::vector<Region> reads;
};

std::shared_ptr<Memory> memory_at(const Dense& x, HistorySource source) {
  auto memory = std::allocate_shared<Memory>(PoolAllocator<Memory>());
  memory->type = x.type;
  memory->layout = x.layout;
  memory->source = std::move(source);
  return memory;
}

// Extends `region` to a contiguous region that also covers `part`.
Region widened(Region region, const Region& part) {
  PositionRange both = region.range();
  both.include(part.range());
  if (region.is_flat() && product(region.shape()) == both.end - both.begin) return region;
  return Region::covering(both, {&region, 1});
}

HistorySource read_pairs(const Region& region, const Region& view) {
  if (region.is_at(view.shape(), view.layout)) return region.value.source;
  // An empty view may lie anywhere, and no derivative passes through it.
  if (product(view.shape()) == 0)
    return record_linear_step(kDetach, region.value.source, region.value.type(), view.value.type());
  return widened(region, view).read(view.shape(), view.layout).source;
}

HistorySource read(const Region& region, const Dense& view) {
  HistorySource source = read_pairs(region, region_of(view));
  if (!is_complex(view.dtype())) return source;
  return record_linear_step(kViewAsComplex, std::move(source), pair_type(view.type), view.type);
}

void write(Memory& memory, const Region& part) {
  if (const std::shared_ptr<Lineage> viewed = memory.viewed.lock())
    write(static_cast<Memory&>(*viewed), part);
  if (memory.leaf || (!memory.source && !part.value.source)) return;
  Region now = memory.region();
  if (part.value.source && now.is_at(part.shape(), part.layout)) {
    now = part;
  } else {
    // Even memory that a constant overwrites whole stays tracked, with a derivative of zero.
    now = widened(std::move(now), part);
    now.scatter(part.layout, part.value);
  }
  memory.type = now.value.type();
  memory.layout = std::move(now.layout);
  memory.source = std::move(now.value.source);
  memory.reads.clear();
  ++memory.version;
}

void delete_step(HistoryStep* step) {
  constinit thread_local HistoryStep* pending = nullptr;
  constinit thread_local bool deleting = false;
  step->next_to_delete = std::exchange(pending, step);
  if (std::exchange(deleting, true)) return;
  while (pending != nullptr) delete std::exchange(pending, pending->next_to_delete);
  deleting = false;
}

}  // namespace

std::shared_ptr<HistoryStep> HistoryStep::make(const Primitive* primitive,
                                               AttributesRef attributes) {
  static constinit std::atomic<uint64_t> count = 0;
  std::shared_ptr<HistoryStep> step(new HistoryStep, delete_step, PoolAllocator<HistoryStep>());
  step->primitive = primitive;
  step->attributes = OwnedAttributes(attributes);
  step->order = count.fetch_add(1, std::memory_order_relaxed);
  return step;
}

HistorySource record_linear_step(const Primitive& primitive, HistorySource operand,
                                 const TensorType& from, const TensorType& to,
                                 AttributesRef attributes) {
  std::shared_ptr<HistoryStep> step = HistoryStep::make(&primitive, attributes);
  step->inputs.push_back({std::move(operand), placeholder(from)});
  step->outputs.push_back(placeholder(to));
  return {std::move(step)};
}

HistorySource source_of(const Dense& x) {
  if (!x.is_tracked()) return {};
  auto& memory = static_cast<Memory&>(*x.lineage());
  if (x.history != nullptr && x.history->version == memory.version) return x.history->source;
  const std::lock_guard lock(memory.mutex);
  for (const Region& known : memory.reads) {
    if (known.value.type().dtype == x.dtype() && known.is_at(x.type.shape, x.layout))
      return known.value.source;
  }
  memory.reads.push_back({x.layout, {x.type, read(memory.region(), x)}});
  return memory.reads.back().value.source;
}

void start_history(const Dense& x, HistorySource source, bool leaf) {
  const std::shared_ptr<Memory> memory = memory_at(x, source);
  memory->leaf = leaf;
  auto history = std::make_unique<History>(memory);
  history->source = std::move(source);
  history->version = 0;
  if (x.history != nullptr) history->gradient = x.history->gradient;
  x.history = std::move(history);
}

void set_view_source(const Dense& view, HistorySource source) {
  if (view.history == nullptr) view.history = std::make_unique<History>(view.storage->lineage);
  view.history->source = std::move(source);
  view.history->version = view.history->lineage->version;
}

void derive_history(const Dense& view, const Dense& base) {
  set_view_source(view, read(region_of(base, source_of(base)), view));
}

void cut_history(const Dense& view) {
  std::weak_ptr<Lineage> viewed = view.lineage();
  // Skip an untracked view in between: it may be destroyed, and has no history to update.
  if (view.lineage() != nullptr && !view.is_tracked())
    viewed = static_cast<Memory&>(*view.lineage()).viewed;
  start_history(view, {});
  static_cast<Memory&>(*view.lineage()).viewed = std::move(viewed);
}

void record_write(const Dense& destination, const Dense& value) {
  const Region part = region_of(destination, source_of(value));
  Storage& storage = *destination.storage;
  // Avoid a reference cycle: the storage may come to own steps whose snapshots own the storage.
  if (part.value.source && (destination.history == nullptr || storage.lineage != nullptr))
    storage.prepare_write(storage.data, storage.bytes);
  if (destination.lineage() == nullptr) storage.lineage = memory_at(destination, {});
  write(static_cast<Memory&>(*destination.lineage()), part);
}

}  // namespace lamina::internal
