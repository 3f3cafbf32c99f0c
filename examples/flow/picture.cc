#include "lamina/examples/flow/picture.h"

#include <png.h>

#include <stdexcept>

namespace examples {

using namespace lamina;

void write_picture(const std::filesystem::path& path, const Tensor& field, double limit) {
  const Tensor level = clamp(field.flip(0) / limit, -1, 1).unsqueeze(-1);
  const Tensor tint = where(level > 0, tensor({178, 24, 43}), tensor({33, 102, 172}));
  const Tensor pixels = round(255 + abs(level) * (tint - 255)).to(DType::kUInt8);
  png_image image = {};
  image.version = PNG_IMAGE_VERSION;
  image.width = static_cast<int64_t>(field.size(1));
  image.height = static_cast<int64_t>(field.size(0));
  image.format = PNG_FORMAT_RGB;
  if (png_image_write_to_file(&image, path.c_str(), 0, pixels.data_ptr<const uint8_t>(), 0,
                              nullptr) == 0)
    throw std::runtime_error("cannot write " + path.string() + ": " + image.message);
}

}  // namespace examples
