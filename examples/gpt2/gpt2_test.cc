// A tiny random GPT-2 and a made-up vocabulary, in the files that the hub has.
#include <numbers>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "lamina/examples/common/test_shards.h"
#include "lamina/examples/common/testing.h"
#include "lamina/examples/gpt2/generate.h"
#include "lamina/io/io.h"
#include "test/support/support.h"

namespace examples {
namespace {

using namespace lamina;
namespace fs = std::filesystem;

constexpr char kConfig[] = R"({"model_type": "gpt2", "vocab_size": 60, "n_positions": 40,
  "n_embd": 36, "n_head": 2, "n_layer": 2, "n_inner": null, "eos_token_id": 99})";

class TinyGpt2 : public testing::Test {
 protected:
  TinyGpt2() {
    manual_seed(1);
    const auto add = [&](const std::string& name, const Shape& shape) {
      weights_["transformer." + name + ".weight"] =
          randn(shape) * 0.2 + (shape.size() == 1 ? 1 : 0);
      if (name[0] != 'w') weights_["transformer." + name + ".bias"] = randn({shape.back()}) * 0.1;
    };
    add("wte", {60, 36});
    add("wpe", {40, 36});
    add("ln_f", {36});
    for (const std::string block : {"h.0.", "h.1."}) {
      add(block + "ln_1", {36});
      add(block + "ln_2", {36});
      add(block + "attn.c_attn", {36, 108});
      add(block + "attn.c_proj", {36, 36});
      add(block + "mlp.c_fc", {36, 144});
      add(block + "mlp.c_proj", {144, 36});
      weights_["transformer." + block + "attn.bias"] = ones({1, 1, 40, 40});
    }
    io::save_safetensors(folder_ / "model.safetensors", weights_);
    write_file(folder_ / "config.json", kConfig);
  }

  // The logits after each token, from the definition: in float64, a head at a time, with no cache.
  Tensor reference(const Tokens& tokens) const {
    const auto get = [&](const std::string& name) {
      return weights_.at("transformer." + name).to(DType::kFloat64);
    };
    const auto affine = [&](const std::string& name, const Tensor& x) {
      return matmul(x, get(name + ".weight")) + get(name + ".bias");
    };
    const auto norm = [&](const std::string& name, const Tensor& x) {
      const Tensor centred = x - mean(x, 1, true);
      return centred / sqrt(mean(centred * centred, 1, true) + 1e-5) * get(name + ".weight") +
             get(name + ".bias");
    };
    Tensor x = get("wte.weight")[tensor(tokens)] + get("wpe.weight").slice(0, 0, tokens.size());
    for (const std::string block : {"h.0.", "h.1."}) {
      const Tensor all = affine(block + "attn.c_attn", norm(block + "ln_1", x));
      std::vector<Tensor> heads;
      for (const int first : {0, 18}) {
        const auto part = [&](int i) { return all.narrow(1, 36 * i + first, 18); };
        const Tensor shares = tril(exp(matmul(part(0), part(1).t()) / std::sqrt(18)));
        heads.push_back(matmul(shares / sum(shares, 1, true), part(2)));
      }
      x = x + affine(block + "attn.c_proj", cat(heads, 1));
      const Tensor u = affine(block + "mlp.c_fc", norm(block + "ln_2", x));
      const Tensor inner = std::sqrt(2 / std::numbers::pi) * (u + 0.044715 * u * u * u);
      x = x + affine(block + "mlp.c_proj", u * (1 + tanh(inner)) / 2);
    }
    return matmul(norm("ln_f", x), get("wte.weight").t()).to(DType::kFloat32);
  }

  const fs::path folder_ = test_folder();
  nn::StateDict weights_;
};

