#include "lamina/examples/mpc/drawing.h"

#include "absl/strings/str_format.h"

namespace examples {

std::string draw_flights(const lamina::Tensor& course, const lamina::Tensor& guessed,
                         const lamina::Tensor& tuned) {
  constexpr double kPixelsPerMetre = 140;
  std::string svg =
      R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="-360 -240 720 440" font-family="sans-serif">)"
      "\n"
      R"(<rect x="-360" y="-240" width="720" height="440" fill="white"/>)"
      "\n";
  int label_at = -330;
  const auto draw = [&](const lamina::Tensor& states, const char* label, const char* colour) {
    const std::vector<double> points =
        (states.slice(1, 0, 2) * kPixelsPerMetre).to_vector<double>();
    absl::StrAppendFormat(&svg, R"(<polyline fill="none" stroke-width="2" stroke="%s" points=")",
                          colour);
    for (size_t i = 0; i < points.size(); i += 2)
      absl::StrAppendFormat(&svg, "%.1f,%.1f ", points[i], -points[i + 1]);
    absl::StrAppendFormat(&svg, "\"/>\n<text x=\"%d\" y=\"-205\" fill=\"%s\">%s</text>\n", label_at,
                          colour, label);
    label_at += 230;
  };
  draw(course, "Course, from above", "gray");
  draw(guessed, "With guessed weights", "darkorange");
  draw(tuned, "With tuned weights", "steelblue");
  return svg + "</svg>\n";
}

}  // namespace examples
