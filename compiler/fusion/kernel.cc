#include "lamina/compiler/fusion/kernel.h"

#include "lamina/compiler/ir/print.h"
#include "lamina/core/base/log.h"

namespace lamina::internal::fusion {
namespace {

// A body gets code of its own for this many lengths. The rest share code that suits any length.
constexpr int kMostLengths = 2;

// Everything but its extents that the code of a nest depends on.
std::vector<int64_t> key_of(const ir::Nest& nest) {
  std::vector<int64_t> key = {nest.row_axis,
                              rank(nest.extents),
                              bits_of(nest.scratch_bytes),
                              std::ssize(nest.arguments),
                              std::ssize(nest.accesses),
                              std::ssize(nest.boxes)};
  const auto add = [&](const Shape& sizes) {
    for (const SymInt size : sizes) key.push_back(bits_of(size));
  };
  for (const ir::Argument& argument : nest.arguments)
    key.insert(key.end(), {argument.role, bits_of(argument.size)});
  for (const ir::Access& access : nest.accesses) {
    key.insert(key.end(), {access.pointer, access.per_row, access.overwritten});
    add(access.strides);
  }
  for (const ir::Box& box : nest.boxes) add(joined(box.first, box.last));
  for (const auto& [op, type, operands, immediate] : nest.body) {
    key.insert(key.end(), {static_cast<int64_t>(op), static_cast<int64_t>(type.kind), type.lanes,
                           operands[0], operands[1], operands[2], immediate});
  }
  return key;
}

// The code of a lone loop gets its length from the caller, and needs only that one vector fits. So
// the code for an odd length, whose last vector is moved back, suits all greater ones.
std::optional<int64_t> standard_length(const ir::Nest& nest) {
  if (nest.extents.size() != 1 || nest.row_axis != ir::kNone || !nest.boxes.empty() ||
      nest.extents[0].is_symbolic())
    return std::nullopt;
  for (const int64_t length : {4 * ir::kMostLanes + 1, 17, 5}) {
    if (nest.extents[0] >= length) return length;
  }
  return std::nullopt;
}

// Lowering a nest that has symbols adds arguments, and needs the symbols in scope.
bool has_symbols(const ir::Nest& nest) {
  using internal::has_symbols;
  return has_symbols(nest.extents) || nest.scratch_bytes.is_symbolic() ||
         std::ranges::any_of(nest.accesses, [](const auto& x) { return has_symbols(x.strides); }) ||
         std::ranges::any_of(nest.boxes,
                             [](const auto& x) { return has_symbols(joined(x.first, x.last)); });
}

}  // namespace

KernelCode::KernelCode(ir::Nest& nest, ir::Target target)
    : fast(ir::lower(nest, target, /*fast=*/true)), target_(target) {
  if (!has_exact_form()) return;
  if (nest.overwrites()) {
    // A kernel that has written over its input cannot run again.
    fast = ir::lower(nest, target, /*fast=*/false);
  } else if (has_symbols(nest)) {
    exact_ = ir::lower(nest, target, /*fast=*/false);
  } else {
    waiting_ = nest;
  }
}

const ir::Lowered& KernelCode::exact() const {
  lowered_.run([&] {
    if (waiting_) exact_ = ir::lower(*waiting_, target_, /*fast=*/false);
    waiting_.reset();
  });
  return exact_;
}

void KernelCodes::lower(FusedKernel& kernel) {
  ir::Nest& nest = kernel.nest;
  const Shape extents = nest.extents;
  const std::vector<int64_t> body = key_of(nest);
  const auto whole_key = [&] {
    std::vector<int64_t> key = body;
    for (const SymInt extent : nest.extents) key.push_back(bits_of(extent));
    return key;
  };
  if (const std::optional<int64_t> length = standard_length(nest);
      length && !known_.contains(whole_key()) && ++lengths_[body] > kMostLengths)
    nest.extents = {*length};
  Known& known = known_[whole_key()];
  if (known.code == nullptr) {
    const auto before = std::ssize(nest.arguments);
    known.code = std::make_shared<const KernelCode>(nest, target_);
    known.added_arguments.assign(nest.arguments.begin() + before, nest.arguments.end());
    if (is_logged("ir"))
      log_message(text(kernel.name, ":\n", to_text(nest), "lowered:\n",
                       to_text(known.code->fast.function)));
  } else {
    nest.arguments.insert(nest.arguments.end(), known.added_arguments.begin(),
                          known.added_arguments.end());
  }
  nest.extents = extents;
  kernel.code = known.code;
}

}  // namespace lamina::internal::fusion
