// Convolutions by 3 x 3 kernels in Winograd's form F(2 x 2, 3 x 3): 16 products for each square of
// four outputs, in place of 36.
//
// The 4 x 4 inputs under a square, and the kernel, each become 16 points. Each point is then a
// matrix product, [squares, inputs] by [inputs, outputs], and 16 of its results give the square.
// Vectors run along the channels, so they are full however small the image is. Only halves and sums
// are taken, and an output is made only of the inputs in its own window.
#pragma once

#include <atomic>

#include "lamina/backends/cpu/simd/tiles.h"
#include "lamina/backends/cpu/simd/transpose.h"
#include "lamina/backends/cpu/threads/grain.h"
#include "lamina/backends/cpu/threads/scratch.h"

namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET {

class Winograd {
  using P = Packet<float>;
  using Tile = Tiles<float>;

 public:
  explicit Winograd(const Convolution3x3& c) : c_(c), depth_(depth_for(c)) {}

  // Returns whether every output is finite.
  bool run() {
    const int64_t rows = ceil_div(c_.y_height, 2);
    const int64_t columns = ceil_div(c_.y_width, 2);
    // An element's bits do not depend on its block, so the blocks can suit the threads.
    const int64_t across = ceil_div(columns, kMostSquares / 4);
    const int64_t width = ceil_div(columns, across);
    int64_t down = ceil_div(rows, kMostSquares / width);
    int64_t deep = ceil_div(c_.examples, std::max<int64_t>(kMostSquares / (rows * width), 1));
    const int64_t threads = thread_count();
    if (across * down * deep % threads != 0) {
      if (down >= 2 * threads) down = std::min(round_up(down, threads), rows);
      if (deep >= 2 * threads) deep = std::min(round_up(deep, threads), c_.examples);
    }
    const int64_t count = across * down * deep;
    const int64_t cost =
        product_cost(kPoints * c_.examples * rows * columns / count, c_.outputs, c_.inputs);
    // The threads take whole blocks, unless runs of panels keep more of them busy. Each run then
    // transforms the images for itself, which costs less than fetching them from another core.
    const int64_t panels = ceil_div(c_.outputs, kPanel);
    const bool whole = shares_whole(count, cost) ||
                       ceil_div(count, threads) * panels <= count * ceil_div(panels, threads);
    const int64_t runs = whole ? 1 : std::min(threads, panels);
    share(runs * count, cost / runs, [&](int64_t begin, int64_t end) {
      for (int64_t task = begin; task < end; ++task) {
        const int64_t i = task % count;
        convolve({part(c_.examples, deep, i / across / down), part(rows, down, i / across % down),
                  part(columns, across, i % across)},
                 part(panels, runs, task / count));
      }
    });
    return finite_.load(std::memory_order_relaxed);
  }

 private:
  static constexpr int64_t kPoints = 16;
  static constexpr int64_t kTaps = 9;
  static constexpr int64_t kWidth = Tile::kWidth;
  static constexpr int64_t kPanel = Tile::kPanel;
  static constexpr int64_t kLine = 64 / sizeof(float);
  // The kernels' points for one panel of outputs and this many inputs stay in the second-level
  // cache. They are made again for each block of squares, which is cheaper than keeping them all.
  static constexpr int64_t kMostDepth = kPanel <= 16 ? 128 : 64;
  static constexpr int64_t kMostSquares = 128;

  // With few squares the time goes to streaming the kernels, which needs room in that cache too.
  static int64_t depth_for(const Convolution3x3& c) {
    constexpr int64_t kFewPositions = 128;
    const bool streams = c.examples * c.y_height * c.y_width <= kFewPositions && kPanel > kLine;
    const int64_t most = streams ? kMostDepth / 2 : kMostDepth;
    return round_up(ceil_div(c.inputs, ceil_div(c.inputs, most)), kLine);
  }

  struct Range {
    int64_t size() const { return end - begin; }
    int64_t begin;
    int64_t end;
  };

  static Range part(int64_t count, int64_t parts, int64_t index) {
    return {count * index / parts, count * (index + 1) / parts};
  }

  // A range of squares along each dim.
  struct Block {
    int64_t size() const { return examples.size() * rows.size() * columns.size(); }
    Range examples;
    Range rows;
    Range columns;
  };

  // A matrix for each point. The extra line keeps them out of each other's sets in the cache.
  struct Points {
    Points(int64_t rows, int64_t columns, int64_t stacks = 1)
        : step(rows * columns + kLine), memory(stacks * kPoints * step) {}
    float* of(int64_t point, int64_t stack = 0) const {
      return memory.data() + (stack * kPoints + point) * step;
    }

    const int64_t step;
    const Scratch<float> memory;
  };

  void convolve(const Block& block, Range panels) {
    const int64_t squares = block.size();
    const Points images(squares, depth_, ceil_div(c_.inputs, depth_));
    transform_images(block, images);
    const Points kernels(depth_, kPanel);
    const Points sums(squares, kPanel);
    for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
      const Range outputs = {panel * kPanel, std::min((panel + 1) * kPanel, c_.outputs)};
      multiply(squares, outputs, images, kernels, sums);
      transform_sums(block, outputs, sums);
    }
  }

  void multiply(int64_t squares, Range outputs, const Points& images, const Points& kernels,
                const Points& sums) const {
    for (int64_t first = 0; first < c_.inputs; first += depth_) {
      const Range inputs = {first, std::min(first + depth_, c_.inputs)};
      transform_kernels(outputs, inputs, kernels);
      Fetcher next = kernels_after(outputs, inputs);
      // Between fetches comes about as much work as one tile of the greatest depth.
      const int64_t height = Tile::kRows * (kMostDepth / depth_);
      const int64_t lines = ceil_div(next.lines(), kPoints * ceil_div(squares, height));
      const int64_t width = round_up(outputs.size(), kWidth);
      for (int64_t point = 0; point < kPoints; ++point) {
        const Product<float> p = {squares,
                                  width,
                                  inputs.size(),
                                  {images.of(point, first / depth_), depth_, 1},
                                  {kernels.of(point), kPanel, 1},
                                  sums.of(point),
                                  kPanel,
                                  first > 0};
        for (int64_t i = 0, rows = 0; i < squares; i += rows) {
          rows = Tile::next_height(squares - i, height);
          next.fetch(lines);
          Tile::down(window(p, i, rows, 0, width));
        }
      }
    }
  }

  const float* kernel(int64_t output, int64_t input) const {
    return c_.w + (output * c_.inputs + input) * kTaps;
  }

  // A prefetcher for the kernels that are transformed next.
  Fetcher kernels_after(Range outputs, Range inputs) const {
    const int64_t input = inputs.end < c_.inputs ? inputs.end : 0;
    const int64_t output = input > 0 ? outputs.begin : outputs.end % c_.outputs;
    return {kernel(output, input), std::min(kPanel, c_.outputs - output),
            std::min(depth_, c_.inputs - input) * kTaps, c_.inputs * kTaps};
  }

  void transform_kernels(Range outputs, Range inputs, const Points& points) const {
    // The kernels of more outputs than this would evict each other from the first-level cache.
    constexpr int64_t kOutputs = std::min(kPanel, kLine);
    constexpr int64_t kInputs = 16;
    alignas(64) float taps[kInputs * kTaps * kOutputs];
    for (int64_t left = 0; left < outputs.size(); left += kOutputs) {
      const int64_t width = std::min(kOutputs, outputs.size() - left);
      if (width % kWidth != 0) std::fill(std::begin(taps), std::end(taps), 0.0F);
      for (int64_t first = inputs.begin; first < inputs.end; first += kInputs) {
        const int64_t count = std::min(kInputs, inputs.end - first);
        transpose<P>(taps, kOutputs, kernel(outputs.begin + left, first), c_.inputs * kTaps,
                     count * kTaps, width);
        float* out = points.of(0) + (first - inputs.begin) * kPanel + left;
        for (int64_t i = 0; i < count; ++i, out += kPanel) {
          for (int64_t v = 0; v < width; v += kWidth) {
            transform_kernel(out + v, points.step, taps + i * kTaps * kOutputs + v, kOutputs);
          }
        }
      }
    }
  }

  static void transform_kernel(float* out, int64_t step, const float* taps, int64_t pitch) {
    const auto spread = [half = splat<P>(0.5)](P a, P b, P c) {
      const P ends = (a + c) * half;
      const P middle = b * half;
      return Four{{a, ends + middle, ends - middle, c}};
    };
    const auto row = [&](int64_t r) {
      const float* in = taps + 3 * r * pitch;
      return spread(load<P>(in), load<P>(in + pitch), load<P>(in + 2 * pitch));
    };
    const Four rows[] = {row(0), row(1), row(2)};
#pragma GCC unroll 4
    for (int q = 0; q < 4; ++q) {
      spread(rows[0].at[q], rows[1].at[q], rows[2].at[q]).store_to(out + q * step, 4 * step);
    }
  }

  void transform_images(const Block& block, const Points& points) const {
    // The inputs under the block, with channels last and zeros for the padding.
    const Range rows = {2 * block.rows.begin - c_.top, 2 * block.rows.end + 2 - c_.top};
    const Range columns = {2 * block.columns.begin - c_.left, 2 * block.columns.end + 2 - c_.left};
    const Range inside = {std::max<int64_t>(columns.begin, 0), std::min(columns.end, c_.x_width)};
    const int64_t pitch = columns.size() * kLine;
    const Scratch<float> patch(rows.size() * pitch);
    std::fill_n(patch.data(), rows.size() * pitch, 0.0F);
    const int64_t plane = c_.x_height * c_.x_width;
    for (int64_t first = 0; first < c_.inputs; first += kLine) {
      float* out = points.of(0, first / depth_) + first % depth_;
      for (int64_t n = block.examples.begin; n < block.examples.end; ++n) {
        const float* image = c_.x + n * c_.x_step + first * plane;
        for (int64_t i = std::max<int64_t>(rows.begin, 0);
             i < std::min(rows.end, c_.x_height) && inside.size() > 0; ++i) {
          transpose<P>(
              patch.data() + (i - rows.begin) * pitch + (inside.begin - columns.begin) * kLine,
              kLine, image + i * c_.x_width + inside.begin, plane, inside.size(),
              std::min(kLine, c_.inputs - first));
        }
        for (int64_t i = 0; i < block.rows.size(); ++i) {
          for (int64_t j = 0; j < block.columns.size(); ++j, out += depth_) {
            transform_square(out, points.step, patch.data() + 2 * (i * pitch + j * kLine), pitch);
          }
        }
      }
    }
  }

  static void transform_square(float* out, int64_t step, const float* in, int64_t pitch) {
    const auto spread = [](P a, P b, P c, P d) { return Four{{a - c, b + c, c - b, b - d}}; };
    for (int64_t v = 0; v < kLine; v += kWidth) {
      const auto row = [&](int64_t r) {
        const float* at = in + r * pitch + v;
        return spread(load<P>(at), load<P>(at + kLine), load<P>(at + 2 * kLine),
                      load<P>(at + 3 * kLine));
      };
      const Four rows[] = {row(0), row(1), row(2), row(3)};
#pragma GCC unroll 4
      for (int q = 0; q < 4; ++q) {
        spread(rows[0].at[q], rows[1].at[q], rows[2].at[q], rows[3].at[q])
            .store_to(out + q * step + v, 4 * step);
      }
    }
  }

  void transform_sums(const Block& block, Range outputs, const Points& sums) {
    // Two rows of the result, with channels last.
    const int64_t pitch = 2 * block.columns.size() * kPanel;
    const Scratch<float> lines(2 * pitch);
    const int64_t left = 2 * block.columns.begin;
    const int64_t plane = c_.y_height * c_.y_width;
    const int64_t step = sums.step;
    const float* in = sums.of(0);
    P zeros = {};  // Stays zero unless a result is not finite.
    for (int64_t n = block.examples.begin; n < block.examples.end; ++n) {
      for (int64_t top = 2 * block.rows.begin; top < 2 * block.rows.end; top += 2) {
        for (int64_t j = 0; j < block.columns.size(); ++j, in += kPanel) {
          for (int64_t v = 0; v < outputs.size(); v += kWidth) {
            Four halves[2];
#pragma GCC unroll 4
            for (int q = 0; q < 4; ++q) {
              const auto at = [&](int64_t r) { return load<P>(in + (4 * r + q) * step + v); };
              halves[0].at[q] = at(0) + (at(1) + at(2));
              halves[1].at[q] = (at(1) - at(2)) - at(3);
            }
#pragma GCC unroll 2
            for (int r = 0; r < 2; ++r) {
              const P* at = halves[r].at;
              const P pair[] = {at[0] + (at[1] + at[2]), (at[1] - at[2]) - at[3]};
              zeros = eigen::pmadd(pair[0] + pair[1], P{}, zeros);
              store(lines.data() + r * pitch + 2 * j * kPanel + v, pair[0]);
              store(lines.data() + r * pitch + (2 * j + 1) * kPanel + v, pair[1]);
            }
          }
        }
        for (int64_t i = top; i < std::min(top + 2, c_.y_height); ++i) {
          transpose<P>(c_.y + n * c_.y_step + outputs.begin * plane + i * c_.y_width + left, plane,
                       lines.data() + (i - top) * pitch, kPanel, outputs.size(),
                       std::min(2 * block.columns.end, c_.y_width) - left);
        }
      }
    }
    if (eigen::predux(zeros) != 0) finite_.store(false, std::memory_order_relaxed);
  }

  struct Four {
    void store_to(float* out, int64_t step) const {
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) store(out + i * step, at[i]);
    }
    P at[4];
  };

  const Convolution3x3 c_;
  // How many channels are summed before being added to the result. Only this decides its bits.
  const int64_t depth_;
  std::atomic<bool> finite_ = true;
};

}  // namespace lamina::internal::cpu::LAMINA_INSTRUCTION_SET
