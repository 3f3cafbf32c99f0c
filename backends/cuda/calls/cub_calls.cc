#include "lamina/backends/cuda/calls/cub_calls.h"

#include "lamina/backends/cuda/calls/cub.h"
#include "lamina/backends/cuda/runtime/library.h"
#include "lamina/backends/cuda/runtime/stream.h"

namespace lamina::internal::gpu {

template <>
std::string describe_status(int status) {
  return text("cudaError_t ", status);
}

namespace {

struct Cub {
  Library library;
  Checked<decltype(lamina_cub_sort_pairs)> sort = {library, "lamina_cub_sort_pairs",
                                                   lamina_cub_sort_pairs};
  Checked<decltype(lamina_cub_inclusive_sum)> sum = {library, "lamina_cub_inclusive_sum",
                                                     lamina_cub_inclusive_sum};
};

template <class Function, class... Arguments>
void call_with_workspace(const Function& function, Arguments... arguments) {
  size_t bytes = 0;
  function(nullptr, &bytes, arguments..., active_stream().queue());
  const Array workspace = Array::make({static_cast<int64_t>(bytes)}, DType::kUInt8);
  function(workspace.data, &bytes, arguments..., active_stream().queue());
}

}  // namespace

SortedPairs sort_pairs(const Array& keys, const Array& values, int bits) {
  if (keys.count() <= 1) return {keys, values};
  SortedPairs sorted = {Array::make(keys.shape, DType::kInt64),
                        Array::make(keys.shape, DType::kInt64)};
  call_with_workspace(loaded<Cub>().sort, keys.elements<uint64_t>(),
                      sorted.keys.elements<uint64_t>(), values.elements<int64_t>(),
                      sorted.values.elements<int64_t>(), keys.count(), bits);
  return sorted;
}

void inclusive_sum(const Array& out, const Array& terms) {
  call_with_workspace(loaded<Cub>().sum, terms.elements<uint64_t>(), out.elements<uint64_t>(),
                      out.count());
}

}  // namespace lamina::internal::gpu
