#include "lamina/io/onnx/stored_tensors.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/numbers.h"
#include "lamina/io/onnx/proto.h"
#include "lamina/io/tensors/elements.h"
#include "lamina/ops/elementwise.h"
#include "lamina/ops/support/promotion.h"

namespace lamina::internal::onnx {
namespace {

namespace fs = std::filesystem;
using stored::shown;

struct ElementType {
  const char* name;
  std::optional<DType> dtype;
};

// In the order of ONNX's numbers.
constexpr ElementType kElementTypes[] = {
    {"UNDEFINED"},
    {"FLOAT", DType::kFloat32},
    {"UINT8", DType::kUInt8},
    {"INT8", DType::kInt8},
    {"UINT16"},
    {"INT16", DType::kInt16},
    {"INT32", DType::kInt32},
    {"INT64", DType::kInt64},
    {"STRING"},
    {"BOOL", DType::kBool},
    {"FLOAT16", DType::kFloat16},
    {"DOUBLE", DType::kFloat64},
    {"UINT32"},
    {"UINT64"},
    {"COMPLEX64"},
    {"COMPLEX128"},
    {"BFLOAT16", DType::kBFloat16},
    {"FLOAT8E4M3FN", DType::kFloat8E4M3FN},
    {"FLOAT8E4M3FNUZ"},
    {"FLOAT8E5M2", DType::kFloat8E5M2},
    {"FLOAT8E5M2FNUZ"},
    {"UINT4"},
    {"INT4"},
    {"FLOAT4E2M1"},
    {"FLOAT8E8M0"},
    {"UINT2"},
    {"INT2"},
    {"FLOAT6E2M3"},
    {"FLOAT6E3M2"},
};

bool is_listed(int64_t type) { return type >= 0 && type < std::ssize(kElementTypes); }

// The files beside a model that hold its external data.
class ExternalFiles {
 public:
  struct Range {
    fs::path file;
    uint64_t offset = 0;
  };

  explicit ExternalFiles(const fs::path& model) : folder_(model.parent_path() / ".") {}

  // Where the tensor's bytes are. Throws unless they are all there.
  Range claim(const proto::Tensor& x, uint64_t bytes) {
    const auto location = x.external.find("location");
    if (location == x.external.end()) fail("it is external, and names no file");
    return stored::within(
        [&] {
          Range range = {resolved(location->second), number(x, "offset", 0)};
          const uint64_t length = number(x, "length", bytes);
          if (length != bytes)
            fail("the length is ", length, ", and its type has ", bytes, " bytes");
          if (bytes == 0) return range;
          const uint64_t size = stored::Input(range.file).size();
          if (range.offset > size || bytes > size - range.offset) {
            fail("it is cut short: it has ", size, " bytes, and the tensor takes ", bytes,
                 " from byte ", range.offset);
          }
          // Otherwise a small file could fill any amount of memory.
          if ((claimed_[range.file] += bytes) > size)
            fail("its tensors take more bytes than it has");
          return range;
        },
        "its external data ", shown(location->second));
  }

 private:
  static uint64_t number(const proto::Tensor& x, std::string_view key, uint64_t otherwise) {
    const auto entry = x.external.find(key);
    uint64_t value = otherwise;
    if (entry != x.external.end() && !absl::SimpleAtoi(std::string(entry->second), &value)) {
      fail("the ", key, " ", shown(entry->second), " is no count of bytes");
    }
    return value;
  }

  fs::path resolved(std::string_view location) const {
    const fs::path relative(location);
    if (location.find('\0') != std::string_view::npos || relative.has_root_path() ||
        std::find(relative.begin(), relative.end(), "..") != relative.end()) {
      fail("it must be a path inside the model's folder, with no \"..\"");
    }
    const auto real = [](const fs::path& path) {
      std::error_code error;
      fs::path result = fs::canonical(path, error);
      if (error) fail(error.message());
      return result;
    };
    const fs::path folder = real(folder_);
    fs::path file = real(folder / relative);
    if (std::mismatch(folder.begin(), folder.end(), file.begin(), file.end()).first !=
        folder.end()) {
      fail("a symbolic link leads out of the model's folder.\n  Copy the file into the folder.");
    }
    return file;
  }

  fs::path folder_;
  std::map<fs::path, uint64_t> claimed_;
};

// Whether a list of elements holds numbers. That of any other type holds integers, or bits.
bool lists_numbers(DType dtype) { return dtype == DType::kFloat32 || dtype == DType::kFloat64; }

void check_inline(const proto::Tensor& x, const TensorType& type, uint64_t bytes) {
  if (x.raw) {
    if (x.raw->size() != bytes) fail(type, " takes ", bytes, " bytes, and it has ", x.raw->size());
    return;
  }
  const size_t count = lists_numbers(type.dtype) ? x.numbers.size() : x.integers.size();
  if (count != bytes / element_size(type.dtype))
    fail("it is ", type, ", and lists ", count, " elements");
}

void copy_inline(const proto::Tensor& x, const Dense& to) {
  if (x.raw) {
    std::copy(x.raw->begin(), x.raw->end(), to.data<char>());
  } else if (to.dtype() == DType::kFloat32) {
    std::copy(x.numbers.begin(), x.numbers.end(), to.data<float>());
  } else if (to.dtype() == DType::kFloat64) {
    std::copy(x.numbers.begin(), x.numbers.end(), to.data<double>());
  } else {
    const size_t width = element_size(to.dtype());
    for (size_t i = 0; i < x.integers.size(); ++i)
      std::memcpy(to.bytes() + i * width, &x.integers[i], width);
  }
}

}  // namespace

std::optional<DType> dtype_numbered(int64_t type) {
  return is_listed(type) ? kElementTypes[type].dtype : std::nullopt;
}

std::string describe_type(int64_t type) {
  return text("the element type ", is_listed(type) ? kElementTypes[type].name : text(type));
}

Tensor replaced(const Tensor& x, std::optional<DType> floats) {
  const DType to = replaced(x.dtype(), floats);
  if (to == x.dtype() || largest_finite(to) >= largest_finite(x.dtype())) return x.to(to);
  const Tensor exact = widened(x);
  return where(isinf(exact), exact, clamp(exact, -largest_finite(to), largest_finite(to))).to(to);
}

std::vector<Tensor> load_tensors(const std::vector<const proto::Tensor*>& tensors,
                                 const fs::path& model_path) {
  ExternalFiles files(model_path);
  std::vector<std::pair<TensorType, ExternalFiles::Range>> places;
  for (const proto::Tensor* x : tensors) {
    stored::within(
        [&] {
          auto& [type, range] = places.emplace_back();
          type = {stored::checked_shape(x->dims), *dtype_numbered(x->type)};
          const uint64_t bytes = stored::byte_count(type.shape, type.dtype);
          if (!x->is_external) return check_inline(*x, type, bytes);
          range = files.claim(*x, bytes);
        },
        "tensor ", shown(x->name));
  }
  std::vector<Tensor> loaded;
  for (const auto& [type, range] : places) {
    const proto::Tensor& x = *tensors[loaded.size()];
    const Tensor raw = Dense::allocate(type);
    const Dense& to = *as_dense(raw);
    if (!x.is_external) {
      copy_inline(x, to);
    } else if (to.numel > 0) {
      const stored::Input file(range.file);
      file.read(range.offset, to.data<char>(), to.extent_bytes());
    }
    loaded.push_back(stored::decoded(raw, {type.dtype}));
  }
  return loaded;
}

}  // namespace lamina::internal::onnx
