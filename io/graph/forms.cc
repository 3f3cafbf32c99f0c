#include "lamina/io/graph/forms.h"

#include "lamina/ops/nn/primitives.h"
#include "lamina/transforms/levels/opaque.h"

namespace lamina::internal::stored {
namespace {

// The names that `A::fields` gives are those in files, so they never change.
template <class A>
constexpr AttributeForm kStored = {[](Encoder& encoder, AttributesRef attributes) {
                                     Json::object_t json;
                                     const auto field = [&](const char* name, const auto& member) {
                                       json.emplace(name, encoder(member));
                                     };
                                     A::fields(field, attributes.as<A>());
                                     return Json(std::move(json));
                                   },
                                   [](Decoder& decoder, const Json& json) {
                                     A attributes = {};
                                     size_t count = 0;
                                     const auto field = [&](const char* name, auto& member) {
                                       decoder(field_in(json, name), member);
                                       ++count;
                                     };
                                     A::fields(field, attributes);
                                     if (object_in(json).size() != count)
                                       fail("it has an attribute that is unknown");
                                     return OwnedAttributes(attributes);
                                   }};

// clang-format off
constexpr Form kForms[] = {
    {&kExp, "exp"}, {&kExpm1, "expm1"}, {&kLog, "log"}, {&kLog1p, "log1p"}, {&kLog2, "log2"},
    {&kLog10, "log10"}, {&kSqrt, "sqrt"}, {&kSigmoid, "sigmoid"}, {&kSin, "sin"}, {&kCos, "cos"},
    {&kTan, "tan"}, {&kAsin, "asin"}, {&kAcos, "acos"}, {&kAtan, "atan"}, {&kSinh, "sinh"},
    {&kCosh, "cosh"}, {&kTanh, "tanh"}, {&kAsinh, "asinh"}, {&kAcosh, "acosh"}, {&kAtanh, "atanh"},
    {&kErf, "erf"}, {&kErfc, "erfc"}, {&kLgamma, "lgamma"}, {&kFloor, "floor"}, {&kCeil, "ceil"},
    {&kRound, "round"}, {&kNeg, "neg"}, {&kAbs, "abs"}, {&kSign, "sign"}, {&kClone, "clone"},
    {&kTanhSlope, "tanh_slope"}, {&kSigmoidSlope, "sigmoid_slope"}, {&kPerturbation, "perturbation"},
    {&kPolygamma, "polygamma", &kStored<PolygammaAttributes>},
    {&kConvert, "convert", &kStored<ConvertAttributes>},

    {&kAdd, "add"}, {&kSub, "sub"}, {&kMul, "mul"}, {&kDiv, "div"}, {&kScale, "scale"},
    {&kChain, "chain"}, {&kUnscale, "unscale"},
    {&kMaximum, "maximum"}, {&kMinimum, "minimum"}, {&kPow, "pow"}, {&kFmod, "fmod"},
    {&kAtan2, "atan2"}, {&kHypot, "hypot"}, {&kCopysign, "copysign"}, {&kQuotient, "quotient"},
    {&kAnd, "bitwise_and"}, {&kOr, "bitwise_or"}, {&kXor, "bitwise_xor"},
    {&kEq, "eq"}, {&kNe, "ne"}, {&kLt, "lt"}, {&kLe, "le"}, {&kWhere, "where"},
    {&kSeldom, "seldom"},

    {&kFull, "full", &kStored<FullAttributes>},
    {&kIota, "iota", &kStored<TypeAttributes>},
    {&kEye, "eye", &kStored<TypeAttributes>},
    {&kConstant, "constant", &kStored<ConstantAttributes>},

    {&kReshape, "reshape", &kStored<ShapeAttributes>},
    {&kExpand, "expand", &kStored<ShapeAttributes>},
    {&kPermute, "permute", &kStored<DimsAttributes>},
    {&kSlice, "slice", &kStored<SliceAttributes>},
    {&kUnslice, "unslice", &kStored<SliceAttributes>},
    {&kSelect, "select", &kStored<SelectAttributes>},
    {&kStrided, "strided", &kStored<StridedAttributes>},
    {&kStridedScatter, "strided_scatter", &kStored<StridedAttributes>},
    {&kDetach, "detach"},
    {&kConcat, "cat", &kStored<DimAttributes>},
    {&kFlip, "flip", &kStored<DimsAttributes>},

    {&kSum, "sum", &kStored<ReduceAttributes>},
    {&kProd, "prod", &kStored<ReduceAttributes>},
    {&kNorm, "norm", &kStored<NormAttributes>},
    {&kAmax, "amax", &kStored<ReduceAttributes>},
    {&kAmin, "amin", &kStored<ReduceAttributes>},
    {&kArgmax, "argmax", &kStored<DimAttributes>},
    {&kArgmin, "argmin", &kStored<DimAttributes>},
    {&kCumsum, "cumsum", &kStored<ScanAttributes>},
    {&kCumprod, "cumprod", &kStored<ScanAttributes>},
    {&kRecurrence, "recurrence", &kStored<ScanAttributes>},
    {&kArgsort, "argsort", &kStored<SortAttributes>},
    {&kSearchsorted, "searchsorted", &kStored<SearchAttributes>},

    {&kCheckIndex, "check_index", &kStored<CheckIndexAttributes>},
    {&kGather, "gather", &kStored<DimAttributes>},
    {&kScatter, "scatter", &kStored<DimAttributes>},
    {&kScatterAdd, "scatter_add", &kStored<DimAttributes>},

    {&kNextKey, "next_key", &kStored<KeyAttributes>},
    {&kRandomBits, "random_bits", &kStored<ShapeAttributes>},

    {&kMatmul, "matmul"}, {&kScaleMatmul, "scale_matmul"},
    {&kConv, "conv", &kStored<ConvAttributes>},
    {&kConvInput, "conv_input", &kStored<ConvAttributes>},
    {&kConvWeight, "conv_weight", &kStored<ConvAttributes>},

    {&kCholesky, "cholesky"}, {&kPinv, "pinv"}, {&kDet, "det"}, {&kSlogdet, "slogdet"},
    {&kEigh, "eigh", &kStored<FactorAttributes>},
    {&kSvd, "svd", &kStored<FactorAttributes>},
    {&kQr, "qr", &kStored<FactorAttributes>},
    {&kSolve, "solve", &kStored<SolveAttributes>},
    {&kAdjugate, "adjugate"},
    {&kMatrixExp, "matrix_exp"},

    {&kItem, "item", &kStored<ItemAttributes>},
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
