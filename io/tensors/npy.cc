#include "lamina/io/tensors/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "lamina/io/files/file.h"
#include "lamina/io/io.h"

namespace lamina {
namespace internal::stored {
namespace {

constexpr std::string_view kSignature = "\x93NUMPY";
constexpr uint32_t kLargestDict = 65535;

const char* lacking(std::string_view code) {
  constexpr std::pair<std::string_view, const char*> kKinds[] = {
      {"[(", "structured records"},
      {"c", "complex numbers of that width"},
      {"O", "pickled Python objects"},
      {"SU", "strings"},
      {"Mm", "dates and times"},
      {"f", "floats of that width"},
      {"V", "raw bytes, which is how NumPy saves bfloat16 and float8. Use safetensors for those"}};
  for (const auto& [letters, kind] : kKinds) {
    if (code.find_first_of(letters) == 0) return kind;
  }
  return "unknown elements";
}

std::string_view without_byte_order(std::string_view descr) {
  return descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
}

// Reads {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, however Python may spell it.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  NpyHeader parse() {
    std::optional<std::string_view> descr;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    list("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !descr) {
        skip_space();
        descr = at_any("[(") ? bracketed() : string();
      } else if (key == "fortran_order" && !fortran_order) {
        fortran_order = accept("True");
        if (!*fortran_order) expect("False");
      } else if (key == "shape" && !shape) {
        std::vector<int64_t> sizes;
        list("(", ")", [&] { sizes.push_back(integer()); });
        shape = checked_shape(sizes);
      } else {
        fail("the header's key ", shown(key), " is unknown or repeated");
      }
    });
    skip_space();
    if (!rest_.empty()) refuse("its end");
    if (!descr || !fortran_order || !shape) {
      fail("the header lacks one of descr, fortran_order and shape");
    }
    return {std::string(*descr), *fortran_order, *shape};
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail("the header is damaged: expected ", wanted, ", and found ", shown(rest_.substr(0, 20)));
  }
  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  }
  bool at_any(std::string_view characters) const {
    return rest_.substr(0, 1).find_first_of(characters) == 0;
  }
  bool accept(std::string_view token) {
    skip_space();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }
  void expect(std::string_view token) {
    if (!accept(token)) refuse(token);
  }
  void list(std::string_view opening, std::string_view closing, absl::FunctionRef<void()> entry) {
    expect(opening);
    while (!accept(closing)) {
      entry();
      if (!accept(",")) return expect(closing);
    }
  }
  std::string_view string() {
    accept("u");  // Python 2's.
    size_t end = at_any("'\"") ? 1 : rest_.size();
    while (end < rest_.size() && rest_[end] != rest_[0]) end += rest_[end] == '\\' ? 2 : 1;
    if (end >= rest_.size()) refuse("a string");
    const std::string_view value = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return value;
  }
  // The fields of a record, as they are written.
  std::string_view bracketed() {
    const std::string_view start = rest_;
    int depth = 0;
    do {
      if (rest_.empty()) refuse("a closing bracket");
      if (at_any("'\"")) {
        string();
        continue;
      }
      if (rest_[0] == '[' || rest_[0] == '(') ++depth;
      if (rest_[0] == ']' || rest_[0] == ')') --depth;
      rest_.remove_prefix(1);
    } while (depth > 0);
    return start.substr(0, start.size() - rest_.size());
  }
  int64_t integer() {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) refuse("a size below 2^63");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2's.
    return value;
  }

  std::string_view rest_;
};

Tensor transposed_copy(const Tensor& x) {
  const Dense& dense = *as_dense(x);
  const Shape& strides = dense.layout.strides;
  return on_host(dense.view({Shape(x.shape().rbegin(), x.shape().rend()), x.dtype()},
                            {Shape(strides.rbegin(), strides.rend()), 0}));
}

}  // namespace

