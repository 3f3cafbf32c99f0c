// Kernels as C++ text, which NVRTC compiles for the device when they are first needed.
//
// A kernel is one line around a template of device/, and takes one struct of device/arguments.h.
// Sizes and strides are in that struct, so there is one kernel for each op and dtype.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "lamina/backends/cuda/runtime/stream.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUfunc_st;
struct CUmod_st;
// NOLINTEND(readability-identifier-naming)

namespace lamina::internal::gpu {

// The files of device/, backends/portable and ops/formulas.h, to be included by their bare names.
struct DeviceHeader {
  const char* name;
  const char* text;
};
std::vector<DeviceHeader> device_headers();

struct KernelText {
  std::string name;
  // Several may be joined into one source, with repeats.
  std::string source;
};

// `body` is that of a function of `arguments`, which has the named type and is `bytes` long.
KernelText kernel_text(std::string_view header, std::string_view arguments_type, size_t bytes,
                       std::string_view body);

// Machine code for an architecture, such as 90. For one of a later generation than NVRTC knows, it
// is PTX, which the driver compiles.
struct Nvrtc;
std::string compile_source(const Nvrtc& nvrtc, const std::string& source, int architecture);

// Kernels that are loaded on the active device.
class Module {
 public:
  explicit Module(const std::string& source);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  CUfunc_st* function(const std::string& name) const;

 private:
  const Gpu& gpu_;
  CUmod_st* module_ = nullptr;
};

struct Grid {
  // A thread for each of `count` tasks. Past the device's capacity, each thread takes several.
  static Grid of(int64_t count);
  // As `of`, for tasks that each take `lanes` threads of one block.
  static Grid of_groups(int64_t count, int lanes);
  // As `of`, for tasks that each take a block.
  static Grid of_blocks(int64_t count, int threads);

  int64_t blocks;
  int threads;
};

// Queues `function` on the active stream, unless the grid is empty.
void launch(CUfunc_st* function, Grid grid, const void* arguments);

// The kernel with this body, compiled once for each device and cached.
CUfunc_st* kept_function(std::string_view header, std::string_view arguments_type, size_t bytes,
                         std::string_view body);

template <class Arguments>
void launch(std::string_view body, Grid grid, const Arguments& arguments) {
  if (grid.blocks == 0) return;
  launch(kept_function(Arguments::kHeader, Arguments::kName, sizeof arguments, body), grid,
         &arguments);
}

}  // namespace lamina::internal::gpu
