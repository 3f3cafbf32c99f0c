#include "lamina/examples/gpt2/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <memory>
#include <queue>
#include <stdexcept>

#include <pcre2.h>

#include "absl/strings/str_replace.h"
#include "lamina/examples/common/settings.h"
#include "lamina/examples/common/text_file.h"

namespace examples {
namespace {

constexpr char kEndOfText[] = "<|endoftext|>";

// The files spell each byte as a printable character: its own in Latin-1, or else the next unused
// one from U+0100 on. These are in UTF-8.
std::array<std::string, 256> spellings() {
  std::array<std::string, 256> result;
  for (int byte = 0, unused = 256; byte < 256; ++byte) {
    const bool prints = (byte > ' ' && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    const int code = prints ? byte : unused++;
    if (code >= 0x80) result[byte] += static_cast<char>(0xC0 | code >> 6);
    result[byte] += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3F));
  }
  return result;
}

// The pieces that no token straddles: endings such as 'll, runs of letters, digits or other signs
// with the space before them, and the rest of the white space.
std::vector<std::string_view> split_words(std::string_view text) {
  static const pcre2_code* const pattern = [] {
    // PCRE2's own \s differs from Unicode's white space, which _ stands for here.
    const std::string source = absl::StrReplaceAll(
        R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^_\p{L}\p{N}]+|[_]+(?![^_])|[_]+)",
        {{"_", R"(\t-\r\x85\p{Z})"}});
    int error = 0;
    PCRE2_SIZE position = 0;
    return pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                         PCRE2_UTF | PCRE2_ANCHORED, &error, &position, nullptr);
  }();
  const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  std::vector<std::string_view> words;
  for (size_t start = 0; start < text.size(); start += words.back().size()) {
    const int status = pcre2_match(pattern, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(),
                                   start, start > 0 ? PCRE2_NO_UTF_CHECK : 0, match.get(), nullptr);
    if (status < 0) {
      PCRE2_UCHAR cause[200];
      pcre2_get_error_message(status, cause, sizeof(cause));
      throw std::runtime_error("cannot split the text into words: " +
                               std::string(reinterpret_cast<const char*>(cause)));
    }
    words.push_back(text.substr(start, pcre2_get_ovector_pointer(match.get())[1] - start));
  }
  return words;
}

}  // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  const Vocabulary vocabulary = read_json(folder / "vocab.json", [&](const nlohmann::json& root) {
    Vocabulary tokens;
    for (const auto& entry : root.items()) {
      tokens[entry.key()] = as_count(entry.value(), '"' + entry.key() + '"');
    }
    add_tokens(tokens);
    return tokens;
  });

  const TextFile merges = TextFile::open(folder / "merges.txt");
  for (const Line& line : merges.lines()) {
    if (line.words[0].starts_with("#version")) continue;
    if (line.words.size() != 2) merges.fail(line, "a merge must be two tokens");
    const auto token_of = [&](const std::string& spelling) {
      const auto found = vocabulary.find(spelling);
      if (found == vocabulary.end()) merges.fail(line, "vocab.json has no \"" + spelling + "\"");
      return found->second;
    };
    merges_[{token_of(line.words[0]), token_of(line.words[1])}] = {
        line.number, token_of(line.words[0] + line.words[1])};
  }
}

void Tokenizer::add_tokens(const Vocabulary& vocabulary) {
  absl::flat_hash_map<std::string, char> byte_of;
  for (int byte = 0; const std::string& spelling : spellings()) {
    const auto found = vocabulary.find(spelling);
    if (found == vocabulary.end())
      throw std::runtime_error("no token is the byte " + std::to_string(byte));
    of_byte_[byte] = found->second;
    byte_of[spelling] = static_cast<char>(byte++);
  }
  for (const auto& [spelling, token] : vocabulary) {
    std::string& bytes = bytes_[token];
    if (!bytes.empty())
      throw std::runtime_error("two tokens have the number " + std::to_string(token));
    for (size_t i = 0, length = 0; i < spelling.size(); i += length) {
      length = (spelling[i] & 0x80) != 0 ? 2 : 1;
      const auto byte = byte_of.find(spelling.substr(i, length));
      if (byte == byte_of.end()) {
        bytes = spelling;  // A token that was added as plain text.
        break;
      }
      bytes += byte->second;
    }
    if (spelling == kEndOfText) end_of_text_ = token;
  }
}

