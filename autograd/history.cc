#include "lamina/autograd/history.h"

#include <atomic>

#include "lamina/dispatch/level.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {
namespace {

// Some elements of a storage, and their source.
struct Region {
  bool is_at(const Region& other) const {
    return type.shape == other.type.shape && layout.offset == other.layout.offset &&
           same_strides(type.shape, layout.strides, other.layout.strides);
  }
  SymInt end() const { return layout.offset + extent(type.shape, layout.strides); }

  TensorType type;
  Layout layout;
  HistorySource source;
};

Region region_of(const Dense& x, HistorySource source = {}) {
  return {x.type, x.layout, std::move(source)};
}

// The elements that `source` speaks of are at `type` and `layout`. Any others are constants.
struct Memory : Lineage {
  Region region() const { return {type, layout, source}; }

  TensorType type;
  Layout layout;
  // For a detached view, the lineage of what it views.
  std::weak_ptr<Lineage> viewed;
  // The views that have been read since the last write, so that each has one source.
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

StridedAttributes place_in(const Region& whole, const Region& part) {
  return {part.type.shape, {part.layout.strides, part.layout.offset - whole.layout.offset}};
}

// `whole`, which is contiguous, with `part` written over it.
Region scattered(Region whole, const Region& part) {
  const std::shared_ptr<HistoryStep> step =
      HistoryStep::make(&kStridedScatter, place_in(whole, part));
  step->inputs.push_back({whole.source, placeholder(whole.type)});
  step->inputs.push_back({part.source, placeholder(part.type)});
  step->outputs.push_back(step->inputs[0].value);
  whole.source = {step};
  return whole;
}

// `region` as a contiguous one that covers `part` too.
Region widened(Region region, const Region& part) {
  const SymInt begin = sym_min(region.layout.offset, part.layout.offset);
  const SymInt size = sym_max(region.end(), part.end()) - begin;
  if (is_contiguous(region.type.shape, region.layout.strides) && product(region.type.shape) == size)
    return region;
  Region flat = {{{size}, region.type.dtype, region.type.device}, {{1}, begin}};
  return region.source ? scattered(std::move(flat), region) : std::move(flat);
}

HistorySource read(const Region& region, const Region& view) {
  if (region.is_at(view)) return region.source;
  // An empty view may lie anywhere, and no derivative passes through it.
  if (product(view.type.shape) == 0)
    return record_linear_step(kDetach, region.source, region.type, view.type);
  const Region whole = widened(region, view);
  return record_linear_step(kStrided, whole.source, whole.type, view.type, place_in(whole, view));
}

void write(Memory& memory, const Region& part) {
  if (const std::shared_ptr<Lineage> viewed = memory.viewed.lock())
    write(static_cast<Memory&>(*viewed), part);
  if (memory.leaf || (!memory.source && !part.source)) return;
  const Region old = memory.region();
  Region now = part.source && old.is_at(part) ? part : scattered(widened(old, part), part);
  memory.type = std::move(now.type);
  memory.layout = std::move(now.layout);
  memory.source = std::move(now.source);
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
  Region view = region_of(x);
  const std::lock_guard lock(memory.mutex);
  for (const Region& known : memory.reads) {
    if (known.is_at(view)) return known.source;
  }
  view.source = read(memory.region(), view);
  return memory.reads.emplace_back(std::move(view)).source;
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

void derive_view_source(const Dense& view, const Dense& base) {
  set_view_source(view, read(region_of(base, source_of(base)), region_of(view)));
}

void cut_history(const Dense& view) {
  std::weak_ptr<Lineage> viewed = view.lineage();
  // A constant in between may die, and has nothing of its own to keep up to date.
  if (view.lineage() != nullptr && !view.is_tracked())
    viewed = static_cast<Memory&>(*view.lineage()).viewed;
  start_history(view, {});
  static_cast<Memory&>(*view.lineage()).viewed = std::move(viewed);
}

void record_write(const Dense& destination, const Dense& value) {
  const Region part = region_of(destination, source_of(value));
  Storage& storage = *destination.storage;
  // The storage may come to own the steps, and so they must not hold snapshots that own it.
  if (part.source && (destination.history == nullptr || storage.lineage != nullptr))
    storage.prepare_write(storage.data, storage.bytes);
  if (destination.lineage() == nullptr) storage.lineage = memory_at(destination, {});
  write(static_cast<Memory&>(*destination.lineage()), part);
}

}  // namespace lamina::internal
