#include "lamina/backends/cpu/arrays/copy.h"

#include <algorithm>

#include "lamina/backends/cpu/loops/instruction_set.h"

namespace lamina::internal::cpu {
namespace {

template <class Word>
void copy_words(Word* out, const Word* in, const Axis& rows, const Axis& columns) {
  const int64_t n = columns.size;
  const int64_t out_stride = columns.strides[0];
  const int64_t in_stride = columns.strides[1];
  const auto each_row = [&, rows](auto copy_row) {
    for (int64_t i = 0; i < rows.size; ++i) {
      copy_row(out + i * rows.strides[0], in + i * rows.strides[1]);
    }
  };
  if (out_stride == 1 && in_stride == 1) {
    return each_row([n](Word* to, const Word* from) { copy_run(to, from, n); });
  }
  if (out_stride == 1 && in_stride == 0) {
    return each_row([n](Word* to, const Word* from) { std::fill_n(to, n, Word{*from}); });
  }
  if constexpr (sizeof(Word) >= sizeof(float)) {
    using T = std::conditional_t<sizeof(Word) == sizeof(float), float, double>;
    if (out_stride == 1 && rows.strides[1] == 1) {
      return loops<T>().transpose(reinterpret_cast<T*>(out), rows.strides[0],
                                  reinterpret_cast<const T*>(in), in_stride, rows.size, n);
    }
  }
  each_row([=](Word* to, const Word* from) {
    for (int64_t j = 0; j < n; ++j) to[j * out_stride] = from[j * in_stride];
  });
}

template <class Body>
void share_bytes(int64_t count, Body body) {
  constexpr int64_t kElement = 8;  // Plain moves are about twice as fast as arithmetic on floats.
  count < kSharedWork* kElement ? body(0, count) : parallel_for(count, kGrain * kElement, body);
}

}  // namespace

void copy_block(int64_t element_bytes, void* out, const void* in, const Axis& rows,
                const Axis& columns) {
  visit_word(element_bytes, [&]<class Word>(Word) {
    copy_words(static_cast<Word*>(out), static_cast<const Word*>(in), rows, columns);
  });
}

void copy_nest_alone(int64_t element_bytes, void* out, const void* in, LoopNest& nest) {
  const Axis columns = nest.take_contiguous(0);
  const Axis rows = columns.strides[1] > 1 ? nest.take_contiguous(1) : nest.take_inner();
  visit_word(element_bytes, [&]<class Word>(Word) {
    nest.for_each([&](const Offsets& at) {
      copy_words(static_cast<Word*>(out) + at[0], static_cast<const Word*>(in) + at[1], rows,
                 columns);
    });
  });
}

void copy_nest(int64_t element_bytes, void* out, const void* in, LoopNest nest) {
  nest.share(1, [&](LoopNest& part) { copy_nest_alone(element_bytes, out, in, part); });
}

void copy_bytes(void* out, const void* in, int64_t count) {
  share_bytes(count, [&](int64_t begin, int64_t end) {
    std::memcpy(static_cast<std::byte*>(out) + begin, static_cast<const std::byte*>(in) + begin,
                end - begin);
  });
}

void copy_into(const Dense& out, const Dense& in) {
  if (out.numel == 0) return;
  const int64_t element_bytes = element_size(out.dtype());
  if (out.contiguous && in.contiguous && in.numel == out.numel) {
    copy_bytes(out.bytes(), in.bytes(), out.numel * element_bytes);
  } else {
    copy_nest(element_bytes, out.bytes(), in.bytes(), LoopNest(out.type.shape, {&out, &in}));
  }
}

void fill(const Dense& out, const Scalar& value) {
  const int64_t element_bytes = element_size(out.dtype());
  const uint64_t bits = element_bits(value, out.dtype());
  share_bytes(out.numel * element_bytes, [&](int64_t begin, int64_t end) {
    if (bits == 0) {
      std::memset(out.bytes() + begin, 0, end - begin);
    } else {
      copy_block(element_bytes, out.bytes() + begin, &bits, {},
                 {(end - begin) / element_bytes, {1, 0}});
    }
  });
}

}  // namespace lamina::internal::cpu
