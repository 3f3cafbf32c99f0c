#include "lamina/examples/common/settings.h"

#include "lamina/examples/common/testing.h"

namespace examples {
namespace {

using nlohmann::json;

TEST(Settings, AreReadOrNamedWithTheirFile) {
  const std::filesystem::path path = test_folder() / "config.json";
  write_file(
      path,
      "\uFEFF{\"a\": {\"b\": [1, 2.5]},\r\n \"n\": 3, \"m\": -3, \"x\": 1.5, \"none\": null}");
  const auto count = [&](const char* key, std::optional<uint64_t> otherwise = {}) {
    return read_json(path, [&](const json& root) { return count_setting(root, key, otherwise); });
  };
  const auto list = [&](const char* key) {
    return read_json(path,
                     [&](const json& root) { return setting<std::vector<double>>(root, key); });
  };
  EXPECT_EQ(list("a/b"), (std::vector{1.0, 2.5}));
  EXPECT_EQ(count("n", 9), 3);
  EXPECT_EQ(count("none", 4), 4);
  EXPECT_EQ(count("n/x", 5), 5);
  EXPECT_TRUE(fails_with("config.json: m must be a whole number", [&] { count("m"); }));
  EXPECT_TRUE(fails_with("config.json: x must be a whole number", [&] { count("x"); }));
  EXPECT_TRUE(fails_with("config.json: a/c is missing", [&] { list("a/c"); }));
  EXPECT_TRUE(fails_with("config.json: n: ", [&] { list("n"); }));

  const std::pair<std::string, const char*> bad[] = {{std::string("\xFF\xFE{\0}\0", 6), "UTF-16"},
                                                     {"{\n\"n\": ", "parse error at line 2"},
                                                     {"[3]", "not a JSON object"}};
  for (const auto& [bytes, cause] : bad) {
    write_file(path, bytes);
    EXPECT_TRUE(fails_with(cause, [&] { count("n"); }));
  }
}

}  // namespace
}  // namespace examples
