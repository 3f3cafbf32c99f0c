#include "lamina/compiler/export/writer.h"

#include "lamina/compiler/fusion/geometry.h"

namespace lamina::internal::exporting {

using absl::StrCat;

const char kHelpers[] = R"(using std::int32_t;
using std::uint16_t;
using std::int64_t;
using Bytes = unsigned char*;

inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t max(int64_t a, int64_t b) { return a < b ? b : a; }
inline int64_t mod(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : (a % b + b) % b; }
inline int64_t floordiv(int64_t a, int64_t b) { return b == 0 ? 0 : (a - mod(a, b)) / b; }
inline int64_t address(const void* p) { return reinterpret_cast<std::intptr_t>(p); }
inline Bytes bytes_at(const void* p) { return static_cast<Bytes>(const_cast<void*>(p)); }
inline void copy(Bytes to, Bytes from, int64_t count) { if (count > 0 && to != from) std::memcpy(to, from, count); }
inline void clear(Bytes to, int64_t count) { if (count > 0) std::memset(to, 0, count); }
template <class T> T load(Bytes p, int64_t i) { T x; std::memcpy(&x, p + i * sizeof x, sizeof x); return x; }
template <> inline bool load<bool>(Bytes p, int64_t i) { return load<unsigned char>(p, i) != 0; }
template <class T> void store(Bytes p, int64_t i, T x) { std::memcpy(p + i * sizeof x, &x, sizeof x); }
template <class T> T from_bits(std::uint64_t bits) { T x; std::memcpy(&x, &bits, sizeof x); return x; }

// The 16-bit floats are stored as their bits, and computed with as float.
inline float from_bfloat16(uint16_t h) { return from_bits<float>(std::uint32_t{h} << 16); }
inline uint16_t to_bfloat16(float x) {
  const auto word = load<std::uint32_t>(bytes_at(&x), 0);
  return (std::isnan(x) ? word | 0x400000 : word + 0x7fff + (word >> 16 & 1)) >> 16;
}
inline float from_float16(uint16_t h) {
  const int exponent = h >> 10 & 31, fraction = h & 1023;
  const float x = exponent == 31 ? (fraction != 0 ? NAN : INFINITY)
                  : exponent == 0 ? fraction * 0x1p-24f : std::ldexp(1024.0f + fraction, exponent - 25);
  return h >> 15 != 0 ? -x : x;
}
inline uint16_t to_float16(float x) {
  const int sign = std::signbit(x) ? 0x8000 : 0;
  if (!(std::fabs(x) < 65520)) return sign | (std::isnan(x) ? 0x7e00 : 0x7c00);
  const int exponent = std::fabs(x) < 0x1p-14f ? -14 : std::ilogb(x);
  return sign | ((exponent + 14) * 1024 + static_cast<int>(std::rint(std::ldexp(std::fabs(x), 10 - exponent))));
}

// Integers wrap.
template <class T> using Wrapping = std::conditional_t<std::is_integral_v<T>, std::uint64_t, T>;
template <class T> T plus(T a, T b) { return static_cast<T>(Wrapping<T>(a) + Wrapping<T>(b)); }
template <class T> T times(T a, T b) { return Wrapping<T>(1) * Wrapping<T>(a) * Wrapping<T>(b); }
template <class T> T scaled(T a, T b) { return a == 0 || b == 0 ? 0 : a * b; }
// NaN is the extreme in both directions.
template <class T> bool above(T a, T b) { return a > b || (std::isnan(a) && !std::isnan(b)); }
template <class T> bool below(T a, T b) { return a < b || (std::isnan(a) && !std::isnan(b)); }

// What the function of a loop or a branch calls, for each of its steps.
template <class F>
struct Callee {
  explicit Callee(F& f) : calls(&f) {}
  int32_t (*call)(void*, int64_t, void*) = [](void* self, int64_t which, void* table) -> int32_t {
    return (*static_cast<Callee*>(self)->calls)(which, static_cast<Bytes>(table));
  };
  F* calls;
};

// Small blocks are on the stack.
template <int64_t kStack = 256>
class Block {
 public:
  explicit Block(int64_t bytes) : heap_(bytes > kStack ? new unsigned char[bytes] : nullptr) {}
  operator Bytes() { return heap_ ? heap_.get() : stack_; }

