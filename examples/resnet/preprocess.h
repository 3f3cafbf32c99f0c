// What timm does to an image before a model sees it: resize, crop the centre, normalise.
#pragma once

#include <filesystem>
#include <vector>

#include <nlohmann/json_fwd.hpp>

#include "lamina/examples/resnet/image.h"
#include "lamina/lamina.h"

namespace examples {

class Preprocessor {
 public:
  // Follows the "pretrained_cfg" of a timm model's config.json.
  explicit Preprocessor(const nlohmann::json& config);

  // float32 [3, side, side]. The resized pixels are those that Pillow gives.
  lamina::Tensor operator()(const Image& image) const;

 private:
  int64_t side_;
  // Of the image after resizing.
  int64_t shorter_side_;
  bool cubic_;
  std::vector<double> mean_;
  std::vector<double> deviation_;
};

// That of the model in a folder.
Preprocessor load_preprocessor(const std::filesystem::path& folder);

}  // namespace examples
