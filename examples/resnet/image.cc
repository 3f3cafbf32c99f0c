// Both libraries report an error by longjmp. So whatever has a destructor lives outside the
// functions that call setjmp.
#include "lamina/examples/resnet/image.h"

#include <png.h>

#include <csetjmp>
#include <cstdio>
#include <cstring>
#include <stdexcept>

// These need <cstdio> before them.
#include <jpeglib.h>
// And this needs that.
#include <jerror.h>

#include "lamina/examples/common/text_file.h"

namespace examples {
namespace {

void make_room(Image& image, int64_t height, int64_t width, int64_t channels) {
  if (height * width > int64_t{1} << 27) {
    throw std::runtime_error("it has " + std::to_string(width) + " x " + std::to_string(height) +
                             " pixels, and the limit is 2^27");
  }
  image = {height, width, std::vector<uint8_t>(height * width * channels)};
}

class JpegReader {
 public:
  JpegReader() = default;
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;
  ~JpegReader() { jpeg_destroy_decompress(&info_); }

  void read(const std::string& bytes, Image& image) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = &escape_;
    errors_.error_exit = [](j_common_ptr info) {
      std::longjmp(*static_cast<std::jmp_buf*>(info->client_data), 1);
    };
    // The library would go on after these, and make up the missing pixels.
    errors_.emit_message = [](j_common_ptr info, int /*level*/) {
      const int code = info->err->msg_code;
      if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER) info->err->error_exit(info);
    };
    if (setjmp(escape_) != 0) {
      char cause[JMSG_LENGTH_MAX];
      errors_.format_message(reinterpret_cast<j_common_ptr>(&info_), cause);
      throw std::runtime_error(cause);
    }
    jpeg_create_decompress(&info_);
    jpeg_mem_src(&info_, reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size());
    jpeg_read_header(&info_, TRUE);
    const int64_t channels = info_.num_components == 4 ? 4 : 3;
    info_.out_color_space = channels == 4 ? JCS_CMYK : JCS_RGB;
    make_room(image, info_.image_height, info_.image_width, channels);
    jpeg_start_decompress(&info_);
    for (int64_t i = 0; i < image.height; ++i) {
      JSAMPROW row = &image.pixels[i * image.width * channels];
      jpeg_read_scanlines(&info_, &row, 1);
    }
    if (channels == 4) from_inks(image.pixels);
  }

 private:
  // Files hold 255 for no ink.
  static void from_inks(std::vector<uint8_t>& pixels) {
    const size_t count = pixels.size() / 4;
    for (size_t i = 0; i < count; ++i) {
      const int black = pixels[4 * i + 3];
      for (size_t c = 0; c < 3; ++c) pixels[3 * i + c] = (pixels[4 * i + c] * black + 127) / 255;
    }
    pixels.resize(3 * count);
  }

  jpeg_decompress_struct info_ = {};
  jpeg_error_mgr errors_ = {};
  std::jmp_buf escape_ = {};
};

class PngReader {
 public:
  PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  void read(const std::string& bytes, Image& image) {
    const auto on_error = [](png_structp png, const char* cause) {
      static_cast<PngReader*>(png_get_error_ptr(png))->cause_ = cause;
      png_longjmp(png, 1);
    };
    png_ = png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                  [](png_structp, const char*) {});
    info_ = png_create_info_struct(png_);
    if (info_ == nullptr) throw std::bad_alloc();
    if (setjmp(png_jmpbuf(png_)) != 0) throw std::runtime_error(cause_);
    rest_ = bytes;
    png_set_read_fn(png_, &rest_, [](png_structp png, png_bytep out, size_t count) {
      auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
      if (count > rest.size()) png_error(png, "Premature end of PNG file");
      std::memcpy(out, rest.data(), count);
      rest.remove_prefix(count);
    });
    png_read_info(png_, info_);
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_strip_alpha(png_);
    png_set_gray_to_rgb(png_);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    make_room(image, png_get_image_height(png_, info_), png_get_image_width(png_, info_), 3);
    for (int64_t i = 0; i < passes * image.height; ++i) {
      png_read_row(png_, &image.pixels[i % image.height * image.width * 3], nullptr);
    }
  }

 private:
  png_structp png_ = nullptr;
  png_infop info_ = nullptr;
  std::string_view rest_;
  std::string cause_;
};

}  // namespace

Image read_image(const std::string& path) {
  const std::string bytes = read_file(path);
  Image image;
  try {
    if (bytes.starts_with("\xFF\xD8")) {
      JpegReader().read(bytes, image);
    } else if (bytes.starts_with("\x89PNG")) {
      PngReader().read(bytes, image);
    } else {
      throw std::runtime_error("it is neither a JPEG nor a PNG file");
    }
  } catch (const std::runtime_error& error) {
    throw std::runtime_error("cannot read the image " + path + ": " + error.what());
  }
  return image;
}

}  // namespace examples
