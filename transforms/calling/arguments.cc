#include "lamina/transforms/calling/arguments.h"

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/aliasing/value_cell.h"

namespace lamina::internal {

Arguments::Arguments(const char* transform, Tensors originals, const Slots& others)
    : transform_(transform),
      originals_(originals),
      others_(others),
      inner_(originals.begin(), originals.end()) {}

void Arguments::replace(size_t i, Tensor wrapper, const Shape& strides) {
  if (is_contiguous(wrapper.shape(), strides)) {
    inner_[i] = std::move(wrapper);
    return;
  }
  // Whether a reshape is a view depends on strides, and must not change under a transform.
  const Layout layout = {strides, 0};
  auto cell = ValueCell::make(newest_level());
  cell->add_origin(layout, wrapper);
  inner_[i] = adopt(new Alias(wrapper.type(), Layout(layout), std::move(cell), wrapper));
}

void Arguments::check_write(const char* op, const Tensor& target) const {
  const size_t count = originals_.size() + others_.size();
  if (count < 2) return;
  const auto original = [&](size_t i) -> const Tensor& {
    return i < originals_.size() ? originals_[i] : *others_[i - originals_.size()];
  };
  const Suspend outside(caller_);
  const Footprint written(target);
  for (size_t i = 0; i < count; ++i) {
    const bool replaced = i < inner_.size() && &inner_[i].impl() != &originals_[i].impl();
    // The function may have emptied a handle that it got by reference.
    if (!original(i).defined()) continue;
    if (!written.overlaps(Footprint(replaced ? inner_[i] : in_scope(original(i))))) continue;
    for (size_t j = 0; j < count; ++j) {
      if (j == i || !original(j).defined() || !overlap(original(i), original(j))) continue;
      fail(op, ": cannot write into a ", original(i).type(), " argument of ", transform_,
           " that overlaps another, since each argument is an independent value.\n"
           "  Pass a clone() of one of them.");
    }
  }
}

void Arguments::collect_writes(absl::FunctionRef<Tensor(size_t, const Tensor&)> unwrap) {
  for (size_t i = 0; i < inner_.size(); ++i) {
    if (&inner_[i].impl() == &originals_[i].impl()) continue;
    const Cell* cell = find_cell(inner_[i]);
    if (cell != nullptr && cell->version > 0) writes_.emplace_back(i, unwrap(i, inner_[i]));
    inner_[i] = {};
  }
}

void Arguments::write_back() {
  for (const auto& [i, value] : writes_) internal::check_write(transform_, originals_[i], value);
  for (const auto& [i, value] : writes_) write(transform_, originals_[i], value);
}

void Arguments::write_back(Tensors values) {
  for (size_t i = 0; i < values.size(); ++i) writes_[i].second = values[i];
  write_back();
}

void make_independent(const Slots& slots) {
  for (Tensor* slot : slots) *slot = independent(std::move(*slot));
}

}  // namespace lamina::internal
