// The transforms on plain lists of tensors, for rules that transform a function of their own.
#pragma once

#include "lamina/transforms/calling/batch_options.h"
#include "lamina/transforms/calling/invocation.h"

namespace lamina::internal {

using ListFunction = absl::FunctionRef<TensorList(Tensors)>;
using Flags = absl::InlinedVector<bool, 8>;

struct Duals {
  TensorList values;
  TensorList tangents;
};

// Throughout, an undefined derivative is zero.
Duals jvp_lists(ListFunction f, Tensors primals, Tensors tangents);

// The cotangent of each of `primals` that `wanted` marks.
TensorList vjp_lists(ListFunction f, Tensors primals, const Flags& wanted, Tensors cotangents);

// The transpose of `f`, which must be linear in its inputs, of these types.
TensorList transpose_lists(ListFunction f, absl::Span<const TensorType> inputs, Tensors cotangents);

// The batch of one vmap.
struct Batch {
  SymInt size;
  Randomness randomness;
};

// The inputs that `batched` marks have the batch dim first. So do the results, except those that
// `shared` marks, which must not depend on the batch.
TensorList vmap_lists(ListFunction f, Tensors inputs, const Flags& batched, const Batch& batch,
                      const Flags& shared = {});

// Slicing and joining.

template <class List>
List joined_lists(List list, absl::Span<const typename List::value_type> more) {
  list.insert(list.end(), more.begin(), more.end());
  return list;
}

inline TensorList list_of(Tensors first, Tensors second = {}, Tensors third = {}) {
  return joined_lists(joined_lists(TensorList(first.begin(), first.end()), second), third);
}

// The entries that `marks` marks.
TensorList picked(Tensors list, absl::Span<const bool> marks);
// The inverse of `picked`: puts `entries` at the marked positions, and leaves the rest undefined.
TensorList spread_out(Tensors entries, absl::Span<const bool> marks);
// `picked`, with zeros like its model for a derivative that is undefined.
TensorList picked_or_zeros(Tensors derivatives, Tensors models, absl::Span<const bool> marks);

Flags defined_flags(Tensors list);
Flags inverted(Flags flags);
size_t count_set(absl::Span<const bool> flags);

}  // namespace lamina::internal
