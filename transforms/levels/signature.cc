#include "lamina/transforms/levels/signature.h"

#include <algorithm>

#include "lamina/core/dense.h"
#include "lamina/core/types/layout.h"
#include "lamina/dispatch/attributes.h"
#include "lamina/fake/symbolic/shape_env.h"

namespace lamina {

void mark_dynamic(const Tensor& x, int64_t dim, int64_t min, int64_t max) {
  using internal::fail;
  if (x.dim() == 0) fail<IndexError>("mark_dynamic: ", x.type(), " has no dims");
  dim = internal::normalize_dim("mark_dynamic", dim, x);
  if (x.shape()[dim] < min || x.shape()[dim] > max) {
    fail("mark_dynamic: dim ", dim, " of ", x.type(), " does not lie in [", min, ", ", max, "]");
  }
  auto& marks = x.impl().dynamic_dims;
  if (marks == nullptr) marks = std::make_unique<std::vector<internal::DynamicDim>>();
  std::erase_if(*marks, [&](const internal::DynamicDim& mark) { return mark.dim == dim; });
  marks->push_back({dim, std::max<int64_t>(min, 0), max});
}

namespace internal {
namespace {

bool match_each(const Shape& pattern, const Shape& given, SymbolValues& values) {
  return std::equal(pattern.begin(), pattern.end(), given.begin(), given.end(),
                    [&](SymInt size, SymInt value) { return match_symbol(values, size, value); });
}

}  // namespace

Signature::Input describe_input(const Tensor& x) {
  return {x.type(), x.is_contiguous() ? std::nullopt : std::optional(x.strides())};
}

Dynamism::Dynamism(Tensors inputs, size_t integer_count, bool all) : integers(integer_count, all) {
  for (const Tensor& input : inputs) {
    auto& dims = sizes.emplace_back(input.dim());
    for (int64_t d = 0; all && d < input.dim(); ++d) dims[d] = {d, 0, INT64_MAX};
    if (input.impl().dynamic_dims == nullptr) continue;
    for (const DynamicDim& mark : *input.impl().dynamic_dims) dims[mark.dim] = mark;
  }
}

bool Dynamism::any() const {
  const auto is_set = [](const auto& entry) { return static_cast<bool>(entry); };
  return std::any_of(integers.begin(), integers.end(), is_set) ||
         std::any_of(sizes.begin(), sizes.end(), [&](const auto& dims) {
           return std::any_of(dims.begin(), dims.end(), is_set);
         });
}

Signature::Signature(Tensors tensors, Shape integers) : integers(std::move(integers)) {
  for (const Tensor& x : tensors) inputs.push_back(describe_input(x));
}

void Signature::make_symbolic(const Dynamism& dynamism, ShapeEnv& symbols) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    Input& input = inputs[i];
    for (const std::optional<DynamicDim>& mark : dynamism.sizes[i]) {
      if (!mark) continue;
      SymInt& size = input.type.shape[mark->dim];
      size = symbols.add_input('s', size, 0, INT64_MAX);
    }
    if (!input.strides || !has_symbols(input.type.shape)) continue;
    for (SymInt& stride : *input.strides) {
      if (stride > 1) stride = symbols.add_input('t', stride, 0, INT64_MAX);
    }
  }
  for (size_t i = 0; i < integers.size(); ++i) {
    if (dynamism.integers[i])
      integers[i] = symbols.add_input('k', integers[i], SymInt::kMin, INT64_MAX);
  }
}

void Signature::guard_ranges(const Dynamism& dynamism) const {
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const std::optional<DynamicDim>& mark : dynamism.sizes[i]) {
      if (!mark) continue;
      const SymInt size = inputs[i].type.shape[mark->dim];
      if (mark->min > 0) guard_less(size, mark->min);
      if (mark->max < INT64_MAX) guard_less(mark->max, size);
    }
  }
}

void Signature::declare_symbols(const Dims& values, ShapeEnv& symbols) const {
  const int64_t* value = values.data();
  const auto declare = [&](char prefix, const Shape& sizes, int64_t min) {
    for (const SymInt size : sizes) {
      if (size.is_symbolic()) symbols.add_input(prefix, *value++, min, INT64_MAX);
    }
  };
  for (const Input& input : inputs) {
    declare('s', input.type.shape, 0);
    if (input.strides) declare('t', *input.strides, 0);
  }
  declare('k', integers, SymInt::kMin);
}

void Signature::map_sizes(SizeMap map) {
  for (Input& input : inputs) {
    internal::map_sizes(map, input.type);
    map_attribute(map, input.strides);
  }
  internal::map_sizes(map, integers);
}

bool Signature::match(Tensors tensors, const Shape& given, bool strict, SymbolValues& values,
                      std::string* why) const {
  const auto differs = [&](const auto&... parts) {
    if (why != nullptr) *why = text(parts...);
    return false;
  };
  for (size_t i = 0; i < inputs.size(); ++i) {
    const auto& [type, strides, read] = inputs[i];
    const Tensor& x = tensors[i];
    if (const Dense* dense = as_dense(x); dense != nullptr && dense->contiguous && !strides &&
                                          x.dtype() == type.dtype && x.device() == type.device &&
                                          identical(x.shape(), type.shape)) {
      continue;
    }
    if (x.dtype() == type.dtype && x.device() == type.device &&
        match_each(type.shape, x.shape(), values) &&
        (strides
             ? (!strict && !has_symbols(type.shape)) || match_each(*strides, x.strides(), values)
             : !strict || x.is_contiguous())) {
      continue;
    }
    if (strict && !read) continue;
    return differs("input ", i, " was traced as ", inputs[i], ", and is now ", describe_input(x));
  }
  if (!(integers.empty() && given.empty()) && !match_each(integers, given, values)) {
    return differs("the SymInt arguments were traced as ", integers, ", and are now ", given);
  }
  const Symbols* symbols = values.symbols();
  const auto guard = symbols == nullptr ? std::nullopt : symbols->failed_guard({}, values);
  if (!guard) return true;
  if (why == nullptr) return false;
  std::string call;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (has_symbols(inputs[i].type.shape)) {
      call += text(", with ", tensors[i].shape(), " for ", inputs[i].type.shape);
    }
  }
  if (has_symbols(integers)) call += text(", with ", given, " for ", integers);
  return differs("the guard ", symbols->guards()[*guard], " failed", call);
}

std::ostream& operator<<(std::ostream& out, const Signature::Input& input) {
  out << input.type;
  return input.strides ? out << " with strides " << *input.strides : out;
}

}  // namespace internal
}  // namespace lamina
