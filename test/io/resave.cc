// The C++ half of test/io/interop. For each line "INPUT OUTPUT COMPRESS" on its input, it loads one
// file, saves its defined tensors to the other, and prints what it loaded as a line of JSON.
#include <iostream>

#include "absl/strings/escaping.h"
#include "lamina/io/files/json.h"
#include "lamina/io/tensors/elements.h"
#include "lamina/io/tensors/safetensors.h"

namespace lamina::internal::stored {
namespace {

struct Contents {
  NamedTensors tensors;
  Metadata metadata;
};

Contents load_any(const std::filesystem::path& path) {
  if (path.extension() == ".npy") return {{{"", io::load_npy(path)}}};
  if (path.extension() == ".npz") return {io::load_npz(path)};
  return {io::load_safetensors(path), io::safetensors_metadata(path)};
}

Json resave(const std::filesystem::path& input, const std::filesystem::path& output,
            bool compress) {
  Contents file = load_any(input);
  std::erase_if(file.tensors, [](const auto& entry) { return !entry.second.defined(); });
  Json::object_t seen;
  for (auto& [name, x] : file.tensors) {
    seen.emplace(name,
                 Json::array_t{text(x.type()), absl::BytesToHexString(std::string(bytes_of(x)))});
    // The same values, in another layout.
    if (x.dim() >= 2) x = x.mT().clone().mT();
  }
  if (output.extension() == ".npy") {
    io::save_npy(output, file.tensors.at(""));
  } else if (output.extension() == ".npz") {
    io::save_npz(output, file.tensors, {.compress = compress});
  } else {
    io::save_safetensors(output, file.tensors, file.metadata);
  }
  return seen;
}

}  // namespace
}  // namespace lamina::internal::stored

int main() {  // NOLINT(bugprone-exception-escape)
  using lamina::internal::stored::Json;
  std::string input;
  std::string output;
  for (bool compress = false; std::cin >> input >> output >> compress;) {
    try {
      std::cout << lamina::internal::stored::resave(input, output, compress).dump() << std::endl;
    } catch (const lamina::Error& error) {
      std::cout << Json(error.what()).dump() << std::endl;
    }
  }
}
