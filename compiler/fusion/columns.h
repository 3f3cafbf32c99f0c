// Unrolling a kernel's loop over the columns of a Jacobian, without its structural zeros.
//
// The columns are cut into groups, and the body is written out for each group with only the
// instructions that are not zero in all of its columns. A group is one vector. If a loop over a
// batch remains, that loop takes the vectors, and each group is one column.
#pragma once

#include "lamina/compiler/fusion/column_sets.h"

namespace lamina::internal::fusion {

// By argument: the columns [first, last) in which the kernel writes it, if that is not in all.
using Windows = HashMap<int, std::pair<int64_t, int64_t>>;

// Removes the kernel's last loop. Returns false, and leaves the kernel unusable, if its body would
// have more than `most` instructions.
bool unroll_columns(FusedKernel& kernel, const std::vector<Zeros>& zeros, const Windows& windows,
                    ir::Target target, int64_t most);

}  // namespace lamina::internal::fusion
