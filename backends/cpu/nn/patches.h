// The patch matrix of an image, which turns a convolution into a matrix product. It has a row for
// each channel and tap of the kernel, and a column for each output position. It is built for one
// band of output rows at a time, so that it stays in the cache.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <type_traits>
#include <vector>

namespace lamina::internal::cpu {

// How the kernel moves along one spatial dim.
struct Sweep {
  // The input position under `tap`, for output `i`.
  int64_t source(int64_t i, int64_t tap) const { return i * stride + tap * dilation - padding; }
  // The first output whose source is at least `position`, or the number of outputs.
  int64_t first_reaching(int64_t position, int64_t tap) const {
    return std::clamp<int64_t>((position - source(0, tap) + stride - 1) / stride, 0, outputs);
  }
  bool is_identity() const { return taps == 1 && stride == 1 && padding == 0 && inputs == outputs; }

  int64_t inputs;
  int64_t outputs;
  int64_t taps;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
};

// The input that a tap reads for one output, the tap `period` later reads `shift` outputs earlier.
// So the matrix needs rows for only `period` taps of each kernel column, if those rows cover
// `extra` more outputs.
struct Overlap {
  // No overlap.
  explicit Overlap(int64_t taps) : period(taps) {}
  explicit Overlap(const Sweep& sweep)
      : period(std::min(sweep.stride / std::gcd(sweep.stride, sweep.dilation), sweep.taps)),
        shift(sweep.dilation / std::gcd(sweep.stride, sweep.dilation)),
        extra((sweep.taps - 1) / period * shift) {}

  // The sweep that fills those extended rows.
  Sweep merged(Sweep sweep) const {
    sweep.taps = period;
    sweep.outputs += extra;
    return sweep;
  }

  int64_t period;
  int64_t shift = 0;
  int64_t extra = 0;  // How many more outputs an extended row covers.
};

// The output rows from `top` to just before `bottom`.
struct Band {
  int64_t top;
  int64_t bottom;
};

template <class T>
class Patches {
 public:
  // Images are contiguous, and have `channels` planes. The matrix's rows are `row_stride` apart.
  Patches(const Sweep& rows, const Sweep& columns, int64_t channels, int64_t row_stride)
      : rows_(rows), columns_(columns), channels_(channels), row_stride_(row_stride) {
    for (int64_t p = 0; p < rows.taps; ++p) {
      for (int64_t q = 0; q < columns.taps; ++q) {
        taps_.push_back({{rows.first_reaching(0, p), rows.first_reaching(rows.inputs, p)},
                         columns.first_reaching(0, q),
                         columns.first_reaching(columns.inputs, q),
                         rows.source(0, p) * columns.inputs + columns.source(0, q)});
      }
    }
  }

  int64_t depth() const { return channels_ * std::ssize(taps_); }
  int64_t width(Band band) const { return (band.bottom - band.top) * columns_.outputs; }

  // Fills matrix [depth, width].
  void extract(const T* image, Band band, T* matrix) const {
    const int64_t line = columns_.outputs;
    const int64_t step = columns_.stride;
    const int64_t pitch = rows_.stride * columns_.inputs;
    visit(image, band, matrix, [&](const Tap& tap, Band inside, const T* in, T* row, T* out) {
      const int64_t height = inside.bottom - inside.top;
      const int64_t length = tap.right - tap.left;
      std::fill(row, out, T(0));
      std::fill(out + height * line, row + width(band), T(0));
      if (height == 0) return;
      if (step == 1 && pitch == line) {
        // One copy serves all the lines. What it writes into their padding is cleared below.
        std::memcpy(out + tap.left, in, ((height - 1) * line + length) * sizeof(T));
      } else if (step == 1) {
        for (int64_t i = 0; i < height; ++i) {
          std::memcpy(out + i * line + tap.left, in + i * pitch, length * sizeof(T));
        }
      } else {
        const auto pick = [&](auto step) {
          for (int64_t i = 0; i < height; ++i) {
            for (int64_t j = 0; j < length; ++j) {
              out[i * line + tap.left + j] = in[i * pitch + j * step];
            }
          }
        };
        // The compiler vectorises the usual stride, if it is a constant.
        step == 2 ? pick(std::integral_constant<int64_t, 2>()) : pick(step);
      }
      const auto clear_columns = [&](int64_t first, int64_t end) {
        for (int64_t j = first; j < end; ++j) {
          for (int64_t i = 0; i < height; ++i) out[i * line + j] = 0;
        }
      };
      clear_columns(0, tap.left);
      clear_columns(tap.right, line);
    });
  }

  // The transpose: adds each element of the matrix to its place in the image.
  void accumulate(T* image, Band band, const T* matrix) const {
    const int64_t line = columns_.outputs;
    const int64_t step = columns_.stride;
    const int64_t pitch = rows_.stride * columns_.inputs;
    visit(image, band, matrix, [&](const Tap& tap, Band inside, T* out, const T*, const T* in) {
      for (int64_t i = 0; i < inside.bottom - inside.top; ++i) {
        for (int64_t j = 0; j < tap.right - tap.left; ++j) {
          out[i * pitch + j * step] += in[i * line + tap.left + j];
        }
      }
    });
  }

 private:
  // The outputs for which a tap lies inside the image, and its offset in a plane for output (0, 0).
  struct Tap {
    Band rows;
    int64_t left;
    int64_t right;
    int64_t offset;
  };

  // For each row of the matrix, calls `body` with its tap, the part of the band that is inside the
  // image, the first element of the image under that, the row, and where the part starts in it.
  template <class Image, class Matrix, class Body>
  void visit(Image* image, Band band, Matrix* row, Body body) const {
    for (int64_t c = 0; c < channels_; ++c, image += rows_.inputs * columns_.inputs) {
      for (const Tap& tap : taps_) {
        const Band inside = {std::max(band.top, tap.rows.top),
                             std::min(band.bottom, tap.rows.bottom)};
        if (inside.top >= inside.bottom || tap.left >= tap.right) {
          body(tap, Band{}, image, row, row);
        } else {
          const int64_t first =
              tap.offset + inside.top * rows_.stride * columns_.inputs + tap.left * columns_.stride;
          body(tap, inside, image + first, row, row + width({band.top, inside.top}));
        }
        row += row_stride_;
      }
    }
  }

  Sweep rows_;
  Sweep columns_;
  int64_t channels_;
  int64_t row_stride_;
  std::vector<Tap> taps_;
};

}  // namespace lamina::internal::cpu
