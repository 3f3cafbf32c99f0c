#include "lamina/compiler/ir/nest.h"

namespace lamina::internal::ir {

Ref combine(Combine how, Ref a, Ref b) {
  const bool logical = a.kind() == Kind::kBool;
  if (how == Combine::kSum && !logical) return a + b;
  if (how == Combine::kProduct && !logical) return a * b;
  return how == Combine::kSum || how == Combine::kMaximum ? maximum(a, b) : minimum(a, b);
}

int Nest::place(const Argument& argument) {
  const auto found = std::find_if(arguments.begin(), arguments.end(), [&](const Argument& other) {
    return other.role == argument.role && other.id == argument.id &&
           identical(other.size, argument.size);
  });
  const auto position = static_cast<int>(found - arguments.begin());
  if (found == arguments.end()) arguments.push_back(argument);
  return position;
}

Ref Nest::size(Builder& builder, SymInt value) {
  if (!value.is_symbolic()) return builder.integer(value);
  return builder.add(Op::kArgument, {}, {}, {}, {}, place({Argument::kSize, 0, value}));
}

bool Nest::order_axes() {
  if (row_axis != kNone || extents.empty()) return false;
  const auto scattered = [&](int64_t axis) {
    return std::count_if(accesses.begin(), accesses.end(), [&](const Access& access) {
      return access.pointer != kNone && !identical(access.strides[axis], 0) &&
             !identical(access.strides[axis], 1);
    });
  };
  const int64_t last = rank(extents) - 1;
  int64_t best = last;
  for (int64_t axis = 0; axis < last; ++axis) {
    if ((extents[axis].is_symbolic() || extents[axis] >= 16) && scattered(axis) < scattered(best))
      best = axis;
  }
  const auto move_last = [&](Shape& sizes) {
    std::rotate(sizes.begin() + best, sizes.begin() + best + 1, sizes.end());
  };
  move_last(extents);
  for (Access& access : accesses) move_last(access.strides);
  return best != last;
}

void Nest::merge_axes() {
  for (int axis = static_cast<int>(extents.size()) - 1; axis > 0; --axis) {
    const auto walks_as_one = [&](const Access& access) {
      return identical(access.strides[axis - 1], access.strides[axis] * extents[axis]);
    };
    if (axis == row_axis || !std::all_of(accesses.begin(), accesses.end(), walks_as_one)) continue;
    extents[axis] *= extents[axis - 1];
    extents.erase(extents.begin() + axis - 1);
    for (Access& access : accesses) access.strides.erase(access.strides.begin() + axis - 1);
    if (row_axis > axis) --row_axis;
  }
}

}  // namespace lamina::internal::ir
