// One safetensors file: the length of a JSON header, the header, and the tensors' bytes with no
// gap.
#pragma once

#include <map>
#include <memory>
#include <string>

#include "lamina/io/files/file.h"
#include "lamina/io/tensors/members.h"

namespace lamina::internal::stored {

using Metadata = std::map<std::string, std::string>;

class SafetensorsFile {
 public:
  struct Entry {
    io::Member member;
    // From the end of the header.
    uint64_t begin;
    uint64_t end;
  };

  // Reads the header, and checks it against the file's size. `input` must outlive this.
  explicit SafetensorsFile(const Input& input);

  const Metadata& metadata() const { return metadata_; }
  Members members() const;
  NamedTensors load(const io::Names& names, bool map) const;

 private:
  // `mapping` may be null.
  Tensor read(const Entry& entry, const std::shared_ptr<char>& mapping) const;

  const Input& input_;
  uint64_t data_start_;
  Metadata metadata_;
  std::map<std::string, Entry> entries_;
};

void write_safetensors(Output& out, const NamedTensors& tensors, const Metadata& metadata);

}  // namespace lamina::internal::stored
