// Lamina's parsers, each as a function of any bytes.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace lamina::fuzz {

struct Parser {
  // Parses, and uses all of the result. It may throw Error, and nothing else.
  void (*use)(std::string_view bytes);
  // Inputs that it accepts.
  std::vector<std::string> (*seeds)();
};

const std::map<std::string, Parser>& parsers();

}  // namespace lamina::fuzz
