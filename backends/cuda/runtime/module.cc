#include "lamina/backends/cuda/runtime/module.h"

#include <algorithm>
#include <array>

#include "absl/strings/str_cat.h"
#include "lamina/backends/cuda/device/arguments.h"
#include "lamina/backends/cuda/runtime/driver.h"
#include "lamina/core/base/error.h"
#include "lamina/core/base/fork.h"
#include "lamina/core/base/hash_map.h"
#include "lamina/core/base/log.h"

namespace lamina::internal::gpu {
namespace {

// Four times as many as a multiprocessor holds at once, so that they end at about the same time.
constexpr int64_t kBlocksPerMultiprocessor = 32;
// In threads. Such blocks spread a few tasks over more multiprocessors.
constexpr int kSmallBlock = 64;

struct KeptKernel {
  std::mutex compiling;
  std::unique_ptr<Module> module;
  CUfunction function = nullptr;
};

// The latest architecture that NVRTC knows, up to `architecture`.
int nearest_known(const Nvrtc& nvrtc, int architecture) {
  int count = 0;
  nvrtc.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> known(count);
  nvrtc.nvrtcGetSupportedArchs(known.data());
  std::erase_if(known, [&](int other) { return other > architecture; });
  if (known.empty()) fail("CUDA: this NVRTC no longer compiles for sm_", architecture);
  return *std::max_element(known.begin(), known.end());
}

}  // namespace

KernelText kernel_text(std::string_view header, std::string_view arguments_type, size_t bytes,
                       std::string_view body) {
  const std::string name = text("lamina_", header.substr(0, header.find('.')), "_",
                                std::hash<std::string>()(text(arguments_type, body)));
  return {name, text("#include \"", header, "\"\n#ifndef HAS_", name, "\n#define HAS_", name,
                     "\nnamespace lamina::internal::gpu::device {\nstatic_assert(sizeof(",
                     arguments_type, ") == ", bytes, ");\nLAMINA_KERNEL(", name, ", ",
                     arguments_type, ") {\n", body, "\n}\n}\n#endif\n")};
}

std::string compile_source(const Nvrtc& nvrtc, const std::string& source, int architecture) {
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const DeviceHeader& header : device_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  const auto destroy = [&](nvrtcProgram program) { nvrtc.nvrtcDestroyProgram(&program); };
  Owned<nvrtcProgram, decltype(destroy)> program(destroy);
  nvrtc.nvrtcCreateProgram(program.place(), source.c_str(), "lamina.cu",
                           static_cast<int>(names.size()), texts.data(), names.data());
  const int known = nearest_known(nvrtc, architecture);
  // Machine code runs on the later devices of its generation. PTX runs on all later ones, but needs
  // a driver as new as NVRTC, which any device too new for NVRTC must have.
  const bool as_ptx = known / 10 != architecture / 10;
  const std::string target =
      absl::StrCat("--gpu-architecture=", as_ptx ? "compute_" : "sm_", known);
  // Fused multiply-adds are chosen in the IR, never by the code generator.
  const std::array options = {target.c_str(), "--std=c++17", "--fmad=false",
                              "--device-as-default-execution-space"};
  const nvrtcResult status =
      nvrtc.nvrtcCompileProgram.unchecked(program, options.size(), options.data());
  size_t bytes = 0;
  if (status != NVRTC_SUCCESS) {
    nvrtc.nvrtcGetProgramLogSize(program, &bytes);
    std::string log(bytes, '\0');
    nvrtc.nvrtcGetProgramLog(program, log.data());
    fail("CUDA: NVRTC cannot compile a kernel for sm_", architecture, ": ", describe_status(status),
         "\n", log.c_str());
  }
  (as_ptx ? nvrtc.nvrtcGetPTXSize : nvrtc.nvrtcGetCUBINSize)(program, &bytes);
  std::string code(bytes, '\0');
  (as_ptx ? nvrtc.nvrtcGetPTX : nvrtc.nvrtcGetCUBIN)(program, code.data());
  return code;
}

Module::Module(const std::string& source) : gpu_(active_stream().gpu) {
  if (is_logged("code")) log_message(source);
  driver().cuModuleLoadData(&module_,
                            compile_source(loaded<Nvrtc>(), source, gpu_.architecture).data());
}

Module::~Module() {
  deferring_failure([&] {
    const DeviceGuard guard(gpu_.device, DeviceGuard::kCleaningUp);
    finish_all_streams();
    driver().cuModuleUnload(module_);
  });
}

CUfunction Module::function(const std::string& name) const {
  CUfunction function = nullptr;
  driver().cuModuleGetFunction(&function, module_, name.c_str());
  return function;
}

Grid Grid::of(int64_t count) {
  const bool is_few = count < int64_t{device::kMostThreads} * active_stream().gpu.multiprocessors;
  const int64_t threads =
      std::clamp<int64_t>(count, 1, is_few ? kSmallBlock : device::kMostThreads);
  return of_blocks((count + threads - 1) / threads, static_cast<int>(threads));
}

Grid Grid::of_groups(int64_t count, int lanes) {
  const int64_t per_block = std::clamp<int64_t>(count, 1, device::kMostThreads / lanes);
  return of_blocks((count + per_block - 1) / per_block, static_cast<int>(per_block) * lanes);
}

Grid Grid::of_blocks(int64_t count, int threads) {
  return {std::min(count, kBlocksPerMultiprocessor * active_stream().gpu.multiprocessors), threads};
}

void launch(CUfunction function, Grid grid, const void* arguments) {
  if (grid.blocks == 0) return;
  void* parameters[] = {const_cast<void*>(arguments)};
  driver().cuLaunchKernel(function, static_cast<unsigned>(grid.blocks), 1, 1, grid.threads, 1, 1, 0,
                          active_stream().queue(), parameters, nullptr);
}

CUfunction kept_function(std::string_view header, std::string_view arguments_type, size_t bytes,
                         std::string_view body) {
  static constinit std::mutex mutex;
  auto& kernels = lasting([] { return HashMap<std::pair<int, std::string>, KeptKernel>(); });
  std::unique_lock lock(mutex);
  KeptKernel& kernel = kernels[{active_stream().gpu.device.index(), std::string(body)}];
  lock.unlock();
  const std::lock_guard compiling(kernel.compiling);
  if (kernel.function == nullptr) {
    const KernelText code = kernel_text(header, arguments_type, bytes, body);
    kernel.module = std::make_unique<Module>(code.source);
    kernel.function = kernel.module->function(code.name);
  }
  return kernel.function;
}

}  // namespace lamina::internal::gpu
