// Tensor: a handle to an n-dimensional array.
//
// Copying a handle shares the array; `clone` copies it. Assigning to a named handle rebinds it,
// while assigning to a temporary writes, as do `+=` and the methods that end in `_`:
//
//   Tensor a = zeros({2, 3});
//   Tensor row = a[0];   // a view
//   a[0] = 1.0;          // writes; `row` sees it
//   row = row * 2;       // rebinds; `a` does not
//
// Constness is the handle's, not the array's. Many threads may read one tensor at once.
//
// Each method is the free function of the same name in ops/, where it is documented and defined.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "absl/types/span.h"
#include "lamina/core/base/error.h"
#include "lamina/core/tensor_impl.h"
#include "lamina/core/types/scalar.h"

namespace lamina {

class Index;
class Indexed;
class Operand;
class Tensor;

namespace internal {

// A handle that takes over one reference.
inline Tensor adopt(TensorImpl* impl);
// A tagged handle: any use of it, or of a copy of it, sets the impl's `used` flag.
inline Tensor probed(const Tensor& x);
// Whether the two handles point at one impl. This does not set `used`.
inline bool same_handle(const Tensor& a, const Tensor& b);

}  // namespace internal

// The options of `Tensor::backward`.
struct BackwardOptions {
  // Keeps what the ops saved, for another backward pass. By default, as `create_graph`.
  std::optional<bool> retain_graph;
  // Records the pass itself, so that the gradients can be differentiated.
  bool create_graph = false;
};

// A handle to an n-dimensional array, as described above.
class Tensor {
 public:
  // An undefined tensor: it stands for "absent", and any use but `defined` throws.
  Tensor() = default;
  Tensor(const Tensor& other) noexcept : bits_(other.share()) {}
  Tensor(Tensor&& other) noexcept : bits_(std::exchange(other.bits_, 0)) {}
  ~Tensor() {
    if (bits_ != 0) pointer()->release();
  }

  // NOLINTBEGIN(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)
  // A named handle is rebound. A temporary is written, as by copy_ or fill_.
  Tensor& operator=(const Tensor& other) & noexcept { return rebind(other.share()); }
  Tensor& operator=(Tensor&& other) & noexcept { return rebind(std::exchange(other.bits_, 0)); }
  Tensor& operator=(const Tensor& source) &&;
  Tensor& operator=(const Scalar& value) &&;
  // NOLINTEND(misc-unconventional-assign-operator,bugprone-unhandled-self-assignment)

  // False for a default-constructed handle, and one that was moved from.
  bool defined() const { return bits_ != 0; }
  // Its shape, dtype and device, together and apart. `options` is the last two, for a factory.
  const TensorType& type() const { return impl().type; }
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  Device device() const { return type().device; }
  TensorOptions options() const { return {dtype(), device()}; }
  // The number of dims, and of elements.
  int64_t dim() const { return internal::rank(shape()); }
  SymInt numel() const { return internal::product(shape()); }
  // Whether its dtype is floating point.
  bool is_floating_point() const { return lamina::is_floating_point(dtype()); }
  // Whether its dtype is complex.
  bool is_complex() const { return lamina::is_complex(dtype()); }
  // A negative dim counts from the end.
  SymInt size(int64_t dim) const;
  // In elements.
  Shape strides() const;
  // Whether its elements lie in row-major order with no gaps.
  bool is_contiguous() const;

  // Reads the only element on the host. This works under the differentiating transforms, and throws
  // where there is no single value to read: under vmap, in a trace, and on fake tensors. But in a
  // symbolic trace, item<SymInt>() and item() of an integer tensor give a symbol.
  template <class T>
  T item() const {
    return (std::same_as<T, SymInt> ? item() : read_item()).template to<T>();
  }
  Scalar item() const;
  explicit operator bool() const { return item<bool>(); }
  // All elements in row-major order, converted to T.
  template <class T>
  std::vector<T> to_vector() const {
    const auto [owner, elements] = on_host(dtype_of<T>());
    const T* first = static_cast<const T*>(elements);
    return std::vector<T>(first, first + static_cast<int64_t>(numel()));
  }
  // The address of the first element of a tensor that no transform holds. T must match the dtype;
  // ask for `const T` unless you write. The address is in the memory of the tensor's device.
  template <class T>
  T* data_ptr() const {
    return static_cast<T*>(address(dtype_of<std::remove_const_t<T>>(), !std::is_const_v<T>));
  }

  // Conversions. `to` and `contiguous` return the tensor itself when there is nothing to do.
  Tensor to(const TensorOptions& options) const;
  Tensor contiguous() const;
  Tensor clone() const;
  Tensor detach() const;

