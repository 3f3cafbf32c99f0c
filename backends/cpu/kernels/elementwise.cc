// The element-wise kernels: each finds its inner loop and hands it to `map`.
#include <optional>

#include "lamina/backends/cpu/arrays/convert.h"
#include "lamina/backends/cpu/arrays/copy.h"
#include "lamina/backends/cpu/arrays/map.h"
#include "lamina/backends/cpu/kernels/op_loops.h"
#include "lamina/backends/cpu/kernels/registry.h"
#include "lamina/backends/portable/polygamma.h"
#include "lamina/core/exact_literal.h"

namespace lamina::internal::cpu {
namespace {

constexpr bool is_costly(Op op) {
  return op <= Op::kLgamma || op == Op::kPow || op == Op::kAtan2 || op == Op::kHypot;
}

[[gnu::noinline]] void run_in_float(Op op, const Dense& out, absl::Span<MapOperand> operands) {
  std::optional<Input> widened[kMostMapOperands];
  for (size_t i = 0; i < operands.size(); ++i) {
    const Dense*& tensor = operands[i].tensor;
    if (tensor != nullptr)
      tensor = &*widened[i].emplace(*tensor, arithmetic_dtype(tensor->dtype()));
  }
  compute_in(arithmetic_dtype(out.dtype()), out, [&](const Dense& result) {
    map(loops<float>().map[op], result, operands, is_costly(op));
  });
}

// Applies `op` to the first `kCount` operands.
template <size_t kCount>
void run(Op op, const KernelCall& call) {
  // The last tensor, since the first of `where` is its condition.
  const DType dtype = call.input(call.is_number(kCount - 1) ? kCount - 2 : kCount - 1).dtype();
  MapOperand operands[kCount];
  for (size_t i = 0; i < kCount; ++i) {
    if (call.is_number(i)) {
      operands[i].bits = element_bits(call.number(i), arithmetic_dtype(dtype));
    } else {
      operands[i].tensor = &call.input(i);
    }
  }
  if (is_narrow(dtype)) return run_in_float(op, call.output(), operands);
  map(op_loops(dtype).map[op], call.output(), operands, is_costly(op));
}

template <Op kOp>
void kernel(const KernelCall& call) {
  run<(kOp == Op::kWhere ? 3 : (kOp >= Op::kAdd ? 2 : 1))>(kOp, call);
}

void power(const KernelCall& call) {
  static constexpr std::pair<double, Op> kFixed[] = {
      {2, Op::kSquare},   {1, Op::kIdentity},       {3, Op::kCube},           {0.5, Op::kSqrt},
      {-1, Op::kInverse}, {-2, Op::kInverseSquare}, {-0.5, Op::kInverseSqrt},
  };
  if (call.is_number(1) && is_floating_point(call.output().dtype())) {
    const auto exponent = call.number(1).to<double>();
    if (exponent == 0) return fill(call.output(), 1);
    for (const auto& [fixed, op] : kFixed) {
      if (exponent == fixed) return run<1>(op, call);
    }
  }
  run<2>(Op::kPow, call);
}

void polygamma_kernel(const KernelCall& call) {
  const int64_t order = call.get<PolygammaAttributes>().order;
  const Input x(call.input(), DType::kFloat64, Input::kContiguous);
  compute_in(DType::kFloat64, call.output(), [&](const Dense& out) {
    share(out.numel, 256, [&](int64_t begin, int64_t end) {
      for (int64_t i = begin; i < end; ++i) {
        out.data<double>()[i] = portable::polygamma(order, x->data<double>()[i]);
      }
    });
  });
}

void convert_kernel(const KernelCall& call) {
  // Only the backend of another device can read its memory.
  const Device source = call.input().type.device;
  if (source != Device::cpu()) return find_kernel(kConvert, source)(call);
  if (has_exact_values(call.input()) && call.output().dtype() == DType::kFloat64) {
    return copy_into(call.output(), *as_dense(exact_view(call.input())));
  }
  convert_into(call.output(), call.input());
}

LAMINA_REGISTERS_KERNELS void register_elementwise() {
  add_kernels({
      {kExp, kernel<Op::kExp>},
      {kExpm1, kernel<Op::kExpm1>},
      {kLog, kernel<Op::kLog>},
      {kLog1p, kernel<Op::kLog1p>},
      {kLog2, kernel<Op::kLog2>},
      {kLog10, kernel<Op::kLog10>},
      {kSqrt, kernel<Op::kSqrt>},
      {kSigmoid, kernel<Op::kSigmoid>},
      {kSigmoidSlope, kernel<Op::kSigmoidSlope>},
      {kTanhSlope, kernel<Op::kTanhSlope>},
      {kSin, kernel<Op::kSin>},
      {kCos, kernel<Op::kCos>},
      {kTan, kernel<Op::kTan>},
      {kAsin, kernel<Op::kAsin>},
      {kAcos, kernel<Op::kAcos>},
      {kAtan, kernel<Op::kAtan>},
      {kSinh, kernel<Op::kSinh>},
      {kCosh, kernel<Op::kCosh>},
      {kTanh, kernel<Op::kTanh>},
      {kAsinh, kernel<Op::kAsinh>},
      {kAcosh, kernel<Op::kAcosh>},
      {kAtanh, kernel<Op::kAtanh>},
      {kErf, kernel<Op::kErf>},
      {kErfc, kernel<Op::kErfc>},
      {kLgamma, kernel<Op::kLgamma>},
      {kFloor, kernel<Op::kFloor>},
      {kCeil, kernel<Op::kCeil>},
      {kRound, kernel<Op::kRound>},
      {kNeg, kernel<Op::kNeg>},
      {kAbs, kernel<Op::kAbs>},
      {kSign, kernel<Op::kSign>},
      {kAdd, kernel<Op::kAdd>},
      {kSub, kernel<Op::kSub>},
      {kMul, kernel<Op::kMul>},
      {kDiv, kernel<Op::kDiv>},
      {kScale, kernel<Op::kScale>},
      {kChain, kernel<Op::kChain>},
      {kUnscale, kernel<Op::kUnscale>},
      {kMaximum, kernel<Op::kMaximum>},
      {kMinimum, kernel<Op::kMinimum>},
      {kFmod, kernel<Op::kFmod>},
      {kAtan2, kernel<Op::kAtan2>},
      {kHypot, kernel<Op::kHypot>},
      {kCopysign, kernel<Op::kCopysign>},
      {kQuotient, kernel<Op::kQuotient>},
      {kAnd, kernel<Op::kAnd>},
      {kOr, kernel<Op::kOr>},
      {kXor, kernel<Op::kXor>},
      {kEq, kernel<Op::kEq>},
      {kNe, kernel<Op::kNe>},
      {kLt, kernel<Op::kLt>},
      {kLe, kernel<Op::kLe>},
      {kWhere, kernel<Op::kWhere>},
      {kSeldom, kernel<Op::kWhere>},
      {kPerturbation, [](const KernelCall& call) { fill(call.output(), 0); }},
      {kNorm, [](const KernelCall& call) { copy_into(call.output(), call.input(1)); }},
      {kPow, power},
      {kPolygamma, polygamma_kernel},
      {kConvert, convert_kernel},
  });
}

}  // namespace
}  // namespace lamina::internal::cpu
