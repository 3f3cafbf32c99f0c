// Files: safetensors, NumPy's .npy and .npz, and graphs. Bazel: @lamina//io.
//
// A save is atomic: the file at `path` is the old one until the whole new one is on the disk. A
// file that is cut short, inconsistent or past a limit throws an Error that names the cause, before
// any large allocation. Loaded tensors are contiguous, writable and on the CPU. Lamina has no wide
// unsigned dtypes, so uint16 loads as int32, and uint32 and uint64 as int64, if the values fit.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>

#include "lamina/core/tensor.h"
#include "lamina/io/blob.h"
#include "lamina/io/graphs.h"

namespace lamina::io {

// The tensors of a safetensors file, by name. The file is mapped, so only the parts that are used
// get read, and writes to the tensors never reach it. While they live it may be deleted or saved
// over by Lamina, but no program may change it in place.
std::map<std::string, Tensor> load_safetensors(const std::filesystem::path& path);

// The text that a safetensors file keeps beside its tensors.
std::map<std::string, std::string> safetensors_metadata(const std::filesystem::path& path);

// Saves tensors of any dtype, strides and device. Names and metadata must be UTF-8.
void save_safetensors(const std::filesystem::path& path,
                      const std::map<std::string, Tensor>& tensors,
                      const std::map<std::string, std::string>& metadata = {});

// A copy of the array in a .npy file of version 1, 2 or 3, in either order and either byte order.
Tensor load_npy(const std::filesystem::path& path);

// Saves to exactly `path`, with no suffix added. NumPy has no bfloat16 and no float8.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

// The options of `load_npz`.
struct LoadNpzOptions {
  // The most that the arrays may unpack to. If unset, 100 times the file's size, or 1 GiB if that
  // is more.
  std::optional<uint64_t> max_bytes;
};

// Copies of the arrays in a .npz file, by their names without ".npy".
std::map<std::string, Tensor> load_npz(const std::filesystem::path& path,
                                       const LoadNpzOptions& options = {});

// The options of `save_npz`.
struct SaveNpzOptions {
  // Deflate the arrays, as numpy.savez_compressed does.
  bool compress = false;
};

// Saves what numpy.load reads. The same tensors give the same bytes.
void save_npz(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
              const SaveNpzOptions& options = {});

}  // namespace lamina::io
