// Gathers and scatters.
#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/cpu/loops/instruction_set.h"
#include "lamina/ops/formulas.h"

namespace lamina::internal::cpu {
namespace {

void check_index(const KernelCall& call) {
  const auto& check = call.get<CheckIndexAttributes>();
  const Input indices(call.input(), DType::kInt64, Input::kContiguous);
  const int64_t size = check.size;
  const int64_t lowest = check.wrap ? -size : 0;
  const int64_t* in = indices->data<int64_t>();
  auto* const out = call.output().data<int64_t>();
  share(indices->numel, 4, [&](int64_t begin, int64_t end) {
    // Tests only sign bits, which the compiler can vectorise on any processor.
    const auto top = static_cast<uint64_t>(size - 1);
    const uint64_t shift = check.wrap ? size : 0;
    uint64_t outside = 0;
    for (int64_t i = begin; i < end; ++i) {
      const auto index = static_cast<uint64_t>(in[i]);
      const uint64_t position = index + (shift & (0 - (index >> 63)));
      outside |= position | (top - position);
      out[i] = static_cast<int64_t>(position);
    }
    if (outside >> 63 == 0) return;
    for (int64_t i = begin; i < end; ++i) {
      if (in[i] < lowest || in[i] >= size) fail_index(check.op, in[i], check.dim, size);
    }
  });
}

// Pairs each element of `values` with the one of `table` that `index` names.
class Lookup {
 public:
  Lookup(const KernelCall& call, const Dense& table, const Dense& values)
      : op_(call.primitive().name),
        dim_(call.get<DimAttributes>().dim),
        size_(table.size(dim_)),
        table_(table),
        values_(values),
        index_(call.input(1).data<int64_t>()) {
    for (int64_t back = 0; back < values.dim(); ++back) {
      const int64_t dim = values.dim() - 1 - back;
      nest_.add_outer({values.size(dim),
                       {dim == dim_ ? 0 : broadcast_stride(table, back), values.stride(dim),
                        broadcast_stride(call.input(1), back)}});
    }
  }

  // for_reads and for_writes call `element(offset in table, offset in values)`. Where one index
  // serves a contiguous row of both, they use `rows` instead, unless it is null.
  template <class Element>
  void for_reads(Element element, RowsLoop rows) {
    nest_.share(2, [&](LoopNest& part) { visit(part, 0, size_, element, rows); });
  }

  // All the updates of one element of the table are made by one thread, in row-major order.
  template <class Element>
  void for_writes(Element element, RowsLoop rows) {
    const Axis row = nest_.inner();
    const int64_t owners = is_large(nest_.positions(), 1) ? thread_count() : 1;
    if (row.strides != kRun || row.size < 32 || size_ < 16 * owners || owners == 1) {
      return nest_.share(
          2, [&](LoopNest& part) { visit(part, 0, size_, element, rows); }, 0);
    }
    parallel_for(owners, 1, [&](int64_t begin, int64_t end) {
      LoopNest whole = nest_;
      visit(whole, size_ * begin / owners, size_ * end / owners, element, rows);
    });
  }

 private:
  static constexpr Offsets kRun = {1, 1, 0};
  static constexpr Offsets kScattered = {0, 1, 1};

  // Leaves out the rows whose index is not in [first, end).
  template <class Element>
  void visit(LoopNest& nest, int64_t first, int64_t end, Element element, RowsLoop loop) const {
    const auto find = [this, indices = index_, size = size_](int64_t offset) {
      const int64_t index = indices[offset];
      if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(size))
        fail_index(op_, index, dim_, size);
      return index;
    };
    const int64_t stride = table_.stride(dim_);
    const Axis row = nest.take_inner();
    if (row.strides == kScattered && stride == 1) {
      return nest.for_each([=](const Offsets& at) {
        const auto [table, value, index] = std::tuple(at[0], at[1], at[2]);
#pragma GCC unroll 4
        for (int64_t i = 0; i < row.size; ++i) element(table + find(index + i), value + i);
      });
    }
    if (row.strides != kRun) {
      return nest.for_each([=](const Offsets& at) {
        for (int64_t i = 0; i < row.size; ++i) {
          element(at[0] + i * row.strides[0] + find(at[2] + i * row.strides[2]) * stride,
                  at[1] + i * row.strides[1]);
        }
      });
    }
    if (loop == nullptr || nest.inner().strides[0] != 0) {
      return nest.for_each([=](const Offsets& at) {
        const int64_t index = find(at[2]);
        if (index < first || index >= end) return;
        for (int64_t i = 0; i < row.size; ++i) element(at[0] + index * stride + i, at[1] + i);
      });
    }
    const Axis rows = nest.take_inner();
    const int64_t bytes = element_size(table_.dtype());
    nest.for_each([&](const Offsets& at) {
      for (int64_t i = 0; i < rows.size; ++i) find(at[2] + i * rows.strides[2]);
      loop({table_.bytes() + at[0] * bytes, stride, values_.bytes() + at[1] * bytes,
            rows.strides[1], index_ + at[2], rows.strides[2], first, end, rows.size, row.size});
    });
  }

