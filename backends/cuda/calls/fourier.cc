#include "lamina/backends/cuda/calls/fourier.h"

#include <algorithm>

#include "lamina/backends/cuda/calls/libraries.h"
#include "lamina/backends/cuda/runtime/stream.h"

namespace lamina::internal::gpu {
namespace {

constexpr size_t kKeptPlans = 16;

// Plans are slow to make, so each stream keeps the latest. They have no workspace of their own.
const Stream::FourierPlan& plan_for(cufftType type, int64_t length, int64_t lines) {
  const Fourier& cufft = loaded<Fourier>();
  std::vector<Stream::FourierPlan>& plans = active_stream().fourier_plans;
  const std::array<int64_t, 3> key = {type, length, lines};
  if (const auto found = std::ranges::find(plans, key, &Stream::FourierPlan::key);
      found != plans.end()) {
    std::rotate(found, found + 1, plans.end());
    return plans.back();
  }
  if (plans.size() == kKeptPlans) {
    finish_all_streams();
    const cufftHandle oldest = plans.front().handle;
    plans.erase(plans.begin());
    cufft.cufftDestroy(oldest);
  }
  plans.reserve(kKeptPlans);
  Stream::FourierPlan plan = {key};
  cufft.cufftCreate(&plan.handle);
  try {
    long long points = length;
    cufft.cufftSetAutoAllocation(plan.handle, 0);
    cufft.cufftMakePlanMany64(plan.handle, 1, &points, nullptr, 1, 0, nullptr, 1, 0, type, lines,
                              &plan.workspace_bytes);
  } catch (...) {
    cufft.cufftDestroy.unchecked(plan.handle);
    throw;
  }
  return plans.emplace_back(plan);
}

}  // namespace

void transform_lines(const Array& out, const Array& in, FftAttributes::Kind kind, int64_t length,
                     bool inverse) {
  constexpr cufftType kTypes[][2] = {
      {CUFFT_C2C, CUFFT_Z2Z}, {CUFFT_R2C, CUFFT_D2Z}, {CUFFT_C2R, CUFFT_Z2D}};
  const cufftType type = kTypes[kind][in.dtype == DType::kFloat64 ? 1 : 0];
  const int64_t lines = (kind == FftAttributes::kToReal ? out : in).count() / length /
                        (kind == FftAttributes::kComplex ? 2 : 1);
  const Fourier& cufft = loaded<Fourier>();
  const Stream::FourierPlan& plan = plan_for(type, length, lines);
  const Array workspace =
      Array::make({static_cast<int64_t>(plan.workspace_bytes) + 1}, DType::kUInt8);
  cufft.cufftSetStream(plan.handle, active_stream().queue());
  cufft.cufftSetWorkArea(plan.handle, workspace.data);
  cufft.cufftXtExec(plan.handle, in.data, out.data, inverse ? CUFFT_INVERSE : CUFFT_FORWARD);
}

}  // namespace lamina::internal::gpu
