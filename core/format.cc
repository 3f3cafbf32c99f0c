#include "lamina/core/format.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <limits>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"

namespace lamina::internal {
namespace {

constexpr int64_t kEdgeItems = 3;
constexpr size_t kLineWidth = 75;
constexpr int kMostDigits = 8;

// The positions of a dim that are shown, with -1 for the gap.
std::vector<int64_t> shown_positions(const Dense& values, int64_t dim) {
  const int64_t size = values.size(dim);
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < size; ++i) {
    if (i == kEdgeItems && size > 2 * kEdgeItems && values.numel > kLargestShownWhole) {
      positions.push_back(-1);
      i = size - kEdgeItems;
    }
    positions.push_back(i);
  }
  return positions;
}

void collect(const Dense& values, int64_t dim, int64_t offset, std::vector<Scalar>& shown) {
  if (dim == values.dim()) {
    return visit_dtype(real_dtype(values.dtype()), [&]<class T>(T) {
      using Wide = std::conditional_t<std::is_class_v<T>, float, T>;
      const int64_t parts = is_complex(values.dtype()) ? 2 : 1;
      for (int64_t k = 0; k < parts; ++k)
        shown.emplace_back(static_cast<Wide>(values.data<T>()[offset * parts + k]));
    });
  }
  for (const int64_t i : shown_positions(values, dim)) {
    if (i >= 0) collect(values, dim + 1, offset + i * values.stride(dim), shown);
  }
}

std::string with_digits(double value, int digits, bool scientific) {
  return scientific ? absl::StrFormat("%#.*e", digits, value)
                    : absl::StrFormat("%#.*f", digits, value);
}

// The fewest digits after the point that tell the value from its neighbours in `dtype`, or that
// read back as the same number as kMostDigits digits do.
int digits_needed(double value, DType dtype, bool scientific) {
  const auto parsed = [&](int digits) {
    double result = 0;
    return absl::SimpleAtod(with_digits(value, digits, scientific), &result) ? result : value;
  };
  for (int digits = 0; digits < kMostDigits; ++digits) {
    const double read = parsed(digits);
    const bool same = visit_dtype(dtype, [&]<class T>(T) {
      return convert_element<double>(convert_element<T>(read)) == value;
    });
    if (same || read == parsed(kMostDigits)) return digits;
  }
  return kMostDigits;
}

std::vector<std::string> format_floats(const std::vector<Scalar>& shown, DType dtype) {
  double largest = 0;
  double smallest = std::numeric_limits<double>::infinity();
  for (const Scalar& item : shown) {
    const double magnitude = std::abs(item.to<double>());
    if (!std::isfinite(magnitude) || magnitude == 0) continue;
    largest = std::max(largest, magnitude);
    smallest = std::min(smallest, magnitude);
  }
  const bool scientific = largest >= 1e8 || smallest < 1e-4 || largest > 1e3 * smallest;
  std::vector<int> needed;
  for (const Scalar& item : shown) {
    const auto value = item.to<double>();
    needed.push_back(std::isfinite(value) ? digits_needed(value, dtype, scientific) : 0);
  }
  const int most = *std::max_element(needed.begin(), needed.end());
  std::vector<std::string> texts;
  for (size_t i = 0; i < shown.size(); ++i) {
    const auto value = shown[i].to<double>();
    if (!std::isfinite(value)) {
      texts.emplace_back(std::isnan(value) ? "nan" : (value > 0 ? "inf" : "-inf"));
      continue;
    }
    // The points line up: fixed notation pads with spaces, and scientific with zeros.
    std::string digits = with_digits(value, needed[i], scientific);
    digits.insert(std::min(digits.find('e'), digits.size()), most - needed[i],
                  scientific ? '0' : ' ');
    texts.push_back(std::move(digits));
  }
  return texts;
}

// `shown` has the two parts of each number.
std::vector<std::string> format_complex(const std::vector<Scalar>& shown, DType dtype) {
  std::vector<Scalar> parts[2];
  for (size_t i = 0; i < shown.size(); ++i) parts[i % 2].push_back(shown[i]);
  std::vector<std::string> texts = format_floats(parts[0], dtype);
  std::vector<std::string> imaginary = format_floats(parts[1], dtype);
  size_t width = 0;
  for (std::string& item : imaginary) {
    if (item[0] != '-') item.insert(0, "+");
    width = std::max(width, item.insert(item.find_last_not_of(' ') + 1, "j").size());
  }
  for (size_t i = 0; i < texts.size(); ++i)
    texts[i].append(width - imaginary[i].size(), ' ').append(imaginary[i]);
  return texts;
}

class Arranger {
 public:
  Arranger(const Dense& values, std::vector<std::string> texts, size_t indent)
      : values_(values), texts_(std::move(texts)), indent_(indent) {
    for (const std::string& item : texts_) width_ = std::max(width_, item.size());
  }

  std::string arrange(int64_t dim) {
    if (dim == values_.dim()) {
      const std::string& item = texts_[next_++];
      return std::string(width_ - item.size(), ' ') + item;
    }
    const size_t margin = indent_ + dim + 1;
    const auto inner_dims = static_cast<size_t>(values_.dim() - dim - 1);
    std::string result = "[";
    size_t column = margin;
    for (const int64_t i : shown_positions(values_, dim)) {
      const std::string item = i < 0 ? "..." : arrange(dim + 1);
      if (result.size() > 1 && (inner_dims > 0 || column + item.size() + 3 > kLineWidth)) {
        result +=
            ',' + std::string(std::max<size_t>(inner_dims, 1), '\n') + std::string(margin, ' ');
        column = margin;
      } else if (result.size() > 1) {
        result += ", ";
        column += 2;
      }
      result += item;
      column += item.size();
    }
    return result + ']';
  }

 private:
  const Dense& values_;
  std::vector<std::string> texts_;
  size_t indent_;
  size_t width_ = 0;
  size_t next_ = 0;
};

}  // namespace

std::string format_values(const Dense& values, size_t indent) {
  if (values.numel == 0) return "[]";
  std::vector<Scalar> shown;
  collect(values, 0, 0, shown);
  std::vector<std::string> texts;
  if (is_complex(values.dtype())) {
    texts = format_complex(shown, real_dtype(values.dtype()));
  } else if (is_floating_point(values.dtype())) {
    texts = format_floats(shown, values.dtype());
  } else {
    for (const Scalar& item : shown) texts.push_back(text(item));
  }
  return Arranger(values, std::move(texts), indent).arrange(0);
}

}  // namespace lamina::internal
