// The parser of each format, over bytes in memory. Whatever they are, it returns or throws Error.
#pragma once

#include <map>
#include <string>

#include "lamina/io/file.h"
#include "lamina/io/io.h"

namespace lamina::internal::stored {

using NamedTensors = std::map<std::string, Tensor>;
using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  NamedTensors tensors;
  Metadata metadata;
};

Safetensors parse_safetensors(const Bytes& bytes);
Tensor parse_npy(std::string_view bytes);
NamedTensors parse_npz(std::string_view bytes, const io::LoadNpzOptions& options = {});
io::LoadedGraph parse_graph(const Bytes& bytes);

void write_safetensors(Output& out, const NamedTensors& tensors, const Metadata& metadata);

}  // namespace lamina::internal::stored
