// Files: safetensors, NumPy's .npy and .npz, and graphs. Bazel: @lamina//io.
//
// A save is atomic: the file at `path` is the old one until the whole new one is on the disk. A
// file that is cut short, inconsistent or past a limit throws an Error that names the cause, before
// any large allocation. So does one that is written to during the load. Loaded tensors own their
// memory, and are contiguous and on the CPU. Lamina has no wide unsigned dtypes, so uint16 loads as
// int32, and uint32 and uint64 as int64, if the values fit.
//
// A member of an archive that no dtype holds, such as an array of strings, loads as an undefined
// tensor. It keeps its name, so a save or a load_state_dict of the result cannot drop it unnoticed.
// Asking for such a member in `names` is an error that gives the cause.
#pragma once

#include <cstdint>
#include <filesystem>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lamina/core/tensor.h"
#include "lamina/io/blob.h"
#include "lamina/io/graphs.h"

namespace lamina::io {

// What the header of an archive's member says.
struct Member {
  // What it loads as. Empty if Lamina has no dtype for it.
  std::optional<DType> dtype;
  // The file's own name for the type, such as "BF16" or "<U3". Empty if the member is no array.
  std::string stored_type;
  Shape shape;
};

// A choice among the members of an archive. Unlike an optional, it takes {"a", "b"} for a list.
class Names {
 public:
  // Every member.
  Names() = default;
  // Just these, which may be none.
  Names(std::initializer_list<std::string> names) : list_(names) {}
  Names(std::vector<std::string> names) : list_(std::move(names)) {}

  // Empty if the choice is every member.
  const std::optional<std::vector<std::string>>& list() const { return list_; }

 private:
  std::optional<std::vector<std::string>> list_;
};

// The options of `load_safetensors`.
struct LoadSafetensorsOptions {
  // The tensors to load, which must all be there. If unset, every one.
  Names names;
  // Map the file, so that only the pages that are used get read. Writes to the tensors never reach
  // it. But a program that writes to the file while they live changes their values, or ends this
  // process with SIGBUS.
  bool map = false;
};

// The tensors of a safetensors file, by name. Here, in list_safetensors and in
// safetensors_metadata, a path that ends in ".json" is the index of a sharded checkpoint, such as
// model.safetensors.index.json.
std::map<std::string, Tensor> load_safetensors(const std::filesystem::path& path,
                                               const LoadSafetensorsOptions& options = {});

// The members by name. It reads only headers.
std::map<std::string, Member> list_safetensors(const std::filesystem::path& path);

// The text that a file keeps beside its tensors. An index may hold other values, given as JSON.
std::map<std::string, std::string> safetensors_metadata(const std::filesystem::path& path);

// Saves tensors of any dtype, strides and device. Names and metadata must be UTF-8.
void save_safetensors(const std::filesystem::path& path,
                      const std::map<std::string, Tensor>& tensors,
                      const std::map<std::string, std::string>& metadata = {});

// The array in a .npy file of version 1, 2 or 3, in either order and either byte order.
Tensor load_npy(const std::filesystem::path& path);

// Saves to exactly `path`, with no suffix added. NumPy has no bfloat16 and no float8.
void save_npy(const std::filesystem::path& path, const Tensor& tensor);

// The options of `load_npz`.
struct LoadNpzOptions {
  // The most that the arrays may unpack to. If unset, 100 times the file's size, or 1 GiB if that
  // is more.
  std::optional<uint64_t> max_bytes;
  // The arrays to load, which must all be there. If unset, every one.
  Names names;
};

// The arrays in a .npz file, by their names without ".npy".
std::map<std::string, Tensor> load_npz(const std::filesystem::path& path,
                                       const LoadNpzOptions& options = {});

// The members by name. It reads only headers.
std::map<std::string, Member> list_npz(const std::filesystem::path& path);

// The options of `save_npz`.
struct SaveNpzOptions {
  // Deflate the arrays, as numpy.savez_compressed does.
  bool compress = false;
};

// Saves what numpy.load reads. The same tensors give the same bytes.
void save_npz(const std::filesystem::path& path, const std::map<std::string, Tensor>& tensors,
              const SaveNpzOptions& options = {});

}  // namespace lamina::io
