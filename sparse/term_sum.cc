#include "lamina/sparse/term_sum.h"

#include <algorithm>

#include "lamina/compiler/cache/compile.h"
#include "lamina/core/dense.h"
#include "lamina/ops/support/rules.h"
#include "lamina/sparse/analysis.h"

namespace lamina::internal::sparse {

TermSum::TermSum(const std::shared_ptr<const TermJacobian>& terms, const std::function<Tensor(Tensors)>& point, Tensors sources, const Pattern& columns, bool symmetric)
    : compiled_(compile([terms, point](const std::vector<Tensor>& all) { return terms->sweeps(point(all), all); },
                        {.dynamic = Dynamic::kNever, .recompile_limit = 1024, .captures = Captures::kTrusted})),
      passes_(terms->passes()),
      firsts_(columns.size(), -1) {
  const auto [rows, of_columns] = terms->places(sources);
  const std::vector<int64_t> is = rows.to_vector<int64_t>();
  const std::vector<int64_t> js = of_columns.to_vector<int64_t>();
  const std::vector<int64_t> positions = terms->positions().to_vector<int64_t>();
  const auto add = [&](int64_t i, int64_t j, int position) {
    const absl::Span<const int> column = columns[static_cast<int>(j)];
    const int* found = std::lower_bound(column.begin(), column.end(), i);
    // The pattern may know of a zero that the terms do not.
    if (found == column.end() || *found != i) return;
    const auto entry = static_cast<int>(found - columns.indices.data());
    if (firsts_[entry] < 0) {
      firsts_[entry] = position;
    } else {
      others_.emplace_back(entry, position);
    }
  };
  for (size_t k = 0; k < positions.size(); ++k) {
    if (!symmetric || is[k] >= js[k]) add(is[k], js[k], static_cast<int>(positions[k]));
    if (symmetric && is[k] > js[k]) add(js[k], is[k], static_cast<int>(positions[k]));
  }
  std::ranges::sort(others_);
}

template <class T>
void TermSum::add_up(const T* found, double* entries) const {
  for (size_t k = 0; k < firsts_.size(); ++k) entries[k] = firsts_[k] < 0 ? 0 : found[firsts_[k]];
  for (const auto& [entry, position] : others_) entries[entry] += found[position];
}

Tensor TermSum::run(Tensors sources) const {
  const Tensor found = untracked(compiled_({sources.begin(), sources.end()})).to(Device::cpu()).contiguous();
  Tensor entries = Dense::allocate({{std::ssize(firsts_)}, DType::kFloat64, Device::cpu()});
  auto* values = as_dense(entries)->data<double>();
  found.dtype() == DType::kFloat64 ? add_up(as_dense(found)->data<double>(), values) : add_up(as_dense(found)->data<float>(), values);
  return entries;
}

}  // namespace lamina::internal::sparse
