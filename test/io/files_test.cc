// Files of tensors. test/io/interop holds them against NumPy and the safetensors package.
#include <sys/resource.h>
#include <sys/stat.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "test/io/crafted.h"

namespace lamina::test {
namespace {

namespace fs = std::filesystem;

class Files : public InFolder {
 protected:
  Tensor parse_npy(const std::string& bytes) { return put(file_, bytes), io::load_npy(file_); }
  NamedTensors parse_npz(const std::string& bytes) {
    return put(file_, bytes), io::load_npz(file_);
  }
};

NamedTensors samples(bool for_numpy) {
  NamedTensors all;
  for (size_t i = 0; i < internal::kDTypes.size(); ++i) {
    const auto dtype = static_cast<DType>(i);
    if (for_numpy && internal::is_narrow(dtype) && dtype != DType::kFloat16) continue;
    const Tensor reals = round(wave({2, 3, 5}, static_cast<double>(i)) * 9);
    const Tensor x = (is_complex(dtype) ? complex(reals, reals.flip(0) / 7) : reals).to(dtype);
    const std::string name = internal::text(dtype);
    all[name] = x;
    all[name + ".0-dim"] = x[1][2][3];
    all[name + "/empty"] = zeros({3, 0, 2}, dtype);
    all[name + " \"strided\" é"] = x.permute({2, 0, 1}).slice(0, 1, 5, 2);
    all[name + "\nexpanded"] = x[0][0].expand({2, 5});
  }
  all[""] = f64({-0.0, INFINITY, std::bit_cast<double>(0xfff8'0000'0000'0123), 5e-324});
  return all;
}

// ---- safetensors

TEST_F(Files, SafetensorsKeepEveryDTypeAndLayout) {
  const Metadata metadata = {{"format", "pt"}, {"a \"b\"\n", "ü\\\0z"s}};
  io::save_safetensors(file_, samples(false), metadata);
  expect_same(io::load_safetensors(file_), samples(false));
  EXPECT_EQ(io::safetensors_metadata(file_), metadata);
  io::save_safetensors(file_, {});
  EXPECT_TRUE(io::load_safetensors(file_).empty());
  EXPECT_TRUE(io::safetensors_metadata(file_).empty());
}

TEST_F(Files, SafetensorsAreMappedOnRequestPrivatelyAndOutliveTheirFile) {
  io::save_safetensors(file_, {{"a", ones({2000})}, {"b", arange(5.0)}});
  const std::string before = contents(file_);
  const auto is_mapped = [&] {
    return contents("/proc/self/maps").find("lamina_io/") != std::string::npos;
  };
  NamedTensors loaded = io::load_safetensors(file_);
  EXPECT_FALSE(is_mapped());
  loaded = io::load_safetensors(file_, {.map = true});
  loaded["a"] *= 3;
  EXPECT_EQ(contents(file_), before);
  io::save_safetensors(file_, loaded);
  EXPECT_EQ(io::load_safetensors(file_).at("a")[1999].item<float>(), 3);
  fs::remove(file_);
  Tensor view = loaded["b"][4];
  loaded.clear();
  EXPECT_EQ(view.item<float>(), 4);
  EXPECT_TRUE(is_mapped());
  view = Tensor();
  EXPECT_FALSE(is_mapped());
}

TEST_F(Files, SafetensorsMayBeMisalignedUnsignedOrLooseBools) {
  const std::string header = R"({"__metadata__":null,)" + entry("b", "BOOL", "3", "0,3") + "," +
                             entry("d", "F64", "", "3,11") + "," + entry("u", "U16", "1", "11,13") +
                             "," + entry("v", "U32", "1", "13,17") + "}";
  for (size_t padding = 0; padding < 16; ++padding) {
    put(file_, safetensors(header + std::string(padding, ' '),
                           "\0\2\xff"s + packed(2.5, uint16_t{65535}, uint32_t{4'000'000'000})));
    const NamedTensors loaded = io::load_safetensors(file_, {.map = padding >= 8});
    expect_same(loaded, {{"b", tensor({false, true, true})},
                         {"d", f64(2.5)},
                         {"u", tensor({65535}, DType::kInt32)},
                         {"v", tensor({4'000'000'000})}});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(loaded.at("d").data_ptr<double>()) % 8, 0);
  }
}

TEST_F(Files, BadSafetensorsAreRefusedByCause) {
  const auto one = [](const char* dtype, const char* shape, const char* offsets, size_t bytes) {
    return safetensors("{" + entry("a", dtype, shape, offsets) + "}", std::string(bytes, '\xff'));
  };
  const auto two = [](const char* name, const char* offsets, size_t bytes) {
    return safetensors(
        "{" + entry("a", "U8", "4", "0,4") + "," + entry(name, "U8", "4", offsets) + "}",
        std::string(bytes, 0));
  };
  const std::pair<std::string, const char*> cases[] = {
      {"", "it is empty"},
      {"abc", "cut short"},
      {packed(uint64_t{99}) + "{}", "cut short"},
      {packed(UINT64_MAX) + "{}", "at most 100000000 bytes"},
      {"version https://git-lfs.github.com/spec/v1\n", "Git LFS"},
      {"PK\3\4 and so on", "torch.save"},
      {safetensors("{\"a\":"), "not valid at byte"},
      {safetensors("{\"\xff\":1}"), "not valid at byte"},
      {safetensors("[]"), "expected an object"},
      {safetensors(std::string(100'000, '[')), "more than 128 deep"},
      {safetensors(R"({"__metadata__":{"n":1}})"), "metadata \"n\": expected a string"},
      {safetensors(R"({"a":{"dtype":"U8"}})"), "\"shape\" is missing"},
      {R"({"metadata": {}, "weight_map": {}})", "its name must end in \".json\""},
      {one("F4", "1", "8,0", 8), "between its offsets 8 and 0"},
      {one("F4", "1", "0,9", 8), "cut short"},
      {one("F32", "-1", "0,4", 4), "negative"},
      {one("F32", "1.5", "0,4", 4), "expected an integer"},
      {one("F32", "4294967296,4294967296", "0,0", 0), "too large"},
      {one("F32", "18446744073709551615", "0,0", 0), "below 2^63"},
      {one("F32", "2", "0,4", 4), "takes 8 bytes"},
      {one("F32", "1", "8,4", 8), "takes 4 bytes"},
      {one("F32", "1", "0", 4), "two offsets"},
      {one("U8", "1000000000000", "0,1000000000000", 4), "cut short"},
      {one("F32", "1", "0,4", 6), "2 bytes at its end"},
      {two("b", "2,6", 6), "overlap"},
      {two("b", "5,9", 9), "1 bytes before \"b\""},
      {two("a", "4,8", 8), "\"a\" appears twice"}};
  for (const auto& [bytes, cause] : cases) {
    put(file_, bytes);
    EXPECT_TRUE(throws([&] { io::load_safetensors(file_); }, cause));
  }
}

// ---- .npy

TEST_F(Files, NpyKeepsEveryDTypeAndLayout) {
  for (const auto& [name, x] : samples(true)) {
    io::save_npy(file_, x);
    EXPECT_TRUE(same_bits(io::load_npy(file_), x)) << name;
  }
  io::save_npy(file_, tensor({1, 2}, DType::kInt16));
  EXPECT_EQ(contents(file_), npy("{'descr': '<i2', 'fortran_order': False, 'shape': (2,), }" +
                                     std::string(60, ' ') + "\n",
                                 "\1\0\2\0"s));
  EXPECT_TRUE(throws([&] { io::save_npy(file_, ones({1}, DType::kBFloat16)); }, "no bfloat16"));
}

TEST_F(Files, NpyIsReadInEveryVersionOrderAndSpelling) {
  const Tensor expected = tensor({{1, 3, 5}, {2, 4, 258}}, DType::kInt16);
  const std::string data = "\0\1\0\2\0\3\0\4\0\5\1\2"s;
  for (const std::string dict : {"{'descr': '>i2', 'fortran_order': True, 'shape': (2, 3), }  \n",
                                 R"({"shape":(2L,3L,),u"fortran_order":True,"descr":">i2"})"}) {
    expect_same({{"", parse_npy(npy(dict, data))}}, {{"", expected}});
    for (const uint16_t version : {2, 3}) {
      std::string bytes = "\x93NUMPY" + packed(version, static_cast<uint32_t>(dict.size()));
      EXPECT_TRUE(same_bits(parse_npy(bytes.append(dict).append(data)), expected));
    }
  }
  EXPECT_TRUE(same_bits(parse_npy(npy(">f8", "()", "\x40\4\0\0\0\0\0\0"s)), f64(2.5)));
  EXPECT_TRUE(same_bits(parse_npy(npy(">u4", "()", "\xff\0\0\1"s)), tensor(0xff000001)));
  EXPECT_TRUE(same_bits(parse_npy(npy("|b1", "(2,)", "\7\0"s)), tensor({true, false})));
}

TEST_F(Files, BadNpyIsRefusedByCause) {
  const std::pair<std::string, const char*> cases[] = {
      {"1,2,3\n4,5,6\n", "does not begin as a .npy"},
      {"\x93NUMPY\4\0\0\0"s, "version is 4.0"},
      {"\x93NUMPY\2\0\xff\xff\xff\xff"s, "the limit is 65535"},
      {"\x93NUMPY\1\0\xff\0{"s, "cut short"},
      {npy("{'descr': '<f4'}"), "lacks"},
      {npy("{'descr': '<f4', 'descr': '<f4'}"), "repeated"},
      {npy("{'descr': [('a', '<f4')], 'fortran_order': False, 'shape': ()}"), "structured"},
      {npy("{'descr': [('a', '<f4')"), "a closing bracket"},
      {npy("{'descr"), "expected a string"},
      {npy("<c32", "()", ""), "complex"},
      {npy("|O", "()", ""), "pickled"},
      {npy("<U3", "()", ""), "strings"},
      {npy("<V2", "()", ""), "bfloat16"},
      {npy("<f4", "(-1,)", ""), "negative"},
      {npy("<f4", "(99999999999999999999,)", ""), "below 2^63"},
      {npy("<f4", "(4294967296, 4294967296)", ""), "too large"},
      {npy("<f4", "(1000000000000,)", "1234"), "cut short"},
      {npy("<f4", "()", "12345"), "1 bytes follow"}};
  for (const auto& bad : cases) EXPECT_TRUE(throws([&] { parse_npy(bad.first); }, bad.second));
}

// ---- .npz

TEST_F(Files, NpzKeepsEveryDTypeAndLayout) {
  NamedTensors all = samples(true);
  all["large.npy"] = cat({wave({30'000}, 1), zeros({100'000}, DType::kFloat64)});
  for (const bool compress : {false, true}) {
    io::save_npz(file_, all, {.compress = compress});
    EXPECT_EQ(fs::file_size(file_) < 500'000, compress);
    expect_same(io::load_npz(file_), all);
    io::save_npz(file_, {}, {.compress = compress});
    EXPECT_TRUE(io::load_npz(file_).empty());
  }
}

// numpy.savez_compressed wrote it.
TEST(Npz, ReadsWhatNumPyWrote) {
  expect_same(io::load_npz("test/io/data/numpy.npz"),
              {{"fortran", arange(6.0).view({2, 3})}, {"big_endian", tensor({-2, 1 << 20})}});
}

TEST_F(Files, BadNpzIsRefusedByCause) {
  const auto archive = [&](const std::vector<std::string>& names, bool deflate) {
    std::vector<std::pair<std::string, std::string>> members;
    members.reserve(names.size());
    for (const std::string& name : names) members.emplace_back(name, npy("|u1", "(4,)", "data"));
    put_zip(file_, members, deflate);
    return contents(file_);
  };
  // `offset` counts from the last place of `mark`.
  const auto patched = [](std::string bytes, const char* mark, size_t offset,
                          const std::string& value) {
    return bytes.replace(bytes.rfind(mark) + offset, value.size(), value);
  };
  const std::string plain = archive({"a.npy"}, false);
  const std::string deflated = archive({"a.npy"}, true);
  // In the directory, the name is followed by the zip64 sizes, unpacked and packed.
  const auto claiming = [&](const std::string& bytes, auto... sizes) {
    return patched(bytes, "a.npy", 9, packed(static_cast<uint64_t>(sizes)...));
  };
  const std::pair<std::string, const char*> cases[] = {
      {plain.substr(0, plain.size() - 1), "cut short"},
      {npy("|u1", "(4,)", "data"), "it is a .npy file"},
      {"1,2,3\n", "not a zip archive"},
      {patched(plain, "data", 0, "D"), "checksum"},
      {patched(plain, "|u1", 1, "S"), "checksum"},
      {patched(plain, "NUMPY", 0, "M"), "does not begin as a .npy"},
      {patched(plain, "PK\1\2", 8, "\1"), "encrypted"},
      {patched(plain, "PK\1\2", 10, "\14"), "method 12"},
      {patched(plain, "PK\6\6", 24, "\2"), "directory at its end is damaged"},
      {patched(deflated, "PK\3\4", 55, "\7"), "cannot be unpacked"},
      {claiming(deflated, uint64_t{1} << 40), "cannot unpack to the 1099511627776"},
      {claiming(deflated, 1000), "bytes follow"},
      {claiming(plain, 999, 999), "take more than its"},
      {archive({"a.npy", "a"}, false), "\"a\" appears twice"},
      {patched(archive({"a.npy", "b.npy"}, false), "b.npy", 0, "a"), "\"a\" appears twice"},
      {archive({"model/data.pkl", "model/version"}, false), "torch.save"}};
  for (const auto& bad : cases) EXPECT_TRUE(throws([&] { parse_npz(bad.first); }, bad.second));
  EXPECT_EQ(parse_npz(archive({"a.npy", "b/", "__MACOSX/._a.npy"}, true)).size(), 1);

  io::save_npz(file_, {{"a", zeros({100'000})}}, {.compress = true});
  EXPECT_TRUE(throws([&] { io::load_npz(file_, {.max_bytes = 400'000}); }, "max_bytes"));
  EXPECT_EQ(io::load_npz(file_, {.max_bytes = 400'128}).size(), 1);
  io::save_npz(file_, {{"a", rand({400'000}, DType::kFloat64)}}, {.compress = true});
  const std::string bomb = claiming(contents(file_), uint64_t{2} << 30);
  EXPECT_TRUE(throws([&] { parse_npz(bomb); }, "the limit is 1073741824"));
}

// ---- Every format.

TEST_F(Files, EveryTruncationIsRefusedAndNoChangedByteCrashes) {
  const auto check = [&](const std::function<void(const std::string&)>& parse) {
    const std::string whole = contents(file_);
    for (size_t i = 0; i < whole.size(); ++i) {
      EXPECT_THROW(parse(whole.substr(0, i)), Error) << i;
      for (const char byte : {'\0', '9', '\xff'}) {
        // Either outcome will do, and any other exception fails the test.
        std::ignore = throws([&] { parse(std::string(whole).replace(i, 1, 1, byte)); }, "");
      }
    }
  };
  const NamedTensors two = {{"a", arange(6).view({2, 3})}, {"b", tensor(true)}};
  io::save_safetensors(file_, two, {{"k", "v"}});
  check([&](const std::string& bytes) { put(file_, bytes), io::load_safetensors(file_); });
  io::save_npy(file_, two.at("a"));
  check([&](const std::string& bytes) { parse_npy(bytes); });
  for (const bool compress : {false, true}) {
    io::save_npz(file_, two, {.compress = compress});
    check([&](const std::string& bytes) { parse_npz(bytes); });
  }
}

struct Format {
  const char* name;
  void (*save)(const fs::path& path, const Tensor& x);
  Tensor (*load)(const fs::path& path);
};

const Format kFormats[] = {{"safetensors",
                            [](auto& path, auto& x) {
                              io::save_safetensors(path, {{"x", x}});
                            },
                            [](auto& path) { return io::load_safetensors(path).at("x"); }},
                           {"npy", io::save_npy, io::load_npy},
                           {"npz",
                            [](auto& path, auto& x) {
                              io::save_npz(path, {{"x", x}});
                            },
                            [](auto& path) { return io::load_npz(path).at("x"); }},
                           {"graph",
                            [](auto& path, auto& x) {
                              io::save_graph(
                                  path, make_fx([&](const Tensor& y) { return x * y; })(ones({})));
                            },
                            [](auto& path) { return io::load_graph(path).captures().at(0); }}};

// `put` truncates the file and writes into it, as cp does.
TEST_F(Files, LoadedTensorsKeepTheirValuesWhenTheFileIsWrittenOver) {
  for (const Format& format : kFormats) {
    format.save(file_, full({100'000}, 2.0));
    const std::string other = contents(file_);
    format.save(file_, full({100'000}, 1.0));
    const Tensor x = format.load(file_);
    for (const std::string& bytes : {other, ""s}) {
      put(file_, bytes);
      EXPECT_TRUE(equal(x, ones({100'000}))) << format.name;
    }
  }
}

TEST_F(Files, ALoadDuringCopiesGivesOneWholeFileOrThrows) {
  constexpr int64_t kCount = 1 << 21;
  for (const Format& format : kFormats) {
    std::string versions[2];
    for (const int i : {0, 1}) {
      format.save(file_, full({kCount}, i + 1.0));
      versions[i] = contents(file_);
    }
    std::atomic<bool> done = false;
    std::thread copier([&] {
      for (int i = 0; i < 12; ++i) {
        // Longer than a tick of the clock that stamps files.
        std::this_thread::sleep_for(std::chrono::milliseconds(15));
        put(file_, versions[i % 2]);
      }
      done = true;
    });
    while (!done) {
      Tensor x;
      if (throws([&] { x = format.load(file_); }, "")) continue;
      EXPECT_TRUE(equal(x, full({kCount}, 1.0)) || equal(x, full({kCount}, 2.0))) << format.name;
    }
    copier.join();
    EXPECT_TRUE(equal(format.load(file_), full({kCount}, 2.0))) << format.name;
  }
}

TEST_F(Files, AWriteDuringALoadIsTheErrorAndASaveIsNone) {
  using internal::stored::Input;
  const auto read_after = [&](const std::function<void()>& change) {
    put(file_, "first");
    fs::last_write_time(file_, fs::file_time_type::clock::now() - std::chrono::hours(1));
    return internal::stored::read_file("load", file_, [&](const Input& input) {
      change();
      return input.read(0, 5);
    });
  };
  for (const char* bytes : {"other", "cut"}) {
    EXPECT_TRUE(throws([&] { read_after([&] { put(file_, bytes); }); }, "changed while it was"));
  }
  EXPECT_EQ(read_after([&] { io::save_npy(file_, tensor(1)); }), "first");
  EXPECT_EQ(read_after([&] { fs::remove(file_); }), "first");
}

TEST_F(Files, AFailedSaveLeavesTheOldFileAndNothingElse) {
  put(file_, "old");
  const Tensor x = wave({10'000}, 0);
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit small = {20'000, usual.rlim_max};
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &small);
  const testing::AssertionResult results[] = {
      throws([&] { io::save_npy(file_, x); }, "File too large"),
      throws(
          [&] {
            io::save_safetensors(file_, {{"x", x}});
          },
          "File too large"),
      throws(
          [&] {
            io::save_npz(file_, {{"x", x}}, {.compress = true});
          },
          "File too large")};
  setrlimit(RLIMIT_FSIZE, &usual);
  for (const testing::AssertionResult& result : results) EXPECT_TRUE(result);

  const std::pair<NamedTensors, const char*> bad[] = {{{{"a", x}, {"b", Tensor()}}, "undefined"},
                                                      {{{"\xff", x}}, "not UTF-8"}};
  for (const auto& each : bad) {
    EXPECT_TRUE(throws([&] { io::save_safetensors(file_, each.first); }, each.second));
    EXPECT_TRUE(throws([&] { io::save_npz(file_, each.first); }, each.second));
  }
  EXPECT_TRUE(throws([&] { io::save_safetensors(file_, {{"__metadata__", x}}); }, "reserves"));
  EXPECT_TRUE(
      throws([&] { vmap([&](const Tensor& y) { return io::save_npy(file_, y), y; })(x); }, "vmap"));
  EXPECT_TRUE(throws([&] { io::save_npz(file_, {{"a\1", x}}); }, "control character"));
  EXPECT_EQ(contents(file_), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_), fs::directory_iterator()), 1);
}

TEST_F(Files, ASaveFollowsLinksAndKeepsPermissions) {
  put(file_, "old");
  const fs::perms secret = fs::perms::owner_read | fs::perms::owner_write;
  fs::permissions(file_, secret);
  fs::create_symlink("file", folder_ / "link");
  io::save_npy(folder_ / "link", tensor(7));
  EXPECT_TRUE(fs::is_symlink(folder_ / "link"));
  EXPECT_EQ(io::load_npy(file_).item<int>(), 7);
  EXPECT_EQ(fs::status(file_).permissions(), secret);
}

TEST_F(Files, ErrorsNameThePath) {
  EXPECT_TRUE(throws([&] { io::load_npy(file_); }, "file\": No such file"));
  EXPECT_TRUE(throws([&] { io::load_npz(folder_); }, "it is a directory"));
  EXPECT_TRUE(throws([&] { io::save_npy(folder_, tensor(1)); }, "it is a directory"));
  EXPECT_TRUE(throws([&] { io::save_npy(file_ / "x", tensor(1)); }, "x\": No such file"));
  ASSERT_EQ(mkfifo(file_.c_str(), 0600), 0);
  EXPECT_TRUE(throws([&] { io::load_npy(file_); }, "not a regular file"));
  EXPECT_TRUE(throws([&] { io::save_npy(file_, tensor(1)); }, "not a regular file"));
}

TEST_F(Files, ACompiledFunctionReadsTheFileOnEveryCall) {
  const auto f = [&](const Tensor& x) { return x + io::load_npy(file_); };
  const auto compiled = compile(f);
  for (const double value : {1.0, 2.0}) {
    io::save_npy(file_, tensor(value));
    EXPECT_EQ(compiled(tensor(10.0)).item<double>(), 10 + value);
  }
  EXPECT_THROW(make_fx(f)(tensor(1.0)), TraceError);
}

TEST_F(Files, TensorsThatRequireGradAreSavedAsTheirValues) {
  const Tensor w = arange(6.0).view({2, 3}).clone().requires_grad_();
  io::save_safetensors(file_, {{"w", w}, {"t", w.t()}, {"twice", w * 2}});
  const Tensor plain = arange(6.0).view({2, 3});
  expect_same(io::load_safetensors(file_), {{"w", plain}, {"t", plain.t()}, {"twice", plain * 2}});
}

}  // namespace
}  // namespace lamina::test