std::optional<Encoding> NpyHeader::encoding() const {
  const auto spelled = [](std::string_view as) {
    return dtype_spelled(&DTypeInfo::numpy_code, as);
  };
  const std::string_view code = without_byte_order(descr);
  const std::optional<DType> own = spelled(code == "?" ? "b1" : code);
  // An unsigned dtype that Lamina lacks is read through the signed one of its width.
  const auto dtype = !own && code.starts_with('u') ? spelled(text("i", code.substr(1))) : own;
  if (!dtype) return std::nullopt;
  return Encoding{*dtype, /*is_unsigned=*/!own, descr.starts_with('>')};
}

std::string NpyReader::take(size_t count) {
  if (count > left_) fail("it is cut short inside its header");
  std::string bytes(count, '\0');
  read_(bytes.data(), count);
  left_ -= count;
  return bytes;
}

std::optional<NpyHeader> NpyReader::header() {
  if (take(std::min<uint64_t>(left_, kSignature.size())) != kSignature) return std::nullopt;
  const std::string version = take(2);
  const int major = static_cast<uint8_t>(version[0]);
  const int minor = static_cast<uint8_t>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    fail("its version is ", major, ".", minor, ", and only 1.0, 2.0 and 3.0 can be read");
  }
  const std::string width = take(major == 1 ? 2 : 4);
  uint32_t length = 0;
  std::memcpy(&length, width.data(), width.size());
  if (length > kLargestDict) {
    fail("its header has ", length, " bytes: the limit is ", kLargestDict);
  }
  return HeaderParser(take(length)).parse();
}

Tensor NpyReader::array(NpyHeader header) {
  const std::optional<Encoding> encoding = header.encoding();
  if (!encoding) {
    fail<NoDTypeError>("Lamina has no dtype for ", shown(header.descr), ": it holds ",
                       lacking(without_byte_order(header.descr)));
  }
  const uint64_t needed = byte_count(header.shape, encoding->dtype);
  if (needed > left_) {
    fail("it is cut short: the shape ", header.shape, " takes ", needed, " bytes, and it has ",
         left_);
  }
  if (needed < left_) fail(left_ - needed, " bytes follow its array of shape ", header.shape);
  if (header.fortran_order) std::reverse(header.shape.begin(), header.shape.end());
  const Tensor raw = Dense::allocate({header.shape, encoding->dtype});
  read_(as_dense(raw)->data<char>(), needed);
  Tensor values = decoded(raw, *encoding);
  if (header.fortran_order) return transposed_copy(values);
  return values;
}

std::string npy_header_of(const Tensor& x) {
  const char* const code = info_of(x.dtype()).numpy_code;
  if (code == nullptr) {
    fail("NumPy has no ", x.dtype(), ". Convert it with to(), or use save_safetensors.");
  }
  std::string dict = text("{'descr': '", element_size(x.dtype()) == 1 ? "|" : "<", code,
                          "', 'fortran_order': False, 'shape': (");
  const char* separator = "";
  for (const SymInt size : checked_shape({x.shape().begin(), x.shape().end()})) {
    dict += std::exchange(separator, ", ") + std::to_string(bits_of(size));
  }
  dict += x.dim() == 1 ? ",), }" : "), }";
  // The signature, the version, the length and a newline take 11 bytes.
  dict.append((0 - dict.size() - 11) % kAlignment, ' ') += '\n';
  return std::string(kSignature) + packed(uint16_t{1}, static_cast<uint16_t>(dict.size())) + dict;
}

}  // namespace internal::stored

using namespace internal::stored;

Tensor io::load_npy(const std::filesystem::path& path) {
  return read_file("load_npy", path, [](const Input& input) {
    NpyReader reader(input.size(), [&, position = uint64_t{0}](char* into, size_t count) mutable {
      input.read(position, into, count);
      position += count;
    });
    if (const std::optional<NpyHeader> header = reader.header()) return reader.array(*header);
    input.refuse_other_formats();
    internal::fail("it does not begin as a .npy file does");
  });
}

void io::save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  write_file("save_npy", path, [&](Output& out) {
    out.append(npy_header_of(tensor));
    out.append(bytes_of(on_host(tensor)));
  });
}

}  // namespace lamina