 private:
  alignas(64) unsigned char stack_[kStack];
  std::unique_ptr<unsigned char[]> heap_;
};
)";

const char* c_type(DType dtype) {
  if (!fusion::is_generated(dtype)) {
    fail("export_cpp: the graph has a ", dtype,
         " tensor, and exported code has only bool, int32, int64, and floats of 16 bits or more");
  }
  if (is_narrow(dtype)) return "uint16_t";
  if (is_floating_point(dtype)) return dtype == DType::kFloat32 ? "float" : "double";
  return dtype == DType::kBool ? "bool" : (dtype == DType::kInt32 ? "int32_t" : "int64_t");
}

void Writer::add(const std::string& line) {
  if (line.starts_with('}')) --depth_;
  absl::StrAppend(&text_, std::string(2 * static_cast<size_t>(depth_), ' '), line, "\n");
  if (line.ends_with('{')) ++depth_;
}

std::string Writer::size(SymInt value) const {
  if (!value.is_symbolic()) return StrCat(bits_of(value));
  const std::string expression = symbols_->print(value);
  if (expression.find("...") != std::string::npos) {
    fail("export_cpp: the size ", expression, " is nested too deeply. Trace with fixed sizes.");
  }
  return StrCat("(", expression, ")");
}

std::string Writer::bytes(const TensorType& type) const {
  return size(product(type.shape) * element_size(type.dtype));
}

std::string Writer::number(const Scalar& value, DType dtype) const {
  dtype = compute_dtype(dtype);
  if (value.is_symbolic()) return StrCat(c_type(dtype), size(value.to<SymInt>()));
  return StrCat("from_bits<", c_type(dtype), ">(", element_bits(value, dtype), "u)");
}

std::string Writer::offset(const fusion::BufferView& view, const Texts& indices) const {
  const Shape& shape = view.type.shape;
  std::string sum = size(view.layout.offset);
  for (size_t d = 0; d < shape.size(); ++d) {
    if (identical(shape[d], 1)) continue;
    const std::string& index = indices[indices.size() - shape.size() + d];
    absl::StrAppend(&sum, " + (", shape[d].is_symbolic() ? size(shape[d]) + " == 1 ? 0 : " : "",
                    index, ") * ", size(view.layout.strides[d]));
  }
  return sum;
}

std::string Writer::load(const fusion::BufferView& view, const Texts& indices) const {
  const DType dtype = view.type.dtype;
  const std::string element =
      StrCat("load<", c_type(dtype), ">(b", view.buffer, ", ", offset(view, indices), ")");
  return is_narrow(dtype) ? internal::text("from_", dtype, "(", element, ")") : element;
}

void Writer::store(const fusion::BufferView& view, const Texts& indices, const std::string& value) {
  const DType dtype = view.type.dtype;
  line("store<", c_type(dtype), ">(b", view.buffer, ", ", offset(view, indices), ", ",
       is_narrow(dtype) ? internal::text("to_", dtype, "(", value, ")") : value, ");");
}

void Writer::loops(const Shape& shape, absl::FunctionRef<void(const Texts&)> body) {
  Texts names;
  if (shape.empty()) line("{");
  for (const SymInt extent : shape) {
    const std::string& i = names.emplace_back(StrCat("i", counters_++));
    line("for ([[maybe_unused]] int64_t ", i, " = 0; ", i, " < ", size(extent), "; ++", i, ") {");
  }
  body(names);
  for (size_t d = 0; d < std::max<size_t>(shape.size(), 1); ++d) line("}");
}

}  // namespace lamina::internal::exporting
