#include "lamina/ops/subscript.h"

#include <exception>

#include "lamina/ops/aliasing/aliasing.h"
#include "lamina/ops/aliasing/value_cell.h"
#include "lamina/ops/index/subscript_plan.h"
#include "lamina/ops/indexing.h"
#include "lamina/ops/support/promotion.h"
#include "lamina/ops/support/rules.h"

namespace lamina {
using namespace internal;

namespace {

// The cell of a subscript that could not be read: any use of its value rethrows the error.
class UnreadCell final : public ValueCell {
 public:
  UnreadCell(std::exception_ptr error, const TensorType& type)
      : ValueCell(newest_level()), error_(std::move(error)) {
    add_origin({contiguous_strides(type.shape), 0}, zeros_of(type));
  }

  Tensor read(const TensorType& /*type*/, const Layout& /*layout*/, bool /*detached*/) override {
    raise();
  }
  [[noreturn]] void raise() {
    drop();
    std::rethrow_exception(error_);
  }
  void drop() { pending_ = false; }
  // Whether the error is still unreported, and no other exception is unwinding the stack.
  bool is_due() const { return pending_ && std::uncaught_exceptions() == exceptions_in_flight_; }

 private:
  const std::exception_ptr error_;
  const int exceptions_in_flight_ = std::uncaught_exceptions();
  bool pending_ = true;
};

}  // namespace

struct Indexed::Origin {
  void check_read() const {
    if (unread != nullptr) unread->raise();
  }
  // Propagates a write to the enclosing subscript, if the indexed tensor is itself a copy.
  void pass_on() const {
    if (outer != nullptr) outer->write_back();
  }
  void write_back() {
    check_read();
    plan.write(copy);
    pass_on();
  }

  SubscriptPlan plan;
  std::shared_ptr<Origin> outer;
  Tensor copy;
  std::shared_ptr<UnreadCell> unread;
};

Indexed::Indexed(const Tensor& value, std::shared_ptr<Origin> origin)
    : Tensor(value), origin_(std::move(origin)) {}

Indexed::Indexed(const Indexed& other) : Tensor(other) {
  if (other.origin_ != nullptr) other.origin_->check_read();
}

Indexed::~Indexed() noexcept(false) {
  if (origin_.use_count() == 1 && origin_->unread != nullptr && origin_->unread->is_due()) {
    origin_->unread->raise();
  }
}

Indexed Indexed::read(const Tensor& base, absl::Span<const Index> indices,
                      const std::shared_ptr<Origin>& outer) {
  if (outer != nullptr) outer->check_read();
  SubscriptPlan plan("index", base, indices);
  if (plan.is_view()) return {plan.view(), outer};
  auto origin = std::make_shared<Origin>(Origin{plan, outer});
  try {
    plan.read_masks();
  } catch (const IndexError&) {
    throw;
  } catch (const Error&) {
    const TensorType type = {plan.shape(), base.dtype(), base.device()};
    origin->unread = std::make_shared<UnreadCell>(std::current_exception(), type);
    origin->copy = adopt(new Alias(type, {contiguous_strides(type.shape), 0}, origin->unread, {}));
    return {origin->copy, origin};
  }
  origin->copy = independent(plan.read());
  return {origin->copy, origin};
}

// NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
Indexed& Indexed::operator=(const Indexed& other) & {
  if (other.origin_ != nullptr) other.origin_->check_read();
  return *this = static_cast<const Tensor&>(other);
}

Indexed& Indexed::operator=(const Tensor& other) & {
  if (origin_ != nullptr) origin_->check_read();
  Tensor::operator=(other);
  origin_.reset();
  return *this;
}

void Indexed::operator=(const Tensor& source) && { assign(source); }
void Indexed::operator=(const Scalar& value) && { assign(value); }
// NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)

Indexed Indexed::operator[](SymInt index) && { return {Tensor::operator[](index), origin_}; }

Indexed Indexed::operator[](const Tensor& index) && { return read(*this, {index}, origin_); }

Indexed Indexed::operator[](std::initializer_list<Index> indices) && {
  return read(*this, indices, origin_);
}

void Indexed::assign(const Operand& value) {
  if (origin_ != nullptr && &origin_->copy.impl() == &impl()) {
    if (origin_->unread != nullptr) origin_->unread->drop();
    origin_->plan.write(value);
    origin_->pass_on();
    return;
  }
  if (value.is_tensor()) {
    Tensor::copy_(value.tensor());
  } else {
    Tensor::fill_(value);
  }
  write_back();
}

void Indexed::update(const Tensor& (Tensor::*apply)(const Operand&) const, const Operand& other) {
  if (origin_ != nullptr && origin_->unread != nullptr) {
    if (&origin_->copy.impl() != &impl() || !origin_->plan.is_masked_write(other)) {
      origin_->unread->raise();
    }
    origin_->unread->drop();
    origin_->plan.update_masked(apply, other);
    origin_->pass_on();
    return;
  }
  (this->*apply)(other);
  write_back();
}

Indexed&& Indexed::write_back() {
  if (origin_ != nullptr) origin_->write_back();
  return std::move(*this);
}

Indexed Tensor::operator[](const Tensor& index) const {
  return Indexed::read(*this, {index}, nullptr);
}

Indexed Tensor::operator[](std::initializer_list<Index> indices) const {
  return Indexed::read(*this, indices, nullptr);
}

Tensor Tensor::index(absl::Span<const Index> indices) const {
  return SubscriptPlan("index", *this, indices).read();
}

const Tensor& Tensor::index_put_(absl::Span<const Index> indices, const Operand& value) const {
  SubscriptPlan("index_put_", *this, indices).write(value);
  return *this;
}

Tensor index_put(const Tensor& x, const std::vector<Tensor>& indices, const Operand& values,
                 bool accumulate) {
  if (values.is_tensor()) check_same_dtype("index_put", x, values.tensor());
  std::vector<Index> subscript;
  subscript.reserve(indices.size());
  for (const Tensor& index : indices) subscript.push_back(index.defined() ? Index(index) : Slice());
  return independent(
      reshaped(SubscriptPlan("index_put", x, subscript).updated(values, accumulate), x.shape()));
}

}  // namespace lamina
