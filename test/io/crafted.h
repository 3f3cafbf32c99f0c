// Files that are put together by hand, as no save would write them.
#pragma once

#include <utility>
#include <vector>

#include "lamina/io/files/zip_writer.h"
#include "lamina/io/tensors/safetensors.h"
#include "test/io/folder.h"

namespace lamina::test {

using internal::stored::Metadata;
using internal::stored::NamedTensors;
using internal::stored::packed;
using std::string_literals::operator""s;

inline std::string safetensors(const std::string& header, const std::string& data = "") {
  return packed(uint64_t{header.size()}) + header + data;
}

inline std::string entry(const char* name, const char* dtype, const char* shape,
                         const char* offsets) {
  return internal::text('"', name, R"(":{"dtype":")", dtype, R"(","shape":[)", shape,
                        R"(],"data_offsets":[)", offsets, "]}");
}

inline std::string npy(const std::string& dict, const std::string& data = "") {
  return "\x93NUMPY\1\0"s + packed(static_cast<uint16_t>(dict.size())) + dict + data;
}

inline std::string npy(const char* descr, const char* shape, const std::string& data) {
  return npy("{'descr': '"s + descr + "', 'fortran_order': False, 'shape': " + shape + "}", data);
}

inline void put(const std::filesystem::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

inline void expect_same(const NamedTensors& actual, const NamedTensors& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (const auto& [name, x] : expected) {
    EXPECT_TRUE(same_bits(actual.at(name), x)) << name;
    EXPECT_TRUE(actual.at(name).is_contiguous()) << name;
  }
}

// `members` are names and bytes.
inline void put_zip(const std::filesystem::path& path,
                    const std::vector<std::pair<std::string, std::string>>& members, bool deflate) {
  internal::stored::write_file("put_zip", path, [&](internal::stored::Output& out) {
    internal::stored::Zipper zipper(out, deflate);
    for (const auto& [name, bytes] : members) zipper.add(name, {bytes});
    zipper.finish();
  });
}

}  // namespace lamina::test
