// Draws a field as a PNG file.
#pragma once

#include <filesystem>

#include "lamina/lamina.h"

namespace examples {

// `limit` is full red, -`limit` full blue, and 0 white. The first row of `field` is at the bottom.
// Throws std::runtime_error if the file cannot be written.
void write_picture(const std::filesystem::path& path, const lamina::Tensor& field, double limit);

}  // namespace examples