  // Eager autograd: see autograd/autograd.h. Makes the tensor a leaf, or a constant again, for
  // every handle to it, and returns it.
  Tensor requires_grad_(bool required = true) const;
  // Whether it is a leaf, or was computed from one.
  bool requires_grad() const;
  // False only if it was computed from a tensor that requires grad.
  bool is_leaf() const;
  // Adds this tensor's gradient with respect to each leaf to that leaf's `grad()`. A tensor of
  // several elements needs `gradient`, the cotangent that weighs them.
  void backward(const BackwardOptions& options = {}) const;
  void backward(const Tensor& gradient, const BackwardOptions& options = {}) const;
  // What `backward` has added up. It is undefined until then, and after `set_grad({})`.
  Tensor grad() const;
  void set_grad(const Tensor& value) const;
  // Has `backward` fill `grad()`, though this is not a leaf.
  void retain_grad() const;

  // Views.
  Tensor operator[](SymInt index) const;
  Tensor select(int64_t dim, SymInt index) const;
  Tensor slice(int64_t dim = 0, std::optional<SymInt> start = {}, std::optional<SymInt> end = {},
               SymInt step = 1) const;
  Tensor narrow(int64_t dim, SymInt start, SymInt length) const;
  Tensor view(const Shape& shape) const;
  Tensor reshape(const Shape& shape) const;
  Tensor flatten(int64_t start_dim = 0, int64_t end_dim = -1) const;
  Tensor unflatten(int64_t dim, const Shape& sizes) const;
  Tensor squeeze() const;
  Tensor squeeze(const Dims& dims) const;
  Tensor unsqueeze(int64_t dim) const;
  Tensor expand(const Shape& shape) const;
  // expand(other.shape()).
  Tensor expand_as(const Tensor& other) const;
  Tensor permute(const Dims& dims) const;
  Tensor transpose(int64_t dim0, int64_t dim1) const;
  Tensor movedim(const Dims& source, const Dims& destination) const;
  // The transpose of a tensor of at most two dims, and that of the last two dims.
  Tensor t() const;
  Tensor mT() const;  // NOLINT(readability-identifier-naming): PyTorch's name
  // The conjugate of `mT`. For a complex tensor it is a copy.
  Tensor mH() const;  // NOLINT(readability-identifier-naming): PyTorch's name
  Tensor diagonal(int64_t offset = 0, int64_t dim1 = 0, int64_t dim2 = 1) const;
  Tensor unfold(int64_t dim, SymInt size, SymInt step) const;
  std::vector<Tensor> unbind(int64_t dim = 0) const;
  std::vector<Tensor> split(SymInt size, int64_t dim = 0) const;
  std::vector<Tensor> chunk(int64_t chunks, int64_t dim = 0) const;

  // NumPy's indexing, for reading and writing: see ops/subscript.h.
  Indexed operator[](const Tensor& index) const;
  Indexed operator[](std::initializer_list<Index> indices) const;
  Tensor index(absl::Span<const Index> indices) const;
  const Tensor& index_put_(absl::Span<const Index> indices, const Operand& value) const;

  // Writes.
  const Tensor& copy_(const Tensor& source) const;
  const Tensor& fill_(const Operand& value) const;
  const Tensor& zero_() const;
  const Tensor& add_(const Operand& other, const Scalar& alpha = 1) const;
  const Tensor& sub_(const Operand& other, const Scalar& alpha = 1) const;
  const Tensor& mul_(const Operand& other) const;
  const Tensor& div_(const Operand& other) const;
  const Tensor& pow_(const Operand& exponent) const;
  const Tensor& neg_() const;
  const Tensor& clamp_(const std::optional<Operand>& min, const std::optional<Operand>& max) const;
  const Tensor& masked_fill_(const Tensor& mask, const Operand& value) const;
  const Tensor& index_add_(int64_t dim, const Tensor& index, const Tensor& source,
                           const Scalar& alpha = 1) const;
  const Tensor& index_copy_(int64_t dim, const Tensor& index, const Tensor& source) const;
  const Tensor& scatter_(int64_t dim, const Tensor& index, const Operand& source) const;
  const Tensor& scatter_add_(int64_t dim, const Tensor& index, const Tensor& source) const;
  const Tensor& operator+=(const Operand& other) const { return add_(other); }
  const Tensor& operator-=(const Operand& other) const { return sub_(other); }
  const Tensor& operator*=(const Operand& other) const { return mul_(other); }
  const Tensor& operator/=(const Operand& other) const { return div_(other); }

  // Element-wise.
  Tensor abs() const;
  Tensor neg() const;
  Tensor real() const;
  Tensor imag() const;
  Tensor conj() const;
  Tensor exp() const;
  Tensor log() const;
  Tensor sin() const;
  Tensor cos() const;
  Tensor tanh() const;
  Tensor sigmoid() const;
  Tensor relu() const;
  Tensor sqrt() const;
  Tensor rsqrt() const;
  Tensor square() const;
  Tensor reciprocal() const;
  Tensor add(const Operand& other) const;
  Tensor sub(const Operand& other) const;
  Tensor mul(const Operand& other) const;
  Tensor div(const Operand& other) const;
  Tensor pow(const Operand& exponent) const;
  Tensor clamp(const std::optional<Operand>& min, const std::optional<Operand>& max) const;
  Tensor masked_fill(const Tensor& mask, const Operand& value) const;

