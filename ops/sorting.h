// Sorting, searching and extremes along a dim. NaN counts as the largest value, and positions are
// int64.
#pragma once

#include <concepts>
#include <optional>
#include <string_view>
#include <tuple>

#include "lamina/core/tensor.h"

namespace lamina {

// {values, positions}. Equal elements keep their order, whatever `stable` says.
std::tuple<Tensor, Tensor> sort(const Tensor& x, int64_t dim = -1, bool descending = false,
                                bool stable = true);
// The positions that sort `x` along `dim`. Equal elements keep their order.
Tensor argsort(const Tensor& x, int64_t dim = -1, bool descending = false, bool stable = true);

// {values, positions} of the `k` largest or smallest entries. They are in order, whatever `sorted`
// says, and of equal ones the first comes first.
std::tuple<Tensor, Tensor> topk(const Tensor& x, SymInt k, int64_t dim = -1, bool largest = true,
                                bool sorted = true);

// The options of `searchsorted`.
struct SearchsortedOptions {
  // Give int32 positions.
  bool out_int32 = false;
  // Place a value after its equals, not before them.
  bool right = false;
  // "left" or "right": another way to set `right`.
  std::optional<std::string_view> side;
  // The positions that sort the last dim of a sequence which is not sorted itself.
  Tensor sorter;
};

// Where each value would go in the last dim of `sequence` to keep it ascending. Unless `sequence`
// is a vector, the two agree in their other dims.
Tensor searchsorted(const Tensor& sequence, const Operand& values,
                    const SearchsortedOptions& options = {});

// `searchsorted` in a vector of boundaries, with the arguments the other way round.
Tensor bucketize(const Operand& values, const Tensor& boundaries, bool out_int32 = false,
                 bool right = false);

// {values, positions} of the first extreme along `dim`, which gets the whole derivative. NaN wins.
std::tuple<Tensor, Tensor> max(const Tensor& x, int64_t dim, bool keepdim = false);
std::tuple<Tensor, Tensor> min(const Tensor& x, int64_t dim, bool keepdim = false);

// `maximum` and `minimum`.
Tensor max(const Tensor& a, const Tensor& b);
Tensor min(const Tensor& a, const Tensor& b);

// max(x, 0.5) would take the number for a dim. Write maximum(x, 0.5).
template <std::floating_point T>
void max(const Tensor& x, T number) = delete;
template <std::floating_point T>
void min(const Tensor& x, T number) = delete;

}  // namespace lamina
