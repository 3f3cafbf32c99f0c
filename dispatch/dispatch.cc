#include "lamina/dispatch/dispatch.h"

#include <algorithm>

#include "lamina/core/device_memory.h"
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/dispatch/profile.h"
#include "lamina/dispatch/recorder.h"

namespace lamina::internal {
namespace {

const Wrapper* as_wrapper(const Tensor& x) {
  const TensorImpl& impl = x.impl();
  return impl.kind == TensorImpl::Kind::kWrapper ? static_cast<const Wrapper*>(&impl) : nullptr;
}

[[gnu::noinline]] TensorList in_real_ops(const Call& call) {
  if (call.primitive.on_complex != nullptr) return call.primitive.on_complex(call);
  const Operand& z = *std::ranges::find_if(call.operands, &Operand::is_complex);
  fail(call.primitive.name, ": is not defined for complex numbers, and got ",
       z.is_tensor() ? text(z.tensor().type()) : text(z.number()), ". Take real() or abs().");
}

TensorList dispatch_through_levels(const Call& original) {
  if (original.needs_real_ops()) return in_real_ops(original);
  Level* level = level_stack.top;
  if (level != nullptr && !original.primitive.draws) level = level->ambient();

  bool tracked = false;
  TensorList scratch(original.operands.size());
  OperandList operands(original.operands.begin(), original.operands.end());
  for (size_t i = 0; i < operands.size(); ++i) {
    if (!operands[i].is_tensor()) continue;
    operands[i] = resolve(operands[i].tensor(), scratch[i]);
    if (const Wrapper* wrapper = as_wrapper(operands[i].tensor())) {
      Level& owner = owner_of(*wrapper);
      if (level == nullptr || owner.id() > level->id()) level = &owner;
    } else {
      tracked = tracked || is_tracked(operands[i].tensor());
    }
  }

  const bool donates = original.donates && !tracked && level_stack.observer == nullptr &&
                       same_handle(operands[0].tensor(), original.x()) &&
                       original.x().impl().references.is_one();
  const Call call{original.primitive, operands, original.attributes, donates};
  if (level_stack.observer != nullptr) level_stack.observer->observe(level, call);
  if (level == nullptr) {
    TensorList outputs = tracked ? recorder->process(call) : run_kernel(call);
    if (level_stack.observer != nullptr) level_stack.observer->computed(call, outputs);
    return outputs;
  }
  const Suspend below(level->outer());
  return level->process(call);
}

}  // namespace

const Tensor& resolve(const Tensor& x, Tensor& scratch) {
  const Tensor& visible = in_scope(x);
  TensorImpl& impl = visible.impl();
  if (impl.kind == TensorImpl::Kind::kAlias) return static_cast<Alias&>(impl).value();
  Cell* cell = impl.kind == TensorImpl::Kind::kDense ? static_cast<Dense&>(impl).storage->cell.get()
                                                     : static_cast<Wrapper&>(impl).cell.get();
  if (cell == nullptr || cell->version == 0) return visible;
  scratch = cell->read(visible.type(), layout_of(visible), /*detached=*/false);
  return scratch;
}

void Call::fail_operand(size_t i) const {
  fail(primitive.name, ": operand ", i, " must be a tensor");
}

bool is_plain(const Call& call) {
  const LevelStack& stack = level_stack;
  if (stack.observer != nullptr) return false;
  if (stack.top != nullptr && (stack.top->ambient() != nullptr || call.primitive.draws)) {
    return false;
  }
  for (const Operand& operand : call.operands) {
    if (operand.is_tensor() && as_plain(operand.tensor()) == nullptr) return false;
  }
  return !call.needs_real_ops();
}

TypeList infer_all(const Call& call) {
  if (call.primitive.infer_opaque != nullptr) return call.primitive.infer_opaque(call);
  TypeList types;
  for (int i = 0; i < call.primitive.output_count; ++i) {
    types.push_back(call.primitive.infer(call, i));
  }
  return types;
}

TensorList run_kernel(const Call& call) {
  return call.primitive.run != nullptr ? call.primitive.run(call)
                                       : execute_all(call, infer_all(call));
}

Tensor dispatch(const Call& call) {
  if (is_plain(call)) return execute(call, call.primitive.infer(call, 0));
  if (const auto [top, observer] = level_stack;
      top != nullptr && top->takes_calls() && observer == nullptr && !call.needs_real_ops()) {
    return top->process_direct(call);
  }
  return std::move(dispatch_through_levels(call)[0]);
}

Tensor dispatch_reusing(const Primitive& primitive, std::initializer_list<Operand> operands) {
  const Call call{primitive, {operands.begin(), operands.size()}, {}};
  if (!is_plain(call)) return dispatch(call);
  const TensorType type = primitive.infer(call, 0);
  for (const Operand& operand : operands) {
    if (!operand.is_tensor()) continue;
    const Tensor& spare = operand.tensor();
    const Dense& dense = *as_dense(spare);
    if (dense.numel == 0 || !dense.is_sole_owner() || dense.type != type) continue;
    dense.storage->is_literal.store(false, std::memory_order_relaxed);
    const Timed timed(primitive.name);
    find_kernel(primitive, type.device)(KernelCall(call, {&spare, 1}));
    return spare;
  }
  return execute(call, type);
}

TensorList dispatch_all(const Call& call) {
  if (!is_plain(call)) return dispatch_through_levels(call);
  if (call.primitive.run != nullptr || call.primitive.output_count != 1) return run_kernel(call);
  TensorList outputs;
  outputs.push_back(execute(call, call.primitive.infer(call, 0)));
  return outputs;
}

Tensor current(const Tensor& x) {
  Tensor scratch;
  const Tensor& value = resolve(x, scratch);
  if (const Wrapper* wrapper = as_wrapper(value)) owner_of(*wrapper);
  return value;
}

Tensor snapshot(const Tensor& x) {
  Tensor scratch;
  const Tensor& value = resolve(x, scratch);
  if (const Wrapper* wrapper = as_wrapper(value)) {
    owner_of(*wrapper);
    return wrapper->copy();
  }
  const Dense& dense = *as_dense(value);
  if (dense.storage->frozen) return Tensor(value);
  return dense.is_tracked() ? recorder->snapshot(dense) : dense.snapshot();
}

Tensor through_levels(const Tensor& x,
                      absl::FunctionRef<bool(const Level&, const Tensor&)> goes_on) {
  const Tensor value = current(x);
  const Wrapper* wrapper = as_wrapper(value);
  if (wrapper == nullptr) return Tensor(value);
  const Level& owner = owner_of(*wrapper);
  if (!goes_on(owner, value)) return {};
  const Tensor inner = owner.inner_value(value);
  const Suspend below(owner.outer());
  return inner.defined() ? through_levels(inner, goes_on) : Tensor();
}

Tensor readable(const char* op, const Tensor& x, const char* remedy) {
  const Tensor value = current(x);
  const Wrapper* wrapper = as_wrapper(value);
  if (wrapper == nullptr) return Tensor(value);
  Level& owner = owner_of(*wrapper);
  const Suspend below(owner.outer());
  return readable(op, owner.read(value, op, remedy), remedy);
}

SymInt read_integer(const char* op, const Tensor& x, const char* remedy, int64_t min, int64_t max) {
  const Tensor value = current(x);
  const Wrapper* wrapper = as_wrapper(value);
  if (wrapper == nullptr) {
    return visit_dtype(x.dtype(), [&]<class T>(T) {
      return convert_element<int64_t>(read_from(x.device(), as_dense(value)->data<T>()));
    });
  }
  Level& owner = owner_of(*wrapper);
  const Suspend below(owner.outer());
  if (const auto symbol = owner.name_integer(value, op, remedy, min, max)) return *symbol;
  return read_integer(op, owner.read(value, op, remedy), remedy, min, max);
}

}  // namespace lamina::internal