TEST_F(TinyGpt2, GivesTheLogitsOfItsDefinitionFromAFewGraphs) {
  const Tokens text = randint(60, {40}).to_vector<int64_t>();
  const Tensor expected = reference(text);
  Decoder decoder(load_gpt2(folder_));
  const auto feed = [&](int64_t count) {
    const int64_t start = 40 - decoder.room();
    const Tensor logits = decoder.feed({text.begin() + start, text.begin() + start + count});
    EXPECT_TRUE(test::close(logits, expected[start + count - 1], 2e-5)) << start << " + " << count;
  };
  for (const int64_t prompt : {5, 23, 2}) {
    decoder.clear();
    for (feed(prompt); decoder.room() > 1;) feed(1);
  }
  EXPECT_EQ(decoder.compilations(), 2);

  // A write that is not made in place ends in a copy of the whole cache.
  decoder.clear();
  feed(9);
  Profiler profiler;
  feed(1);
  profiler.stop();
  for (const Profiler::Entry& entry : profiler.entries()) EXPECT_NE(entry.name, "copy_");
  feed(30);
  EXPECT_TRUE(fails_with("room for 0", [&] { decoder.feed({1}); }));
}

TEST_F(TinyGpt2, StopsAtTheCountTheEndTokenOrAFullContext) {
  Tokens expected = {3, 1, 4};
  while (expected.size() <= 40) expected.push_back(argmax(reference(expected)[-1]).item<int64_t>());
  Gpt2 model = load_gpt2(folder_);
  Decoder decoder(model);
  const auto run = [&](Decoder& with, int64_t count, Ending ending, int64_t length) {
    Tokens text = {3, 1, 4};
    EXPECT_EQ(generate(with, Tokens(text), count, {}, [&](int64_t t) { text.push_back(t); }),
              ending);
    EXPECT_EQ(text, Tokens(expected.begin(), expected.begin() + length));
  };
  run(decoder, 7, Ending::kCount, 10);
  run(decoder, 100, Ending::kFullContext, 41);
  model.config.end_token = expected[3];
  Decoder ending(model);
  run(ending, 7, Ending::kEndToken, 3);
}

TEST_F(TinyGpt2, LoadsFromShards) {
  fs::remove(folder_ / "model.safetensors");
  write_shards(folder_, weights_);
  const Tokens text = {3, 1, 4};
  EXPECT_TRUE(test::close(Decoder(load_gpt2(folder_)).feed(text), reference(text)[-1], 2e-5));
}

TEST_F(TinyGpt2, SaysWhatIsWrongWithAFolder) {
  const auto refuses = [&](const char* from, const char* to, const std::string& cause) {
    write_file(folder_ / "config.json", absl::StrReplaceAll(kConfig, {{from, to}}));
    EXPECT_TRUE(fails_with(cause, [&] { load_gpt2(folder_); }));
  };
  refuses("\"gpt2\"", "\"bert\"", "of the type \"bert\"");
  refuses("\"n_head\": 2", "\"n_head\": 5", "n_head must divide n_embd");
  refuses("\"n_head\": 2", "\"n_head\": 0", "n_head must not be 0");
  refuses("\"n_layer\": 2", "\"n_layer\": 3", "h.2.");
  refuses("\"n_layer\": 2", "\"n_layer\": 2000000000", "fewer than n_layer");
  refuses("60", "2000000000", "wte.weight");
  refuses("\"n_inner\": null", "\"tie_word_embeddings\": false", "must be true");
  fs::resize_file(folder_ / "model.safetensors", 9000);
  refuses("60", "60", "model.safetensors");
}

TEST(Sampling, FollowsTheSoftmaxOfTheLikeliestTokens) {
  const Tensor logits = log(tensor({1.0, 3.0, 0.5, 2.0, 0.0}));
  EXPECT_EQ(choose_token(logits, {}), 1);
  EXPECT_EQ(choose_token(logits, {.temperature = 1e-300}), 1);
  const auto shares = [&](const Sampling& sampling) {
    const Tensor counts = zeros({5});
    for (int i = 0; i < 4000; ++i) counts[choose_token(logits, sampling)] += 1;
    return counts / 4000;
  };
  EXPECT_TRUE(test::close(shares({1, 0}), tensor({1.0, 3.0, 0.5, 2.0, 0.0}) / 6.5, 0.02));
  EXPECT_TRUE(test::close(shares({0.5, 2}), tensor({0.0, 9.0, 0.0, 4.0, 0.0}) / 13, 0.02));
}

