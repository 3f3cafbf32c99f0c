#include "lamina/compiler/export/plain_ops.h"

#include "lamina/ops/nn/primitives.h"
#include "lamina/ops/primitives.h"

namespace lamina::internal::exporting {
namespace {

using absl::StrCat;
using fusion::BufferView;

Texts with(Texts indices, int64_t dim, std::string index) {
  indices[dim] = std::move(index);
  return indices;
}

const char* product_of_a_and_b(bool zero_wins) {
  return zero_wins ? "(a == 0 || b == 0 ? 0 : a * b)" : "times(a, b)";
}

class PlainOp {
 public:
  PlainOp(Writer& out, const fusion::Step& step)
      : out_(out),
        term_(step.term),
        x_(step.inputs),
        y_(step.outputs[0]),
        type_(c_type(compute_dtype(y_.type.dtype))) {}

  bool write() {
    const fusion::Term& t = term_;
    const std::pair<std::vector<const Primitive*>, void (PlainOp::*)()> rules[] = {
        {{&kClone}, &PlainOp::clone},
        {{&kFlip}, &PlainOp::flip},
        {{&kConcat}, &PlainOp::concat},
        {{&kUnslice}, &PlainOp::unslice},
        {{&kStridedScatter}, &PlainOp::strided_scatter},
        {{&kGather}, &PlainOp::gather},
        {{&kScatter, &kScatterAdd}, &PlainOp::scatter},
        {{&kMatmul, &kScaleMatmul, &kWideMatmul}, &PlainOp::matmul},
        {{&kConv, &kConvInput, &kConvWeight}, &PlainOp::convolve},
        {{&kSum, &kProd, &kAmax, &kAmin}, &PlainOp::reduce},
        {{&kArgmax, &kArgmin}, &PlainOp::find_extreme},
        {{&kCumsum, &kCumprod, &kRecurrence}, &PlainOp::run_along},
        {{&kArgsort}, &PlainOp::sort},
        {{&kQuotient, &kFmod}, &PlainOp::divide},
    };
    for (const auto& [primitives, rule] : rules) {
      if (std::count(primitives.begin(), primitives.end(), t.primitive) == 0) continue;
      (this->*rule)();
      return true;
    }
    return false;
  }

 private:
  template <class T>
  const T& get() const {
    return term_.attributes.as<T>();
  }

  void copy(const BufferView& from, const BufferView& to) {
    out_.loops(from.type.shape, [&](const Texts& i) { out_.store(to, i, out_.load(from, i)); });
  }

  void clone() {
    if (x_[0].buffer != y_.buffer) copy(x_[0], y_);
  }

  void flip() {
    BufferView to = y_;
    for (const int64_t d : get<DimsAttributes>().dims) {
      to.layout.offset += (to.type.shape[d] - 1) * to.layout.strides[d];
      to.layout.strides[d] = -to.layout.strides[d];
    }
    copy(x_[0], to);
  }

  void concat() {
    const int64_t dim = get<DimAttributes>().dim;
    BufferView to = y_;
    for (const BufferView& part : x_) {
      copy(part, to);
      to.layout.offset += part.type.shape[dim] * to.layout.strides[dim];
    }
  }

  void unslice() {
    const auto& slice = get<SliceAttributes>();
    out_.line("clear(b", y_.buffer, ", ", out_.bytes(y_.type), ");");
    BufferView to = y_;
    to.layout.offset += slice.start * to.layout.strides[slice.dim];
    to.layout.strides[slice.dim] *= slice.step;
    copy(x_[0], to);
  }

  void update(const BufferView& to, const Texts& i, const std::string& value, bool adds) {
    if (adds && is_narrow(to.type.dtype)) {
      fail("export_cpp: cannot export the op ", term_.primitive->name, " on a ", to.type.dtype,
           " tensor of this size, since its sums need float32. Convert its operands with to().");
    }
    out_.store(to, i, adds ? StrCat("plus(", out_.load(to, i), ", ", value, ")") : value);
  }

  void strided_scatter() {
    const auto& view = get<StridedAttributes>();
    clone();
    const BufferView to = {
        y_.buffer,
        x_[1].type,
        {joined(subshape(y_.layout.strides, 0, view.batch_dims), view.layout.strides),
         view.layout.offset}};
    out_.loops(to.type.shape,
               [&](const Texts& i) { update(to, i, out_.load(x_[1], i), view.accumulate); });
  }

  // The position in `table` that the index names.
  Texts looked_up(const BufferView& table, const Texts& i) {
    const int64_t dim = get<DimAttributes>().dim;
    out_.line("const int64_t at = ", out_.load(x_[1], i), ";");
    out_.line("if (at < 0 || at >= ", out_.size(table.type.shape[dim]), ") return false;");
    return with(i, dim, "at");
  }

