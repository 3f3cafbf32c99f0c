// A stand-in for two GPUs, which runs the real backend on the host. It is no evidence of how a GPU
// behaves: it does what NVIDIA's documents say, and ends the program on what they forbid.
//
// - The first is an sm_90, and the second is of a generation that its NVRTC does not know.
// - Its addresses are not valid on the host. Each access is checked against its allocation, and
//   against the order that streams and events have established.
// - Generated kernels are compiled by g++, and their threads are played one at a time.
// - The libraries' functions are plain loops that check their arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <future>
#include <string>

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace lamina::stand_in {

// Before anything has used CUDA.
void install();

// How often a function, such as "cuGraphLaunch", has been called.
int64_t calls_of(const std::string& function);

// Makes the next call of a function return this status, and do nothing.
void fail_next(const std::string& function, int status);

// Makes the next call of a function wait until the promise is kept. Other calls go on meanwhile.
std::promise<void> hold_next(const std::string& function);

// Makes cuSOLVER's 64-bit functions, and cuDNN's algorithms but for the simplest, ask for this much
// more workspace.
void set_extra_workspace(size_t bytes);

// How many more bytes may be allocated.
void set_free_bytes(size_t bytes);

// Whether the last product or convolution was allowed to round to TF32.
bool last_allowed_tf32();
// The size of the elements that it multiplied.
int last_factor_bytes();

CUstream_st* create_stream(int device);
void destroy_stream(CUstream_st* stream);

// Compiles every kernel that has run so far with the real NVRTC, for sm_80 and sm_90, and gives
// their number. It compiles one for devices that NVRTC does not know, too. Throws if it cannot.
int64_t compile_all_for_gpus();

}  // namespace lamina::stand_in
