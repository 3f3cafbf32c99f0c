// The methods that write in place. Each computes a pure result and then writes it, so one that
// throws has changed nothing.
#include "lamina/dispatch/kernel.h"
#include "lamina/dispatch/level.h"
#include "lamina/dispatch/profile.h"
#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/assemble.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

void check_broadcasts(const char* op, const Tensor& x, const Operand& other) {
  if (other.is_tensor() && !broadcasts_to(other.tensor().shape(), x.shape())) {
    fail(op, ": cannot broadcast ", other.tensor().type(), " to the shape of ", x.type(),
         ", which it is written into");
  }
}

const Tensor& update(const char* op, const Tensor& x, const Tensor& result) {
  check_broadcasts(op, x, result);
  if (!can_store(result.dtype(), x.dtype())) {
    fail(op, ": the result is ", result.dtype(), " and cannot be written into ", x.type());
  }
  write(op, x, result.to(x.dtype()));
  return x;
}

// Lets the kernel write straight into `x`, where that is sure to give the same result.
// Floating-point arithmetic cannot fail half way.
bool update_directly(const Primitive& primitive, const Tensor& x, const Operand& other) {
  const Operand operands[] = {x, other};
  const Call call{primitive, operands, {}};
  if (!x.is_floating_point() || level_stack.top != nullptr || !is_plain(call)) return false;
  const Dense& target = *as_dense(x);
  if (!target.contiguous || target.numel == 0 || target.lineage() != nullptr) return false;
  if (target.storage->read_only) return false;
  if (other.is_tensor()) {
    const Dense& source = *as_dense(other.tensor());
    if (source.dtype() != target.dtype() || source.type.device != target.type.device ||
        share_memory(source, target)) {
      return false;
    }
  } else if (other.number().is_bool()) {
    return false;
  }
  const Kernel kernel = find_kernel(primitive, x.device());
  const Timed timed(primitive.name);
  prepare_write(target);
  kernel(KernelCall(call, {&x, 1}));
  return true;
}

template <class Compute>
const Tensor& update(const char* op, const Primitive* primitive, const Tensor& x,
                     const Operand& other, Compute compute) {
  check_broadcasts(op, x, other);
  if (primitive != nullptr && update_directly(*primitive, x, other)) return x;
  return update(op, x, compute());
}

}  // namespace

const Tensor& Tensor::copy_(const Tensor& source) const {
  // As in NumPy, the source may have extra leading dims of size 1.
  Shape shape = source.shape();
  while (rank(shape) > dim() && shape.front() == 1) shape = without_dim(std::move(shape), 0);
  if (!broadcasts_to(shape, this->shape())) check_broadcasts("copy_", *this, source);
  const Tensor value = expanded(reshaped(source, shape).to(options()), this->shape());
  // The ambient levels must see the copy: a no-grad scope detaches it, and a FakeMode fakes it.
  write("copy_", *this, is_plain({kClone, {value}, {}}) ? value : lamina::clone(value));
  return *this;
}

const Tensor& Tensor::fill_(const Operand& value) const {
  if (value.is_tensor()) {
    check_rank("fill_", value.tensor(), 0);
    return copy_(value.tensor());
  }
  check_fits("fill_", value, dtype());
  write("fill_", *this, expanded(full({}, value.number(), options()), shape()));
  return *this;
}

const Tensor& Tensor::zero_() const { return fill_(0); }

// NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
Tensor& Tensor::operator=(const Tensor& source) && {
  copy_(source);
  return *this;
}

Tensor& Tensor::operator=(const Scalar& value) && {
  fill_(value);
  return *this;
}
// NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)

const Tensor& Tensor::add_(const Operand& other, const Scalar& alpha) const {
  return update("add_", is_one(alpha) ? &kAdd : nullptr, *this, other,
                [&] { return lamina::add(*this, other, alpha); });
}

const Tensor& Tensor::sub_(const Operand& other, const Scalar& alpha) const {
  return update("sub_", is_one(alpha) ? &kSub : nullptr, *this, other,
                [&] { return lamina::sub(*this, other, alpha); });
}

const Tensor& Tensor::mul_(const Operand& other) const {
  return update("mul_", &kMul, *this, other, [&] { return mul(other); });
}

const Tensor& Tensor::div_(const Operand& other) const {
  return update("div_", &kDiv, *this, other, [&] { return div(other); });
}

const Tensor& Tensor::pow_(const Operand& exponent) const {
  return update("pow_", nullptr, *this, exponent, [&] { return pow(exponent); });
}

const Tensor& Tensor::neg_() const { return update("neg_", *this, neg()); }

const Tensor& Tensor::clamp_(const std::optional<Operand>& min,
                             const std::optional<Operand>& max) const {
  return update("clamp_", *this, clamp(min, max));
}

const Tensor& Tensor::masked_fill_(const Tensor& mask, const Operand& value) const {
  return update("masked_fill_", nullptr, *this, mask, [&] { return masked_fill(mask, value); });
}

}  // namespace lamina