  void gather() {
    out_.loops(y_.type.shape,
               [&](const Texts& i) { out_.store(y_, i, out_.load(x_[0], looked_up(x_[0], i))); });
  }

  void scatter() {
    clone();
    out_.loops(x_[2].type.shape, [&](const Texts& i) {
      update(y_, looked_up(y_, i), out_.load(x_[2], i), term_.is(kScatterAdd));
    });
  }

  // The innermost loop runs along a row of the result, which compilers vectorise.
  void matmul() {
    const int64_t last = rank(y_.type.shape) - 1;
    out_.line("clear(b", y_.buffer, ", ", out_.bytes(y_.type), ");");
    out_.loops(with_size(y_.type.shape, last, x_[0].type.shape[last]), [&](const Texts& i) {
      out_.line("const ", type_, " a = ", out_.load(x_[0], i), ";");
      out_.loops({y_.type.shape[last]}, [&](const Texts& j) {
        const Texts at = with(i, last, j[0]);
        out_.line("const ", type_, " b = ", out_.load(x_[1], with(at, last - 1, i[last])), ";");
        update(y_, at, product_of_a_and_b(term_.is(kScaleMatmul)), true);
      });
    });
  }

  // Visits each term of the sum that defines the convolutions. The innermost loop runs along a row
  // of y, as far as the tap lies inside x.
  void convolve() {
    const ConvAttributes& conv = get<ConvAttributes>();
    const size_t given = term_.is(kConvInput) ? 0 : (term_.is(kConvWeight) ? 1 : 2);
    const BufferView* const views[] = {given == 0 ? &y_ : &x_[0], given == 1 ? &y_ : &x_[1],
                                       given == 2 ? &y_ : &x_[given]};
    const Shape& x = views[0]->type.shape;
    const Shape& w = views[1]->type.shape;
    const Shape& y = views[2]->type.shape;
    const SymInt outputs = w[0] / conv.groups;
    const int64_t step = conv.stride[1];
    out_.line("clear(b", y_.buffer, ", ", out_.bytes(y_.type), ");");
    out_.loops({y[0], conv.groups, outputs, w[1], w[2], w[3]}, [&](const Texts& k) {
      const std::string output = StrCat(k[1], " * ", out_.size(outputs), " + ", k[2]);
      const std::string input = StrCat(k[1], " * ", out_.size(w[1]), " + ", k[3]);
      out_.line("const int64_t left = ", k[5], " * ", conv.dilation[1], " - ", conv.padding[1],
                ";");
      out_.line("const int64_t first = std::max<int64_t>((", step - 1, " - left) / ", step,
                ", 0);");
      out_.line("const int64_t end = std::min<int64_t>((", out_.size(x[3] + (step - 1)),
                " - left) / ", step, ", ", out_.size(y[3]), ");");
      out_.loops({y[2]}, [&](const Texts& i) {
        out_.line("const int64_t row = ", i[0], " * ", conv.stride[0], " + ", k[4], " * ",
                  conv.dilation[0], " - ", conv.padding[0], ";");
        out_.line("if (row < 0 || row >= ", out_.size(x[2]), ") continue;");
        const Texts at[] = {{k[0], input, "row", StrCat("j * ", step, " + left")},
                            {output, k[3], k[4], k[5]},
                            {k[0], output, i[0], "j"}};
        const auto factor = [&](size_t role) { return out_.load(*views[role % 3], at[role % 3]); };
        out_.line("for (int64_t j = first; j < end; ++j) {");
        out_.line("const ", type_, " a = ", factor(given + 1), ", b = ", factor(given + 2), ";");
        update(y_, at[given], product_of_a_and_b(term_.is(kConvWeight)), true);
        out_.line("}");
      });
    });
  }

  const char* wide_type() const { return is_floating_point(y_.type.dtype) ? "double" : type_; }

  void reduce() {
    const auto& [dims, keepdim] = get<ReduceAttributes>();
    Shape kept = x_[0].type.shape;
    Shape reduced;
    for (const int64_t d : dims) reduced.push_back(std::exchange(kept[d], 1));
    const BufferView to = {y_.buffer, {kept, y_.type.dtype}, packed_layout(kept)};
    const Dims along = dims;
    out_.loops(kept, [&](const Texts& i) {
      const bool extreme = (term_.is(kAmax) || term_.is(kAmin)) && product(reduced) > 0;
      out_.line(wide_type(),
                " total = ", extreme ? out_.load(x_[0], i) : (term_.is(kProd) ? "1" : "0"), ";");
      out_.loops(reduced, [&](const Texts& j) {
        Texts at = i;
        for (size_t k = 0; k < along.size(); ++k) at[along[k]] = j[k];
        out_.line("const ", wide_type(), " x = ", out_.load(x_[0], at), ";");
        if (extreme)
          return out_.line("if (", term_.is(kAmax) ? "above" : "below", "(x, total)) total = x;");
        out_.line("total = ", term_.is(kProd) ? "times" : "plus", "(total, x);");
      });
      out_.store(to, i, "total");
    });
  }

