// Listing and choosing the members of an archive, and checkpoints that lie in several files.
#include "lamina/nn/nn.h"
#include "test/io/crafted.h"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;
using Members = InFolder;

// One line for each, such as "a: float32 F32 [2]".
std::string described(const std::map<std::string, io::Member>& members) {
  std::string lines;
  for (const auto& [name, member] : members) {
    lines += internal::text(name, ": ", member.dtype ? internal::text(*member.dtype) : "none", " ",
                            member.stored_type, " ", member.shape, "\n");
  }
  return lines;
}

// The names of the undefined ones, which it takes out.
std::vector<std::string> take_undefined(NamedTensors& tensors) {
  std::vector<std::string> names;
  for (const auto& [name, x] : tensors) {
    if (!x.defined()) names.push_back(name);
  }
  for (const std::string& name : names) tensors.erase(name);
  return names;
}

TEST_F(Members, OfAnNpzThatNoDTypeHoldsLeaveTheOthers) {
  const std::string records =
      R"({'descr': [('a)\'', '<f4', (2,))], 'fortran_order': False, 'shape': (0,)})";
  for (const bool deflate : {false, true}) {
    put_zip(file_,
            {{"data.npy", npy("<f8", "(2,)", packed(1.5, 2.5))},
             {"format.npy", npy("|S3", "()", "csr")},
             {"hash.npy", npy("<u8", "(1,)", packed(UINT64_MAX))},
             {"indices.npy", npy("<u2", "(1, 2)", packed(uint16_t{7}, uint16_t{9}))},
             {"notes.txt", "hello"},
             {"records.npy", npy(records)}},
            deflate);
    EXPECT_EQ(described(io::list_npz(file_)), R"(data: float64 <f8 [2]
format: none |S3 []
hash: int64 <u8 [1]
indices: int32 <u2 [1, 2]
notes.txt: none  []
records: none [('a)\'', '<f4', (2,))] [0]
)");
    NamedTensors all = io::load_npz(file_);
    EXPECT_TRUE(throws([&] { all.at("format") + 1; }, "a member of a file that no dtype holds"));
    EXPECT_TRUE(throws([&] { io::save_npz(file_, all); }, "\"format\" is undefined"));
    EXPECT_EQ(take_undefined(all), (std::vector{"format"s, "hash"s, "notes.txt"s, "records"s}));
    const NamedTensors readable = {{"data", f64({1.5, 2.5})},
                                   {"indices", tensor({{7, 9}}, DType::kInt32)}};
    expect_same(all, readable);
    expect_same(io::load_npz(file_, {.names = {"indices", "data"}}), readable);

    const std::pair<const char*, const char*> refusals[] = {
        {"format", R"(the member "format": Lamina has no dtype for "|S3": it holds strings)"},
        {"hash", "does not hold the value 18446744073709551615"},
        {"notes.txt", "it is not a .npy file"},
        {"date", "none of its 6 members is \"date\""}};
    for (const auto& each : refusals) {
      EXPECT_TRUE(throws([&] { io::load_npz(file_, {.names = {each.first}}); }, each.second));
    }
  }
}

TEST_F(Members, OfSafetensorsThatNoDTypeHoldsLeaveTheOthers) {
  put(file_, safetensors("{" + entry("bias", "F4", "2,3", "0,3") + "," +
                             entry("weight", "F32", "1,1", "3,7") + "}",
                         "abc" + packed(2.5F)));
  EXPECT_EQ(described(io::list_safetensors(file_)),
            "bias: none F4 [2, 3]\nweight: float32 F32 [1, 1]\n");
  for (const bool map : {false, true}) {
    NamedTensors all = io::load_safetensors(file_, {.map = map});
    nn::Linear layer(1, 1);
    EXPECT_TRUE(
        throws([&] { nn::load_state_dict(layer, all, {.strict = false}); }, "bias is undefined"));
    EXPECT_TRUE(throws([&] { io::save_safetensors(file_, all); }, "\"bias\" is undefined"));
    EXPECT_EQ(take_undefined(all), std::vector{"bias"s});
    expect_same(all, {{"weight", tensor({{2.5}})}});
  }
  expect_same(io::load_safetensors(file_, {.names = {"weight"}}), {{"weight", tensor({{2.5}})}});
  EXPECT_TRUE(io::load_safetensors(file_, {.names = std::vector<std::string>()}).empty());
  EXPECT_TRUE(throws(
      [&] {
        io::load_safetensors(file_, {.names = {"weight", "bias"}});
      },
      R"(the member "bias": Lamina has no dtype for "F4")"));
  EXPECT_TRUE(throws([&] { io::load_safetensors(file_, {.names = {"w"}}); }, "members is \"w\""));
}

