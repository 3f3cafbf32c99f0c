// A text file as lines of words, with errors that give the file's name and the line's number.
//
// The file is UTF-8, with or without a byte order mark. Its lines end in LF, CRLF or CR, and spaces
// or tabs separate its words.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace examples {

// The bytes of a file.
std::string read_file(const std::string& path);
// Its text, with no byte order mark and lines that end in "\n". Throws unless it is UTF-8.
std::string read_text(const std::string& path);

struct Line {
  int64_t number;  // From 1.
  std::vector<std::string> words;
};

class TextFile {
 public:
  TextFile(std::string name, const std::string& bytes);
  static TextFile open(const std::string& path);

  // The lines that are not blank. A file with none is an error.
  const std::vector<Line>& lines() const { return lines_; }

  // Word `i` of a line, as a finite number or a positive count. `what` names it in the error.
  double number(const Line& line, size_t i, const std::string& what) const;
  int64_t count(const Line& line, size_t i, const std::string& what) const;

  // Throws std::runtime_error.
  [[noreturn]] void fail(const Line& line, const std::string& cause) const;

 private:
  const std::string& word(const Line& line, size_t i, const std::string& what) const;

  std::string name_;
  std::vector<Line> lines_;
};

}  // namespace examples
