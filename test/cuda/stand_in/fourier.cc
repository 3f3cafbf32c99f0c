// cuFFT's batched transforms of one dim in the basic layout, by their definition.
#include <cufftXt.h>

#include <complex>
#include <map>
#include <numbers>
#include <vector>

#include "lamina/test/cuda/stand_in/parts.h"

namespace lamina::stand_in {
namespace {

constexpr size_t kWorkspaceBytes = 256;

struct Plan {
  bool allocates = true;
  cufftType type = {};
  int64_t length = 0;
  int64_t lines = 0;
  CUstream stream = nullptr;
  void* workspace = nullptr;
};

std::map<cufftHandle, Plan>& plans() {
  static auto* const all = new std::map<cufftHandle, Plan>();
  return *all;
}

Plan& plan_of(cufftHandle handle) {
  require(plans().contains(handle), "the plan does not exist");
  return plans()[handle];
}

template <class T>
void transform(const Plan& plan, T* in, T* out, int sign) {
  const bool from_real = plan.type == CUFFT_R2C || plan.type == CUFFT_D2Z;
  const bool to_real = plan.type == CUFFT_C2R || plan.type == CUFFT_Z2D;
  const int64_t n = plan.length;
  const int64_t half = n / 2 + 1;
  const int64_t read = from_real ? n : 2 * (to_real ? half : n);
  const int64_t written = to_real ? n : 2 * (from_real ? half : n);
  require(reinterpret_cast<uintptr_t>(in) % (2 * sizeof(T)) == 0 &&
              reinterpret_cast<uintptr_t>(out) % (2 * sizeof(T)) == 0,
          "the data are not aligned");
  std::vector<std::complex<double>> roots;
  for (int64_t k = 0; k < n; ++k)
    roots.push_back(std::polar(1.0, (from_real ? -1 : (to_real ? 1 : sign)) * 2 * std::numbers::pi *
                                        static_cast<double>(k) / static_cast<double>(n)));
  for (int64_t line = 0; line < plan.lines; ++line, in += read, out += written) {
    std::vector<std::complex<double>> x(n);
    for (int64_t j = 0; j < n; ++j) {
      if (to_real && j >= half) {
        x[j] = std::conj(x[n - j]);
      } else {
        x[j] = from_real ? std::complex<double>(get(in, j))
                         : std::complex<double>(get(in, 2 * j), get(in, 2 * j + 1));
      }
    }
    require(!to_real || (x[0].imag() == 0 && (n % 2 != 0 || x[n / 2].imag() == 0)),
            "the input is not Hermitian");
    if (to_real) use_workspace(in, read * sizeof(T));
    for (int64_t k = 0; k < (from_real ? half : n); ++k) {
      std::complex<double> total;
      for (int64_t j = 0; j < n; ++j) total += x[j] * roots[j * k % n];
      put(out, to_real ? k : 2 * k, static_cast<T>(total.real()));
      if (!to_real) put(out, 2 * k + 1, static_cast<T>(total.imag()));
    }
  }
}

}  // namespace

void provide_fourier() {
  PROVIDE(cufftCreate) = [](cufftHandle* handle) {
    static cufftHandle next = 0;
    plans()[*handle = ++next] = {};
  };
  PROVIDE(cufftDestroy) = [](cufftHandle handle) {
    require(plans().erase(handle) == 1, "the plan does not exist");
  };
  PROVIDE(cufftSetAutoAllocation) = [](cufftHandle handle, int allocates) {
    require(plan_of(handle).length == 0, "the plan has been made already");
    plan_of(handle).allocates = allocates != 0;
  };
  PROVIDE(cufftMakePlanMany64) = [](cufftHandle handle, int rank, const long long* sizes,
                                    const long long* in_sizes, long long, long long,
                                    const long long* out_sizes, long long, long long,
                                    cufftType type, long long lines, size_t* bytes) {
    require(rank == 1 && in_sizes == nullptr && out_sizes == nullptr,
            "the layout is not the basic one");
    require(sizes[0] > 0 && lines > 0, "the transform is empty");
    plan_of(handle) = {plan_of(handle).allocates, type, sizes[0], lines};
    *bytes = kWorkspaceBytes;
  };
  PROVIDE(cufftSetStream) = [](cufftHandle handle, CUstream stream) {
    plan_of(handle).stream = stream;
  };
  PROVIDE(cufftSetWorkArea) = [](cufftHandle handle, void* memory) {
    plan_of(handle).workspace = memory;
  };
  PROVIDE(cufftXtExec) = [](cufftHandle handle, void* in, void* out, int sign) {
    const Plan plan = plan_of(handle);
    submit(plan.stream, [=] {
      if (!plan.allocates) use_workspace(plan.workspace, kWorkspaceBytes);
      if (plan.type == CUFFT_C2C || plan.type == CUFFT_R2C || plan.type == CUFFT_C2R)
        return transform(plan, static_cast<float*>(in), static_cast<float*>(out), sign);
      transform(plan, static_cast<double*>(in), static_cast<double*>(out), sign);
    });
  };
}

}  // namespace lamina::stand_in
