// JPEG and PNG files as pixels.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace examples {

struct Image {
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;  // Red, green and blue, row by row.
};

// Grey, palette and CMYK images become RGB. Transparency, colour profiles and the camera's
// orientation are ignored. A damaged file, or one of more than 2^27 pixels, is an error.
Image read_image(const std::string& path);

}  // namespace examples
