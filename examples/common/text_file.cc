#include "lamina/examples/common/text_file.h"

#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <stdexcept>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace examples {
namespace {

// UTF-16 as UTF-8.
std::string from_utf16(const std::string& bytes, bool big_endian) {
  std::string text;
  const auto unit = [&](size_t i) {
    const unsigned high = static_cast<unsigned char>(bytes[big_endian ? i : i + 1]);
    return high << 8 | static_cast<unsigned char>(bytes[big_endian ? i + 1 : i]);
  };
  for (size_t i = 0; i + 1 < bytes.size(); i += 2) {
    unsigned code = unit(i);
    if (code >> 10 == 0x36 && i + 3 < bytes.size() && unit(i + 2) >> 10 == 0x37) {
      i += 2;  // A surrogate pair.
      code = 0x10000 + ((code & 0x3FF) << 10 | (unit(i) & 0x3FF));
    }
    const int trailing = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    constexpr unsigned kLead[] = {0, 0xC0, 0xE0, 0xF0};
    text += static_cast<char>(kLead[trailing] | code >> (6 * trailing));
    for (int k = trailing; k-- > 0;) text += static_cast<char>(0x80 | (code >> (6 * k) & 0x3F));
  }
  return text;
}

std::string as_utf8(const std::string& bytes) {
  if (bytes.size() < 2) return bytes;
  if (bytes.starts_with("\xFE\xFF") || bytes[0] == 0) return from_utf16(bytes, true);
  if (bytes.starts_with("\xFF\xFE") || bytes[1] == 0) return from_utf16(bytes, false);
  return bytes;
}

std::string as_text(const std::string& bytes) {
  return absl::StrReplaceAll(as_utf8(bytes), {{"\r\r\n", "\n"},
                                              {"\r\n", "\n"},
                                              {"\r", "\n"},
                                              {"\x1A", ""},  // DOS's end of file
                                              {"\uFEFF", ""}});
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

std::string read_text(const std::string& path) { return as_text(read_file(path)); }

TextFile::TextFile(std::string name, const std::string& bytes) : name_(std::move(name)) {
  const std::string text = absl::StrReplaceAll(as_text(bytes), {{"\u00A0", " "}, {"\u2212", "-"}});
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
  // Fortran writes 1.5D+00, and Mathematica 1.5*^0.
  const std::string usual = absl::StrReplaceAll(written, {{"D", "e"}, {"d", "e"}, {"*^", "e"}});
  if (absl::StrContains(usual, 'x') || !absl::SimpleAtod(usual, &value) || !std::isfinite(value)) {
    fail(line, absl::StrCat(what, " is ", in_quotes(written), ", which is not a finite number",
                            absl::StrContains(written, ',')
                                ? ". Use a point for decimals, and spaces between columns."
                                : ""));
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
