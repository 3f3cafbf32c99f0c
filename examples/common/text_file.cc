#include "lamina/examples/common/text_file.h"

#include <iconv.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace examples {
namespace {

// How many bytes at the front of `text` are UTF-8.
size_t valid_bytes(std::string& text) {
  iconv_t checker = iconv_open("UTF-8", "UTF-8");
  if (reinterpret_cast<intptr_t>(checker) == -1) throw std::runtime_error(std::strerror(errno));
  std::string copy(text.size(), '\0');
  char* from = text.data();
  char* to = copy.data();
  size_t left = text.size();
  size_t room = copy.size();
  iconv(checker, &from, &left, &to, &room);
  iconv_close(checker);
  return text.size() - left;
}

std::string as_text(const std::string& name, const std::string& bytes) {
  std::string text =
      absl::StrReplaceAll(absl::StripPrefix(bytes, "\uFEFF"), {{"\r\n", "\n"}, {"\r", "\n"}});
  const size_t end = std::min(valid_bytes(text), text.find('\0'));
  if (end == text.size()) return text;
  throw std::runtime_error(absl::StrCat(
      name, ", line ", 1 + std::count(text.data(), text.data() + end, '\n'), ": the byte ",
      absl::CHexEscape(text.substr(end, 1)),
      " is not UTF-8 text. If the file is in UTF-16, or in a code page such as Latin-1, save it as "
      "UTF-8."));
}

// A word that may look like a number, and is none, gets the reason too.
const char* hint_for(const std::string& word) {
  if (!std::all_of(word.begin(), word.end(), absl::ascii_isascii)) {
    return ". It has a character that is not ASCII, such as a typeset minus or a no-break space.";
  }
  return absl::StrContains(word, ',') ? ". Use a point for decimals, and spaces between columns."
                                      : "";
}

std::string in_quotes(const std::string& word) {
  return absl::StrCat("\"", absl::Utf8SafeCHexEscape(word.substr(0, 40)), "\"");
}

}  // namespace

std::string read_file(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  if (!stream) throw std::runtime_error("cannot read " + path + ": " + std::strerror(errno));
  if (std::filesystem::is_directory(path)) throw std::runtime_error(path + " is a folder");
  return {std::istreambuf_iterator<char>(stream), {}};
}

std::string read_text(const std::string& path) { return as_text(path, read_file(path)); }

TextFile::TextFile(std::string name, const std::string& bytes) : name_(std::move(name)) {
  const std::string text = as_text(name_, bytes);
  int64_t number = 0;
  for (const auto line : absl::StrSplit(text, '\n')) {
    lines_.push_back({++number, absl::StrSplit(line, absl::ByAnyChar(" \t\f"), absl::SkipEmpty())});
    if (lines_.back().words.empty()) lines_.pop_back();
  }
  if (lines_.empty()) fail({1, {}}, "the file is empty");
}

TextFile TextFile::open(const std::string& path) { return {path, read_file(path)}; }

double TextFile::number(const Line& line, size_t i, const std::string& what) const {
  const std::string& written = word(line, i, what);
  double value = 0;
  // Fortran writes 1.5D+00.
  const std::string usual = absl::StrReplaceAll(written, {{"D", "e"}, {"d", "e"}});
  if (absl::StrContains(usual, 'x') || !absl::SimpleAtod(usual, &value) || !std::isfinite(value)) {
    fail(line, absl::StrCat(what, " is ", in_quotes(written), ", which is not a finite number",
                            hint_for(written)));
  }
  return value;
}

int64_t TextFile::count(const Line& line, size_t i, const std::string& what) const {
  const std::string& written = word(line, i, what);
  int64_t value = 0;
  if (!absl::SimpleAtoi(written, &value) || value <= 0) {
    fail(line, what + " is " + in_quotes(written) + ", which is not a positive whole number");
  }
  return value;
}

const std::string& TextFile::word(const Line& line, size_t i, const std::string& what) const {
  if (i >= line.words.size()) fail(line, what + " is missing");
  return line.words[i];
}

void TextFile::fail(const Line& line, const std::string& cause) const {
  throw std::runtime_error(absl::StrCat(name_, ", line ", line.number, ": ", cause));
}

}  // namespace examples