  // Reductions. No dims means all of them.
  Tensor sum(const Dims& dims = {}, bool keepdim = false) const;
  Tensor mean(const Dims& dims = {}, bool keepdim = false) const;
  Tensor prod(const Dims& dims = {}, bool keepdim = false) const;
  Tensor amax(const Dims& dims = {}, bool keepdim = false) const;
  Tensor amin(const Dims& dims = {}, bool keepdim = false) const;
  Tensor all(const Dims& dims = {}, bool keepdim = false) const;
  Tensor any(const Dims& dims = {}, bool keepdim = false) const;
  Tensor max() const;
  Tensor min() const;
  Tensor argmax(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor argmin(std::optional<int64_t> dim = {}, bool keepdim = false) const;
  Tensor cumsum(int64_t dim) const;
  Tensor softmax(int64_t dim) const;

  // Products, copies and indexing.
  Tensor matmul(const Tensor& other) const;
  Tensor dot(const Tensor& other) const;
  Tensor flip(const Dims& dims) const;
  Tensor repeat(const Shape& repeats) const;
  Tensor gather(int64_t dim, const Tensor& index) const;
  Tensor index_select(int64_t dim, const Tensor& index) const;
  Tensor index_add(int64_t dim, const Tensor& index, const Tensor& source,
                   const Scalar& alpha = 1) const;

  // The rest is for Lamina's own use.
  internal::TensorImpl& impl() const {
    if (static_cast<intptr_t>(bits_) <= 0) note_use();
    return *pointer();
  }

 private:
  friend Tensor internal::adopt(internal::TensorImpl* impl);
  friend Tensor internal::probed(const Tensor& x);
  friend bool internal::same_handle(const Tensor& a, const Tensor& b);

  static constexpr uintptr_t kProbed = ~(~uintptr_t{0} >> 1);

  internal::TensorImpl* pointer() const {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return reinterpret_cast<internal::TensorImpl*>(bits_ & ~kProbed);
  }
  uintptr_t share() const noexcept {
    if (bits_ != 0) pointer()->references.increment();
    return bits_;
  }
  Tensor& rebind(uintptr_t bits) noexcept {
    Tensor old;
    old.bits_ = std::exchange(bits_, bits);
    return *this;
  }

  // Throws if the tensor is undefined, and otherwise sets `used`: see `probed`.
  [[gnu::cold]] void note_use() const;
  Scalar read_item() const;
  std::pair<Tensor, const void*> on_host(DType dtype) const;
  void* address(DType dtype, bool writable) const;

  uintptr_t bits_ = 0;
};

// Prints the values as NumPy lays them out, with the middle of a large tensor left out.
std::ostream& operator<<(std::ostream& out, const Tensor& tensor);

// An argument that is a tensor or a host number. It borrows the tensor, so use it only as the type
// of a parameter.
class Operand {
 public:
  Operand(const Tensor& tensor) : tensor_(&tensor) {}
  Operand(const Scalar& number) : number_(number) {}
  template <class T>
  requires std::is_arithmetic_v<T> || std::same_as<T, SymInt> || internal::ComplexNumber<T> Operand(
      T number)
      : number_(number) {}

  // Which it is, and its value. Ask only for the one that it is.
  bool is_tensor() const { return tensor_ != nullptr; }
  const Tensor& tensor() const { return *tensor_; }
  const Scalar& number() const { return number_; }
  // Whether it is a complex tensor or number.
  bool is_complex() const { return is_tensor() ? tensor_->is_complex() : number_.is_complex(); }

 private:
  const Tensor* tensor_ = nullptr;
  Scalar number_;
};

namespace internal {

Tensor adopt(TensorImpl* impl) {
  Tensor handle;
  handle.bits_ = reinterpret_cast<uintptr_t>(impl);
  return handle;
}
Tensor probed(const Tensor& x) {
  Tensor handle = x;
  handle.bits_ |= Tensor::kProbed;
  return handle;
}
bool same_handle(const Tensor& a, const Tensor& b) { return a.pointer() == b.pointer(); }

using TensorList = absl::InlinedVector<Tensor, 4, PoolAllocator<Tensor>>;
using Tensors = absl::Span<const Tensor>;

// Turns a dim in [-rank, rank) into one in [0, rank). As in PyTorch, a 0-dim tensor takes 0 and -1.
int64_t normalize_dim(const char* op, int64_t dim, const Tensor& x);

// Like normalize_dim, for a dim that is about to be inserted: one in [-rank - 1, rank].
int64_t normalize_new_dim(const char* op, int64_t dim, const Tensor& x);

// Normalises each, in the order given. A repeated dim is an error.
Dims normalize_dims(const char* op, const Dims& dims, const Tensor& x);

}  // namespace internal
}  // namespace lamina
