// A .npy file is a signature, a Python dict that describes one array, and the array's bytes. A .npz
// file is a zip archive of those.
#include <algorithm>
#include <charconv>

#include "lamina/io/elements.h"
#include "lamina/io/formats.h"
#include "lamina/io/zip.h"

namespace lamina {
namespace internal::stored {
namespace {

constexpr std::string_view kSignature = "\x93NUMPY";
constexpr std::string_view kSuffix = ".npy";
constexpr uint32_t kLargestDict = 65535;

constexpr std::pair<std::string_view, Encoding> kNumPyTypes[] = {
    {"b1", {DType::kBool}},        {"u1", {DType::kUInt8}},       {"i1", {DType::kInt8}},
    {"i2", {DType::kInt16}},       {"i4", {DType::kInt32}},       {"i8", {DType::kInt64}},
    {"f2", {DType::kFloat16}},     {"f4", {DType::kFloat32}},     {"f8", {DType::kFloat64}},
    {"u2", {DType::kInt16, true}}, {"u4", {DType::kInt32, true}}, {"u8", {DType::kInt64, true}},
    {"?", {DType::kBool}}};

const char* lacking(std::string_view code) {
  constexpr std::pair<std::string_view, const char*> kKinds[] = {
      {"c", "complex numbers"},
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

Encoding encoding_of_descr(std::string_view descr) {
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [known, encoding] : kNumPyTypes) {
    if (known == code) return {encoding.dtype, encoding.is_unsigned, descr.starts_with('>')};
  }
  fail("Lamina has no dtype for ", shown(descr), ": it holds ", lacking(code));
}

struct Header {
  Encoding encoding;
  bool fortran_order;
  Shape shape;
};

// Reads {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }, however Python may spell it.
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<Encoding> encoding;
    std::optional<bool> fortran_order;
    std::optional<Shape> shape;
    list("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr" && !encoding) {
        if (accept("[") || accept("(")) fail("Lamina has no dtype for a structured array");
        encoding = encoding_of_descr(string());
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
    if (!encoding || !fortran_order || !shape) {
      fail("the header lacks one of descr, fortran_order and shape");
    }
    return {*encoding, *fortran_order, *shape};
  }

 private:
  [[noreturn]] void refuse(std::string_view wanted) const {
    fail("the header is damaged: expected ", wanted, ", and found ", shown(rest_.substr(0, 20)));
  }
  void skip_space() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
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
    const size_t end = rest_.find_first_of("'\"") == 0 ? rest_.find(rest_[0], 1) : rest_.npos;
    if (end == rest_.npos) refuse("a string");
    const std::string_view value = rest_.substr(1, end - 1);
    rest_.remove_prefix(end + 1);
    return value;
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

// Reads a .npy file of `size` bytes, which `read` gives in order.
Tensor read_npy(uint64_t size, absl::FunctionRef<void(char*, size_t)> read) {
  const auto take = [&](size_t count) {
    if (count > size) fail("it is cut short inside its header");
    std::string bytes(count, '\0');
    read(bytes.data(), count);
    size -= count;
    return bytes;
  };
  if (take(std::min<uint64_t>(size, kSignature.size())) != kSignature) {
    fail("it does not begin as a .npy file does");
  }
  const std::string version = take(2);
  const int major = static_cast<uint8_t>(version[0]);
  const int minor = static_cast<uint8_t>(version[1]);
  if (major < 1 || major > 3 || minor != 0) {
    fail("its version is ", major, ".", minor, ", and only 1.0, 2.0 and 3.0 can be read");
  }
  const std::string width = major == 1 ? take(2) + packed(uint16_t{0}) : take(4);
  const auto length = Cursor(width, "the header").number<uint32_t>();
  if (length > kLargestDict) {
    fail("its header has ", length, " bytes: the limit is ", kLargestDict);
  }
  Header header = HeaderParser(take(length)).parse();
  const uint64_t needed = byte_count(header.shape, header.encoding.dtype);
  if (needed > size) {
    fail("it is cut short: the shape ", header.shape, " takes ", needed, " bytes, and it has ",
         size);
  }
  if (needed < size) fail(size - needed, " bytes follow its array of shape ", header.shape);
  if (header.fortran_order) std::reverse(header.shape.begin(), header.shape.end());
  const Tensor raw = Dense::allocate({header.shape, header.encoding.dtype});
  read(as_dense(raw)->data<char>(), needed);
  Tensor values = decoded(raw, header.encoding);
  if (header.fortran_order) return transposed_copy(values);
  return values;
}

std::string header_of(const Tensor& x) {
  const auto* const found =
      std::find_if(std::begin(kNumPyTypes), std::end(kNumPyTypes),
                   [&](auto entry) { return entry.second.dtype == x.dtype(); });
  if (found == std::end(kNumPyTypes)) {
    fail("NumPy has no ", x.dtype(), ". Convert it with to(), or use save_safetensors.");
  }
  std::string dict = text("{'descr': '", element_size(x.dtype()) == 1 ? "|" : "<", found->first,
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

// What a file manager adds when it packs a folder.
bool is_litter(std::string_view name) {
  return name.ends_with('/') || name.starts_with("__MACOSX/") || name.ends_with(".DS_Store");
}

}  // namespace

Tensor parse_npy(std::string_view bytes) {
  if (!bytes.starts_with(kSignature)) refuse_other_formats(bytes);
  return read_npy(bytes.size(),
                  [&](char* into, size_t count) { bytes.remove_prefix(bytes.copy(into, count)); });
}

NamedTensors parse_npz(std::string_view bytes, const io::LoadNpzOptions& options) {
  std::map<std::string, ZipMember> members;
  uint64_t total = 0;
  for (const ZipMember& member : zip_members(bytes)) {
    std::string_view name = member.name;
    if (is_litter(name)) continue;
    if (name.ends_with(kSuffix)) name.remove_suffix(kSuffix.size());
    if (!members.emplace(name, member).second) fail("the name ", shown(name), " appears twice");
    total += member.size;
  }
  const uint64_t limit =
      options.max_bytes.value_or(std::max<uint64_t>(uint64_t{1} << 30, 100 * bytes.size()));
  if (total > limit) {
    fail("its ", bytes.size(), " bytes would unpack to ", total, ": the limit is ", limit,
         ".\n  If that is as it should be, raise the option max_bytes.");
  }
  NamedTensors tensors;
  for (const auto& entry : members) {
    const auto unpack = [&] {
      Unzipper unzipper(entry.second);
      Tensor array = read_npy(entry.second.size,
                              [&](char* into, size_t count) { unzipper.read(into, count); });
      unzipper.finish();
      return array;
    };
    tensors[entry.first] = within(unpack, "the member ", shown(entry.second.name));
  }
  return tensors;
}

}  // namespace internal::stored

using namespace internal::stored;

Tensor io::load_npy(const std::filesystem::path& path) {
  return read_file("load_npy", path, [](const Bytes& bytes) { return parse_npy(bytes.view); });
}

void io::save_npy(const std::filesystem::path& path, const Tensor& tensor) {
  write_file("save_npy", path, [&](Output& out) {
    out.append(header_of(tensor));
    out.append(bytes_of(on_host(tensor)));
  });
}

NamedTensors io::load_npz(const std::filesystem::path& path, const LoadNpzOptions& options) {
  return read_file("load_npz", path,
                   [&](const Bytes& bytes) { return parse_npz(bytes.view, options); });
}

void io::save_npz(const std::filesystem::path& path, const NamedTensors& tensors,
                  const SaveNpzOptions& options) {
  write_file("save_npz", path, [&](Output& out) {
    Zipper zipper(out, options.compress);
    for (const auto& entry : tensors) {
      const auto add = [&] {
        zipper.add(entry.first + std::string(kSuffix),
                   {header_of(entry.second), bytes_of(on_host(entry.second))});
      };
      within(add, "the tensor ", shown(entry.first));
    }
    zipper.finish();
  });
}

}  // namespace lamina
