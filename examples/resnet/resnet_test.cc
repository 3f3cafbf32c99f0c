// A narrow random ResNet in timm's files, and made-up images.
#include <png.h>

#include <cstdio>

// It needs <cstdio> before it.
#include <jpeglib.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lamina/examples/common/test_shards.h"
#include "lamina/examples/common/testing.h"
#include "lamina/examples/resnet/model.h"
#include "lamina/examples/resnet/preprocess.h"
#include "lamina/io/io.h"
#include "test/support/support.h"

namespace examples {
namespace {

using namespace lamina;
namespace fs = std::filesystem;

constexpr char kConfig[] = R"({"architecture": "resnet18", "num_classes": 7, "pretrained_cfg": {
  "input_size": [3, 8, 8], "crop_pct": 0.8, "interpolation": "bicubic",
  "mean": [0.5, 0, 0], "std": [0.25, 1, 2]}})";

// Runs the network's definition in float64, and makes up each weight as it meets it.
class Reference {
 public:
  Tensor operator()(const Tensor& images, bool bottleneck) {
    Tensor x = relu(unit("conv1", "bn1", images.to(DType::kFloat64), 8, 7, 2));
    x = max_pool2d(x, 3, {.stride = 2, .padding = 1});
    for (int stage = 0; stage < 4; ++stage) {
      for (int i = 0; i < (bottleneck ? std::array{3, 4, 6, 3}[stage] : 2); ++i) {
        x = block(absl::StrCat("layer", stage + 1, ".", i, "."), x, 8 << stage,
                  stage > 0 && i == 0 ? 2 : 1, bottleneck);
      }
    }
    const Tensor features = mean(x, {2, 3});
    return (matmul(features, weight("fc.weight", randn({7, x.size(1)}) * 0.1).t()) +
            weight("fc.bias", randn({7})))
        .to(DType::kFloat32);
  }

  nn::StateDict state;

 private:
  Tensor weight(const std::string& name, const Tensor& value) {
    return (state[name] = value).to(DType::kFloat64);
  }

  Tensor unit(const std::string& conv, const std::string& norm, const Tensor& x, int64_t outputs,
              int side, int stride) {
    const Tensor w =
        randn({outputs, x.size(1), side, side}) / (side * std::sqrt(int64_t{x.size(1)}));
    const Tensor y = conv2d(x, weight(conv + ".weight", w), {}, {stride, side / 2});
    const auto get = [&](const char* name, double centre) {
      return weight(norm + name, rand({outputs}) + (centre - 0.5)).reshape({outputs, 1, 1});
    };
    state[norm + ".num_batches_tracked"] = tensor(9);
    return (y - get(".running_mean", 0)) / sqrt(get(".running_var", 1) + 1e-5) *
               get(".weight", 0.7) +
           get(".bias", 0);
  }

  Tensor block(const std::string& name, const Tensor& x, int width, int stride, bool bottleneck) {
    const auto numbered = [&](int i, const Tensor& in, int outputs, int side, int step) {
      return unit(absl::StrCat(name, "conv", i), absl::StrCat(name, "bn", i), in, outputs, side,
                  step);
    };
    const Tensor y =
        bottleneck
            ? numbered(3, relu(numbered(2, relu(numbered(1, x, width, 1, 1)), width, 3, stride)),
                       4 * width, 1, 1)
            : numbered(2, relu(numbered(1, x, width, 3, stride)), width, 3, 1);
    if (x.shape() == y.shape()) return relu(x + y);
    return relu(y + unit(name + "downsample.0", name + "downsample.1", x, y.size(1), 1, stride));
  }
};

TEST(ResNet, GivesTheLogitsOfItsDefinition) {
  const fs::path folder = test_folder();
  const Tensor images = randn({2, 3, 70, 61});
  const auto load_as = [&](const char* architecture) {
    write_file(folder / "config.json", absl::StrReplaceAll(kConfig, {{"resnet18", architecture}}));
    return load_resnet(folder);
  };
  for (const bool bottleneck : {true, false}) {
    Reference reference;
    const Tensor expected = reference(images, bottleneck);
    if (bottleneck) {
      write_shards(folder, reference.state);
    } else {
      io::save_safetensors(folder / "model.safetensors", reference.state);
    }
    const ResNet model = load_as(bottleneck ? "resnet50" : "resnet18");
    EXPECT_TRUE(test::close(model(images), expected));
    if (bottleneck) continue;
    EXPECT_TRUE(test::close(compile(model, {.fullgraph = true})(images), expected));
  }
  EXPECT_TRUE(fails_with("layer1.2.", [&] { load_as("resnet34"); }));
  EXPECT_TRUE(fails_with("the architecture is \"vit\"", [&] { load_as("vit"); }));
}