  // Calls `body` for each line of `x` along a dim, with the first element's position.
  void lines(int64_t dim, absl::FunctionRef<void(const Texts&)> body) {
    out_.loops(with_size(x_[0].type.shape, dim, 1), body);
  }

  void find_extreme() {
    const int64_t dim = get<DimAttributes>().dim;
    lines(dim, [&](const Texts& i) {
      out_.line("int64_t best = 0;");
      out_.loops({x_[0].type.shape[dim]}, [&](const Texts& j) {
        out_.line("if (", term_.is(kArgmax) ? "above(" : "below(",
                  out_.load(x_[0], with(i, dim, j[0])), ", ",
                  out_.load(x_[0], with(i, dim, "best")), ")) best = ", j[0], ";");
      });
      Texts at = i;
      at.erase(at.begin() + dim);
      out_.store(y_, at, "best");
    });
  }

  void run_along() {
    const ScanAttributes& scan = get<ScanAttributes>();
    const SymInt length = y_.type.shape[scan.dim];
    lines(scan.dim, [&](const Texts& i) {
      out_.line(wide_type(), " total = ", term_.is(kCumprod) ? 1 : 0, ";");
      out_.loops({length}, [&](const Texts& j) {
        const Texts at =
            with(i, scan.dim, scan.reverse ? StrCat(out_.size(length - 1), " - ", j[0]) : j[0]);
        const std::string x = out_.load(x_[0], at);
        if (term_.is(kRecurrence)) {
          out_.line("total = scaled<double>(", x, ", total) + ", out_.load(x_[1], at), ";");
        } else {
          out_.line("total = ", term_.is(kCumprod) ? "times<" : "plus<", wide_type(), ">(total, ",
                    x, ");");
        }
        out_.store(y_, at, "total");
      });
    });
  }

  void sort() {
    const SortAttributes& order = get<SortAttributes>();
    lines(order.dim, [&](const Texts& i) {
      out_.line("std::vector<int64_t> order(", out_.size(x_[0].type.shape[order.dim]), ");");
      out_.line("std::iota(order.begin(), order.end(), 0);");
      out_.line("const auto key = [&]([[maybe_unused]] int64_t j) { return ",
                out_.load(x_[0], with(i, order.dim, "j")), "; };");
      out_.line(
          "std::stable_sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return "
          "above(key(",
          order.descending ? "a), key(b" : "b), key(a", ")); });");
      out_.loops({y_.type.shape[order.dim]}, [&](const Texts& j) {
        out_.store(y_, with(i, order.dim, j[0]), StrCat("order[", j[0], "]"));
      });
    });
  }

  void divide() {
    out_.loops(y_.type.shape, [&](const Texts& i) {
      for (const size_t k : {0, 1}) {
        out_.line("const ", type_, k == 0 ? " a = " : " b = ",
                  x_[k].buffer == fusion::kNone ? out_.number(term_.inputs[k].number, y_.type.dtype)
                                                : out_.load(x_[k], i),
                  ";");
      }
      if (is_floating_point(y_.type.dtype)) return out_.store(y_, i, "std::fmod(a, b)");
      out_.line("if (b == 0) return false;");
      out_.store(y_, i, term_.is(kFmod) ? "b == -1 ? 0 : a % b" : "b == -1 ? times(a, b) : a / b");
    });
  }

  Writer& out_;
  const fusion::Term& term_;
  const std::vector<BufferView>& x_;
  const BufferView& y_;
  const char* type_;
};

}  // namespace

void write_plain_op(Writer& out, const fusion::Step& step) {
  const auto refuse = [&] {
    fail("export_cpp: cannot export the op ", step.term.primitive->name,
         ". Compute it outside the function, and pass its result in.");
  };
  const auto is_empty = [](const BufferView& y) { return fusion::fixed_count(y.type.shape) == 0; };
  for (const std::vector<BufferView>* views : {&step.inputs, &step.outputs}) {
    for (const BufferView& view : *views) {
      // Only an op that has no form in pairs is left with complex values.
      if (is_complex(view.type.dtype)) refuse();
      c_type(view.type.dtype);
    }
  }
  if (!step.outputs.empty()) {
    if (std::all_of(step.outputs.begin(), step.outputs.end(), is_empty) ||
        PlainOp(out, step).write())
      return;
  }
  refuse();
}

}  // namespace lamina::internal::exporting
