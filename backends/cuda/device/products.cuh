// The matrix products and convolutions that NVIDIA's libraries do not have. A thread makes one
// element of the output.
#pragma once

#include "grid.cuh"

namespace lamina::internal::gpu::device {

template <class T>
void multiply(const ProductArguments& p) {
  for_each_index(p.nest.count, [&](Int i) {
    const Offsets<3> at = locate(p.nest, i);
    T total = 0;
    for (Int k = 0; k < p.inner; ++k) {
      total = add(total,
                  mul(read<T>(p.a, at[1] + k * p.a_stride), read<T>(p.b, at[2] + k * p.b_stride)));
    }
    write(p.out, at[0], total);
  });
}

// Computes each NaN of a product again, with the products of `scale`.
template <class T, class Total>
void mend_product(const ProductArguments& p) {
  for_each_index(p.nest.count, [&](Int i) {
    const Offsets<3> at = locate(p.nest, i);
    if (const Total found = load<T>(p.out, at[0]); found == found) return;
    Total total = 0;
    for (Int k = 0; k < p.inner; ++k) {
      total +=
          scale<Total>(load<T>(p.a, at[1] + k * p.a_stride), load<T>(p.b, at[2] + k * p.b_stride));
    }
    store<T>(p.out, at[0], total);
  });
}

// One term of the sum in ops/nn/primitives.h.
struct ConvTerm {
  struct Along {
    Int x, w, y;
  };

  Int x_offset(const ConvArguments& c) const {
    return (((image * c.groups + group) * c.inputs + input) * c.rows.x + row.x) * c.columns.x +
           column.x;
  }
  Int w_offset(const ConvArguments& c) const {
    return (((group * c.outputs + output) * c.inputs + input) * c.rows.w + row.w) * c.columns.w +
           column.w;
  }
  Int y_offset(const ConvArguments& c) const {
    return (((image * c.groups + group) * c.outputs + output) * c.rows.y + row.y) * c.columns.y +
           column.y;
  }

  Int image, group, input, output;
  Along row, column;
};

// Each finds one coordinate from the other two, and says whether there is such a one.
inline bool find_x(const ConvArguments::Axis& axis, ConvTerm::Along& at) {
  at.x = at.y * axis.stride + at.w * axis.dilation - axis.padding;
  return at.x >= 0 && at.x < axis.x;
}
inline bool find_y(const ConvArguments::Axis& axis, ConvTerm::Along& at) {
  at.y = at.x + axis.padding - at.w * axis.dilation;
  return at.y >= 0 && take_coordinate(at.y, axis.stride) == 0 && at.y < axis.y;
}

// The sum of the terms that read one element of y or, with `kOfInput`, of x.
template <class T, class Total, bool kOfInput = false>
void conv(const ConvArguments& c) {
  const Int channels = kOfInput ? c.inputs : c.outputs;
  const Int rows = kOfInput ? c.rows.x : c.rows.y;
  const Int columns = kOfInput ? c.columns.x : c.columns.y;
  const auto find = [](const auto& axis, auto& at) {
    return kOfInput ? find_y(axis, at) : find_x(axis, at);
  };
  for_each_index(c.images * c.groups * channels * rows * columns, [&](Int i) {
    ConvTerm t = {i};
    t.column.x = t.column.y = take_coordinate(t.image, columns);
    t.row.x = t.row.y = take_coordinate(t.image, rows);
    t.input = t.output = take_coordinate(t.image, channels);
    t.group = take_coordinate(t.image, c.groups);
    Int& summed = kOfInput ? t.output : t.input;
    Total total = 0;
    for (t.row.w = 0; t.row.w < c.rows.w; ++t.row.w) {
      for (t.column.w = 0; t.column.w < c.columns.w; ++t.column.w) {
        if (!find(c.rows, t.row) || !find(c.columns, t.column)) continue;
        for (summed = 0; summed < (kOfInput ? c.outputs : c.inputs); ++summed) {
          const T other = kOfInput ? read<T>(c.y, t.y_offset(c)) : read<T>(c.x, t.x_offset(c));
          total = add(total, mul<Total>(other, read<T>(c.w, t.w_offset(c))));
        }
      }
    }
    store<T>(kOfInput ? c.x : c.y, i, total);
  });
}

template <class T, class Total>
void conv_input(const ConvArguments& c) {
  conv<T, Total, true>(c);
}

// Writes to `y` the element of `x`, or the zero, that each weight meets at each output position:
// [images, groups, inputs, rows of w, columns of w, rows of y, columns of y].
template <class T>
void patches(const ConvArguments& c) {
  for_each_index(c.images * c.groups * c.inputs * c.rows.y * c.columns.y, [&](Int plane) {
    ConvTerm t = {};
    t.column.y = take_coordinate(plane, c.columns.y);
    t.row.y = take_coordinate(plane, c.rows.y);
    const Int positions = c.rows.y * c.columns.y;
    Int to = plane * c.rows.w * c.columns.w * positions + t.row.y * c.columns.y + t.column.y;
    for (t.row.w = 0; t.row.w < c.rows.w; ++t.row.w) {
      for (t.column.w = 0; t.column.w < c.columns.w; ++t.column.w, to += positions) {
        const bool inside = find_x(c.rows, t.row) && find_x(c.columns, t.column);
        write(c.y, to,
              inside ? read<T>(c.x, (plane * c.rows.x + t.row.x) * c.columns.x + t.column.x) : T{});
      }
    }
  });
}

// With `kMends`, only the elements that are NaN are computed.
template <class T, class Total, bool kMends = false>
void conv_weight(const ConvArguments& c) {
  for_each_index(c.groups * c.outputs * c.inputs * c.rows.w * c.columns.w, [&](Int i) {
    if constexpr (kMends) {
      if (const Total found = load<T>(c.w, i); found == found) return;
    }
    ConvTerm t = {0, i};
    t.column.w = take_coordinate(t.group, c.columns.w);
    t.row.w = take_coordinate(t.group, c.rows.w);
    t.input = take_coordinate(t.group, c.inputs);
    t.output = take_coordinate(t.group, c.outputs);
    Total total = 0;
    for (t.row.y = 0; t.row.y < c.rows.y; ++t.row.y) {
      for (t.column.y = 0; t.column.y < c.columns.y; ++t.column.y) {
        if (!find_x(c.rows, t.row) || !find_x(c.columns, t.column)) continue;
        for (t.image = 0; t.image < c.images; ++t.image) {
          const Total x = load<T>(c.x, t.x_offset(c));
          const Total y = load<T>(c.y, t.y_offset(c));
          if (x != 0 && y != 0) total = add(total, mul(x, y));
        }
      }
    }
    store<T>(c.w, i, total);
  });
}

}  // namespace lamina::internal::gpu::device
