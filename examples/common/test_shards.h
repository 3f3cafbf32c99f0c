// A sharded checkpoint, for the tests of the pretrained models.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "lamina/io/io.h"

namespace examples {

// Deals the tensors out to three shards, and writes their index.
inline void write_shards(const std::filesystem::path& folder,
                         const std::map<std::string, lamina::Tensor>& tensors) {
  std::map<std::string, std::map<std::string, lamina::Tensor>> shards;
  std::ofstream index(folder / "model.safetensors.index.json");
  index << R"({"weight_map": {)";
  for (int i = 0; const auto& [name, x] : tensors) {
    const std::string shard = "model-" + std::to_string(i % 3) + ".safetensors";
    shards[shard][name] = x;
    index << (i++ == 0 ? "\"" : ", \"") << name << "\": \"" << shard << '"';
  }
  index << "}}";
  for (const auto& [shard, part] : shards) lamina::io::save_safetensors(folder / shard, part);
}

}  // namespace examples
