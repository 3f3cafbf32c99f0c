#include "lamina/examples/resnet/preprocess.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "lamina/examples/common/settings.h"

namespace examples {
using namespace lamina;

namespace {

// Keys's cubic with a = -1/2, or the triangle.
double filter(bool cubic, double x) {
  x = std::abs(x);
  if (!cubic) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? -0.5 * (((x - 5) * x + 8) * x - 4) : 0;
}

// Resizes the rows to `width`, and gives the middle `kept` columns, transposed. The filter widens
// when it shrinks the image. Its weights have 22 bits, and the result is rounded to bytes.
Image resize_rows(const Image& image, int64_t width, int64_t kept, bool cubic) {
  constexpr int kBits = 22;
  const double scale = static_cast<double>(image.width) / static_cast<double>(width);
  const double stretch = std::max(scale, 1.0);
  const double reach = (cubic ? 2 : 1) * stretch;
  // A half goes to the even neighbour.
  const double skipped = std::nearbyint(static_cast<double>(width - kept) / 2);
  Image result = {kept, image.height, std::vector<uint8_t>(kept * image.height * 3)};
  uint8_t* out = result.pixels.data();
  for (int64_t j = 0; j < kept; ++j) {
    const double centre = (skipped + static_cast<double>(j) + 0.5) * scale;
    const int64_t first = std::max<int64_t>(std::llround(centre - reach), 0);
    const int64_t end = std::min<int64_t>(std::llround(centre + reach), image.width);
    std::vector<double> shares(end - first);
    for (int64_t k = first; k < end; ++k) {
      shares[k - first] = filter(cubic, (static_cast<double>(k) + 0.5 - centre) / stretch);
    }
    const double total = std::accumulate(shares.begin(), shares.end(), 0.0);
    std::vector<int64_t> weights(shares.size());
    std::transform(shares.begin(), shares.end(), weights.begin(),
                   [&](double share) { return std::llround(std::ldexp(share / total, kBits)); });
    for (int64_t i = 0; i < image.height * 3; ++i) {
      const uint8_t* in = &image.pixels[(i / 3 * image.width + first) * 3 + i % 3];
      int64_t sum = 1 << (kBits - 1);
      for (size_t k = 0; k < weights.size(); ++k) sum += weights[k] * in[3 * k];
      *out++ = std::clamp<int64_t>(sum >> kBits, 0, 255);
    }
  }
  return result;
}

std::vector<double> triple(const nlohmann::json& config, const std::string& key) {
  auto numbers = setting<std::vector<double>>(config, key);
  if (numbers.size() != 3) throw std::runtime_error(key + " must be a list of 3 numbers");
  return numbers;
}

}  // namespace

Preprocessor::Preprocessor(const nlohmann::json& config)
    : mean_(triple(config, "pretrained_cfg/mean")),
      deviation_(triple(config, "pretrained_cfg/std")) {
  const std::vector<double> size = triple(config, "pretrained_cfg/input_size");
  if (size[0] != 3 || size[1] != size[2] || size[1] < 1 || size[1] > 4096) {
    throw std::runtime_error("input_size must be [3, n, n], with n from 1 to 4096");
  }
  side_ = std::llround(size[1]);
  const double share = setting<double>(config, "pretrained_cfg/crop_pct", 0.875);
  if (share < 0.1 || share > 1) throw std::runtime_error("crop_pct must be from 0.1 to 1");
  shorter_side_ = static_cast<int64_t>(static_cast<double>(side_) / share);
  const std::string method =
      setting<std::string>(config, "pretrained_cfg/interpolation", "bicubic");
  cubic_ = method == "bicubic";
  if (!cubic_ && method != "bilinear")
    throw std::runtime_error("interpolation must be bicubic or bilinear");
  if (setting<std::string>(config, "pretrained_cfg/crop_mode", "center") != "center") {
    throw std::runtime_error("crop_mode must be center");
  }
  if (std::count(deviation_.begin(), deviation_.end(), 0) != 0)
    throw std::runtime_error("std must not be 0");
}

Tensor Preprocessor::operator()(const Image& image) const {
  const auto resize = [&, shorter = std::min(image.height, image.width)](const Image& from) {
    return resize_rows(from, shorter_side_ * from.width / shorter, side_, cubic_);
  };
  Image square = resize(resize(image));
  const Tensor pixels =
      from_blob(square.pixels.data(), {side_, side_, 3}).to(DType::kFloat32) / 255;
  const auto per_channel = [](const std::vector<double>& x) { return tensor(x, DType::kFloat32); };
  return contiguous(((pixels - per_channel(mean_)) / per_channel(deviation_)).permute({2, 0, 1}));
}

Preprocessor load_preprocessor(const std::filesystem::path& folder) {
  return read_json(folder / "config.json",
                   [](const nlohmann::json& config) { return Preprocessor(config); });
}

}  // namespace examples
