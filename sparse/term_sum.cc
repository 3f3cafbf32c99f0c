#include "lamina/sparse/term_sum.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "lamina/compiler/cache/compile.h"
#include "lamina/core/dense.h"
#include "lamina/ops/support/rules.h"
#include "lamina/sparse/analysis.h"

namespace lamina::internal::sparse {

namespace {

int position_bits(const std::vector<int64_t>& sweep_sizes) {
  return 32 - static_cast<int>(std::bit_width(sweep_sizes.size()));
}

}  // namespace

bool TermSum::can_hold(const std::vector<int64_t>& sweep_sizes) {
  return std::ranges::max(sweep_sizes) >> position_bits(sweep_sizes) == 0;
}

TermSum::TermSum(const std::shared_ptr<const TermJacobian>& terms,
                 const std::function<Tensor(Tensors)>& point, Tensors sources,
                 const Pattern& columns, bool symmetric)
    : originals_(terms->originals()),
      compiled_(compile(
          [terms, point, originals = originals_](const std::vector<Tensor>& all) {
            const TensorList parts = terms->sweeps(point(all), all);
            std::vector<Tensor> kept;
            for (size_t i = 0; i < parts.size(); ++i)
              kept.push_back(originals[i] == i
                                 ? parts[i]
                                 : zeros_of({{0}, parts[i].dtype(), parts[i].device()}));
            return kept;
          },
          {.dynamic = Dynamic::kNever, .recompile_limit = 1024, .captures = Captures::kTrusted})),
      passes_(terms->passes()),
      position_bits_(position_bits(terms->sweep_sizes())),
      firsts_(columns.size()) {
  std::vector<int64_t> ends = terms->sweep_sizes();
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  const auto [rows, of_columns] = terms->places(sources);
  const std::vector<int64_t> is = rows.to_vector<int64_t>();
  const std::vector<int64_t> js = of_columns.to_vector<int64_t>();
  const std::vector<int64_t> positions = terms->positions().to_vector<int64_t>();
  const auto add = [&](int64_t i, int64_t j, uint32_t source) {
    const absl::Span<const int> column = columns[static_cast<int>(j)];
    const int* found = std::lower_bound(column.begin(), column.end(), i);
    // The pattern may know of a zero that the terms do not.
    if (found == column.end() || *found != i) return;
    const auto entry = static_cast<int>(found - columns.indices.data());
    if (firsts_[entry] == 0) {
      firsts_[entry] = source;
    } else {
      others_.emplace_back(entry, source);
    }
  };
  for (size_t k = 0; k < positions.size(); ++k) {
    const int64_t part = std::ranges::upper_bound(ends, positions[k]) - ends.begin();
    const auto source = static_cast<uint32_t>(((part + 1) << position_bits_) + positions[k] -
                                              (part == 0 ? 0 : ends[part - 1]));
    if (!symmetric || is[k] >= js[k]) add(is[k], js[k], source);
    if (symmetric && is[k] > js[k]) add(js[k], is[k], source);
  }
  std::ranges::sort(others_);
}

template <class T>
void TermSum::add_up_from(const std::vector<Tensor>& parts, double* entries) const {
  const T zero = 0;
  std::vector<std::pair<const T*, double>> starts = {{&zero, 1}};
  for (size_t i = 0; i < parts.size(); ++i)
    starts.emplace_back(as_dense(parts[originals_[i]])->data<T>(), originals_[i] == i ? 1 : -1);
  const auto term = [table = starts.data(), bits = position_bits_](uint32_t source) {
    const auto& [start, sign] = table[source >> bits];
    return sign * start[source & ((1U << bits) - 1)];
  };
  // In stretches, so that an entry's other terms find their neighbours still in the cache.
  constexpr size_t kStretch = 1024;
  const absl::Span<const uint32_t> firsts = firsts_;
  absl::Span<const std::pair<int, uint32_t>> others = others_;
  for (size_t first = 0; first < firsts.size(); first += kStretch) {
    const size_t last = std::min(first + kStretch, firsts.size());
    for (size_t k = first; k < last; ++k) entries[k] = term(firsts[k]);
    for (; !others.empty() && others[0].first < static_cast<int>(last); others.remove_prefix(1))
      entries[others[0].first] += term(others[0].second);
  }
}

std::vector<Tensor> TermSum::run(Tensors sources) const {
  std::vector<Tensor> parts = compiled_({sources.begin(), sources.end()});
  for (Tensor& part : parts) part = untracked(part).to(Device::cpu()).contiguous();
  return parts;
}

void TermSum::add_up(const std::vector<Tensor>& parts, double* entries) const {
  parts[0].dtype() == DType::kFloat64 ? add_up_from<double>(parts, entries)
                                      : add_up_from<float>(parts, entries);
}

}  // namespace lamina::internal::sparse