// Token i is the byte i, the merges follow from 256 on, and then the end of a text.
fs::path write_vocabulary(const std::vector<std::string>& merges) {
  fs::path folder = test_folder();
  std::string vocabulary = "{", lines = "#version: 0.2\r\n";
  for (int byte = 0; byte < 256; ++byte) {
    const int code = byte <= 32                   ? 256 + byte
                     : byte >= 127 && byte <= 160 ? 162 + byte
                     : byte == 173                ? 323
                                                  : byte;
    absl::StrAppend(&vocabulary, "\"\\u", absl::Hex(code, absl::kZeroPad4), "\": ", byte, ",");
  }
  for (size_t i = 0; i < merges.size(); ++i) {
    absl::StrAppend(&vocabulary, "\"", absl::StrReplaceAll(merges[i], {{" ", ""}}), "\": ", 256 + i,
                    ",");
    absl::StrAppend(&lines, merges[i], "\r\n");
  }
  write_file(folder / "vocab.json", vocabulary + "\"<|endoftext|>\": 999}");
  write_file(folder / "merges.txt", lines);
  return folder;
}

TEST(Tokenizer, MergesByRankWithinWords) {
  // Ġ is a space. Ã© is the two bytes of é, a letter, and Â² those of ², a number.
  const Tokenizer tokenizer(
      write_vocabulary({"b c", "a b", "a a", "Ġ a", "Ġ Ġ", "' s", "a 1", "Ã ©", "a Ã©", "Â ²",
                        "1 Â²", "a Â²", "! '", "aa aa"}));
  const auto pieces = [&](const std::string& text) {
    std::string joined;
    for (const int64_t token : tokenizer.encode(text)) joined += tokenizer.decode(token) + "/";
    return joined;
  };
  EXPECT_EQ(tokenizer.encode("abc ab"), (Tokens{'a', 256, ' ', 257}));
  EXPECT_EQ(pieces("aaaaaaa"), "aaaa/aa/a/");
  EXPECT_EQ(pieces("a    a  "), "a/  / / a/  /");
  EXPECT_EQ(pieces("a1 b's!'s"), "a/1/ /b/'s/!'/s/");
  EXPECT_EQ(pieces("aéa²1²"), "aé/a/²/1²/");
  EXPECT_EQ(tokenizer.encode("a<|endoftext|><|"), (Tokens{'a', 999, '<', '|'}));
  EXPECT_EQ(tokenizer.encode(std::string("\0\n😀", 6)), (Tokens{0, 10, 0xF0, 0x9F, 0x98, 0x80}));
  EXPECT_EQ(tokenizer.encode(std::string(400000, 'a')).size(), 100000);
  EXPECT_EQ(tokenizer.encode(""), Tokens());
  EXPECT_TRUE(fails_with("UTF-8", [&] { tokenizer.encode("caf\xE9"); }));
}

TEST(Tokenizer, NamesTheLineOfABadMerge) {
  const fs::path folder = write_vocabulary({"a b"});
  write_file(folder / "merges.txt", "a b\nb c\n");
  EXPECT_TRUE(fails_with("line 2: vocab.json has no \"bc\"", [&] { Tokenizer{folder}; }));
}

TEST(Tokenizer, HoldsBackHalfACharacter) {
  std::string bytes = "a\xF0\x9F";
  EXPECT_EQ(take_characters(bytes), "a");
  bytes += "\x98\x80\x80\xE2\x82z\xED\xA0\xC3";
  EXPECT_EQ(take_characters(bytes), "😀\uFFFD\uFFFDz\uFFFD\uFFFD");
  EXPECT_EQ(take_characters(bytes, /*end=*/true), "\uFFFD");
}

}  // namespace
}  // namespace examples