// Red rises along the rows and green down the columns, by 2 a pixel.
Image ramps(int64_t height, int64_t width) {
  Image image = {height, width};
  for (int64_t i = 0; i < height * width; ++i) {
    for (const int64_t value : {2 * (i % width), 2 * (i / width), int64_t{51}})
      image.pixels.push_back(value);
  }
  return image;
}

Preprocessor preprocessor(const std::string& from = "", const std::string& to = "") {
  const fs::path path = test_folder() / "config.json";
  write_file(path, absl::StrReplaceAll(kConfig, {{from, to}}));
  return load_preprocessor(path.parent_path());
}

TEST(Preprocessor, ResizesTheShorterSideAndKeepsTheCentre) {
  // 40 x 60 becomes 10 x 15, cut from row 1 and column 4. Output i is centred on the input 4i
  // + 1.5.
  const Tensor steps = arange(8).to(DType::kFloat32) * 8;
  const Tensor expected =
      stack({(((steps + 35) / 255 - 0.5) * 4).expand({8, 8}),
             ((steps + 11) / 255).unsqueeze(1).expand({8, 8}), full({8, 8}, 0.1)});
  EXPECT_TRUE(test::close(preprocessor()(ramps(40, 60)), expected));
  EXPECT_TRUE(test::close(preprocessor("bicubic", "bilinear")(ramps(40, 60)), expected));
  EXPECT_TRUE(test::close(preprocessor()(ramps(1, 1))[2], expected[2]));
  EXPECT_TRUE(fails_with("config.json: crop_pct", [] { preprocessor("0.8", "0"); }));
  EXPECT_TRUE(fails_with("std must be a list of 3", [] { preprocessor("1, 2]", "1]"); }));
}

TEST(Preprocessor, WeighsNeighboursByTheCubic) {
  Image image = {5, 5, std::vector<uint8_t>(75, 100)};
  for (int i = 0; i < 5; ++i) image.pixels[(5 * i + 2) * 3 + 1] = 228;
  // At a quarter, three and five quarters of a pixel the cubic is 111, 29 and -9 in 128.
  EXPECT_TRUE(test::close(preprocessor()(image)[1][0].slice(0, 1, 7) * 255,
                          tensor({91.0, 129.0, 211.0, 211.0, 129.0, 91.0})));
}

TEST(Image, ReadsPngFilesOfEachKind) {
  const fs::path path = test_folder() / "image.png";
  const auto through_file = [&](uint32_t format, const std::vector<uint8_t>& data) {
    png_image png = {.version = PNG_IMAGE_VERSION,
                     .width = 2,
                     .height = 1,
                     .format = format,
                     .colormap_entries = 2};
    const uint8_t palette[] = {1, 2, 3, 4, 5, 6};
    EXPECT_NE(png_image_write_to_file(&png, path.c_str(), 0, data.data(), 0, palette), 0);
    return read_image(path).pixels;
  };
  const std::vector<uint8_t> colours = {1, 2, 3, 4, 5, 6};
  EXPECT_EQ(through_file(PNG_FORMAT_RGBA, {1, 2, 3, 0, 4, 5, 6, 99}), colours);
  EXPECT_EQ(through_file(PNG_FORMAT_RGB_COLORMAP, {0, 1}), colours);
  EXPECT_EQ(through_file(PNG_FORMAT_GRAY, {7, 9}), (std::vector<uint8_t>{7, 7, 7, 9, 9, 9}));
  fs::resize_file(path, 40);
  EXPECT_TRUE(fails_with("Premature end", [&] { read_image(path); }));
  write_file(path, "GIF89a");
  EXPECT_TRUE(fails_with("neither a JPEG nor a PNG", [&] { read_image(path); }));
}

TEST(Image, ReadsAJpegFileUnlessItIsCutShort) {
  const fs::path path = test_folder() / "image.jpg";
  Image image = ramps(40, 60);
  jpeg_error_mgr errors;
  jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  FILE* file = std::fopen(path.c_str(), "wb");
  jpeg_stdio_dest(&jpeg, file);
  jpeg.image_height = 40;
  jpeg.image_width = 60;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 100, TRUE);
  jpeg_start_compress(&jpeg, TRUE);
  for (size_t i = 0; i < 40; ++i) {
    JSAMPROW row = &image.pixels[180 * i];
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  std::fclose(file);

  const Image read = read_image(path);
  EXPECT_EQ(read.width, 60);
  const Tensor error = tensor(read.pixels, DType::kFloat32) - tensor(image.pixels, DType::kFloat32);
  EXPECT_LE(amax(abs(error)).item<double>(), 4);
  fs::resize_file(path, fs::file_size(path) - 100);
  EXPECT_TRUE(fails_with("Premature end", [&] { read_image(path); }));
}

}  // namespace
}  // namespace examples
