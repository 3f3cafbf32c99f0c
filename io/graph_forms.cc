#include "lamina/io/graph_forms.h"

#include <algorithm>

#include "lamina/ops/nn/primitives.h"
#include "lamina/ops/promotion.h"
#include "lamina/transforms/opaque.h"

namespace lamina::internal::stored {
namespace {

// `Fields` calls `field(name, member)` for each member of an `A`, to write it or to read it.
template <class A, class Fields>
constexpr AttributeForm form(Fields /*fields*/) {
  return {[](Encoder& encoder, AttributesRef attributes) {
            Json::object_t json;
            const auto field = [&](const char* name, const auto& member) {
              json.emplace(name, encoder(member));
            };
            Fields()(field, attributes.as<A>());
            return Json(std::move(json));
          },
          [](Decoder& decoder, const Json& json) {
            A attributes = {};
            size_t count = 0;
            const auto field = [&](const char* name, auto& member) {
              decoder(field_in(json, name), member);
              ++count;
            };
            Fields()(field, attributes);
            if (object_in(json).size() != count) fail("it has an attribute that is unknown");
            return OwnedAttributes(attributes);
          }};
}

constexpr auto kPolygammaForm =
    form<PolygammaAttributes>([](auto& field, auto& a) { field("order", a.order); });
constexpr auto kConvertForm = form<ConvertAttributes>([](auto& field, auto& a) {
  field("dtype", a.dtype);
  field("device", a.device);
});
constexpr auto kFullForm = form<FullAttributes>([](auto& field, auto& a) {
  field("type", a.type);
  field("value", a.value);
});
constexpr auto kTypeForm =
    form<TypeAttributes>([](auto& field, auto& a) { field("type", a.type); });
constexpr auto kConstantForm = form<ConstantAttributes>([](auto& field, auto& a) {
  field("values", a.values);
  field("device", a.device);
});
constexpr auto kShapeForm =
    form<ShapeAttributes>([](auto& field, auto& a) { field("shape", a.shape); });
constexpr auto kDimForm = form<DimAttributes>([](auto& field, auto& a) { field("dim", a.dim); });
constexpr auto kDimsForm =
    form<DimsAttributes>([](auto& field, auto& a) { field("dims", a.dims); });
constexpr auto kSliceForm = form<SliceAttributes>([](auto& field, auto& a) {
  field("dim", a.dim);
  field("start", a.start);
  field("length", a.length);
  field("step", a.step);
});
constexpr auto kSelectForm = form<SelectAttributes>([](auto& field, auto& a) {
  field("dim", a.dim);
  field("index", a.index);
});
constexpr auto kStridedForm = form<StridedAttributes>([](auto& field, auto& a) {
  field("shape", a.shape);
  field("strides", a.layout.strides);
  field("offset", a.layout.offset);
  field("batch_dims", a.batch_dims);
  field("accumulate", a.accumulate);
});
constexpr auto kReduceForm = form<ReduceAttributes>([](auto& field, auto& a) {
  field("dims", a.dims);
  field("keepdim", a.keepdim);
});
constexpr auto kScanForm = form<ScanAttributes>([](auto& field, auto& a) {
  field("dim", a.dim);
  field("reverse", a.reverse);
});
constexpr auto kSortForm = form<SortAttributes>([](auto& field, auto& a) {
  field("dim", a.dim);
  field("descending", a.descending);
  field("count", a.count);
});
constexpr auto kSearchForm =
    form<SearchAttributes>([](auto& field, auto& a) { field("right", a.right); });
constexpr auto kCheckIndexForm = form<CheckIndexAttributes>([](auto& field, auto& a) {
  field("op", a.op);
  field("dim", a.dim);
  field("size", a.size);
  field("wrap", a.wrap);
});
constexpr auto kKeyForm = form<KeyAttributes>([](auto& field, auto& a) {
  field("generator", a.generator);
  field("device", a.device);
});
constexpr auto kConvForm = form<ConvAttributes>([](auto& field, auto& a) {
  field("size", a.size);
  field("stride", a.stride);
  field("padding", a.padding);
  field("dilation", a.dilation);
  field("groups", a.groups);
});
constexpr auto kFactorForm =
    form<FactorAttributes>([](auto& field, auto& a) { field("factors", a.factors); });
constexpr auto kSolveForm = form<SolveAttributes>([](auto& field, auto& a) {
  field("part", a.part);
  field("checked_by", a.checked_by);
});
constexpr auto kItemForm = form<ItemAttributes>([](auto& field, auto& a) {
  field("symbol", a.symbol);
  field("op", a.op);
  field("remedy", a.remedy);
  field("min", a.min);
  field("max", a.max);
});

// ---- What shape rules leave to their callers.

void require(bool holds, const char* what) {
  if (!holds) fail(what);
}

void check_polygamma(const Call& call) {
  const int64_t order = call.get<PolygammaAttributes>().order;
  require(order >= 0 && order < INT64_MAX, "the order is out of range");
}

void check_iota(const Call& call) {
  const TensorType& type = call.get<TypeAttributes>().type;
  require(type.shape.size() == 1 && type.dtype == DType::kInt64, "it must give an int64 vector");
}

void check_eye(const Call& call) {
  require(call.get<TypeAttributes>().type.shape.size() == 2, "it must give a matrix");
}

void check_shape(const Call& call) {
  check_sizes(call.primitive.name, call.get<ShapeAttributes>().shape);
}

void check_permutation(const Call& call) {
  Dims dims = call.get<DimsAttributes>().dims;
  std::sort(dims.begin(), dims.end());
  for (int64_t d = 0; d < std::ssize(dims); ++d) require(dims[d] == d, "the dims are no order");
}

void check_strided(const Call& call) {
  const auto& view = call.get<StridedAttributes>();
  const Shape& strides = view.layout.strides;
  require(view.batch_dims >= 0, "batch_dims is negative");
  require(strides.size() == view.shape.size(), "it needs one stride per dim");
  for (const SymInt stride : strides) require(stride >= 0, "a stride is negative");
  // That of an empty view may be. As one comparison, this adds no guard that refuses those.
  require(sym_min(view.layout.offset, 0) * sym_min(product(view.shape), 1) == 0,
          "the offset is negative");
}

void check_reduction(const Call& call) {
  const Dims& dims = call.get<ReduceAttributes>().dims;
  require(std::adjacent_find(dims.begin(), dims.end(), std::greater_equal()) == dims.end(),
          "the dims must increase");
}

void check_index_check(const Call& call) {
  const auto& check = call.get<CheckIndexAttributes>();
  require(check.op != nullptr, "it names no op");
  require(check.size >= 0, "the size is negative");
}

void check_convolution(const Call& call) {
  const auto& conv = call.get<ConvAttributes>();
  for (const int d : {0, 1}) {
    require(conv.stride[d] >= 1 && conv.dilation[d] >= 1 && conv.padding[d] >= 0 &&
                std::max({conv.stride[d], conv.dilation[d], conv.padding[d]}) <= INT32_MAX,
            "a stride, padding or dilation is out of range");
  }
}

// The work doubles with each direction.
void check_directions(const Call& call) {
  require(call.operands.size() <= 17, "the derivative's order is above 16");
}

void check_item(const Call& call) {
  const auto& item = call.get<ItemAttributes>();
  require(item.op != nullptr && item.remedy != nullptr, "it names no op");
  require(!call.x().is_floating_point() && call.x().numel() == 1, "it must read one integer");
}

// clang-format off
constexpr Form kForms[] = {
    {&kExp, "exp"}, {&kExpm1, "expm1"}, {&kLog, "log"}, {&kLog1p, "log1p"}, {&kLog2, "log2"},
    {&kLog10, "log10"}, {&kSqrt, "sqrt"}, {&kSigmoid, "sigmoid"}, {&kSin, "sin"}, {&kCos, "cos"},
    {&kTan, "tan"}, {&kAsin, "asin"}, {&kAcos, "acos"}, {&kAtan, "atan"}, {&kSinh, "sinh"},
    {&kCosh, "cosh"}, {&kTanh, "tanh"}, {&kAsinh, "asinh"}, {&kAcosh, "acosh"}, {&kAtanh, "atanh"},
    {&kErf, "erf"}, {&kErfc, "erfc"}, {&kLgamma, "lgamma"}, {&kFloor, "floor"}, {&kCeil, "ceil"},
    {&kRound, "round"}, {&kNeg, "neg"}, {&kAbs, "abs"}, {&kSign, "sign"}, {&kClone, "clone"},
    {&kPolygamma, "polygamma", &kPolygammaForm, check_polygamma},
    {&kConvert, "convert", &kConvertForm},

    {&kAdd, "add"}, {&kSub, "sub"}, {&kMul, "mul"}, {&kDiv, "div"}, {&kScale, "scale"},
    {&kMaximum, "maximum"}, {&kMinimum, "minimum"}, {&kPow, "pow"}, {&kFmod, "fmod"},
    {&kAtan2, "atan2"}, {&kHypot, "hypot"}, {&kCopysign, "copysign"}, {&kQuotient, "quotient"},
    {&kAnd, "bitwise_and"}, {&kOr, "bitwise_or"}, {&kXor, "bitwise_xor"},
    {&kEq, "eq"}, {&kNe, "ne"}, {&kLt, "lt"}, {&kLe, "le"}, {&kWhere, "where"},

    {&kFull, "full", &kFullForm},
    {&kIota, "iota", &kTypeForm, check_iota},
    {&kEye, "eye", &kTypeForm, check_eye},
    {&kConstant, "constant", &kConstantForm},

    {&kReshape, "reshape", &kShapeForm, check_shape},
    {&kExpand, "expand", &kShapeForm, check_shape},
    {&kPermute, "permute", &kDimsForm, check_permutation},
    {&kSlice, "slice", &kSliceForm},
    {&kUnslice, "unslice", &kSliceForm},
    {&kSelect, "select", &kSelectForm},
    {&kStrided, "strided", &kStridedForm, check_strided},
    {&kStridedScatter, "strided_scatter", &kStridedForm, check_strided},
    {&kDetach, "detach"},
    {&kConcat, "cat", &kDimForm},
    {&kFlip, "flip", &kDimsForm},

    {&kSum, "sum", &kReduceForm, check_reduction},
    {&kProd, "prod", &kReduceForm, check_reduction},
    {&kAmax, "amax", &kReduceForm, check_reduction},
    {&kAmin, "amin", &kReduceForm, check_reduction},
    {&kArgmax, "argmax", &kDimForm},
    {&kArgmin, "argmin", &kDimForm},
    {&kCumsum, "cumsum", &kScanForm},
    {&kCumprod, "cumprod", &kScanForm},
    {&kRecurrence, "recurrence", &kScanForm},
    {&kArgsort, "argsort", &kSortForm},
    {&kSearchsorted, "searchsorted", &kSearchForm},

    {&kCheckIndex, "check_index", &kCheckIndexForm, check_index_check},
    {&kGather, "gather", &kDimForm},
    {&kScatter, "scatter", &kDimForm},
    {&kScatterAdd, "scatter_add", &kDimForm},

    {&kNextKey, "next_key", &kKeyForm},
    {&kRandomBits, "random_bits", &kShapeForm},

    {&kMatmul, "matmul"},
    {&kConv, "conv", &kConvForm, check_convolution},
    {&kConvInput, "conv_input", &kConvForm, check_convolution},
    {&kConvWeight, "conv_weight", &kConvForm, check_convolution},

    {&kCholesky, "cholesky"}, {&kPinv, "pinv"}, {&kDet, "det"}, {&kSlogdet, "slogdet"},
    {&kEigh, "eigh", &kFactorForm},
    {&kSvd, "svd", &kFactorForm},
    {&kQr, "qr", &kFactorForm},
    {&kSolve, "solve", &kSolveForm},
    {&kAdjugate, "adjugate", nullptr, check_directions},
    {&kMatrixExp, "matrix_exp", nullptr, check_directions},

    {&kItem, "item", &kItemForm, check_item},
    {&kCond, "cond"}, {&kWhileLoop, "while_loop"}, {&kScan, "scan"}, {&kCheckpoint, "checkpoint"}};
// clang-format on

template <class Key>
const Form* find_by(Key Form::*member, Key key) {
  for (const Form& form : kForms) {
    if (form.*member == key) return &form;
  }
  return nullptr;
}

}  // namespace

const Form* find_form(const Primitive& primitive) { return find_by(&Form::primitive, &primitive); }
const Form* find_form(std::string_view name) { return find_by(&Form::name, name); }

bool is_control(const Primitive& primitive) {
  return &primitive == &kCond || &primitive == &kWhileLoop || &primitive == &kScan ||
         &primitive == &kCheckpoint;
}

}  // namespace lamina::internal::stored
