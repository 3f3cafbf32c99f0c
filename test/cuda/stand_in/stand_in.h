// A stand-in for two GPUs, which runs the real backend on the host. It is no evidence of how a GPU
// behaves: it does what NVIDIA's documents say, and ends the program on what they forbid.
//
// - Its addresses are not valid on the host. Each access is checked against its allocation, and
//   against the order that streams and events have established.
// - Generated kernels are compiled by g++, and their threads are played one at a time.
// - The libraries' functions are plain loops that check their arguments.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

struct CUstream_st;  // NOLINT(readability-identifier-naming)

namespace lamina::stand_in {

// Before anything has used CUDA.
void install();

// How often a function, such as "cuGraphLaunch", has been called.
int64_t calls_of(const std::string& function);

// Makes the next call of a function return this status, and do nothing.
void fail_next(const std::string& function, int status);

// How many more bytes may be allocated.
void set_free_bytes(size_t bytes);

// Whether the last product or convolution was allowed to round to TF32.
bool last_allowed_tf32();

CUstream_st* create_stream(int device);
void destroy_stream(CUstream_st* stream);

// Compiles every kernel that has run so far with the real NVRTC, for sm_80 and sm_90, and gives
// their number. Throws if it cannot.
int64_t compile_all_for_gpus();

}  // namespace lamina::stand_in
