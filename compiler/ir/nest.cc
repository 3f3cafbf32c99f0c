#include "lamina/compiler/ir/nest.h"

#include <algorithm>

#include "lamina/core/base/hash_map.h"

namespace lamina::internal::ir {

Ref combine(Combine how, Ref a, Ref b) {
  const bool logical = a.kind() == Kind::kBool;
  if (how == Combine::kSum && !logical) return a + b;
  if (how == Combine::kProduct && !logical) return a * b;
  return how == Combine::kSum || how == Combine::kMaximum ? maximum(a, b) : minimum(a, b);
}

Ref lane_of(Ref value, int lane) {
  if (value.type().lanes == 1) return value;
  return value.builder->add(Op::kExtract, {value.kind()}, value, {}, {}, lane);
}

Ref across_lanes(Combine how, Ref value) {
  for (int lanes = value.type().lanes / 2; lanes > 0; lanes /= 2) {
    const auto half = [&](int which) {
      return value.builder->add(lanes == 1 ? Op::kExtract : Op::kHalf, {value.kind(), lanes}, value,
                                {}, {}, which);
    };
    const Ref first = half(0);
    value = combine(how, first, half(1));
  }
  return value;
}

int place_of(std::vector<Argument>& arguments, const Argument& argument) {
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
  for (Box& box : boxes) {
    move_last(box.first);
    move_last(box.last);
  }
  return best != last;
}

void Nest::merge_axes() {
  for (int axis = static_cast<int>(extents.size()) - 1; axis > 0; --axis) {
    const auto walks_as_one = [&](const Access& access) {
      return identical(access.strides[axis - 1], access.strides[axis] * extents[axis]);
    };
    const auto cuts_rows = [&](const Box& box) { return restricts(box, axis); };
    if (axis == row_axis || !std::all_of(accesses.begin(), accesses.end(), walks_as_one) ||
        std::any_of(boxes.begin(), boxes.end(), cuts_rows)) {
      continue;
    }
    for (Box& box : boxes) {
      for (Shape* bounds : {&box.first, &box.last}) {
        (*bounds)[axis] = (*bounds)[axis - 1] * extents[axis];
        bounds->erase(bounds->begin() + axis - 1);
      }
    }
    extents[axis] *= extents[axis - 1];
    extents.erase(extents.begin() + axis - 1);
    for (Access& access : accesses) access.strides.erase(access.strides.begin() + axis - 1);
    if (row_axis > axis) --row_axis;
  }
}

bool Nest::overwrite(int input, int output) {
  if (extents.empty() || arguments[input].bytes_skipped != arguments[output].bytes_skipped)
    return false;
  const Shape* strides = nullptr;
  HashSet<int64_t> written;
  std::vector<int64_t> read;
  // After a reduction, a later pass over the row may read its elements again.
  const auto is_reduction = [&](int id) { return id != kNone && body[id].op == Op::kReduce; };
  for (const auto& [op, type, operands, immediate] : body) {
    if (op != Op::kWrite && std::ranges::any_of(operands, is_reduction)) return false;
    if (op != Op::kRead && op != Op::kWrite && op != Op::kAccumulate) continue;
    const Access& access = accesses[immediate];
    if (access.pointer != input && access.pointer != output) continue;
    const Instruction& offset = body[operands[0]];
    if (offset.op != Op::kConstant || (strides != nullptr && !identical(*strides, access.strides)))
      return false;
    strides = &access.strides;
    if (op == Op::kWrite && !is_reduction(operands[1])) {
      written.insert(offset.immediate);
    } else if (op == Op::kRead && operands[1] == kNone && !written.contains(offset.immediate)) {
      read.push_back(offset.immediate);
    } else {
      return false;
    }
  }
  if (written.empty() ||
      std::ranges::any_of(*strides, [](SymInt stride) { return identical(stride, 0); }) ||
      !std::ranges::all_of(read, [&](int64_t offset) { return written.contains(offset); })) {
    return false;
  }
  for (Access& access : accesses)
    access.overwritten = access.overwritten || access.pointer == input;
  return true;
}

bool Nest::overwrites() const { return std::ranges::any_of(accesses, &Access::overwritten); }

}  // namespace lamina::internal::ir
