#include "lamina/compiler/runtime/region_run.h"

#include <cstring>

#include "lamina/compiler/ir/interpret.h"
#include "lamina/compiler/runtime/prebuilt.h"
#include "lamina/core/base/call_memory.h"
#include "lamina/core/device_memory.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal {
namespace {

using fusion::BufferView;
using fusion::Region;

int64_t address(const void* pointer) { return reinterpret_cast<intptr_t>(pointer); }

class RegionRun final : public ir::Callee {
 public:
  RegionRun(const PlanCode& code, const PlanCode::CompiledRegion& compiled, Tensors lasting,
            SymbolValues& sizes)
      : Callee{enter}, code_(code), compiled_(compiled), lasting_(lasting), sizes_(sizes) {}

  bool run(PlanCode::Buffers buffers) {
    const Region& region = compiled_.region;
    const Tensor workspace =
        Dense::allocate({{sizes_.value_of(region.workspace_bytes)}, DType::kUInt8, code_.device()});
    ScratchArray<int64_t, 32> arguments(region.arguments.size());
    int64_t* next = arguments.data();
    for (const ir::Argument& argument : region.arguments) {
      // clang-format off
      switch (argument.role) {
        case ir::Argument::kSize: *next++ = sizes_.value_of(argument.size); break;
        case ir::Argument::kBuffer: *next++ = address(buffers[argument.id]); break;
        case ir::Argument::kConstant: *next++ = address(as_dense(region.constants[argument.id])->bytes()); break;
        case ir::Argument::kCallee: *next++ = address(static_cast<Callee*>(this)); break;
        case ir::Argument::kWorkspace: *next++ = address(as_dense(workspace)->bytes()); break;
        case ir::Argument::kPartialSums:
        case ir::Argument::kPieceStride: fail("compile: a region has partial sums. This is a fault in Lamina.");
      }
      // clang-format on
    }
    ScratchArray<std::byte*, 64> table(region.table_size);
    const int32_t status = compiled_.code != nullptr
                               ? compiled_.code(arguments.data(), 0, 0, 0, table.data())
                               : ir::interpret(region.function, arguments.data(), table.data());
    if (error_ != nullptr) std::rethrow_exception(error_);
    return status == 0;
  }

 private:
  // No exception may pass through generated code.
  static int32_t enter(void* callee, int64_t which, void* table) {
    auto& self = static_cast<RegionRun&>(*static_cast<Callee*>(callee));
    try {
      return self.error_ == nullptr && self.make_call(which, static_cast<std::byte**>(table)) ? 1
                                                                                              : 0;
    } catch (...) {
      self.error_ = std::current_exception();
      return 0;
    }
  }

  bool make_call(int64_t which, std::byte** table) {
    const Region::Call& call = compiled_.region.calls[which];
    if (call.kind == Region::Call::kTest)
      return read_from(code_.device(), reinterpret_cast<uint8_t*>(table[0])) != 0;
    if (call.kind == Region::Call::kFetch) {
      const int64_t bytes = code_.on_device() == nullptr ? sizes_.value_of(call.bytes) : 0;
      for (int64_t line = 0; line < bytes; line += kAlignment)
        __builtin_prefetch(table[0] + line, 0, 2);
      return true;
    }
    if (call.kind == Region::Call::kCopy) {
      copy(table[0], table[1], sizes_.value_of(call.bytes));
      return true;
    }
    if (call.step->kernel)
      return code_.run(compiled_.kernels[which],
                       {table + call.table, call.schedule->buffers.size()}, sizes_);
    run_op(*call.step, table + call.table);
    return true;
  }

  void copy(std::byte* to, std::byte* from, int64_t bytes) const {
    if (to == from || bytes == 0) return;
    if (code_.on_device() == nullptr) {
      std::memcpy(to, from, bytes);
      return;
    }
    const TensorType type = {{bytes}, DType::kUInt8, code_.device()};
    store(Dense::borrow(type, {1}, to), Dense::borrow(type, {1}, from));
  }

  void store(const Tensor& to, const Tensor& from) const {
    if (to.numel() != 0) internal::store(*as_dense(to), *as_dense(from));
  }

  // A tensor with the same elements that outlasts the step.
  Tensor lasting_like(const Tensor& borrowed) const {
    const Dense& wanted = *as_dense(borrowed);
    for (const Tensor& operand : lasting_) {
      const Dense& whole = *as_dense(operand);
      const ptrdiff_t distance = wanted.bytes() - whole.bytes();
      if (whole.dtype() == wanted.dtype() && distance >= 0 &&
          std::cmp_less(distance, whole.extent_bytes()))
        return whole.view(
            wanted.type,
            {wanted.layout.strides, whole.layout.offset + distance / element_size(whole.dtype())});
    }
    return execute({kClone, {borrowed}, {}}, borrowed.type());
  }

  [[gnu::noinline]] void run_op(const fusion::Step& step, std::byte* const* buffers) const {
    const auto borrow = [&](const BufferView& view) {
      return borrowed_view(view, buffers[view.buffer], sizes_);
    };
    const bool keeps = step.keeps_operands();
    const PrebuiltCall call(step, sizes_, [&](const BufferView& view) {
      return keeps ? lasting_like(borrow(view)) : borrow(view);
    });
    if (step.term.primitive->run == nullptr) return call.fill(borrow, code_.device());
    const TensorList results = call.results();
    for (size_t i = 0; i < results.size(); ++i) store(borrow(step.outputs[i]), results[i]);
  }

  const PlanCode& code_;
  const PlanCode::CompiledRegion& compiled_;
  const Tensors lasting_;
  SymbolValues& sizes_;
  std::exception_ptr error_;
};

}  // namespace

bool run_region(const PlanCode& code, const PlanCode::CompiledRegion& region,
                PlanCode::Buffers buffers, Tensors lasting, SymbolValues& sizes) {
  return RegionRun(code, region, lasting, sizes).run(buffers);
}

}  // namespace lamina::internal
