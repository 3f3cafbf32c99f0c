// GPT-2's byte-level byte-pair encoding.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace examples {

using Tokens = std::vector<int64_t>;

class Tokenizer {
 public:
  // Reads vocab.json and merges.txt.
  explicit Tokenizer(const std::filesystem::path& folder);

  // `text` must be UTF-8. "<|endoftext|>" in it is one token.
  Tokens encode(std::string_view text) const;
  // A token's bytes, which may be part of a character. One that the vocabulary lacks has none.
  std::string decode(int64_t token) const;

 private:
  struct Merge {
    int64_t rank;
    int64_t token;
  };

  using Vocabulary = std::map<std::string, int64_t>;

  void add_tokens(const Vocabulary& vocabulary);
  void encode_word(std::string_view word, Tokens& tokens) const;

  absl::flat_hash_map<int64_t, std::string> bytes_;
  std::array<int64_t, 256> of_byte_ = {};
  absl::flat_hash_map<std::pair<int64_t, int64_t>, Merge> merges_;
  int64_t end_of_text_ = -1;
};

// Takes the whole characters from the front of `bytes`, with U+FFFD for what is not UTF-8. The
// start of a character is left for later bytes to complete, unless this is the `end`.
std::string take_characters(std::string& bytes, bool end = false);

}  // namespace examples
