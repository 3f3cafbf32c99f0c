#include "lamina/backends/cpu/arrays/map.h"

#include <algorithm>

#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/arrays/loop_nest.h"

namespace lamina::internal::cpu {
namespace {

constexpr int64_t cost_of(bool costly) { return costly ? 8 : 1; }

// The two innermost axes of a call, which one loop or a few tiles cover. The output is array 0.
class Planes {
 public:
  Planes(MapLoop loop, const Dense& out, absl::Span<const MapOperand> operands, LoopNest& nest)
      : loop_(loop),
        count_(operands.size()),
        columns_(nest.take_inner()),
        rows_(nest.take_inner()),
        out_(out.bytes()),
        out_bytes_(element_size(out.dtype())) {
    for (size_t i = 0; i < count_; ++i) {
      const Dense* tensor = operands[i].tensor;
      in_[i] = tensor != nullptr ? tensor->bytes()
                                 : reinterpret_cast<const std::byte*>(&operands[i].bits);
      in_bytes_[i] = tensor != nullptr ? element_size(tensor->dtype()) : 0;
    }
  }

  void run(const LoopNest& nest, bool costly) const {
    const bool flattens = costly && columns_.size < kShortRow && rows_.size > 1;
    if (flattens || !has_whole_rows() ||
        *std::max_element(columns_.strides.begin(), columns_.strides.end()) > 1) {
      return run_tiles(nest, flattens);
    }
    Source sources[kMostMapOperands];
    for (size_t i = 0; i < count_; ++i) {
      sources[i] = {nullptr, columns_.strides[i + 1] == 0, rows_.strides[i + 1]};
    }
    nest.for_each([&](const Offsets& at) {
      for (size_t i = 0; i < count_; ++i) sources[i].data = in_[i] + at[i + 1] * in_bytes_[i];
      loop_(out_ + at[0] * out_bytes_, sources, rows_.size, columns_.size);
    });
  }

 private:
  static constexpr int64_t kShortRow = 64;
  static constexpr int64_t kTile = 2048;

  // A thread's chunk may cover only part of each row.
  bool has_whole_rows() const { return rows_.size == 1 || rows_.strides[0] == columns_.size; }

  [[gnu::noinline]] void run_tiles(const LoopNest& nest, bool flattens) const {
    // A tile of a transposed operand is tall enough to use the cache lines that it touches.
    const int64_t width = std::min(columns_.size, kTile / std::min<int64_t>(rows_.size, 16));
    const int64_t height = kTile / width;
    nest.for_each([&](const Offsets& plane) {
      for (int64_t top = 0; top < rows_.size; top += height) {
        for (int64_t left = 0; left < columns_.size; left += width) {
          Offsets at = plane;
          for (size_t i = 0; i <= count_; ++i) {
            at[i] += top * rows_.strides[i] + left * columns_.strides[i];
          }
          run_tile(at, std::min(height, rows_.size - top), std::min(width, columns_.size - left),
                   flattens);
        }
      }
    });
  }

  // Gathers the operands that the loop cannot read in place.
  void run_tile(const Offsets& at, int64_t height, int64_t width, bool flattens) const {
    alignas(kAlignment) uint64_t gathered[kMostMapOperands][kTile];
    Source sources[kMostMapOperands];
    bool flat = true;
    for (size_t i = 0; i < count_; ++i) {
      const int64_t stride = columns_.strides[i + 1];
      const int64_t row_stride = rows_.strides[i + 1];
      sources[i] = {in_[i] + at[i + 1] * in_bytes_[i], stride == 0, row_stride};
      const bool is_one_run = stride <= 1 && row_stride == stride * width;
      if (stride > 1 || (flattens && !is_one_run)) {
        copy_block(in_bytes_[i], gathered[i], sources[i].data, {height, {width, row_stride}},
                   {width, {1, stride}});
        sources[i] = {gathered[i], false, width};
      } else {
        flat &= is_one_run;
      }
    }
    std::byte* out = out_ + at[0] * out_bytes_;
    if (height == 1 || width == rows_.strides[0]) {
      return loop_(out, sources, flat ? 1 : height, flat ? height * width : width);
    }
    for (int64_t row = 0; row < height; ++row) {
      Source in_row[kMostMapOperands];
      for (size_t i = 0; i < count_; ++i) {
        in_row[i] = sources[i];
        in_row[i].data = static_cast<const std::byte*>(sources[i].data) +
                         row * sources[i].row_stride * in_bytes_[i];
      }
      loop_(out + row * rows_.strides[0] * out_bytes_, in_row, 1, width);
    }
  }

  MapLoop loop_;
  size_t count_;
  Axis columns_;
  Axis rows_;
  std::byte* out_;
  int64_t out_bytes_;
  const std::byte* in_[kMostMapOperands] = {};
  int64_t in_bytes_[kMostMapOperands] = {};
};

[[gnu::noinline]] void map_strided(MapLoop loop, const Dense& out,
                                   absl::Span<const MapOperand> operands, bool costly) {
  const auto tensor = [&](size_t i) { return i < operands.size() ? operands[i].tensor : nullptr; };
  LoopNest nest(out.type.shape, {&out, tensor(0), tensor(1), tensor(2)});
  nest.share(cost_of(costly),
             [&](LoopNest& part) { Planes(loop, out, operands, part).run(part, costly); });
}

[[gnu::noinline]] void map_large(MapLoop loop, const Dense& out,
                                 absl::Span<const MapOperand> operands, const Source* sources,
                                 bool costly) {
  share(out.numel, cost_of(costly), [&](int64_t begin, int64_t end) {
    Source part[kMostMapOperands];
    for (size_t i = 0; i < operands.size(); ++i) {
      part[i] = sources[i];
      if (part[i].repeated) continue;
      const Dense& tensor = *operands[i].tensor;
      part[i].data = tensor.bytes() + begin * element_size(tensor.dtype());
    }
    loop(out.bytes() + begin * element_size(out.dtype()), part, 1, end - begin);
  });
}

}  // namespace

void map(MapLoop loop, const Dense& out, absl::Span<const MapOperand> operands, bool costly) {
  Source sources[kMostMapOperands];
  for (size_t i = 0; i < operands.size(); ++i) {
    const Dense* tensor = operands[i].tensor;
    if (tensor == nullptr) {
      sources[i] = {&operands[i].bits, true, 0};
    } else if (tensor->contiguous && (tensor->numel == out.numel || tensor->numel == 1)) {
      sources[i] = {tensor->bytes(), tensor->numel != out.numel, 0};
    } else {
      return map_strided(loop, out, operands, costly);
    }
  }
  if (out.numel >= kSharedWork / cost_of(true))
    return map_large(loop, out, operands, sources, costly);
  loop(out.bytes(), sources, 1, out.numel);
}

}  // namespace lamina::internal::cpu