TEST_F(Members, ThatAreListedOrNotChosenAreNotRead) {
  io::save_npz(file_, {{"large", zeros({100'000})}, {"small", tensor(7)}});
  put(file_, contents(file_).replace(200'000, 1, "x"));
  EXPECT_TRUE(throws([&] { io::load_npz(file_); }, "checksum"));
  EXPECT_EQ(described(io::list_npz(file_)), "large: float32 <f4 [100000]\nsmall: int64 <i8 []\n");
  expect_same(io::load_npz(file_, {.max_bytes = 200, .names = {"small"}}), {{"small", tensor(7)}});

  // A sparse file, whose first tensor no machine could hold.
  constexpr uint64_t kHuge = uint64_t{1} << 40;
  put(file_, safetensors("{" + entry("huge", "U8", "1099511627776", "0,1099511627776") + "," +
                         entry("small", "U8", "", "1099511627776,1099511627777") + "}"));
  fs::resize_file(file_, fs::file_size(file_) + kHuge + 1);
  EXPECT_EQ(io::list_safetensors(file_).at("huge").shape, Shape({kHuge}));
  EXPECT_EQ(io::load_safetensors(file_, {.names = {"small"}}).at("small").item<int>(), 0);
  fs::remove(file_);
}

class Shards : public InFolder {
 protected:
  Shards() {
    fs::create_directory(model_);
    io::save_safetensors(model_ / "one", {{"a", all_.at("a")}, {"c", all_.at("c")}});
    // As in Hugging Face's cache.
    io::save_safetensors(folder_ / "blob", {{"b", all_.at("b")}});
    fs::create_symlink("../blob", model_ / "two");
    write_index(R"("a": "one", "b": "two", "c": "./one")");
  }

  void write_index(const std::string& entries) {
    put(index_,
        "\uFEFF{\r\n \"metadata\": {\"total_size\": 29, \"by\": \"me\"},\r\n \"weight_map\": {" +
            entries + "}\r\n}\r\n");
  }

  const NamedTensors all_ = {{"a", arange(3.0)}, {"b", tensor({{4, 5}})}, {"c", tensor(true)}};
  const fs::path model_ = folder_ / "model";
  const fs::path index_ = model_ / "model.safetensors.index.json";
};

TEST_F(Shards, LoadThroughTheirIndex) {
  for (const bool map : {false, true})
    expect_same(io::load_safetensors(index_, {.map = map}), all_);
  EXPECT_EQ(described(io::list_safetensors(index_)),
            "a: float32 F32 [3]\nb: int64 I64 [1, 2]\nc: bool BOOL []\n");
  EXPECT_EQ(io::safetensors_metadata(index_), (Metadata{{"by", "me"}, {"total_size", "29"}}));
}

TEST_F(Shards, AreOpenedOnlyForTheChosenTensors) {
  fs::remove(model_ / "two");
  expect_same(io::load_safetensors(index_, {.names = {"c"}}), {{"c", tensor(true)}});
  EXPECT_TRUE(throws([&] { io::load_safetensors(index_); }, "the shard \"two\": No such file"));
  EXPECT_TRUE(throws([&] { io::load_safetensors(index_, {.names = {"d"}}); }, "members is \"d\""));
}

TEST_F(Shards, MayHoldATensorThatNoDTypeHolds) {
  put(model_ / "two", safetensors("{" + entry("b", "C32", "", "0,8") + "}", "12345678"));
  NamedTensors loaded = io::load_safetensors(index_);
  EXPECT_EQ(take_undefined(loaded), std::vector{"b"s});
  EXPECT_EQ(loaded.size(), 2);
  EXPECT_TRUE(throws([&] { io::load_safetensors(index_, {.names = {"b"}}); },
                     R"(the shard "two": the member "b": Lamina has no dtype for "C32")"));
}

TEST_F(Shards, ThatDoNotMatchTheirIndexAreRefusedByCause) {
  put(model_ / "cut", contents(model_ / "two").substr(0, 130));
  const std::pair<std::string, const char*> cases[] = {
      {R"("b": "../blob")", "inside the index's folder"},
      {R"("b": "x/../../blob")", "inside the index's folder"},
      {R"("b": ")" + (folder_ / "blob").string() + '"', "inside the index's folder"},
      {R"("b": "")", "inside the index's folder"},
      {R"("b": "two\u0000")", "NUL"},
      {R"("b": 2)", "the shard of \"b\": expected a string"},
      {R"("b": "two", "b": "one")", "\"b\" appears twice"},
      {R"("b": "two", "d": "two")", R"(the shard "two": it lacks the tensor "d")"},
      {R"("a": "one")", R"(the shard "one": it holds the tensor "c", which the index does not)"},
      {R"("b": "cut")", "the shard \"cut\": it is cut short"},
      {R"("b": "model.safetensors.index.json")", "the shard \"model.safetensors.index.json\""},
      {R"("b": "two",)", "not valid at byte"}};
  for (const auto& [entries, cause] : cases) {
    write_index(entries);
    EXPECT_TRUE(throws([&] { io::load_safetensors(index_); }, cause));
    EXPECT_TRUE(throws([&] { io::list_safetensors(index_); }, cause));
  }
  put(index_, R"({"model_type": "gpt2"})");
  EXPECT_TRUE(throws([&] { io::load_safetensors(index_); }, "no index of shards"));
}

}  // namespace
}  // namespace lamina::test
