#include "lamina/ops/assemble.h"
#include "lamina/ops/factories.h"
#include "lamina/ops/views.h"
#include "lamina/test/conformance/op_table.h"

namespace lamina::conformance {

std::vector<Op> shape_ops() {
  return {
      op("view(self, size|shape...)", view),
      op("reshape(input, shape...)", reshape),
      op("flatten(input, start_dim=0, end_dim=-1)", with<In, int64_t, int64_t>(flatten)),
      op("unflatten(input, dim, sizes)", with<In, int64_t, const Shape&>(unflatten)),
      op(
          "squeeze(input)", +[](In x) { return squeeze(x); }),
      op("squeeze(input, dim)", with<In, const Dims&>(squeeze)),
      op("unsqueeze(input, dim)", unsqueeze),
      op("expand(self, size|sizes...)", expand),
      op("broadcast_to(input, size|shape)", broadcast_to),
      op("permute(input, dims...)", permute),
      op("transpose(input, dim0, dim1)", transpose),
      op("swapaxes(input, axis0, axis1)", swapaxes),
      op("movedim(input, source, destination)", movedim),
      op("select(input, dim, index)", with<In, int64_t, SymInt>(select)),
      op("slice(input, dim=0, start=null, end=null, step=1)", slice),
      op("narrow(input, dim, start, length)", with<In, int64_t, SymInt, SymInt>(narrow)),
      op("narrow(input, dim, start, length)", with<In, int64_t, In, SymInt>(narrow)),
      op("diagonal(input, offset=0, dim1=0, dim2=1)", diagonal),
      op("unfold(self, dimension, size, step)", unfold),
      op("unbind(input, dim=0)", unbind),
      op(
          "split(tensor, split_size_or_sections|split_size, dim=0)",
          +[](In x, SymInt size, int64_t dim) { return split(x, size, dim); }),
      op("split(tensor, split_size_or_sections|split_size, dim=0)", split_with_sizes),
      op("split_with_sizes(self, split_sizes, dim=0)", split_with_sizes),
      op("chunk(input, chunks, dim=0)", chunk),
      op("detach(input)", detach),

      op("clone(input)", clone),
      op("contiguous(self)", contiguous),
      op("cat(tensors, dim=0)", cat),
      op("stack(tensors, dim=0)", stack),
      op("repeat(self, repeats|size...)", repeat),
      op("tile(input, dims|reps...)", tile),
      op("flip(input, dims...)", flip),
      op("roll(input, shifts, dims=null)", roll),
      op("constant_pad_nd(input, pad, value=0)", constant_pad_nd),
      op(R"(pad(input, pad, mode="constant", value=null))",
         +[](In x, const Shape& amounts, Text mode, const std::optional<Scalar>& value) {
           return pad(x, amounts, mode, value.value_or(0));
         }),
      op("tril(input, diagonal=0)", tril),
      op("triu(input, diagonal=0)", triu),
      op("diag(input, diagonal=0)", diag),
      op("diag_embed(input, offset=0, dim1=-2, dim2=-1)", diag_embed),

      op("zeros_like(input, *, dtype=null)", zeros_like),
      op("ones_like(input, *, dtype=null)", ones_like),
      op("full_like(input, fill_value, *, dtype=null)", full_like),
  };
}

}  // namespace lamina::conformance
