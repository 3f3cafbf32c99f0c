// Flights as an SVG picture.
#pragma once

#include <string>

#include "lamina/lamina.h"

namespace examples {

// The course and two flights, seen from above. Each has a row for each step that starts with the
// position.
std::string draw_flights(const lamina::Tensor& course, const lamina::Tensor& guessed,
                         const lamina::Tensor& tuned);

}  // namespace examples