Tokens Tokenizer::encode(std::string_view text) const {
  Tokens tokens;
  while (true) {
    const size_t end = end_of_text_ >= 0 ? text.find(kEndOfText) : std::string_view::npos;
    for (const std::string_view word : split_words(text.substr(0, end))) encode_word(word, tokens);
    if (end == std::string_view::npos) return tokens;
    tokens.push_back(end_of_text_);
    text.remove_prefix(end + std::size(kEndOfText) - 1);
  }
}

// Makes the merge of the lowest rank, the leftmost of equals, until there is none.
void Tokenizer::encode_word(std::string_view word, Tokens& tokens) const {
  constexpr int64_t kGone = -1;
  struct Piece {
    int64_t token;
    int64_t before;
    int64_t after;
  };
  const int64_t size = std::ssize(word);
  std::vector<Piece> pieces(size);
  for (int64_t i = 0; i < size; ++i)
    pieces[i] = {of_byte_[static_cast<uint8_t>(word[i])], i - 1, i + 1};
  const auto merge_at = [&](int64_t i) -> const Merge* {
    if (i < 0 || pieces[i].after == size) return nullptr;
    const auto found = merges_.find({pieces[i].token, pieces[pieces[i].after].token});
    return found != merges_.end() ? &found->second : nullptr;
  };
  using Candidate = std::pair<int64_t, int64_t>;  // A rank and a position.
  std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> candidates;
  const auto consider = [&](int64_t i) {
    if (const Merge* merge = merge_at(i)) candidates.emplace(merge->rank, i);
  };
  for (int64_t i = 0; i < size; ++i) consider(i);
  while (!candidates.empty()) {
    const auto [rank, i] = candidates.top();
    candidates.pop();
    const Merge* merge = merge_at(i);
    if (merge == nullptr || merge->rank != rank) continue;  // One of the pair has changed since.
    Piece& second = pieces[pieces[i].after];
    pieces[i] = {merge->token, pieces[i].before, second.after};
    second.token = kGone;
    if (second.after < size) pieces[second.after].before = i;
    consider(pieces[i].before);
    consider(i);
  }
  for (int64_t i = 0; i < size; i = pieces[i].after) tokens.push_back(pieces[i].token);
}

std::string Tokenizer::decode(int64_t token) const {
  const auto found = bytes_.find(token);
  return found != bytes_.end() ? found->second : "";
}

std::string take_characters(std::string& bytes, bool end) {
  std::string text;
  size_t start = 0;
  for (size_t good = 0; start < bytes.size(); start += good) {
    const auto lead = static_cast<uint8_t>(bytes[start]);
    const size_t length = lead < 0x80   ? 1
                          : lead < 0xC2 ? 0
                          : lead < 0xE0 ? 2
                          : lead < 0xF0 ? 3
                          : lead < 0xF5 ? 4
                                        : 0;
    // The second byte rules out overlong forms, surrogates and what is beyond U+10FFFF.
    int low = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
    int high = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
    for (good = 1; good < length && start + good < bytes.size(); ++good, low = 0x80, high = 0xBF) {
      const auto next = static_cast<uint8_t>(bytes[start + good]);
      if (next < low || next > high) break;
    }
    if (good < length && start + good == bytes.size() && !end) break;
    text += good == length ? bytes.substr(start, good) : "\uFFFD";
  }
  bytes.erase(0, start);
  return text;
}

}  // namespace examples
