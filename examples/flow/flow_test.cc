#include <png.h>

#include <cmath>
#include <vector>

#include "lamina/examples/common/testing.h"
#include "lamina/examples/flow/picture.h"
#include "lamina/examples/flow/search.h"

namespace examples {
namespace {

using namespace lamina;

double largest(const Tensor& x) { return max(abs(x)).item<double>(); }

TEST(Flow, ATaylorGreenVortexDecaysAsInTheory) {
  const Tensor vortex = outer(sin(2 * grid(24)), sin(2 * grid(24)));
  const Tensor later = compile(evolve)(Fluid(24, 0.05), vortex, 0.01, 100);
  EXPECT_LT(largest(later - std::exp(-8 * 0.05) * vortex), 1e-11);
}

// For ω = cos x + cos 2y, u = (-sin(2y) / 2, sin x), so u·∇ω = -(3/2) sin x sin 2y.
TEST(Flow, VorticityIsCarriedByItsOwnVelocity) {
  const Tensor x = grid(16);
  const Tensor y = x.unsqueeze(1);
  const Tensor start = cos(x) + cos(2 * y);
  const Fluid fluid(16, 0);
  const Tensor rate = (evolve(fluid, start, 1e-4, 1) - evolve(fluid, start, -1e-4, 1)) / 2e-4;
  EXPECT_LT(largest(rate - 1.5 * sin(x) * sin(2 * y)), 1e-7);
}

TEST(Flow, WithoutViscosityEnstrophyIsConserved) {
  const Fluid fluid(32, 0);
  const Tensor start = letter(fluid);
  const Tensor later = compile(evolve)(fluid, start, 0.01, 100);
  EXPECT_GT(largest(later - start), 0.5);
  EXPECT_NEAR((vector_norm(later) / vector_norm(start)).item<double>(), 1, 1e-9);
}

TEST(Flow, TheSearchReachesItsTarget) {
  const Fluid fluid(32, 0.001);
  const Tensor target = letter(fluid);
  std::vector<double> errors;
  const Tensor start = find_start(
      fluid, target,
      {.dt = 0.05, .steps = 20, .iterations = 30, .progress = [&](int64_t, double error) {
         errors.push_back(error);
       }});
  const Tensor miss = vector_norm(evolve(fluid, start, 0.05, 20) - target) / vector_norm(target);
  EXPECT_GT(errors.front(), 0.3);
  EXPECT_LT(miss.item<double>(), 1e-3);
  EXPECT_NEAR(errors.back(), miss.item<double>(), 1e-9);
}

TEST(Flow, APictureHasTheFieldsColoursWithYUpwards) {
  const std::filesystem::path folder = test_folder();
  const Tensor field = tensor({{2.0, 0.0}, {-1.0, 0.0}});
  write_picture(folder / "a.png", field, 1);
  png_image image = {};
  image.version = PNG_IMAGE_VERSION;
  std::vector<uint8_t> pixels(12);
  ASSERT_NE(png_image_begin_read_from_file(&image, (folder / "a.png").c_str()), 0);
  ASSERT_EQ(PNG_IMAGE_SIZE(image), pixels.size());
  ASSERT_NE(png_image_finish_read(&image, nullptr, pixels.data(), 0, nullptr), 0);
  EXPECT_EQ(pixels,
            std::vector<uint8_t>({33, 102, 172, 255, 255, 255, 178, 24, 43, 255, 255, 255}));
  EXPECT_TRUE(
      fails_with("cannot write", [&] { write_picture(folder / "no" / "a.png", field, 1); }));
}

}  // namespace
}  // namespace examples