  const char* op_;
  int64_t dim_;
  int64_t size_;
  const Dense& table_;
  const Dense& values_;
  const int64_t* index_;
  LoopNest nest_;
};

// The loops of the float type as wide as `Word`, which can move such words too.
template <class Word>
const auto& loops_like() {
  return loops<std::conditional_t<sizeof(Word) == sizeof(float), float, double>>();
}

void gather(const KernelCall& call) {
  Lookup lookup(call, call.input(0), call.output());
  visit_word(element_size(call.output().dtype()), [&]<class Word>(Word) {
    const Word* table = call.input(0).data<Word>();
    Word* out = call.output().data<Word>();
    lookup.for_reads([=](int64_t from, int64_t to) { out[to] = table[from]; },
                     sizeof(Word) >= sizeof(float) ? loops_like<Word>().gather : nullptr);
  });
}

void scatter(const KernelCall& call) {
  if (&call.output() != &call.input(0)) copy_into(call.output(), call.input(0));
  if (call.input(2).numel == 0) return;
  Lookup lookup(call, call.output(), call.input(2));
  visit_word(element_size(call.output().dtype()), [&]<class Word>(Word) {
    const Word* updates = call.input(2).data<Word>();
    Word* out = call.output().data<Word>();
    lookup.for_writes([=](int64_t to, int64_t from) { out[to] = updates[from]; },
                      sizeof(Word) >= sizeof(float) ? loops_like<Word>().scatter : nullptr);
  });
}

// Sets the output to operand 0, as changed by `add(T{}, sums, updates)`. Both have elements of T.
template <class Add>
void add_to_base(const KernelCall& call, const Dense& given_updates, Add add) {
  if (given_updates.numel == 0) {
    if (&call.output() != &call.input(0)) copy_into(call.output(), call.input(0));
    return;
  }
  // Integers wrap in any width, so they need no wider copy of the whole output.
  if (const DType dtype = given_updates.dtype();
      dtype != DType::kBool && !is_floating_point(dtype)) {
    if (&call.output() != &call.input(0)) copy_into(call.output(), call.input(0));
    return visit_word(element_size(dtype),
                      [&](auto zero) { add(zero, call.output(), given_updates); });
  }
  const Input updates(given_updates, wide_dtype(given_updates.dtype()));
  compute_in(updates->dtype(), call.output(), [&](const Dense& sums) {
    if (&sums != &call.input(0)) convert_into(sums, call.input(0));
    visit_wide(sums.dtype(), [&](auto zero) { add(zero, sums, *updates); });
  });
}

void scatter_add(const KernelCall& call) {
  add_to_base(call, call.input(2), [&]<class T>(T, const Dense& sums, const Dense& updates) {
    T* out = sums.data<T>();
    const T* in = updates.data<T>();
    Lookup(call, sums, updates)
        .for_writes(
            [=](int64_t to, int64_t from) { out[to] = formulas::wrapping_add(out[to], in[from]); },
            std::is_floating_point_v<T> ? loops_like<T>().scatter_add : nullptr);
  });
}

// The loop nest over `update` (array 1) and the positions in `out` (array 0) that it goes to.
LoopNest strided_nest(const StridedAttributes& view, const Dense& out, const Dense& update) {
  LoopNest nest;
  for (int64_t dim = update.dim() - 1; dim >= 0; --dim) {
    const int64_t stride = dim < view.batch_dims
                               ? out.stride(dim)
                               : int64_t{view.layout.strides[dim - view.batch_dims]};
    nest.add_outer({update.size(dim), {stride, update.stride(dim)}});
  }
  return nest;
}

void strided_scatter(const KernelCall& call) {
  const auto& view = call.get<StridedAttributes>();
  const int64_t offset = view.layout.offset;
  if (view.accumulate) {
    return add_to_base(call, call.input(1),
                       [&]<class T>(T, const Dense& sums, const Dense& update) {
                         T* out = sums.data<T>() + offset;
                         const T* in = update.data<T>();
                         strided_nest(view, sums, update).for_each([=](const Offsets& at) {
                           out[at[0]] = formulas::wrapping_add(out[at[0]], in[at[1]]);
                         });
                       });
  }
  const Dense& out = call.output();
  const Dense& update = call.input(1);
  if (&out != &call.input(0)) copy_into(out, call.input(0));
  if (update.numel == 0) return;
  const int64_t bytes = element_size(out.dtype());
  LoopNest nest = strided_nest(view, out, update);
  copy_nest_alone(bytes, out.bytes() + offset * bytes, update.bytes(), nest);
}

LAMINA_REGISTERS_KERNELS void register_indexing() {
  add_kernels({
      {kCheckIndex, check_index},
      {kGather, gather},
      {kScatter, scatter},
      {kScatterAdd, scatter_add},
      {kStridedScatter, strided_scatter},
  });
}

}  // namespace
}  // namespace lamina::internal::cpu
